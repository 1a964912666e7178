package message

import (
	"slices"
	"testing"
)

func TestClaims(t *testing.T) {
	for want, said := range map[string][]string{
		"":                             {"", ""},
		"task:0, task:3: a; task:2: b": {"a", "", "b", "a"},
		"task:0: a; task:1: b; task:2: c; task:3: d; and 2 more": {"a", "b", "c", "d", "e", "f"},
		"task:0, task:1, task:2, task:3, task:4, task:5, task:6, task:7 " +
			"and 92 more: a": slices.Repeat([]string{"a"}, 100),
	} {
		if got := Claims("task", said); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
