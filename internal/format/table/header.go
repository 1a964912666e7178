package table

import (
	"slices"
	"strings"
)

// layout finds the header among a file's first rows, by what their cells hold.
type layout struct {
	records []record
	numeric []bool // for each column, whether it holds numbers further down
	fullest int    // the most cells that a row fills
}

func newLayout(records []record, width int) layout {
	l := layout{records: records, numeric: make([]bool, width)}
	numbers, words := make([]int, width), make([]int, width)
	for i, r := range records {
		if len(r.cells) == width {
			l.fullest = max(l.fullest, filled(r.cells))
		}
		if i < len(records)/2 {
			continue
		}
		for j, cell := range r.cells[:min(len(r.cells), width)] {
			if k := classify(cell); k.isNumber() {
				numbers[j]++
			} else if k == word {
				words[j]++
			}
		}
	}
	for j := range l.numeric {
		l.numeric[j] = numbers[j] > 0 && numbers[j] >= words[j]
	}
	return l
}

// findWith is find, unless a model's inputs tell better.
func (l layout) findWith(hints Hints) (header, first int) {
	inputs := map[string]bool{}
	for _, name := range hints.Inputs {
		inputs[Key(name)] = true
	}
	if slices.ContainsFunc(hints.Inputs, func(name string) bool { return classify(name) == word }) {
		for i, r := range l.records {
			if extent(r.cells) >= min(2, len(l.numeric)) && len(r.cells) >= len(l.numeric)-1 &&
				hasAll(r.cells, inputs) {
				return i, i + 1
			}
		}
	}
	inputs[Key(hints.Label)] = true
	delete(inputs, "")
	header, first = l.find(inputs)
	if header == 0 && hints.hadNoHeader() && l.count(l.records[0]).words == 0 && !l.names(0, inputs) {
		return -1, 0 // words alone do not show that there is no header
	}
	return header, first
}

func hasAll(cells []string, keys map[string]bool) bool {
	found := map[string]bool{}
	for _, cell := range cells {
		if key := Key(cell); keys[key] {
			found[key] = true
		}
	}
	return len(found) == len(keys)
}

// hadNoHeader reports whether the model was trained on a table with no header.
func (h Hints) hadNoHeader() bool {
	return len(h.Inputs) > 0 && !slices.ContainsFunc(h.Inputs, func(name string) bool {
		number, ok := strings.CutPrefix(name, "column ")
		return !ok || !isDigits(number)
	})
}

// isOneColumn reports whether rows to predict hold only the model's one input, so that
// the commas and spaces in them separate nothing.
func (h Hints) isOneColumn(s scanner) bool {
	if !h.EveryRow || len(h.Inputs) != 1 {
		return false
	}
	records, _ := sample(s)
	if h.hadNoHeader() {
		return s.separator != '\t' && measure(records).share < 0.9
	}
	s.separator = '\t'
	records, _ = sample(s)
	return len(records) > 0 && len(records[0].cells) == 1 && Key(records[0].cells[0]) == Key(h.Inputs[0])
}

// find returns the index of the header, or -1, and of the first row of data.
// known holds the keys of the names that the header is expected to have.
func (l layout) find(known map[string]bool) (header, first int) {
	first = slices.IndexFunc(l.records, l.isData)
	if first < 0 {
		first = len(l.records)
	}
	// Of the rows above the data, titles and groups of columns fill fewer cells
	// than the names do. Units fill as many, but come right after them.
	header, best := -1, 0
	for i, r := range l.records[:first] {
		score := l.score(r, known)
		if score > best || score == best && score > 0 && l.restarts(i, first < len(l.records)) {
			header, best = i, score
		}
	}
	switch {
	case first == len(l.records) && header >= 0 && !l.names(header, known) && l.recurs(header):
		return -1, header
	case header >= 0 && (first == len(l.records) || 2*filled(l.records[header].cells) > l.fullest):
		return header, header + 1
	case first < len(l.records) && (l.names(first, known) || l.isNumberedHeader(first)):
		return first, first + 1
	case header >= 0 && !l.records[header+1].gap: // too short, which reading will report
		return header, header + 1
	}
	// Rows of data with many empty cells are no titles.
	for first > 0 && len(l.records[first-1].cells) == len(l.numeric) && l.count(l.records[first-1]).words == 0 &&
		len(l.count(l.records[first-1]).numbers) > 0 {
		first--
	}
	return -1, first
}

