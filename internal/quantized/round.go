package quantized

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/kernels"
	"github.com/pdev/pdev/internal/runtime/op"
)

// elementwise is embedded by an op whose first input has the shape of its result.
type elementwise struct{}

// Traits implements [op.Builtin].
func (elementwise) Traits() op.Traits { return op.Traits{Elementwise: true} }

// Work implements [op.Divisible].
func (elementwise) Work(_, out []eager.Spec) op.Work {
	n := out[0].Size()
	return op.Work{Units: n, Grain: 64, Cost: n, InOrder: true, WritesInOrder: true}
}

// Quantize takes (floats, a scale, a zero point), and gives bytes from 0 to Most, rounded half to even.
type Quantize struct {
	elementwise
	Most uint8
}

// Name implements [eager.Op].
func (Quantize) Name() string { return "Quantize" }

// Infer implements [eager.Op].
func (Quantize) Infer(in []eager.Spec) ([]eager.Spec, error) {
	if err := checkTypes(in, eager.Float32, eager.Float32, eager.Uint8); err != nil {
		return nil, err
	}
	return one(eager.Uint8, in[0].Shape...), checkScalars(in[1:]...)
}

// Eval implements [eager.Op].
func (o Quantize) Eval(env *eager.Env, in, out []eager.Buffer) error {
	lo, hi := op.Range(env)
	kernels.RoundToBytes(env.Kernels, bytes(&out[0])[lo:hi], floats(&in[0])[lo:hi],
		kernels.Rounding{Scale: floats(&in[1])[0], Zero: bytes(&in[2])[0], Most: o.Most})
	return nil
}

// Dequantize takes (bytes, a scale, a zero point), and gives the floats that they stand for.
type Dequantize struct{ elementwise }

// Name implements [eager.Op].
func (Dequantize) Name() string { return "Dequantize" }

// Infer implements [eager.Op].
func (Dequantize) Infer(in []eager.Spec) ([]eager.Spec, error) {
	if err := checkTypes(in, eager.Uint8, eager.Float32, eager.Uint8); err != nil {
		return nil, err
	}
	return one(eager.Float32, in[0].Shape...), checkScalars(in[1:]...)
}

// Eval implements [eager.Op].
func (Dequantize) Eval(env *eager.Env, in, out []eager.Buffer) error {
	lo, hi := op.Range(env)
	kernels.ScaleBytes(env.Kernels, floats(&out[0])[lo:hi], bytes(&in[0])[lo:hi], floats(&in[1])[0], bytes(&in[2])[0])
	return nil
}

// Composite implements [eager.CompositeOp], for the derivative by the scale.
func (Dequantize) Composite(c *eager.Context, in []*eager.Tensor) []*eager.Tensor {
	return []*eager.Tensor{c.Mul(c.Sub(c.Cast(in[0], eager.Float32), c.Cast(in[2], eager.Float32)), in[1])}
}

// Add takes (a, its scale, its zero point, b, its scale, its zero point, the result's scale and zero point).
// It is [Quantize] of the sum of two [Dequantize], in one pass.
type Add struct {
	elementwise
	Most uint8
}

// Name implements [eager.Op].
func (Add) Name() string { return "IntegerAdd" }

// Infer implements [eager.Op].
func (Add) Infer(in []eager.Spec) ([]eager.Spec, error) {
	const b, f = eager.Uint8, eager.Float32
	if err := checkTypes(in, b, f, b, b, f, b, f, b); err != nil {
		return nil, err
	}
	if !slices.Equal(in[0].Shape, in[3].Shape) {
		return nil, fmt.Errorf("%w: it does not broadcast", eager.ErrShape)
	}
	return in[:1], cmp.Or(checkScalars(in[1:3]...), checkScalars(in[4:]...))
}

// Eval implements [eager.Op].
func (o Add) Eval(env *eager.Env, in, out []eager.Buffer) error {
	lo, hi := op.Range(env)
	term := func(in []eager.Buffer) kernels.Scaled {
		return kernels.Scaled{Bytes: bytes(&in[0])[lo:hi], Scale: floats(&in[1])[0], Zero: bytes(&in[2])[0]}
	}
	kernels.AddBytes(env.Kernels, bytes(&out[0])[lo:hi], term(in), term(in[3:]),
		kernels.Rounding{Scale: floats(&in[6])[0], Zero: bytes(&in[7])[0], Most: o.Most})
	return nil
}

// Fit takes the least and the greatest of some floats, and gives the scale and the zero point with which
// bytes cover them and 0.
type Fit struct{}

// Name implements [eager.Op].
func (Fit) Name() string { return "FitScale" }

// Traits implements [op.Builtin].
func (Fit) Traits() op.Traits { return op.Traits{} }

// Infer implements [eager.Op].
func (Fit) Infer(in []eager.Spec) ([]eager.Spec, error) {
	return []eager.Spec{{DType: eager.Float32}, {DType: eager.Uint8}},
		cmp.Or(checkTypes(in, eager.Float32, eager.Float32), checkScalars(in...))
}

// Eval implements [eager.Op].
func (Fit) Eval(env *eager.Env, in, out []eager.Buffer) error {
	least, most := min(floats(&in[0])[0], 0), max(floats(&in[1])[0], 0)
	scale := (most - least) / math.MaxUint8
	if most == least {
		scale = 1
	}
	floats(&out[0])[0] = -least
	kernels.RoundToBytes(env.Kernels, bytes(&out[1]), floats(&out[0]),
		kernels.Rounding{Scale: scale, Most: math.MaxUint8})
	floats(&out[0])[0] = scale
	return nil
}

// RoundToHalf gives the float16, or the bfloat16, that is nearest to each float32, as a float32.
// Derivatives pass straight through it.
type RoundToHalf struct {
	elementwise
	Bfloat16 bool
}

// Name implements [eager.Op].
func (RoundToHalf) Name() string { return "RoundToHalf" }

// Infer implements [eager.Op].
func (RoundToHalf) Infer(in []eager.Spec) ([]eager.Spec, error) {
	return in, checkTypes(in, eager.Float32)
}

// Eval implements [eager.Op].
func (o RoundToHalf) Eval(env *eager.Env, in, out []eager.Buffer) error {
	const block = 1024
	format, halves := kernels.Float16, op.Scratch(env, 2*block)
	if o.Bfloat16 {
		format = kernels.Bfloat16
	}
	for lo, hi := op.Range(env); lo < hi; lo += block {
		n := min(block, hi-lo)
		kernels.ToHalves(halves[:2*n], floats(&in[0])[lo:][:n], format)
		kernels.FromHalves(env.Kernels, floats(&out[0])[lo:][:n], halves[:2*n], format)
	}
	return nil
}

// VJP implements [eager.VJPOp].
func (RoundToHalf) VJP(_ *eager.Context, _ eager.Application, upstream []*eager.Tensor) []*eager.Tensor {
	return upstream
}
