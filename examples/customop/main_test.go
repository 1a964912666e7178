package main

import (
	"errors"
	"slices"
	"testing"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/tape"
)

// The derivative is 1/(1+|x|)².
func Example() {
	main()
	// Output: gradient: [0.0625 0.2500 0.0400]
}

func TestForwardModeInATracedFunction(t *testing.T) {
	f := eager.NewFunction("f", func(c *eager.Context, in []*eager.Tensor) ([]*eager.Tensor, error) {
		y, dy, err := tape.JVP(c, tape.Sources(in), []*eager.Tensor{c.OnesLike(in[0])},
			func(c *eager.Context) []*eager.Tensor {
				return c.Apply(softsign{}, in[0])
			})
		return append(y, dy...), err
	})
	out, err := eager.NewContext().Call(f, eager.FromSlice([]float64{-3, 1}))
	if err != nil {
		t.Fatal(err)
	}
	for i, want := range [][]float64{{-0.75, 0.5}, {0.0625, 0.25}} {
		if got, err := eager.ToSlice[float64](out[i]); err != nil || !slices.Equal(got, want) {
			t.Errorf("output %d is %v, %v; want %v", i, got, err, want)
		}
	}
}

func TestOtherDTypesAreRefused(t *testing.T) {
	if err := eager.NewContext().Apply(softsign{}, eager.Scalar[int32](1))[0].Err(); !errors.Is(err, eager.ErrDType) {
		t.Errorf("got %v, want ErrDType", err)
	}
}
