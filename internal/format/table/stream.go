package table

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/pdev/pdev/internal/format/source"
	"github.com/pdev/pdev/internal/message"
)

const (
	streamChunk = 1 << 18
	longestRow  = 100_000_000
)

// Stream reads the texts of a file of any size, a part at a time. Unlike [Table.Read] it takes each exactly as it
// is written: nothing is trimmed, and no word stands for a missing value. Call one of its methods, once.
type Stream struct {
	// Note, if set, is told what was skipped or assumed.
	Note func(string)

	in      *bufio.Reader
	decoded bool // in gives UTF-8, with U+FFFD for what it could not decode
	text    string
	lines   int // that have been read into text
	ended   bool
}

// NewStream begins a file, whose character set is found as by [Decode].
func NewStream(r io.Reader, charset encoding.Encoding) (*Stream, error) {
	s := &Stream{in: bufio.NewReader(r)}
	head, err := s.in.Peek(s.in.Size())
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	if err := CheckText(head, charset); err != nil {
		return nil, err
	}
	switch {
	case bytes.HasPrefix(head, []byte(bom)):
		_, err = s.in.Discard(len(bom))
		return s, err
	case charset != nil || bytes.HasPrefix(head, []byte("\xff\xfe")) || bytes.HasPrefix(head, []byte("\xfe\xff")):
		decoder := unicode.BOMOverride(cmp.Or(charset, encoding.Nop).NewDecoder())
		s.in, s.decoded = bufio.NewReader(transform.NewReader(s.in, decoder)), true
	}
	return s, nil
}

// more appends whole lines to the text: at least so many bytes, unless the file ends.
func (s *Stream) more(size int) error {
	data := make([]byte, size)
	n, err := io.ReadFull(s.in, data)
	data = data[:n]
	if n < size && errors.Is(err, io.ErrUnexpectedEOF) { // a truncated gzip file repeats that error
		_, err = s.in.Peek(1)
	}
	for whole := false; err == nil && !whole; {
		var rest []byte
		rest, err = s.in.ReadSlice('\n')
		data, whole = append(data, rest...), err == nil
		if len(data) > size+longestRow {
			return fmt.Errorf("a line after line %d is longer than the limit of 100 MB", s.lines)
		} else if errors.Is(err, bufio.ErrBufferFull) {
			err = nil
		}
	}
	s.ended = errors.Is(err, io.EOF)
	if err != nil && !s.ended {
		return err
	}
	text, err := view(data), nil
	if !utf8.Valid(data) {
		text, err = Decode(data, nil)
	}
	if at := bytes.IndexRune(data, utf8.RuneError); err != nil || s.decoded && at >= 0 {
		return fmt.Errorf("line %d has bytes that are no text; %s", s.lines+1+lineBreaks(view(data[:max(at, 0)])),
			nameTheCharset)
	}
	s.text, s.lines = s.text+text, s.lines+lineBreaks(text)
	return nil
}

// Read implements io.Reader, for the decoded text.
func (s *Stream) Read(p []byte) (int, error) {
	if s.text == "" && !s.ended {
		if err := s.more(streamChunk); err != nil {
			return 0, err
		}
	}
	if s.text == "" {
		return 0, io.EOF
	}
	n := copy(p, s.text)
	s.text = s.text[n:]
	return n, nil
}

// Lines calls use with each line, the empty ones too. A line ends with LF or CRLF, or in a file with no LF with CR.
func (s *Stream) Lines(use func(text string) error) error {
	for first := true; !s.ended; first = false {
		s.text = ""
		if err := s.more(streamChunk); err != nil {
			return err
		}
		if first && !strings.Contains(s.text, "\n") {
			s.text = strings.ReplaceAll(s.text, "\r", "\n")
		}
		for line := range strings.Lines(s.text) {
			if err := use(strings.TrimSuffix(strings.TrimSuffix(line, "\r\n"), "\n")); err != nil {
				return err
			}
		}
	}
	return nil
}

// Columns calls use with some columns of each row of CSV, TSV or JSON Lines. The slice is valid until the next call.
// If none is named, it takes what [Table.TextColumns] finds.
func (s *Stream) Columns(names []string, use func(texts []string) error) error {
	if err := s.more(2 * streamChunk); err != nil {
		return err
	}
	if start, ok := jsonStart(s.text); ok {
		s.text = s.text[start:]
		return s.objects(names, use)
	}
	t, columns, err := s.layout(names)
	if errors.Is(err, ErrNoRows) {
		return nil
	} else if err != nil {
		return err
	}
	texts := make([]string, len(columns))
	t.body.exact = true
	for {
		rest, err := s.wholeRows(t)
		if err == nil {
			err = t.rows(rest.line, func(_ int, cells []string) error {
				for i, column := range columns {
					texts[i] = cells[column]
				}
				return use(texts)
			})
		}
		if err != nil || s.ended {
			return err
		}
		s.text, t.body = rest.text[rest.at:], rest
		if err := s.more(max(streamChunk, len(s.text))); err != nil {
			return err
		}
		t.body.text, t.body.at = s.text, 0
	}
}

