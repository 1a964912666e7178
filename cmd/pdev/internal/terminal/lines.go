package terminal

import (
	"bytes"
	"io"
)

// Lines is a buffered writer that passes on only whole lines. So the results of a process that a signal ends do not
// end in half of a number, which would read as another.
type Lines struct {
	w    io.Writer
	held []byte
}

// NewLines returns a buffer for w, which must be flushed at the end.
func NewLines(w io.Writer) *Lines { return &Lines{w: w} }

// Write implements io.Writer.
func (l *Lines) Write(p []byte) (int, error) {
	const enough = 4096
	l.held = append(l.held, p...)
	last := bytes.LastIndexByte(p, '\n')
	if last < 0 || len(l.held) < enough {
		return len(p), nil
	}
	_, err := l.w.Write(l.held[:len(l.held)-len(p)+last+1])
	l.held = append(l.held[:0], p[last+1:]...)
	return len(p), err
}

// Flush writes what is held.
func (l *Lines) Flush() (err error) {
	if len(l.held) > 0 {
		_, err = l.w.Write(l.held)
		l.held = l.held[:0]
	}
	return err
}
