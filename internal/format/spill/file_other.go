//go:build !linux

package spill

import (
	"crypto/rand"
	"os"
	"path/filepath"
	"runtime"
)

// create returns a file that is gone once it is closed, or the process has ended.
func create(folder string) (*os.File, error) {
	if runtime.GOOS != "windows" {
		return createUnlinked(folder)
	}
	const deleteOnClose = 0x04000000 // FILE_FLAG_DELETE_ON_CLOSE, which os.OpenFile passes on
	return os.OpenFile(filepath.Join(folder, "pdev-"+rand.Text()), os.O_RDWR|os.O_CREATE|os.O_EXCL|deleteOnClose, 0o600)
}

func isWritable(string) bool { return false }

func inMemory(*os.File) bool { return false }

// Free returns the bytes that temporary files may still take, as far as is known.
func Free() float64 { return unknownRoom }
