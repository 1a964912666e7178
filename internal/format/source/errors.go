package source

import (
	"errors"
	"io/fs"

	"github.com/pdev/pdev/internal/format/spill"
	"github.com/pdev/pdev/internal/message"
)

// fileError is an error in a file, as one line of printable text.
type fileError struct {
	name string
	err  error
}

// InFile puts a file's name before an error, unless that is nil or a temporary file's, or the name is empty.
func InFile(name string, err error) error {
	if _, ofTemporary := errors.AsType[*spill.Error](err); err == nil || name == "" || ofTemporary {
		return err
	}
	if e, ok := err.(*fs.PathError); ok { //nolint:errorlint // only if nothing wraps it
		err = e.Err // it would name the file again
	}
	return &fileError{name, err}
}

func (e *fileError) Error() string { return message.Printable(e.name + ": " + e.err.Error()) }

func (e *fileError) Unwrap() error { return e.err }
