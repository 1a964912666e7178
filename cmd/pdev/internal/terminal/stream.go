// Package terminal writes the command's output: plain text to a file or a pipe,
// and on a terminal also colour, a progress bar and a loss curve.
package terminal

import (
	"fmt"
	"io"
	"os"
	"sync"

	"github.com/fatih/color"
	"github.com/mattn/go-colorable"
	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"
)

// Stream is standard output or standard error. It is safe for concurrent use,
// and keeps its first error, so that a command need not check every line.
type Stream struct {
	w      io.Writer
	width  func() int // nil unless it is a terminal
	colour bool

	mu  sync.Mutex
	err error
	bar *progressbar.ProgressBar // the one on the last line, if any
}

const defaultWidth = 80

// New returns a stream that writes to w.
func New(w io.Writer) *Stream {
	file, ok := w.(*os.File)
	if !ok || !term.IsTerminal(int(file.Fd())) || os.Getenv("TERM") == "dumb" {
		return &Stream{w: w}
	}
	return &Stream{w: colorable.NewColorable(file), colour: os.Getenv("NO_COLOR") == "", width: func() int {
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

// ClearLine removes the progress bar, if one is showing, to make way for other text.
func (s *Stream) ClearLine() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.bar != nil {
		_ = s.bar.Clear() // the text that follows reports a broken stream
		s.bar = nil
	}
}

// Style is a colour or a weight of text.
type Style = color.Attribute

// The styles in use.
const (
	Bold   = color.Bold
	Faint  = color.Faint
	Red    = color.FgRed
	Green  = color.FgGreen
	Yellow = color.FgYellow
	Cyan   = color.FgCyan
)

// Paint returns text in a style, or as it is where colour is off.
func (s *Stream) Paint(style Style, text string) string {
	if !s.colour {
		return text
	}
	paint := color.New(style)
	paint.EnableColor() // the library's own choice looks only at standard output
	return paint.Sprint(text)
}
