package elements

import (
	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/layout"
)

// Shared is [Of] for a caller that does not change the elements, and for stored dtypes too. It does not
// copy those of a shared tensor.
func Shared(t *eager.Tensor) (eager.Buffer, error) {
	if t.Err() == nil {
		if v := layout.ValueOf(t); v.Plain() && len(array.Bytes(v.Array)) == array.ByteSize(v.Spec) {
			return v.Array, array.Intact(v.Array)
		}
	}
	return Of(t)
}
