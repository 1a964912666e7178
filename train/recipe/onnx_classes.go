package recipe

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strconv"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/message"
	"github.com/pdev/pdev/train/data"
	"github.com/pdev/pdev/train/models"
)

// classKeys are the keys of the metadata under which programs name a model's classes.
var classKeys = []string{models.ClassesKey, "labels", "id2label", "names"}

// numberedName matches an entry of a dictionary that Python has printed, such as 0: 'cat'.
var numberedName = regexp.MustCompile(`(\d+): (?:'([^'\\]*)'|"([^"\\]*)")`)

// classesIn returns the classes that metadata names, in a list or by their numbers, or nil.
func classesIn(metadata map[string]string) []string {
	for _, key := range classKeys {
		var list []string
		if json.Unmarshal([]byte(metadata[key]), &list) == nil && len(list) > 0 {
			return list
		}
		byNumber := map[string]string{}
		if json.Unmarshal([]byte(metadata[key]), &byNumber) != nil {
			for _, entry := range numberedName.FindAllStringSubmatch(metadata[key], -1) {
				byNumber[entry[1]] = entry[2] + entry[3]
			}
		}
		list = nil
		for byNumber[strconv.Itoa(len(list))] != "" {
			list = append(list, byNumber[strconv.Itoa(len(list))])
		}
		if len(list) > 0 {
			return list
		}
	}
	return nil
}

func areAmong(names, all []string) bool {
	return !slices.ContainsFunc(names, func(name string) bool { return !slices.Contains(all, name) })
}

// numberClasses gives the data the graph's classes, of which there are so many.
func (g *graphFile) numberClasses(b *data.Bundle, count int) error {
	e, known := b.Encoding, g.classes
	if len(known) != count {
		known = nil
	}
	numbers := make([]int32, len(e.Classes))
	areNumbers := true
	for i, name := range e.Classes {
		n, err := strconv.Atoi(name)
		if place := slices.Index(known, name); place >= 0 {
			n, err = place, nil
		}
		numbers[i], areNumbers = int32(n), areNumbers && err == nil && n >= 0 && n < count
	}
	switch {
	case len(e.Classes) == 0 && e.Outputs > count:
		return fmt.Errorf("%s has logits for %d classes, and the data has %d; for amounts, add --task regression",
			g.path, count, e.Outputs)
	case len(e.Classes) == 0:
		e.Outputs = count
		if e.Table == nil {
			e.Classes = known
		}
	case slices.Equal(e.Classes, known):
	case known == nil && len(e.Classes) == count && (b.Train != nil || !areNumbers):
		// They are in sorted order, as in PyTorch's ImageFolder.
	case areNumbers:
		for _, split := range []*data.Dataset{&b.Train, &b.Validation, &b.Test} {
			if *split != nil {
				*split = renumbered{*split, numbers}
			}
		}
		e.Outputs, e.Classes = count, known
	case known != nil:
		unknown := slices.DeleteFunc(slices.Clone(e.Classes), func(name string) bool {
			return slices.Contains(known, name)
		})
		return fmt.Errorf("%s does not have the classes %s; it has %s", g.path, message.QuoteList(unknown),
			message.QuoteList(known))
	default:
		return fmt.Errorf(
			"%s has %d classes and does not name them, and the data has %d, so which they are is not known; "+
				"give every class, name each by its number, or list them as JSON in the file's metadata under %q",
			g.path, count, len(e.Classes), models.ClassesKey)
	}
	return nil
}

// renumbered is a data set with other numbers for its classes.
type renumbered struct {
	data.Dataset
	numbers []int32
}

func (d renumbered) Read(rows []int, dst []eager.Buffer) error {
	if err := d.Dataset.Read(rows, dst); err != nil {
		return err
	}
	labels := eager.Data[int32](dst[len(dst)-1])
	for i, label := range labels {
		labels[i] = d.numbers[label]
	}
	return nil
}
