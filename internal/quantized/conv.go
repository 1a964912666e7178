package quantized

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/kernels"
	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/op"
)

// Window places a window on NHWC images. Pairs are (vertical, horizontal).
type Window struct{ Stride, Before, Out [2]int }

// on returns the placement on images of this shape.
func (w Window) on(x []int) kernels.Placement {
	return kernels.Placement{
		Images: x[0], Size: [2]int{x[1], x[2]}, Channels: x[3], Stride: w.Stride, Before: w.Before, Out: w.Out,
	}
}

func (w Window) check(x eager.Spec) error {
	const longest = 1<<31 - 1
	sides := slices.Concat(w.Stride[:], w.Out[:])
	if len(x.Shape) != 4 || slices.Min(sides) < 1 || min(w.Before[0], w.Before[1]) < 0 ||
		slices.Max(slices.Concat(sides, w.Before[:], x.Shape)) > longest {
		return fmt.Errorf("%w: the window %+v does not fit %v", eager.ErrShape, w, x)
	}
	return nil
}

// Conv is the exact convolution of bytes with packed weights. With no Window it multiplies the last axis by a matrix.
// Its operands are those of [Operands].
type Conv struct {
	Filter kernels.ByteFilter
	Window Window
	// Batched says that each matrix in the last two axes of X has weights of its own, which are not packed.
	Batched bool
	// Result is Int32 for the sums, Float32 for those times the scales, or Uint8 for those, quantized.
	Result eager.DType
	Steps  op.Epilogue // for the floats
	Most   uint8       // of the bytes
	Pool   MaxPool     // of the bytes, unless it is zero
}

// Operands are the inputs of [Conv]. Those that its Result does not need may be nil, and so may Offsets and Bias.
type Operands struct {
	X, Weights, Zero *eager.Tensor
	// These are vectors with an element for each filter, or with one for all. Offsets are added to the sums.
	WeightZeros, Offsets, Scales *eager.Tensor
	ResultScale, ResultZero      *eager.Tensor
	Bias                         *eager.Tensor // with an element for each filter
}

// The places of the inputs. The epilogue's follow them.
const (
	atX = iota
	atWeights
	atZero
	atWeightZeros
	atOffsets
	atScales
	atResultScale
	atResultZero
	atEpilogue
)

// Apply applies the op.
func (o Conv) Apply(c *eager.Context, t Operands) *eager.Tensor {
	in := []*eager.Tensor{
		t.X, t.Weights, t.Zero, t.WeightZeros, cmp.Or(t.Offsets, eager.FromSlice([]int32{0})),
		cmp.Or(t.Scales, eager.FromSlice([]float32{1})), cmp.Or(t.ResultScale, eager.Scalar[float32](1)),
		cmp.Or(t.ResultZero, eager.Scalar[uint8](0)),
	}
	if t.Bias != nil {
		o.Steps.Bias, in = true, append(in, t.Bias)
	}
	return c.Apply(o, in...)[0]
}

func (o Conv) isMatrix() bool { return o.Window == Window{} }

// Name implements [eager.Op].
func (o Conv) Name() string {
	name := "IntegerConv2D"
	if o.isMatrix() {
		name = "IntegerMatMul"
	}
	if o.Batched {
		name = "IntegerBatchMatMul"
	}
	if o.Result == eager.Uint8 {
		name += "+Quantize"
	}
	if o.pools() {
		name += "+MaxPool"
	}
	return name
}

// Traits implements [op.Builtin].
func (Conv) Traits() op.Traits { return op.Traits{} }

// Epilogue implements [op.Host].
func (o Conv) Epilogue() op.Epilogue { return o.Steps }

// WithEpilogue implements [op.Host].
func (o Conv) WithEpilogue(e op.Epilogue) (op.Op, bool) {
	o.Steps = e
	return o, o.Result == eager.Float32 && !e.Mask
}

