package expect

import (
	"math"
	"slices"
	"testing"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/layout"
)

// Tensor requires the dtype, shape and elements of a tensor on one device. NaN equals NaN.
func Tensor(t *testing.T, name string, got, want *eager.Tensor, tolerance float64) {
	t.Helper()
	same := got.Err() == nil && got.DType() == want.DType() && slices.Equal(got.Shape(), want.Shape())
	if same && want.DType().IsFloat() {
		a, b := layout.ValueOf(got).Array, layout.ValueOf(want).Array
		for i := range b.Size() {
			u, v := array.Float(a, i), array.Float(b, i)
			same = same && (u == v || math.IsNaN(u) && math.IsNaN(v) || math.Abs(u-v) <= tolerance)
		}
	} else if same {
		same = slices.Equal(array.Bytes(layout.ValueOf(got).Array), array.Bytes(layout.ValueOf(want).Array))
	}
	if !same {
		t.Errorf("%s: got %v, want %v", name, got, want)
	}
}
