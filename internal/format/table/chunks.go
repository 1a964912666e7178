package table

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"golang.org/x/text/encoding"

	"github.com/pdev/pdev/device"
	"github.com/pdev/pdev/internal/format/spill"
	"github.com/pdev/pdev/internal/message"
)

// Contents is the decoded text of a file of any size, which can be read again and again.
type Contents struct {
	*spill.Texts // in chunks
	store        *spill.Store
}

// Load decodes a file into a store.
func Load(file io.Reader, charset encoding.Encoding, store *spill.Store) (*Contents, error) {
	s, err := NewStream(file, charset)
	if err != nil {
		return nil, err
	}
	c := &Contents{spill.NewTexts(store), store}
	for {
		chunk, err := s.next()
		if chunk == "" {
			c.Flush()
			return c, err
		}
		c.Append(chunk)
	}
}

// Head returns the first megabytes.
func (c *Contents) Head() string {
	head, _ := c.chunks()()
	return head
}

// Open returns a reader of the text.
func (c *Contents) Open() io.Reader { return &window{more: c.chunks()} }

func (c *Contents) chunks() func() (string, error) {
	read, i := c.Reader(), 0
	return func() (string, error) {
		if i == c.Len() {
			return "", nil
		}
		i++
		return read(i - 1), nil
	}
}

// window is a part of a text, which moves on to the end.
type window struct {
	text string
	more func() (string, error) // gives the next chunk, or ""; it is nil once the text has the end
}

// extend drops the text before an index, and then at least doubles it, unless the end comes first.
func (w *window) extend(from, line int) error {
	rest := w.text[from:]
	if limit := min(100_000_000, device.Memory()/16); int64(len(rest)) > limit {
		return fmt.Errorf("the row on line %d is longer than the limit of %s", line, message.Bytes(limit))
	}
	parts := []string{rest}
	for added := 0; added <= len(rest) && w.more != nil; {
		chunk, err := w.more()
		if err != nil {
			return readError{err}
		} else if chunk == "" {
			w.more = nil
		}
		parts, added = append(parts, chunk), added+len(chunk)
	}
	w.text = strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), "") // of one, no copy
	return nil
}

// readError is a failure to read on, which explains any fault of the row that was cut short.
type readError struct{ error }

func (e readError) Unwrap() error { return e.error }

// retry extends the window for another try at a row, which may have failed only because it was cut short.
func (w *window) retry(from, line int, failure error) error {
	err := w.extend(from, line)
	if _, unread := err.(readError); err != nil && failure != nil && !unread { //nolint:errorlint // it is not wrapped
		return failure
	}
	return err
}

// Read implements io.Reader.
func (w *window) Read(p []byte) (int, error) {
	if w.text == "" {
		if err := w.extend(0, 0); err != nil {
			return 0, err
		} else if w.text == "" {
			return 0, io.EOF
		}
	}
	n := copy(p, w.text)
	w.text = w.text[n:]
	return n, nil
}

// walker is a scanner that goes on to the end of a file.
type walker struct {
	scanner
	file window
}

func (w *walker) done() bool { return w.scanner.done() && w.file.more == nil }

func (w *walker) row(cells []string) ([]string, error) {
	// A cell of TSV is quoted only if its quote is closed further on, so a row needs text after it.
	const lookAhead = 256 << 10
	for {
		at, line := w.at, w.line
		row, err := w.scanner.row(cells)
		if w.file.more == nil || err == nil && len(w.text)-w.at > lookAhead {
			return row, err
		}
		if err := w.file.retry(at, line, err); err != nil {
			return nil, err
		}
		w.text, w.at, w.line = w.file.text, 0, line
	}
}

// walk returns a walker at the first row of data.
func (t *Table) walk() *walker {
	w := &walker{t.body, window{t.body.text, t.more}}
	if t.contents != nil {
		w.file.more = t.contents.chunks()
		for len(w.file.text) <= w.at && w.file.more != nil {
			_ = w.file.extend(0, 0) // Parse has come as far
		}
	}
	w.text, w.at = w.file.text, min(w.at, len(w.file.text))
	return w
}
