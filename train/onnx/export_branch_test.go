package onnx_test

import (
	"bytes"
	"errors"
	"fmt"
	"testing"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/testing/expect"
	"github.com/pdev/pdev/train/onnx"
)

func TestExportRefusesABranchOnASmallOrRoundSize(t *testing.T) {
	for _, size := range []int{5, 16, 100, 512} {
		f := function(func(c *eager.Context, x *tensor) *tensor {
			if x.Shape()[1] == size {
				return c.Neg(x)
			}
			return c.Tanh(x)
		})
		err := onnx.Export(new(bytes.Buffer), f, freeRowsAndLength, random(2, 1, 9))
		expect.ErrorIs(t, err, errors.ErrUnsupported, fmt.Sprint("length = ", size))
	}
}
