package array

import (
	"errors"
	"runtime"
	"testing"
)

func TestMemoryMustFitBesideLiveTensorsButNotGarbage(t *testing.T) {
	const size, limit = 64 << 20, 100 << 20
	held := Alloc(size)
	if err := reserve(size, "it", limit); !errors.Is(err, ErrTooLarge) {
		t.Errorf("beside a live tensor: %v", err)
	}
	runtime.KeepAlive(held)
	if err := reserve(size, "it", limit); err != nil {
		t.Errorf("beside garbage: %v", err)
	}
}

func TestDispatchRefusesADTypeThatItHasNoCodeFor(t *testing.T) {
	for dtype, want := range map[DType]string{Float32: "f", Float64: "d", Int32: "i", Int64: "l", Uint8: "b", Bool: "refused", 0: "refused", 9: "refused"} {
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
