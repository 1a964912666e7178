package table

import (
	"slices"
	"strings"
)

// record is one of a file's first rows, from which its layout is worked out.
type record struct {
	cells         []string
	before, after scanner
	gap           bool // a blank row precedes it
}

// sample returns the first rows that are not blank, up to any that is malformed.
func sample(s scanner) (records []record, err error) {
	const rows, cellsInAll = 500, 200_000
	var cells []string
	for count, gap := 0, false; !s.done() && len(records) < rows && (count < cellsInAll || len(records) < 4); {
		before := s
		if cells, err = s.row(cells); err != nil {
			break
		}
		if extent(cells) == 0 {
			gap = true
			continue
		}
		records = append(records, record{append([]string(nil), cells...), before, s, gap})
		count, gap = count+len(cells), false
	}
	return records, err
}

// fit is how well a separator explains a sample.
type fit struct {
	width   int     // the most common number of cells, above 1
	rows    int     // that have so many
	share   float64 // of all rows
	numbers float64 // the share of their cells that are numbers
}

func measure(records []record) (f fit) {
	counts, total := map[int]int{}, 0
	for _, r := range records {
		if n := len(r.cells); n > 1 {
			counts[n]++
			if counts[n] >= f.rows { // on a tie the later rows win, since titles come first
				f.width, f.rows = n, counts[n]
			}
		}
		if !isComment(r.cells) {
			total++
		}
	}
	for _, r := range records {
		if len(r.cells) != f.width {
			continue
		}
		for _, cell := range r.cells {
			if classify(cell).isNumber() {
				f.numbers += 1 / float64(f.width*f.rows)
			}
		}
	}
	f.share = float64(f.rows) / float64(max(total, 1))
	return f
}

// detectSeparator returns a scanner with the separator that a line such as
// "sep=;" names, or else the one that splits most rows alike.
func detectSeparator(text string) scanner {
	first := text[:min(len(text), 200)]
	if end := strings.IndexAny(first, "\r\n"); end >= 0 {
		hint := strings.TrimLeft(first[:end], `" `)
		if len(hint) > 4 && strings.EqualFold(hint[:4], "sep=") && strings.Trim(hint[5:], "\",; \t") == "" &&
			hint[4] != '"' && hint[4] < 0x80 {
			s := scanner{text: text, separator: hint[4], at: end + 1, line: 2}
			if strings.HasPrefix(text[end:], "\r\n") {
				s.at++
			}
			return s
		}
	}
	best, bestFit := scanner{text: text, separator: ',', line: 1}, fit{}
	var tabsFallShort bool
	for _, separator := range []byte("\t;|, ") {
		s := scanner{text: text, separator: separator, line: 1}
		start := s
		start.text = text[:min(len(text), 1<<20)] // enough to tell, however long the lines are
		records, _ := sample(start)
		f := measure(records)
		if separator == '\t' {
			tabsFallShort = holdRunsOfNumbers(records)
		}
		if separator == ' ' &&
			(bestFit.share > 0.5 && (best.separator != '\t' || !tabsFallShort) || f.share < 0.8 || f.numbers < 0.4) {
			continue // spaces separate only what is clearly a table of numbers
		}
		// Decimal commas can split every row alike too, but not into numbers.
		if f.rows > bestFit.rows || f.rows == bestFit.rows && f.numbers > bestFit.numbers+1e-9 {
			best, bestFit = s, f
		}
	}
	return best
}

// holdRunsOfNumbers reports whether most rows have a cell of several numbers, as when
// spaces separate some columns and a tab the others.
func holdRunsOfNumbers(records []record) bool {
	isRun := func(cell string) bool {
		fields := strings.Fields(cell)
		return len(fields) > 1 && classify(cell) == word &&
			!slices.ContainsFunc(fields, func(f string) bool { return classify(f) == word })
	}
	runs := 0
	for _, r := range records {
		if slices.ContainsFunc(r.cells, isRun) {
			runs++
		}
	}
	return 2*runs > len(records)
}
