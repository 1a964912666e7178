package message

import (
	"fmt"
	"strings"
)

const (
	maxNames  = 8
	maxClaims = 4
)

// Names lists members, as in "task:0, task:2".
func Names(noun string, members []int) string {
	names := make([]string, min(len(members), maxNames))
	for i := range names {
		names[i] = fmt.Sprintf("%s:%d", noun, members[i])
	}
	list := strings.Join(names, ", ")
	if len(members) > maxNames {
		list += fmt.Sprintf(" and %d more", len(members)-maxNames)
	}
	return list
}

// Claims says who said what, where said[i] is member i's text or empty. Members
// with one text are named together, as in "task:0, task:2: this; task:1: that".
func Claims(noun string, said []string) string {
	var texts []string
	members := map[string][]int{}
	for i, text := range said {
		if text == "" {
			continue
		}
		if members[text] == nil {
			texts = append(texts, text)
		}
		members[text] = append(members[text], i)
	}
	var claims []string
	for _, text := range texts[:min(len(texts), maxClaims)] {
		claims = append(claims, Names(noun, members[text])+": "+text)
	}
	if len(texts) > maxClaims {
		claims = append(claims, fmt.Sprintf("and %d more", len(texts)-maxClaims))
	}
	return strings.Join(claims, "; ")
}
