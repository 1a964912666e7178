package source

import (
	"io"
	"runtime"
	"sync/atomic"
)

// owner closes a file: at once, or, if a blob reads from it, when the last such
// blob has been collected. So a data set needs no Close.
type owner struct {
	file io.Closer
	kept atomic.Bool
}

func newOwner(file io.Closer) *owner { return &owner{file: file} }

// keep leaves the file open for as long as o is reachable.
func (o *owner) keep() {
	if !o.kept.Swap(true) {
		runtime.AddCleanup(o, func(file io.Closer) { file.Close() }, o.file)
	}
}

func (o *owner) Close() error {
	if o.kept.Load() {
		return nil
	}
	return o.file.Close()
}
