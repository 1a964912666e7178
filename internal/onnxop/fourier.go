package onnxop

import (
	"fmt"
	"math"
	"math/bits"
	"math/cmplx"
	"slices"

	"gonum.org/v1/gonum/dsp/fourier"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/kernels"
	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/op"
)

// Fourier is the discrete Fourier transform, or its inverse times the length. From and To are the last two axes
// of its input and its result. Either may leave out the later elements or the imaginary parts, which
// makes the op's gradient the same op with the two exchanged.
type Fourier struct {
	Inverse  bool
	Length   int
	From, To [2]int
}

// Name implements [eager.Op].
func (Fourier) Name() string { return "DFT" }

// Traits implements [op.Builtin].
func (Fourier) Traits() op.Traits { return op.Traits{Fallible: true} }

// Infer implements [eager.Op].
func (o Fourier) Infer(in []eager.Spec) ([]eager.Spec, error) {
	x := in[0]
	if !x.DType.IsFloat() {
		return nil, fmt.Errorf("%w: a signal cannot be %v", eager.ErrDType, x.DType)
	}
	return []eager.Spec{{DType: x.DType, Shape: slices.Concat(x.Shape[:len(x.Shape)-2], o.To[:])}}, nil
}

// Work implements [op.Divisible].
func (o Fourier) Work(in, _ []eager.Spec) op.Work {
	const perButterfly = 16
	signals := array.Size(in[0].Shape[:len(in[0].Shape)-2])
	return op.Work{Units: signals, Cost: perButterfly * signals * o.Length * bits.Len(uint(o.Length))}
}

// VJP implements [eager.VJPOp].
func (o Fourier) VJP(c *eager.Context, _ eager.Application, upstream []*eager.Tensor) []*eager.Tensor {
	return c.Apply(Fourier{!o.Inverse, o.Length, o.To, o.From}, upstream[0])
}

// Eval implements [eager.Op].
func (o Fourier) Eval(env *eager.Env, in, out []eager.Buffer) error {
	const bytesPerElement = 512 // in the tables of the longest transform that a length may need
	if err := array.Reserve(bytesPerElement*o.Length, "a Fourier transform"); err != nil {
		return err
	}
	array.ByFloat(out[0].DType, evalFourier[float32], evalFourier[float64])(o, env, in[0], out[0])
	return nil
}

func evalFourier[T kernels.Float](o Fourier, env *eager.Env, in, out eager.Buffer) {
	transform, signal := newTransform(o.Length), make([]complex128, o.Length)
	sign := 1.0 // the inverse is the transform between two conjugations
	if o.Inverse {
		sign = -1
	}
	for row, end := op.Range(env); row < end; row++ {
		x, y := eager.Data[T](in)[row*o.From[0]*o.From[1]:], eager.Data[T](out)[row*o.To[0]*o.To[1]:]
		clear(signal)
		for i := range o.From[0] {
			signal[i] = complex(float64(x[i*o.From[1]]), 0)
			if o.From[1] == 2 {
				signal[i] += complex(0, sign*float64(x[2*i+1]))
			}
		}
		transform(signal)
		for i, z := range signal[:o.To[0]] {
			y[i*o.To[1]] = T(real(z))
			if o.To[1] == 2 {
				y[2*i+1] = T(sign * imag(z))
			}
		}
	}
}

// newTransform returns what transforms signals of a length in place. Gonum's time grows with a length's
// prime factors, so one with a large factor becomes a convolution, by Bluestein's method.
func newTransform(length int) func([]complex128) {
	const largestFactor = 64
	rest := length
	for factor := 2; factor <= largestFactor; factor++ {
		for rest%factor == 0 {
			rest /= factor
		}
	}
	if rest == 1 {
		fft := fourier.NewCmplxFFT(length)
		return func(x []complex128) { fft.Coefficients(x, x) }
	}
	size := 1 << bits.Len(uint(2*length-1))
	fft, chirp := fourier.NewCmplxFFT(size), make([]complex128, length)
	filter, padded := make([]complex128, size), make([]complex128, size)
	for i := range chirp {
		chirp[i] = cmplx.Rect(1, -math.Pi*float64(i*i%(2*length))/float64(length))
		filter[i] = cmplx.Conj(chirp[i]) / complex(float64(size), 0)
		filter[(size-i)%size] = filter[i]
	}
	fft.Coefficients(filter, filter)
	return func(x []complex128) {
		clear(padded)
		for i, z := range x {
			padded[i] = z * chirp[i]
		}
		for i := range fft.Coefficients(padded, padded) {
			padded[i] *= filter[i]
		}
		for i, z := range fft.Sequence(padded, padded)[:length] {
			x[i] = z * chirp[i]
		}
	}
}