// restarts reports whether row i begins the table after a title that is as full
// as a header: it follows a blank row, and holds only names.
func (l layout) restarts(i int, hasNumbers bool) bool {
	if i >= 20 || !l.records[i].gap {
		return false
	}
	for j, cell := range l.records[i].cells {
		if cell != "" && (classify(cell) != word || l.below(i, j)) {
			return false
		}
	}
	return hasNumbers || i+1 < len(l.records) && l.recurs(i+1)
}

// score ranks a row as the header. 0 rules it out.
func (l layout) score(r record, known map[string]bool) int {
	n := filled(r.cells)
	if r.cells[0] == "" && len(r.cells) > 1 && r.cells[1] != "" {
		n++ // pandas and R leave the column of row numbers unnamed
	}
	if n < min(2, l.fullest) || len(r.cells) < len(l.numeric) && isComment(r.cells) {
		return 0
	}
	// A title may hold more separators than the header does.
	score := 4 * min(n, l.fullest)
	if extent(r.cells) <= len(l.numeric) && !isComment(r.cells) {
		score++
	}
	if len(known) > 0 && slices.ContainsFunc(r.cells, func(cell string) bool { return known[Key(cell)] }) &&
		slices.Contains(l.numeric, true) {
		score += 2
	}
	return score
}

// content is what a row holds in the columns of numbers.
type content struct {
	numbers []float64
	words   int
}

func (l layout) count(r record) (c content) {
	for j, cell := range r.cells[:min(len(r.cells), len(l.numeric))] {
		switch k := classify(cell); {
		case !l.numeric[j]:
		case k.isNumber():
			c.numbers = append(c.numbers, value(cell, k == comma))
		case k == word:
			c.words++
		}
	}
	return c
}

// rises reports whether there are numbers, and each is above the one before.
func (c content) rises() bool {
	for i := 1; i < len(c.numbers); i++ {
		if c.numbers[i] <= c.numbers[i-1] {
			return false
		}
	}
	return len(c.numbers) > 0
}

// counts reports whether the numbers are 0, 1, 2, as pandas names columns, or
// years in a row.
func (c content) counts() bool {
	for i, v := range c.numbers {
		if v != c.numbers[0]+float64(i) {
			return false
		}
	}
	isYear := func(v float64) bool { return v >= 1800 && v <= 2200 && v == float64(int(v)) }
	return len(c.numbers) > 0 && (c.numbers[0] == 0 || isYear(c.numbers[0]))
}

func (l layout) isData(r record) bool {
	c := l.count(r)
	if len(c.numbers) == 0 || 2*filled(r.cells) <= l.fullest || c.words > len(c.numbers) {
		return false
	}
	// Among words, numbers in order are names: years, say, and then "total".
	return c.words == 0 || !c.counts() && (!c.rises() || len(c.numbers) < 4)
}

// isNumberedHeader reports whether a row that could be data is a header whose
// names are numbers.
func (l layout) isNumberedHeader(i int) bool {
	r := l.records[i]
	c := l.count(r)
	if i+1 == len(l.records) || len(c.numbers) < 2 || !c.rises() || l.count(l.records[i+1]).counts() {
		return false
	}
	named := filled(r.cells) > len(c.numbers) && !l.recurs(i) // beside the numbers stands a name
	return c.counts() && (len(c.numbers) > 2 || named) ||
		named && len(c.numbers) > 7 && !l.count(l.records[i+1]).rises()
}

// names reports whether row i has a name that is known, and not a value.
func (l layout) names(i int, known map[string]bool) bool {
	for j, cell := range l.records[i].cells {
		if known[Key(cell)] && classify(cell) == word && !l.below(i, j) {
			return true
		}
	}
	return false
}

// recurs reports whether most of row i's words are found again below it.
func (l layout) recurs(i int) bool {
	var words, again int
	for j, cell := range l.records[i].cells {
		if classify(cell) == word {
			words++
			if l.below(i, j) {
				again++
			}
		}
	}
	return 2*again > words
}

// below reports whether cell j of row i is in its column again, other than in
// a repeat of the whole row that stands alone, as where files were joined.
func (l layout) below(i, j int) bool {
	cells := l.records[i].cells
	return slices.ContainsFunc(l.records[i+1:], func(r record) bool {
		return j < len(r.cells) && r.cells[j] == cells[j] && !slices.Equal(r.cells, cells)
	})
}

// headerNames returns the names in a header, which may be written as a comment.
func headerNames(cells []string, width int) []string {
	names := slices.Clone(cells[:extent(cells)])
	if names[0] == "#" && len(names) > width {
		return names[1:]
	}
	names[0] = strings.TrimPrefix(names[0], "# ")
	return names
}
