package tabular

import (
	"iter"
	"maps"
	"math"
	"math/bits"
	"slices"
	"strings"
	"unicode"

	"github.com/pdev/pdev/internal/data/order"
	"github.com/pdev/pdev/internal/format/spill"
	"github.com/pdev/pdev/internal/format/table"
	"github.com/pdev/pdev/internal/message"
)

const (
	// mostCategories is where an embedding becomes cheaper than one input for each value.
	mostCategories = 64
	// mostNamedCodes keeps a model's file, which lists them, small. More are hashed.
	mostNamedCodes = table.MostListed
	mostSlots      = 512
)

// kindOfText tells sentences and identifiers from categories.
func kindOfText(c *table.Column, rows *spill.Set) string {
	distinct, present := countTexts(c, rows)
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

// textsOf yields the texts that some rows have: a listed one once, and any other for each of its rows.
func textsOf(c *table.Column, rows *spill.Set) iter.Seq[string] {
	return func(yield func(string) bool) {
		seen := make([]bool, len(c.Values))
		for _, v := range c.Cells.Pick(rows) {
			if math.IsNaN(v) || int(v) < len(seen) && seen[int(v)] {
				continue
			} else if int(v) < len(seen) {
				seen[int(v)] = true
			}
			if !yield(c.Value(v)) {
				return
			}
		}
	}
}

// countTexts is countDistinct for a column of text, whose texts it tells apart by their hashes.
func countTexts(c *table.Column, rows *spill.Set) (distinct, present int) {
	for _, v := range c.Cells.Pick(rows) {
		present += count(!math.IsNaN(v))
	}
	return spill.CountDistinct(c.Cells.Store(), present, func(yield func(uint64) bool) {
		for text := range textsOf(c, rows) {
			yield(hashText(text))
		}
	}), present
}

// fitCategory makes a column a category, or a code if it has many values.
func (s *Sheet) fitCategory(c *Column, j int, train *spill.Set) {
	cells := s.columns[j]
	c.Numeric = cells.Values == nil
	if c.Numeric {
		cells.AsText()
	} else if s.forced[j] == "" && len(cells.Values) <= mostNamedCodes {
		s.mergeSpellings(j)
	}
	table.RespellDates(cells.Values)
	if cells.MayMeanNA() && train.Any(cells.IsMissingOtherwise) {
		s.keepNA(j)
	}
	distinct, present := countTexts(cells, train)
	c.Kind, c.Missing = kindCode, present < train.Len()
	if distinct > mostNamedCodes {
		c.Buckets = min(2<<bits.Len(uint(distinct)), 1<<20)
		return
	}
	values := map[string]bool{}
	for text := range textsOf(cells, train) {
		values[strings.Clone(text)] = true
	}
	c.Values = sortedValues(slices.Collect(maps.Keys(values)))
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

func (c *Column) fitWords(cells *table.Column, train *spill.Set) {
	c.Kind = kindWords
	const mostBuckets = 1 << 16 // the optimizer visits each in every step
	vocabulary, longest := map[uint64]bool{}, 0
	for v := range textsOf(cells, train) {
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

// wordIDs returns the ids of a text's distinct words, as many as there are slots for.
func (c *Column) wordIDs(text string) []float32 {
	ids := make([]float32, 0, mostSlots)
	for word := range table.Words(text) {
		id := float32(1 + hashText(word)%uint64(c.Buckets))
		if !slices.Contains(ids, id) {
			ids = append(ids, id)
		}
		if len(ids) == c.Slots {
			break
		}
	}
	return append([]float32(nil), ids...)
}

// index returns the place of a value among a category's or a code's, or unseen.
func (c *Column) index(value string, known *matcher) int {
	if c.Buckets == 0 {
		return known.match(value)
	}
	return int(hashText(table.Fold(value)) % uint64(c.Buckets))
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
