package spill

import (
	"iter"
	"unsafe"
)

// Texts is an array of strings. It must be flushed before it is read.
type Texts struct {
	bytes Array[byte]
	ends  Array[int]
}

// NewTexts returns an empty array of strings.
func NewTexts(s *Store) *Texts { return &Texts{Array[byte]{store: s}, Array[int]{store: s}} }

// Len returns the number of strings.
func (t *Texts) Len() int { return t.ends.Len() }

// Size returns the bytes of all strings.
func (t *Texts) Size() int { return t.bytes.Len() }

// Append adds a copy of a string.
func (t *Texts) Append(text string) {
	copy(t.bytes.Grow(len(text)), text)
	t.ends.Append(t.bytes.Len())
}

// Flush is [Array.Flush].
func (t *Texts) Flush() {
	t.bytes.Flush()
	t.ends.Flush()
}

// Reader returns a function that gives string i, quickly if i rises. A string keeps its whole page in
// memory, so clone one that is to be kept.
func (t *Texts) Reader() func(i int) string {
	bytes, ends := t.bytes.Cursor(), t.ends.Cursor()
	return func(i int) string {
		start := 0
		if i > 0 {
			start = ends.From(i - 1)[0]
		}
		size := ends.From(i)[0] - start
		if size == 0 {
			return ""
		}
		bytes.buffer = nil // so that no page is ever overwritten, which makes the view below safe
		return unsafe.String(unsafe.SliceData(bytes.From(start)[:size]), size)
	}
}

// All yields the strings in order.
func (t *Texts) All() iter.Seq[string] {
	return func(yield func(string) bool) {
		read := t.Reader()
		for i := 0; i < t.Len() && yield(read(i)); {
			i++
		}
	}
}
