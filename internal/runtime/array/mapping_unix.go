//go:build linux || darwin

package array

import (
	"os"

	"golang.org/x/sys/unix"
)

// duplicate returns another handle of a file, or nil.
func duplicate(f *os.File) *os.File {
	descriptor, err := unix.FcntlInt(f.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil
	}
	return os.NewFile(uintptr(descriptor), f.Name())
}

// stampOf allocates nothing, unlike Stat.
func stampOf(f *os.File) stamp {
	var status unix.Stat_t
	if unix.Fstat(int(f.Fd()), &status) != nil {
		return stamp{}
	}
	return stamp{status.Size, status.Mtim.Nano()}
}

func mapFile(f *os.File, offset int64, bytes int) ([]byte, error) {
	return unix.Mmap(int(f.Fd()), offset, bytes, unix.PROT_READ, unix.MAP_SHARED)
}

func unmap(mapping []byte) { _ = unix.Munmap(mapping) }

func discard(pages []byte) { _ = unix.Madvise(pages, unix.MADV_DONTNEED) }
