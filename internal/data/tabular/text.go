package tabular

import (
	"math/bits"
	"slices"
	"strings"
	"unicode"

	"github.com/pdev/pdev/internal/data/order"
	"github.com/pdev/pdev/internal/format/table"
	"github.com/pdev/pdev/internal/message"
)

const (
	// mostCategories is where an embedding becomes cheaper than one input for each value.
	mostCategories = 64
	// mostNamedCodes keeps a model's file, which lists them, small. More are hashed.
	mostNamedCodes = 100_000
	mostSlots      = 512
)

// kindOfText tells sentences and identifiers from categories.
func kindOfText(c *table.Column, rows []int) string {
	_, distinct, present := usedValues(c, rows)
	if distinct <= mostCategories && 2*distinct <= present {
		return kindCategory
	}
	sample := c.Values[:min(len(c.Values), 2000)]
	parts := 0 // which spaces, commas and the like set apart
	texts := map[string]int{}
	for _, v := range sample {
		parts += 1 + countFunc(v, separatesWords)
		for _, word := range slices.Compact(slices.Sorted(table.Words(v))) {
			texts[word]++
		}
	}
	// Words say something if they are shared by some texts, and not by all.
	var words, shared int
	for word, n := range texts {
		words += n
		if n > 1 && 10*n < 9*len(sample) && strings.ContainsFunc(word, unicode.IsLetter) {
			shared += n
		}
	}
	length := float64(parts) / float64(len(sample))
	switch unique := nearlyAll(distinct, present); {
	case length >= 5, (length >= 3 || unique && length >= 1.8) && 5*shared >= words:
		return kindWords
	case unique:
		return identifier
	}
	return kindCategory
}

func separatesWords(r rune) bool {
	return r == ' ' || r == ',' || r == ';' || r == '|' ||
		r > unicode.MaxASCII && unicode.In(r, unicode.Han, unicode.Hiragana, unicode.Katakana, unicode.Thai)
}

func countFunc(text string, f func(rune) bool) (n int) {
	for _, r := range text {
		n += count(f(r))
	}
	return n
}

// usedValues reports which of a column's texts the rows have, how many those are, and
// how many rows have any.
func usedValues(c *table.Column, rows []int) (used []bool, distinct, present int) {
	used = make([]bool, len(c.Values))
	for _, row := range rows {
		if c.Has(row) {
			i := int(c.Cells[row])
			distinct, present, used[i] = distinct+count(!used[i]), present+1, true
		}
	}
	return used, distinct, present
}

// fitCategory makes a column a category, or a code if it has many values.
func (s *Sheet) fitCategory(c *Column, j int, train []int) {
	cells := s.columns[j]
	c.Numeric = cells.Values == nil
	if c.Numeric {
		cells.AsText()
	} else if s.forced[j] == "" && len(cells.Values) <= mostNamedCodes {
		s.mergeSpellings(j)
	}
	table.RespellDates(cells.Values)
	if cells.MayMeanNA() && slices.ContainsFunc(train, cells.IsMissingOtherwise) {
		s.keepNA(j)
	}
	used, distinct, present := usedValues(cells, train)
	c.Kind, c.Missing = kindCode, present < len(train)
	if distinct > mostNamedCodes {
		c.Buckets = min(2<<bits.Len(uint(distinct)), 1<<20)
		return
	}
	for i, v := range cells.Values {
		if used[i] {
			c.Values = append(c.Values, v)
		}
	}
	c.Values = sortedValues(c.Values)
	if distinct <= mostCategories {
		c.Kind = kindCategory
		s.noteLookalikes(j)
	}
}

func (s *Sheet) keepNA(j int) {
	s.columns[j].KeepNA()
	s.note(`column %s has "NA" among other codes, so that is read as a value, and not as missing`,
		message.Quote(s.Names[j]))
}

func (c *Column) fitWords(cells *table.Column, train []int) {
	c.Kind = kindWords
	used, _, _ := usedValues(cells, train)
	const mostBuckets = 1 << 16 // the optimizer visits each in every step
	vocabulary, longest := map[uint64]bool{}, 0
	for i, v := range cells.Values {
		if !used[i] {
			continue
		}
		n := 0
		for word := range table.Words(v) {
			n++
			if len(vocabulary) < mostBuckets {
				vocabulary[hashText(word)] = true
			}
		}
		longest = max(longest, n)
	}
	c.Buckets = min(max(4<<bits.Len(uint(len(vocabulary))), 4096), mostBuckets)
	c.Slots = min(max(longest, 64), mostSlots)
}

// hashText is FNV-1a, mixed so that its low bits are good. Models depend on its values.
func hashText(text string) uint64 {
	h := uint64(14695981039346656037)
	for i := range len(text) {
		h = (h ^ uint64(text[i])) * 1099511628211
	}
	return order.Mix(h)
}

// wordsWriter writes the ids of a text's distinct words, as many as there are slots for.
func (c *Column) wordsWriter(texts []string) writer {
	var ids []float32
	starts := make([]int, 1, len(texts)+1)
	for _, text := range texts {
		start := len(ids)
		for word := range table.Words(text) {
			id := float32(1 + hashText(word)%uint64(c.Buckets))
			if !slices.Contains(ids[start:], id) {
				ids = append(ids, id)
			}
			if len(ids)-start == c.Slots {
				break
			}
		}
		starts = append(starts, len(ids))
	}
	return func(out []float32, text int32) {
		if text >= 0 {
			copy(out, ids[starts[text]:starts[text+1]])
		}
	}
}

// indices returns the place of each value among a category's or a code's, or unseen.
func (c *Column) indices(values []string, known *matcher) []int {
	if c.Buckets == 0 {
		return known.match(values)
	}
	indices := make([]int, len(values))
	for i, v := range values {
		indices[i] = int(hashText(table.Fold(v)) % uint64(c.Buckets))
	}
	return indices
}

// missingIndex returns the place of a missing value: its own after the others, the fill's, or unseen.
func (c *Column) missingIndex() int {
	switch {
	case c.Missing:
		return len(c.Values) + c.Buckets
	case c.Fill != "":
		return slices.Index(c.Values, c.Fill)
	}
	return unseen
}

func writeCategory(out []float32, index int32) {
	if index != unseen {
		out[index] = 1
	}
}

func writeCode(out []float32, index int32) { out[0] = float32(index + 1) }
