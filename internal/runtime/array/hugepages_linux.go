package array

import "golang.org/x/sys/unix"

// adviseHugePages asks for large pages behind memory that starts at a page boundary.
// A step walks through its whole arena, which otherwise misses the TLB throughout.
func adviseHugePages(memory []byte) {
	const hugePage = 2 << 20
	if len(memory) >= 2*hugePage {
		_ = unix.Madvise(memory, unix.MADV_HUGEPAGE) // only advice, which a kernel may refuse
	}
}
