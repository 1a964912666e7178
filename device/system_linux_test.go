package device

import (
	"testing"

	"golang.org/x/sys/unix"
)

func TestMemoryStaysUnderTheResourceLimit(t *testing.T) {
	var old unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_DATA, &old); err != nil {
		t.Fatal(err)
	}
	limit := uint64(systemMemory())
	if err := unix.Setrlimit(unix.RLIMIT_DATA, &unix.Rlimit{Cur: limit, Max: old.Max}); err != nil {
		t.Fatal(err)
	}
	var applied unix.Rlimit
	usable, getErr := systemMemory(), unix.Getrlimit(unix.RLIMIT_DATA, &applied)
	if err := unix.Setrlimit(unix.RLIMIT_DATA, &old); err != nil || getErr != nil {
		t.Fatal(err, getErr)
	}
	if applied.Cur != limit {
		t.Skip("an emulator ignores the limit")
	}
	if uint64(usable) >= limit {
		t.Errorf("%d bytes are usable under a limit of %d, some of which is in use", usable, limit)
	}
}
