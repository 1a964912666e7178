package tabular

import (
	"math"
	"testing"

	"pgregory.net/rapid"

	"github.com/pdev/pdev/internal/format/spill"
)

func TestNoNumberMakesAHugeInput(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		values := rapid.SliceOfN(rapid.Float64Range(-1e30, 1e30), 1, 60).Draw(t, "values")
		c, out := Column{}, make([]float32, 3)
		cells := spill.NewArray[float64](spill.NewStore(1 << 20))
		copy(cells.Grow(len(values)), values)
		c.fitNumber(cells, spill.Every(cells.Store(), len(values)))
		c.writeNumber(out, rapid.Float64Range(-3e38, 3e38).Draw(t, "new"))
		if err := c.Check(); err != nil || !(math.Abs(float64(out[0])) <= 32.001 && math.Abs(float64(out[1])) < 4) {
			t.Fatalf("%+v gives %v, %v", c, out, err)
		}
	})
}
