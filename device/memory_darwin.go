package device

import "golang.org/x/sys/unix"

func systemMemory() int64 {
	size, err := unix.SysctlUint64("hw.memsize")
	if err != nil {
		return noLimit
	}
	return int64(size)
}
