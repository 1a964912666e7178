package spill

import (
	"os"

	"golang.org/x/sys/unix"
)

// create returns a file that never has a name, so that not even a kill leaves it behind.
func create(folder string) (*os.File, error) {
	if file, err := os.OpenFile(folder, os.O_RDWR|unix.O_TMPFILE, 0o600); err == nil {
		return file, nil
	}
	return createUnlinked(folder) // on NFS and the like
}

func isWritable(folder string) bool { return unix.Access(folder, unix.W_OK) == nil }

func inMemory(file *os.File) bool {
	var disk unix.Statfs_t
	return unix.Fstatfs(int(file.Fd()), &disk) == nil && disk.Type == unix.TMPFS_MAGIC
}

// Free returns the bytes that temporary files may still take, as far as is known.
func Free() float64 {
	var disk unix.Statfs_t
	if unix.Statfs(Folder(), &disk) != nil || disk.Blocks == 0 {
		return unknownRoom
	}
	return float64(disk.Bavail) * float64(disk.Bsize)
}