// Infer implements [eager.Op].
func (o Conv) Infer(in []eager.Spec) ([]eager.Spec, error) {
	dtypes := []eager.DType{
		eager.Uint8, eager.Uint8, eager.Uint8, eager.Uint8, eager.Int32, eager.Float32, eager.Float32, eager.Uint8,
	}
	if o.Steps.Bias {
		dtypes = append(dtypes, eager.Float32)
	}
	if err := checkTypes(in, dtypes...); err != nil {
		return nil, err
	}
	if err := cmp.Or(o.checkWeights(in[atX], in[atWeights]),
		checkScalars(in[atZero], in[atResultScale], in[atResultZero])); err != nil {
		return nil, err
	}
	f, x := o.Filter, in[atX].Shape
	misfit := func(s eager.Spec) bool { return s.Size() != 1 && s.Size() != f.Filters }
	if len(x) == 0 || x[len(x)-1] != f.Channels*f.Groups || o.Steps.Bias && in[atEpilogue].Size() != f.Filters ||
		slices.ContainsFunc(in[atWeightZeros:atResultScale], misfit) {
		return nil, fmt.Errorf("%w: the weights have %d inputs and %d outputs", eager.ErrShape, f.Channels*f.Groups,
			f.Filters)
	}
	if o.isMatrix() {
		return one(o.Result, array.WithDim(x, len(x)-1, f.Filters)...), nil
	}
	if err := o.Window.check(in[atX]); err != nil {
		return nil, err
	}
	padded := []int{x[0], 0, 0, x[3]} // the most that the kernel may copy
	for axis, places := range o.Window.Out {
		padded[1+axis] = (places-1)*o.Window.Stride[axis] + (f.Window[axis]-1)*f.Dilation[axis] + 1
	}
	if err := array.Check(eager.Spec{DType: eager.Uint8, Shape: padded}); err != nil {
		return nil, fmt.Errorf("the padded images: %w", err)
	}
	out := one(o.Result, x[0], o.Window.Out[0], o.Window.Out[1], f.Filters)
	if o.pools() {
		if err := array.Check(out[0]); err != nil {
			return nil, err
		}
		return o.Pool.Infer(out)
	}
	return out, nil
}

func (o Conv) checkWeights(x, weights eager.Spec) error {
	if !o.Batched {
		return checkLayout(o.Filter, weights, Layout.PackedBytes)
	}
	batch := len(x.Shape) - 2
	if batch < 0 || len(weights.Shape) != len(x.Shape) || !slices.Equal(x.Shape[:batch], weights.Shape[:batch]) {
		return fmt.Errorf("%w: %v and %v are not as many matrices", eager.ErrShape, x.Shape, weights.Shape)
	}
	return checkLayout(o.Filter, eager.Spec{DType: weights.DType, Shape: weights.Shape[batch:]}, Layout.WeightBytes)
}

// Along implements [op.AxisRule].
func (o Conv) Along(in, _ []eager.Spec, input, axis int) (op.Along, bool) {
	if o.Batched && axis < len(in[atX].Shape)-2 {
		a := alongRows(len(in), axis, o.Steps)
		a.In[atWeights] = axis
		return a, input <= atWeights
	}
	return alongRows(len(in), axis, o.Steps), input == 0 && (axis == 0 || o.isMatrix()) && axis < len(in[0].Shape)-1
}

// alongRows is the rule that cuts an axis of the first input and of the result, and what an epilogue adds to that.
func alongRows(inputs, axis int, steps op.Epilogue) op.Along {
	a := op.Along{In: slices.Repeat([]int{op.Whole}, inputs), Out: []int{axis}}
	a.In[0] = axis
	if steps.Add {
		a.In[inputs-1] = axis
	}
	return a
}

// Work implements [op.Divisible].
func (o Conv) Work(_, out []eager.Spec) op.Work { return o.work(out[0].Shape) }

