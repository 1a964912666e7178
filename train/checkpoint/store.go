package checkpoint

import (
	"errors"
	"io"

	"github.com/pdev/pdev/internal/iface"
)

// Store is a place for one file, such as a [Path] or an object in a bucket. If it
// has a method String, errors name it by that.
type Store interface {
	// Open returns the file, or an error that matches fs.ErrNotExist.
	Open() (io.ReadCloser, error)
	// Replace stores what write writes, in one step: if anything fails, or the
	// process dies, the previous file stays whole. It may call write again to retry.
	Replace(write func(w io.Writer) error) error
}

// Check reports, without changing it, a store that cannot be written or that another run
// has locked, so that this is known before training starts.
// It calls the store's method Check, if there is one.
func Check(store Store) error {
	if iface.IsNil(store) {
		return errNoStore
	}
	if checker, ok := store.(interface{ Check() error }); ok {
		return checker.Check()
	}
	return nil
}

var errNoStore = errors.New("checkpoint: the store is nil")
