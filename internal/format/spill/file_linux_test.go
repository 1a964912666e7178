package spill

import (
	"errors"
	"os"
	"strings"
	"testing"
)

func TestAFolderInMemoryHoldsOnlyAShareOfIt(t *testing.T) {
	mounts, _ := os.ReadFile("/proc/mounts")
	if !strings.Contains(string(mounts), " /dev/shm tmpfs ") || !isWritable("/dev/shm") {
		t.Skip("/dev/shm is no tmpfs that can be written")
	}
	t.Setenv("TMPDIR", "/dev/shm")
	defer func(before func() int64) { mostResident = before }(mostResident)
	mostResident = func() int64 { return 3 << 20 }
	write := func(s *Store) (err error) {
		defer Catch(&err)
		s.write(make([]byte, 2<<20))
		return nil
	}
	first, second, third := NewStore(0), NewStore(0), NewStore(0)
	defer third.Close()
	for range 2 {
		if err := write(first); err != nil {
			t.Fatal(err)
		}
		first.Reuse()
	}
	if err := write(second); !errors.Is(err, errInMemory) {
		t.Errorf("4 MB in room for 3 gave %v", err)
	}
	first.Close()
	second.Close()
	if err := write(third); err != nil {
		t.Errorf("once the others were closed: %v", err)
	}
}
