// Package terminal writes the command's output: plain text to a file or a pipe,
// and on a terminal also colour, a progress bar and a loss curve.
package terminal

import (
	"fmt"
	"io"
	"os"
	"sync"

	"golang.org/x/term"
)

// Stream is standard output or standard error. It is safe for concurrent use,
// and keeps its first error, so that a command need not check every line.
type Stream struct {
	w      io.Writer
	width  func() int // nil unless it is a terminal
	colour bool

	mu        sync.Mutex
	err       error
	transient bool // the last line is one that ClearLine removes
}

const defaultWidth = 80

// New returns a stream that writes to w.
func New(w io.Writer) *Stream {
	file, ok := w.(*os.File)
	if !ok || !term.IsTerminal(int(file.Fd())) || os.Getenv("TERM") == "dumb" || !enableEscapes(file) {
		return &Stream{w: w}
	}
	return &Stream{w: w, colour: os.Getenv("NO_COLOR") == "", width: func() int {
		if width, _, err := term.GetSize(int(file.Fd())); err == nil && width > 0 {
			return width
		}
		return defaultWidth
	}}
}

// Interactive reports whether the stream is a terminal.
func (s *Stream) Interactive() bool { return s.width != nil }

// Write implements io.Writer.
func (s *Stream) Write(p []byte) (n int, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.err == nil {
		n, s.err = s.w.Write(p)
	}
	return n, s.err
}

// Printf writes formatted text, and leaves a failure for Err.
func (s *Stream) Printf(format string, args ...any) { fmt.Fprintf(s, format, args...) }

// Err returns the first error of a write.
func (s *Stream) Err() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.err
}

const eraseRest = "\x1b[K"

// showLine writes a line that the next one replaces.
func (s *Stream) showLine(line string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.transient = true
	fmt.Fprint(s.w, "\r"+line+eraseRest)
}

// ClearLine removes the progress bar, if one is showing, to make way for other text.
func (s *Stream) ClearLine() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.transient {
		s.transient = false
		fmt.Fprint(s.w, "\r"+eraseRest)
	}
}

// Style is a colour or a weight of text.
type Style string

// The styles, as their ANSI codes.
const (
	Bold   Style = "1"
	Faint  Style = "2"
	Red    Style = "31"
	Green  Style = "32"
	Yellow Style = "33"
	Cyan   Style = "36"
)

// Paint returns text in a style, or as it is where colour is off.
func (s *Stream) Paint(style Style, text string) string {
	if !s.colour {
		return text
	}
	return "\x1b[" + string(style) + "m" + text + "\x1b[0m"
}
