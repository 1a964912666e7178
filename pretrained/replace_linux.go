package pretrained

import (
	"path/filepath"

	"golang.org/x/sys/unix"
)

// exchange swaps two folders in one step, and reports whether the file system could.
func exchange(a, b string) bool {
	return unix.Renameat2(unix.AT_FDCWD, a, unix.AT_FDCWD, b, unix.RENAME_EXCHANGE) == nil
}

// isMountPoint is true of a container's volume, for instance.
func isMountPoint(folder string) bool {
	var own, parent unix.Stat_t
	return unix.Stat(folder, &own) == nil && unix.Stat(filepath.Dir(folder), &parent) == nil && own.Dev != parent.Dev
}