// work lets cores take rows in order, and so go on without waiting, unless each would then read large weights
// for a few rows.
func (o Conv) work(y []int) op.Work {
	const (
		multiplyAddsPerAddition = 24
		fewRows, smallWeights   = 48, 64 << 10
		manyRows                = 16 << 10
	)
	rows := array.Size(y[:len(y)-1])
	if o.pools() {
		rows = y[0] * o.Window.Out[0] * o.Window.Out[1]
	}
	results := rows * o.Filter.Filters
	cost := results + results*o.Filter.Depth()/multiplyAddsPerAddition
	switch weights := o.Filter.WeightBytes(); {
	case !o.Batched && !o.pools() && rows < manyRows && (rows < fewRows || weights > smallWeights):
		return op.Work{Units: blockUnits, Cost: max(cost, weights/4)}
	case o.isMatrix():
		return op.Work{Units: rows, Grain: 6, Cost: cost, InOrder: true, WritesInOrder: true}
	}
	return op.Work{Units: y[0] * y[1], Cost: cost, InOrder: true, WritesInOrder: true}
}

// blockUnits is the units of a product that is cut on both axes. The usual numbers of cores divide it.
const blockUnits = 64 * 9 * 5 * 7

// Eval implements [eager.Op].
func (o Conv) Eval(env *eager.Env, in, out []eager.Buffer) error {
	x, y := in[atX], out[0]
	if array.Len(y) == 0 {
		return nil
	}
	b := kernels.ByteProduct{
		Filter: o.Filter, X: bytes(&x), Weights: bytes(&in[atWeights]), Zero: bytes(&in[atZero])[0],
		WeightZeros: bytes(&in[atWeightZeros]), Offsets: eager.Data[int32](in[atOffsets]),
		Sums: eager.Data[int32](y), Floats: floats(&y), Bytes: bytes(&y),
		Scales: floats(&in[atScales]), Relu: o.Steps.Relu,
		Rounding: kernels.Rounding{
			Scale: floats(&in[atResultScale])[0], Zero: bytes(&in[atResultZero])[0], Most: o.Most,
		},
	}
	b.Bias, b.Add = addends(o.Steps, in[atEpilogue:])
	if o.isMatrix() {
		pixel := [2]int{1, 1}
		b.Placement = kernels.Placement{
			Images: array.Len(y) / o.Filter.Filters, Channels: o.Filter.Channels,
			Size: pixel, Stride: pixel, Out: pixel,
		}
	} else {
		b.Placement = o.Window.on(x.Shape)
	}
	work := o.work(y.Shape)
	lo, hi := op.Range(env)
	switch {
	case o.Batched:
		evalBatch(env, &b, y.Shape[len(y.Shape)-2], lo, hi)
	case o.pools():
		o.evalPooled(env, &b, lo, hi)
	default:
		part := kernels.Part{Lo: lo, Hi: hi, Of: work.Units, InOrder: work.InOrder}
		kernels.ConvBytes(env.Kernels, env.Workspace, &b, part)
	}
	return nil
}

// evalBatch computes the rows lo to hi-1 of a batch of products, which have so many rows each.
func evalBatch(env *eager.Env, all *kernels.ByteProduct, rows, lo, hi int) {
	b, f := *all, all.Filter
	b.Weights = op.Scratch(env, f.PackedBytes())
	for lo < hi {
		matrix := lo / rows
		end := min(hi, (matrix+1)*rows)
		for panel := range f.Panels() {
			f.Pack(b.Weights, all.Weights[matrix*f.WeightBytes():][:f.WeightBytes()], panel)
		}
		b.Images, b.X = end-lo, all.X[lo*f.Channels:end*f.Channels]
		from, to := lo*f.Filters, end*f.Filters
		b.Sums, b.Bytes = between(all.Sums, from, to), between(all.Bytes, from, to)
		b.Floats, b.Add = between(all.Floats, from, to), between(all.Add, from, to)
		kernels.ConvBytes(env.Kernels, env.Workspace, &b, kernels.Part{})
		lo = end
	}
}

// between returns x[lo:hi], or nil for nil.
func between[T any](x []T, lo, hi int) []T {
	if x == nil {
		return nil
	}
	return x[lo:hi]
}

// addends returns what an epilogue with these inputs adds.
func addends(steps op.Epilogue, in []eager.Buffer) (bias, add []float32) {
	if steps.Bias {
		bias = floats(&in[0])
	}
	if steps.Add {
		add = floats(&in[len(in)-1])
	}
	return bias, add
}
