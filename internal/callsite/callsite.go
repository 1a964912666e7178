// Package callsite finds the line of the user's program that an error should name.
package callsite

import (
	"errors"
	"fmt"
	"path"
	"runtime"
	"strings"
)

// Module is the prefix of the library's import paths.
const Module = "github.com/pdev/pdev/"

// Site is a call stack.
type Site []uintptr

// Here returns the caller's Site.
func Here() Site {
	var stack [48]uintptr
	return append(Site(nil), stack[:runtime.Callers(2, stack[:])]...)
}

// String returns the file and line of the innermost caller outside the library, or "".
//
// It does not look past the trainer, because the line that calls Step or Fit says nothing about
// which layer is wrong. Nor does it name a line of the pdev command, which its users never see.
func (s Site) String() string {
	frames := runtime.CallersFrames(s)
	for more := len(s) > 0; more; {
		var frame runtime.Frame
		frame, more = frames.Next()
		function, ours := strings.CutPrefix(frame.Function, Module)
		switch {
		case strings.HasPrefix(frame.Function, "runtime."), strings.HasSuffix(path.Dir(frame.File), "/cmd/pdev"):
			return ""
		case !ours, strings.HasPrefix(function, "examples/"), strings.HasSuffix(frame.File, "_test.go"):
			return fmt.Sprintf("%s:%d", path.Base(frame.File), frame.Line)
		case strings.HasPrefix(function, "train.(*Trainer)"):
			return ""
		}
	}
	return ""
}

// hasLine reports whether an error names a line.
func hasLine(err error) bool {
	var located interface{ Line() string }
	return errors.As(err, &located) && located.Line() != ""
}

// Explain adds the site's line to an error that names none, after a phrase such as "in the layer made at".
func (s Site) Explain(err error, phrase string) error {
	if err == nil || hasLine(err) || s.String() == "" {
		return err
	}
	return explained{err, phrase, s.String()}
}

type explained struct {
	cause        error
	phrase, line string
}

func (e explained) Error() string { return fmt.Sprintf("%s %s: %v", e.phrase, e.line, e.cause) }
func (e explained) Unwrap() error { return e.cause }
func (e explained) Line() string  { return e.line }
