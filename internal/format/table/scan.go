package table

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

// MaxColumns is the most cells that a row may have.
const MaxColumns = 1_000_000

// scanner splits text into rows of cells, as RFC 4180 does, but with any line
// end, and with spaces around cells and their quotes. encoding/csv takes
// neither a lone CR nor a space after a quote. A copy of a scanner is a bookmark.
type scanner struct {
	text      string
	separator byte // a space stands for any run of spaces and tabs
	at        int
	line      int  // of text[at]
	blank     bool // the last row was empty lines
	exact     bool // cells keep the spaces around them
}

func (s *scanner) done() bool { return s.at >= len(s.text) }

// row appends the next row's cells to cells[:0]. A run of empty lines is one row.
func (s *scanner) row(cells []string) ([]string, error) {
	cells = cells[:0]
	text, at, separator := s.text, s.at, s.separator
	for at < len(text) && (text[at] == '\n' || text[at] == '\r') {
		at++
	}
	s.blank = at > s.at
	if s.blank {
		s.at, s.line = at, s.line+lineBreaks(text[s.at:at])
		return append(cells, ""), nil
	}
	for {
		start := at
		at = s.skipSpaces(at)
		var cell string
		quoted := at < len(text) && text[at] == '"'
		if quoted {
			inside, end, err := s.quoted(at, len(cells))
			// TSV has no quoting, unless a spreadsheet wrote it: "Big Night" was dull.
			quoted = separator != '\t' || err == nil && !joinsRows(text, at, end)
			if quoted && err != nil {
				return nil, err
			} else if quoted {
				cell, at = inside, end
				if strings.ContainsAny(cell, "\r\n") {
					s.line += lineBreaks(cell)
				}
			}
		}
		if !quoted {
			for at < len(text) && !ends(text[at], separator) {
				at++
			}
			cell = text[start:at]
		}
		if len(cells) == MaxColumns {
			return nil, fmt.Errorf("line %d has more than the limit of %d columns", s.line, MaxColumns)
		}
		if !s.exact {
			cell = trim(cell)
		}
		cells = append(cells, cell)
		if at == len(text) || text[at] == '\n' || text[at] == '\r' {
			break
		}
		at++
	}
	if strings.HasPrefix(text[at:], "\r\n") {
		at++
	}
	s.at, s.line = at+1, s.line+1
	return cells, nil
}

// ends reports whether a byte ends a cell.
func ends(b, separator byte) bool {
	return b == separator || b <= '\r' && (b == '\n' || b == '\r' || b == '\t' && separator == ' ')
}

func (s *scanner) skipSpaces(at int) int {
	for at < len(s.text) && (s.text[at] == ' ' || s.text[at] == '\t' && s.separator != '\t') {
		at++
	}
	return at
}

// quoted reads the cell whose opening quote is at start, and returns where it ends.
func (s *scanner) quoted(start, column int) (cell string, end int, err error) {
	for end = start + 1; ; end++ {
		next := strings.IndexByte(s.text[end:], '"')
		if next < 0 {
			return "", 0, fmt.Errorf("line %d, column %d: a quote is opened and never closed", s.line, column+1)
		}
		end += next + 1
		if end == len(s.text) || s.text[end] != '"' {
			break
		}
	}
	cell = strings.ReplaceAll(s.text[start+1:end-1], `""`, `"`)
	if s.separator != ' ' {
		end = s.skipSpaces(end)
	}
	if end < len(s.text) && !ends(s.text[end], s.separator) {
		return "", 0, fmt.Errorf("line %d, column %d: text follows the cell's closing quote; "+
			"close the quote, and write a quote inside a cell twice", s.line, column+1)
	}
	return cell, end, nil
}

// joinsRows reports whether the quotes around text[start:end] are strays in two rows of
// a TSV file: there is a tab between them, and their lines have equally many.
func joinsRows(text string, start, end int) bool {
	inside := text[start:end]
	firstBreak := strings.IndexAny(inside, "\r\n")
	if firstBreak < 0 || !strings.Contains(inside, "\t") {
		return false
	}
	first := text[strings.LastIndexAny(text[:start], "\r\n")+1 : start+firstBreak]
	last := text[start+strings.LastIndexAny(inside, "\r\n")+1:]
	if stop := strings.IndexAny(last, "\r\n"); stop >= 0 {
		last = last[:stop]
	}
	return strings.Count(first, "\t") == strings.Count(last, "\t")
}

// trim removes spaces, and what is as invisible: padding zeros, the end-of-file
// mark of DOS, and the byte-order marks of files that were joined.
func trim(cell string) string {
	if n := len(cell); n == 0 ||
		cell[0] > ' ' && cell[0] < utf8.RuneSelf && cell[n-1] > ' ' && cell[n-1] < utf8.RuneSelf {
		return cell
	}
	return strings.TrimFunc(cell, func(r rune) bool {
		return unicode.IsSpace(r) || r == 0 || r == 0x1a || r == '\uFEFF' || r == '\u200B'
	})
}

// extent returns the number of cells up to the last that is not empty.
func extent(cells []string) int {
	n := len(cells)
	for n > 0 && cells[n-1] == "" {
		n--
	}
	return n
}

// filled returns the number of cells that are not empty.
func filled(cells []string) (n int) {
	for _, cell := range cells {
		if cell != "" {
			n++
		}
	}
	return n
}

// isComment reports a row that begins like a comment, or a Markdown code fence.
func isComment(cells []string) bool {
	return strings.HasPrefix(cells[0], "#") || strings.HasPrefix(cells[0], "```")
}

func lineBreaks(s string) int {
	return strings.Count(s, "\n") + strings.Count(s, "\r") - strings.Count(s, "\r\n")
}
