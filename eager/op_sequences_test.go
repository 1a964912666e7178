package eager_test

import (
	"testing"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/testing/expect"
	"github.com/pdev/pdev/tape"
)

func TestSpreadSequencesRepeatsEachRowAndSumsItsGradient(t *testing.T) {
	// The first pack has an empty sequence and a token of none. The second has a spare row.
	offsets := eager.FromSlice([]int32{0, 2, 2, 3, 0, 1, 4, 4}, 2, 4)
	y := eager.FromSlice([]float32{1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12}, 2, 3, 2)
	weights := eager.FromSlice([]float32{1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16}, 2, 4, 2)
	expect.BothModes(t, func(t *testing.T, eagerly bool) {
		call := expect.Prepare(eagerly, func(c *eager.Context, in []*eager.Tensor) ([]*eager.Tensor, error) {
			var record tape.Tape
			var spread, loss *eager.Tensor
			record.Watch(in[0])
			record.Record(c, func() {
				spread = c.SpreadSequences(in[0], in[1], in[2])
				loss = c.Sum(c.Mul(spread, in[2]))
			})
			slopes, err := record.Gradient(c, loss, in[0])
			return append(slopes, spread), err
		})
		out := expect.Must(call(eager.NewContext(), y, offsets, weights))
		expect.Tensor(t, "values", out[1],
			eager.FromSlice([]float32{1, 2, 1, 2, 5, 6, 0, 0, 7, 8, 9, 10, 9, 10, 9, 10}, 2, 4, 2), 0)
		expect.Tensor(t, "gradient", out[0],
			eager.FromSlice([]float32{1 + 3, 2 + 4, 0, 0, 5, 6, 9, 10, 11 + 13 + 15, 12 + 14 + 16, 0, 0}, 2, 3, 2), 0)
	})

	c := eager.NewContext()
	expect.ErrorIs(t, c.SpreadSequences(c.Slice(y, 1, 0, 2), offsets, weights).Err(), eager.ErrShape)
	expect.ErrorIs(t, c.SpreadSequences(y, offsets, c.Slice(weights, 2, 0, 1)).Err(), eager.ErrShape)
	expect.ErrorIs(t, c.SpreadSequences(y, offsets, c.Slice(weights, 1, 0, 3)).Err(), eager.ErrValue, "offset")
}
