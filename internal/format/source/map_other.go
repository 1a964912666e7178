//go:build !unix

package source

import "os"

// mapFrom maps nothing here: the blob is loaded, or read on demand.
func (b *Blob) mapFrom(*os.File) {}

func (b *Blob) shrunk() bool { return false }
