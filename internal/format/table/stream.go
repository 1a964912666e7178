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

// The first chunk of a file is larger, since the layout is found from it.
const firstChunk, laterChunk = 2_000_000, 1_000_000

// Stream reads the texts of a file of any size, a part at a time. Unlike [Table.Read] it takes each exactly as it
// is written: nothing is trimmed, and no word stands for a missing value. Call one of its methods, once.
type Stream struct {
	// Note, if set, is told what was skipped or assumed.
	Note func(string)

	in      *bufio.Reader
	decoded bool // in gives UTF-8, with U+FFFD for what it could not decode
	// The chunks so far have so many lines, and have shown these character sets.
	lines                int
	begun, utf8, western bool
}

// NewStream begins a file, whose character set is found as by [Decode].
func NewStream(r io.Reader, charset encoding.Encoding) (*Stream, error) {
	s := &Stream{in: bufio.NewReader(r)}
	head, err := s.in.Peek(s.in.Size())
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, source.Explain(err)
	}
	if err := CheckText(head, charset); err != nil {
		return nil, err
	}
	switch {
	case bytes.HasPrefix(head, []byte(bom)):
		_, err = s.in.Discard(len(bom))
		s.utf8 = true
		return s, err
	case charset != nil || bytes.HasPrefix(head, []byte("\xff\xfe")) || bytes.HasPrefix(head, []byte("\xfe\xff")):
		decoder := unicode.BOMOverride(cmp.Or(charset, encoding.Nop).NewDecoder())
		s.in, s.decoded = bufio.NewReader(transform.NewReader(s.in, decoder)), true
	}
	return s, nil
}

// next returns the next chunk of the text, or "" at its end.
func (s *Stream) next() (string, error) {
	data, err := s.nextBytes()
	if err != nil {
		return "", source.Explain(err)
	}
	text, valid := view(data), utf8.Valid(data)
	if !valid {
		text, err = Decode(data, nil)
	}
	s.western = s.western || !valid
	s.utf8 = s.utf8 || valid && utf8.RuneCount(data) < len(data)
	if err != nil && !s.begun {
		return "", err
	}
	if err != nil || s.utf8 && s.western || s.decoded && bytes.ContainsRune(data, utf8.RuneError) {
		at := bytes.IndexRune(data, utf8.RuneError)
		if at < 0 {
			at = bytes.IndexFunc(data, func(r rune) bool { return r >= utf8.RuneSelf })
		}
		return "", fmt.Errorf("line %d has bytes that are no text; %s", s.lines+1+lineBreaks(view(data[:max(at, 0)])),
			nameTheCharset)
	}
	s.begun, s.lines = true, s.lines+lineBreaks(text)
	return text, nil
}

// nextBytes returns whole lines, or of a very long one whole characters.
func (s *Stream) nextBytes() ([]byte, error) {
	var chunk bytes.Buffer
	size := firstChunk
	if s.begun {
		size = laterChunk
	}
	if _, err := s.in.Peek(1); err == nil && s.begun {
		chunk.Grow(size + s.in.Size())
	}
	_, err := io.CopyN(&chunk, s.in, int64(size))
	for whole := false; err == nil && !whole; {
		var b byte
		if b, err = s.in.ReadByte(); err == nil {
			chunk.WriteByte(b)
			after, _ := s.in.Peek(1) // an error comes again
			whole = b == '\n' || len(after) == 1 && after[0] != '\n' &&
				(b == '\r' || chunk.Len() > 2*size && utf8.RuneStart(after[0]) || chunk.Len() > 3*size)
		}
	}
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return chunk.Bytes(), err
}

// Lines calls use with each line, the empty ones too. A line ends with LF or CRLF, or in a file with no LF with CR.
func (s *Stream) Lines(use func(text string) error) error { return lines(&window{more: s.next}, use) }

// Lines is [Stream.Lines].
func (c *Contents) Lines(use func(text string) error) error {
	return lines(&window{more: c.chunks()}, use)
}

func lines(file *window, use func(text string) error) error {
	end := "\n"
	for number := 1; file.more != nil; {
		if err := file.extend(0, number); err != nil {
			return err
		}
		if number == 1 && !strings.Contains(file.text, "\n") && strings.Contains(file.text, "\r") {
			end = "\r"
		}
		for file.text != "" {
			line, rest, whole := strings.Cut(file.text, end)
			if whole {
				line = strings.TrimSuffix(line, "\r")
			} else if file.more != nil {
				break
			}
			if err := use(line); err != nil {
				return err
			}
			file.text, number = rest, number+1
		}
	}
	return nil
}

// Columns calls use with some columns of each row of CSV, TSV or JSON Lines. The slice is valid until the next call.
// If none is named, it takes what [Table.TextColumns] finds.
func (s *Stream) Columns(names []string, use func(texts []string) error) error {
	file := &window{more: s.next}
	if err := file.extend(0, 1); err != nil {
		return err
	}
	if start, ok := jsonStart(file.text); ok {
		file.text = file.text[start:]
		return objects(file, names, use)
	}
	t, columns, err := s.layout(file, names)
	if errors.Is(err, ErrNoRows) {
		return nil
	} else if err != nil {
		return err
	}
	texts := make([]string, len(columns))
	t.body.exact = true
	return t.rows(math.MaxInt, func(_ int, cells []string) error {
		for i, column := range columns {
			texts[i] = cells[column]
		}
		return use(texts)
	})
}

// layout finds the table's header and the named columns, from the file's start.
func (s *Stream) layout(file *window, names []string) (t *Table, columns []int, err error) {
	hints := Hints{Inputs: names, EveryRow: true}
	if usual := (Hints{Inputs: []string{"text"}, EveryRow: true}); len(names) == 0 &&
		usual.isOneColumn(detectSeparator(file.text)) {
		hints = usual
	}
	t, err = file.layout(hints)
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
func objects(file *window, names []string, use func(texts []string) error) error {
	inArray, decoder := strings.HasPrefix(strings.TrimSpace(file.text), "["), json.NewDecoder(file)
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
