//go:build unix

package source

import (
	"os"
	"runtime"

	"golang.org/x/sys/unix"
)

// mapFrom maps the blob's region for as long as b is reachable, if the system
// agrees to.
func (b *Blob) mapFrom(file *os.File) {
	slack := b.region.start % int64(os.Getpagesize())
	b.fd = file.Fd()
	pages, err := unix.Mmap(int(b.fd), b.region.start-slack, int(slack+b.size), unix.PROT_READ, unix.MAP_SHARED)
	if err != nil {
		return
	}
	b.data = pages[slack:]
	runtime.AddCleanup(b, func(pages []byte) { _ = unix.Munmap(pages) }, pages)
}

func (b *Blob) shrunk() bool {
	var stat unix.Stat_t
	return unix.Fstat(int(b.fd), &stat) == nil && stat.Size < b.region.start+b.size
}
