package array

import (
	"errors"
	"runtime"
	"runtime/debug"
	"testing"
)

func TestMemoryMustFitBesideLiveTensorsButNotGarbage(t *testing.T) {
	const size, limit = 64 << 20, 100 << 20
	held, b := Alloc(size), &budget{limit: limit}
	before := debug.SetMemoryLimit(-1)
	if err := b.reserve(size, "it"); !errors.Is(err, ErrTooLarge) {
		t.Errorf("beside a live tensor: %v", err)
	}
	runtime.KeepAlive(held)
	if err := b.reserve(size, "it"); err != nil {
		t.Errorf("beside garbage: %v", err)
	}
	if now := debug.SetMemoryLimit(-1); now != before {
		t.Errorf("the process's memory limit went from %d to %d", before, now)
	}
}

func TestDispatchRefusesADTypeThatItHasNoCodeFor(t *testing.T) {
	for dtype, want := range map[DType]string{
		Float32: "f", Float64: "d", Int32: "i", Int64: "l", Uint8: "b", Bool: "refused", 0: "refused", 9: "refused",
	} {
		got := func() (choice string) {
			defer func() {
				if err, _ := recover().(error); errors.Is(err, ErrDType) {
					choice = "refused"
				}
			}()
			return ByNumber(dtype, "f", "d", "i", "l", "b")
		}()
		if got != want {
			t.Errorf("%v: got %q, want %q", dtype, got, want)
		}
	}
}