// wholeRows returns the scanner after those rows of the table's text that more of the file cannot change.
// The last chunk is left alone, since a cell of TSV is quoted only if its quote is closed further on.
func (s *Stream) wholeRows(t *Table) (scanner, error) {
	if s.ended {
		return scanner{line: math.MaxInt}, nil
	}
	var cells []string
	rest := t.body
	for next := rest; len(rest.text)-rest.at > streamChunk; rest = next {
		var err error
		cells, err = next.row(cells)
		if err != nil && len(rest.text)-rest.at > longestRow {
			return rest, err
		} else if err != nil || next.done() {
			break
		}
	}
	return rest, nil
}

// layout finds the table's header and the named columns, from the file's start.
func (s *Stream) layout(names []string) (t *Table, columns []int, err error) {
	hints := Hints{Inputs: names, EveryRow: true}
	if usual := (Hints{Inputs: []string{"text"}, EveryRow: true}); len(names) == 0 &&
		usual.isOneColumn(detectSeparator(s.text)) {
		hints = usual
	}
	t, err = Parse(s.text, hints, source.ProcessBudget())
	for err != nil && !s.ended && len(s.text) < longestRow { // one of the first rows may be very long
		if err := s.more(len(s.text)); err != nil {
			return nil, nil, err
		}
		t, err = Parse(s.text, hints, source.ProcessBudget())
	}
	if err != nil {
		return nil, nil, err
	}
	for _, note := range t.Notes {
		if s.Note != nil {
			s.Note(note)
		}
	}
	records, _ := sample(t.body)
	columns, err = t.TextColumns(names, func(column int) bool {
		return slices.ContainsFunc(records, func(r record) bool {
			return column < len(r.cells) && classify(r.cells[column]) == word
		})
	})
	return t, columns, err
}

// TextColumns finds the named columns. With no names it finds the column named "text", or else the only one,
// or the only one that has words.
func (t *Table) TextColumns(names []string, hasWords func(column int) bool) (columns []int, err error) {
	t.Index()
	for _, name := range names {
		column, err := t.Find(name)
		if err != nil {
			return nil, err
		}
		columns = append(columns, column)
	}
	if len(names) > 0 {
		return columns, nil
	}
	if column, err := t.Find("text"); err == nil {
		return []int{column}, nil
	}
	for column := range t.Names {
		if len(t.Names) == 1 || hasWords(column) {
			columns = append(columns, column)
		}
	}
	if len(columns) != 1 {
		return nil, fmt.Errorf("say with --text which column has the texts: %s", message.QuoteList(t.Names))
	}
	return columns, nil
}

// objects is Columns for JSON objects, which may be in an array. A null is an empty text.
func (s *Stream) objects(names []string, use func(texts []string) error) error {
	inArray, decoder := strings.HasPrefix(strings.TrimSpace(s.text), "["), json.NewDecoder(s)
	if inArray {
		_, _ = decoder.Token() // the bracket, which is there
	}
	var keys, texts []string
	for row := 1; ; row++ {
		if inArray && !decoder.More() {
			if _, err := decoder.Token(); err != nil {
				return fmt.Errorf("the JSON array is never closed: %w", err)
			}
			inArray = false
		}
		var object map[string]json.RawMessage
		err := decoder.Decode(&object)
		if errors.Is(err, io.EOF) && !inArray {
			return nil
		}
		if err == nil && row == 1 {
			keys, err = textKeys(object, names)
		}
		texts = texts[:0]
		for i := 0; err == nil && i < len(keys); i++ {
			var text string
			text, err = jsonText(object, keys[i])
			texts = append(texts, text)
		}
		if err != nil {
			return fmt.Errorf("row %d: %w", row, err)
		}
		if err := use(texts); err != nil {
			return err
		}
	}
}

func textKeys(object map[string]json.RawMessage, names []string) (keys []string, err error) {
	all := slices.Sorted(maps.Keys(object))
	t := &Table{Names: slices.Clone(all)}
	columns, err := t.TextColumns(names, func(column int) bool { return object[all[column]][0] == '"' })
	for _, column := range columns {
		keys = append(keys, all[column])
	}
	return keys, err
}

func jsonText(object map[string]json.RawMessage, key string) (text string, err error) {
	switch value := object[key]; {
	case value == nil:
		return "", fmt.Errorf("it has no %s", message.Quote(key))
	case value[0] == '{' || value[0] == '[':
		return "", fmt.Errorf("its %s is a list or an object, and not a text", message.Quote(key))
	case value[0] == '"' || value[0] == 'n':
		err = json.Unmarshal(value, &text)
		return text, err
	default:
		return string(value), nil
	}
}
