package eager

import (
	"fmt"
	"math/bits"
	"slices"

	"github.com/pdev/pdev/internal/kernels"
	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/op"
)

// FFT returns the discrete Fourier transform of complex signals x [..., n, 2], whose last axis holds the
// real and the imaginary part. It takes time n log n for any n.
func (c *Context) FFT(x *Tensor) *Tensor { return c.apply(fourierOp{}, x) }

// IFFT is the inverse of [Context.FFT], and so divides by n.
func (c *Context) IFFT(x *Tensor) *Tensor { return c.apply(fourierOp{Inverse: true, Mean: true}, x) }

// RFFT is [Context.FFT] for real signals x [..., n]. It gives [..., n/2+1, 2], since the other bins mirror those.
func (c *Context) RFFT(x *Tensor) *Tensor {
	n, err := sizeAlong(x, -1)
	if err == nil && n == 0 {
		err = errEmptyAxis
	}
	if err != nil {
		return c.refuse("RFFT", err, x)
	}
	return c.apply(fourierOp{Samples: n}, x)
}

// IRFFT is the inverse of [Context.RFFT]: from x [..., n/2+1, 2] it gives signals of n samples.
func (c *Context) IRFFT(x *Tensor, n int) *Tensor {
	if n < 1 {
		return c.refuse("IRFFT", fmt.Errorf("%w: a signal cannot have %d samples", ErrValue, n), x)
	}
	return c.apply(fourierOp{Samples: n, Inverse: true, Mean: true}, x)
}

// STFT returns the [Context.RFFT] of frames of x [..., samples] that begin hop samples apart, each times the
// window [n]. The result is [..., frames, n/2+1, 2]: PyTorch has the frames after the bins. With center,
// which is PyTorch's default, n/2 samples are first reflected at each end.
func (c *Context) STFT(x, window *Tensor, hop int, center bool) *Tensor {
	n, err := sizeAlong(window, 0)
	if err != nil || window.Rank() != 1 {
		return c.refuse("STFT", fmt.Errorf("%w: the window must be a vector of a known size", ErrShape), x, window)
	}
	if center {
		x = c.PadWith(x, -1, n/2, n/2, PadReflect)
	}
	return c.RFFT(c.Mul(c.Unfold(x, n, hop), window))
}

// fourierOp is a [kernels.Transform]. Each is linear, and its transpose is the one with the other Inverse.
type fourierOp struct {
	Samples int  `json:"samples"` // of a real signal, or 0 if the signals are complex
	Inverse bool `json:"inverse"`
	Mean    bool `json:"mean"`
}

var _ = register(fourierOp{})

func (fourierOp) Name() string { return "FFT" }

// Traits says that it can fail, because its tables may exceed the memory.
func (fourierOp) Traits() op.Traits { return op.Traits{Fallible: true} }

// signals returns the axes of the input that count its signals.
func (o fourierOp) signals(x []int) []int {
	if o.Samples > 0 && !o.Inverse {
		return x[:max(len(x)-1, 0)]
	}
	return x[:max(len(x)-2, 0)]
}

func (o fourierOp) transform(x []int) kernels.Transform {
	t := kernels.Transform{Length: o.Samples, Real: o.Samples > 0, Inverse: o.Inverse, Mean: o.Mean}
	if o.Samples == 0 {
		t.Length = x[len(x)-2]
	}
	return t
}

func (o fourierOp) Infer(in []Spec) ([]Spec, error) {
	const longest = 1 << 30
	if err := floatTypes.checkAll(in, 1); err != nil {
		return nil, err
	}
	x := in[0].Shape
	signals := o.signals(x)
	one := x[len(signals):]
	if o.Samples == 0 && !array.Compatible(one, []int{array.Unknown, 2}) {
		return nil, fmt.Errorf("%w: complex signals are [..., samples, 2]; for real ones use RFFT", ErrShape)
	}
	switch n := o.transform(x).Length; {
	case n == 0:
		return nil, errEmptyAxis
	case o.Samples < 0 || n > longest:
		return nil, fmt.Errorf("%w: a signal has from 1 to %d samples", ErrValue, longest)
	case o.Samples == 0:
		return in, nil
	}
	from, to := []int{o.Samples}, []int{o.Samples/2 + 1, 2}
	if o.Inverse {
		from, to = to, from
	}
	if !array.Compatible(one, from) {
		return nil, fmt.Errorf("%w: for signals of %d samples, the last axes must be %v", ErrShape, o.Samples, from)
	}
	return reshaped(in, slices.Concat(signals, to)), nil
}

func (o fourierOp) Along(in, out []Spec, input, axis int) (op.Along, bool) {
	a, _ := op.SameAxis(in, out, input, axis)
	return a, axis < len(o.signals(in[0].Shape))
}

func (o fourierOp) Work(in, _ []Spec) op.Work {
	const vector = 16 // signals, which the kernel takes side by side
	signals, n := array.Size(o.signals(in[0].Shape)), o.transform(in[0].Shape).Length
	work := op.Work{Units: signals, Cost: signals * n * (4 + bits.Len(uint(n))), InOrder: true, WritesInOrder: true}
	if signals >= 2*vector {
		work.Grain = vector
	}
	return work
}

func (o fourierOp) Eval(env *Env, in, out []Buffer) error {
	t := o.transform(in[0].Shape)
	if err := array.Reserve(t.Scratch()*in[0].DType.Size(), "a Fourier transform"); err != nil {
		return err
	}
	array.ByFloat(out[0].DType, evalFourier[float32], evalFourier[float64])(t, env, in[0], out[0])
	return nil
}

func evalFourier[T kernels.Float](t kernels.Transform, env *Env, x, y Buffer) {
	lo, hi := op.Range(env)
	in, out := t.Sizes()
	kernels.Fourier(env.Kernels, env.Workspace, Data[T](y)[lo*out:hi*out], Data[T](x)[lo*in:hi*in], t)
}

func (o fourierOp) VJP(c *Context, _ Application, upstream []*Tensor) []*Tensor {
	return []*Tensor{c.apply(fourierOp{o.Samples, !o.Inverse, o.Mean}, upstream[0])}
}

func (o fourierOp) JVP(c *Context, a Application, tangents []*Tensor) []*Tensor {
	return c.linearJVP(o, a, tangents)
}
