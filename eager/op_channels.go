package eager

import (
	"fmt"
	"slices"

	"github.com/pdev/pdev/internal/kernels"
	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/op"
)

// Normalize returns (x - mean)·scale + shift in one pass. The other three have the shape
// of x without the axes from to to-1, along which they repeat, as [Context.Moments] gives it.
func (c *Context) Normalize(x, mean, scale, shift *Tensor, from, to int) *Tensor {
	return c.apply(normalizeOp{axisRun: axisRun{from, to}}, x, mean, scale, shift)
}

var _ = register(normalizeOp{}, centredSumsOp{})

// axisRun is some consecutive axes. It views a tensor as [samples, rows, channels]: the axes before the run
// number the samples, those in it the rows, and those after it the channels. Each channel of a sample
// has a statistic or a parameter of its own.
type axisRun struct {
	From int `json:"from"`
	To   int `json:"to"`
}

func (axisRun) Traits() op.Traits { return op.Traits{} }

func (r axisRun) sizes(shape []int) (samples, rows, channels int) {
	return array.Size(shape[:r.From]), array.Size(shape[r.From:r.To]), array.Size(shape[r.To:])
}

// perChannel checks x and some tensors with a value per channel, and describes one of those.
func (r axisRun) perChannel(x Spec, values ...Spec) (Spec, error) {
	if r.From < 0 || r.From >= r.To || r.To > len(x.Shape) {
		return Spec{}, fmt.Errorf("%w: the axes from %d to before %d are none, or not all in %v",
			ErrShape, r.From, r.To, x.Shape)
	}
	spec := Spec{DType: x.DType, Shape: slices.Concat(x.Shape[:r.From], x.Shape[r.To:])}
	for _, v := range values {
		if !array.Compatible(v.Shape, spec.Shape) {
			return Spec{}, fmt.Errorf("%w: a mean, scale or shift must have the shape %v, not %v",
				ErrShape, spec.Shape, v.Shape)
		}
	}
	return spec, nil
}

// along is the rule of an op whose tensors are like x, apart from the inputs listed, which
// have a value per channel.
func (r axisRun) along(in, out []Spec, input, axis int, perChannel ...int) (op.Along, bool) {
	if axis < r.From {
		return op.SameAxis(in, out, input, axis)
	}
	a, ok := op.SameAxis(in, out, input, axis, perChannel...)
	return a, ok && axis < r.To
}

// scaleChannels multiplies each channel of x by a number.
func (r axisRun) scaleChannels(c *Context, x, by *Tensor) *Tensor { return c.Mul(x, r.spread(c, by)) }

// spread reshapes a value per channel so that it broadcasts against the whole tensor.
func (r axisRun) spread(c *Context, v *Tensor) *Tensor {
	for axis := r.From; axis < r.To && r.From > 0; axis++ {
		v = c.ExpandDims(v, axis)
	}
	return v
}

// channelStrip is how many channels make a unit of work, where rows are summed. Narrow rows are
// not cut, since the kernels would then add them in another order.
const channelStrip, narrowRow = 16, 64

func stripsOf(channels int) int {
	if channels < narrowRow {
		return min(channels, 1)
	}
	return (channels + channelStrip - 1) / channelStrip
}

// eachStrip calls f on the units in env's range. A unit is a strip of channels, and they are numbered
// through one matrix after another. Neighbouring strips of a matrix are passed in one call.
func eachStrip(env *Env, channels int, f func(matrix, first, end int)) {
	strips := stripsOf(channels)
	for unit, hi := op.Range(env); unit < hi; {
		n := min(hi-unit, strips-unit%strips)
		end := channels
		if unit%strips+n < strips {
			end = (unit%strips + n) * channelStrip
		}
		f(unit/strips, unit%strips*channelStrip, end)
		unit += n
	}
}

// stripOf returns the channels first to end-1 of some rows of an array.
func stripOf[T kernels.Float](b Buffer, channels, top, rows, first, end int) kernels.Matrix[T] {
	data := Data[T](b)
	start := min(top*channels+first, len(data))
	return kernels.Matrix[T]{Data: data[start:], Rows: rows, Cols: end - first, Stride: channels}
}

// eachSample calls f on the rows in env's range, a sample at a time. Their elements are lo to hi-1 of
// the whole tensor, and their channels are first to end-1 of a value per channel.
func (r axisRun) eachSample(env *Env, shape []int, f func(lo, hi, first, end int)) {
	_, rows, channels := r.sizes(shape)
	for row, hi := op.Range(env); row < hi; {
		n, sample := min(hi-row, rows-row%rows), row/rows
		f(row*channels, (row+n)*channels, sample*channels, (sample+1)*channels)
		row += n
	}
}

func (r axisRun) rowWork(x Spec, cost int) op.Work {
	samples, rows, _ := r.sizes(x.Shape)
	return op.Work{Units: samples * rows, Cost: cost * x.Size(), InOrder: true}
}

// affineOf returns the channels first to end-1 of a mean, a scale and a shift.
func affineOf[T kernels.Float](mean, scale, shift Buffer, first, end int) kernels.Affine[T] {
	return kernels.Affine[T]{
		Mean:  Data[T](mean)[first:end],
		Scale: Data[T](scale)[first:end],
		Shift: Data[T](shift)[first:end],
	}.NoLimits()
}

// normalizeOp takes (x, mean, scale, shift).
type normalizeOp struct {
	axisRun
	epilogue op.Epilogue
	clip     limits // after the epilogue
}

func (o normalizeOp) Name() string               { return "Normalize" + o.clip.String() }
func (o normalizeOp) Work(_, out []Spec) op.Work { return o.rowWork(out[0], 2) }
func (o normalizeOp) Epilogue() op.Epilogue      { return o.epilogue }

func (o normalizeOp) WithEpilogue(e op.Epilogue) (op.Op, bool) {
	o.epilogue = e
	return o, !e.Bias && !e.Mask && !o.clip.set
}

func (o normalizeOp) Along(in, out []Spec, input, axis int) (op.Along, bool) {
	return o.along(in, out, input, axis, 1, 2, 3)
}

func (o normalizeOp) Infer(in []Spec) ([]Spec, error) {
	if err := floatTypes.checkAll(in, 4); err != nil {
		return nil, err
	}
	_, err := o.perChannel(in[0], in[1:]...)
	return in[:1], err
}

func (o normalizeOp) Eval(env *Env, in, out []Buffer) error {
	array.ByFloat(out[0].DType, evalNormalize[float32], evalNormalize[float64])(o, env, in, out[0])
	return nil
}

func evalNormalize[T kernels.Float](o normalizeOp, env *Env, in []Buffer, out Buffer) {
	o.eachSample(env, out.Shape, func(lo, hi, first, end int) {
		a := limited(affineOf[T](in[1], in[2], in[3], first, end), o.clip)
		if o.epilogue.Relu {
			a.Lo = 0
		}
		var add []T
		if o.epilogue.Add {
			add = Data[T](in[4])[lo:hi]
		}
		kernels.Normalize(env.Kernels, env.Workspace, Data[T](out)[lo:hi], Data[T](in[0])[lo:hi], add, a)
	})
}

func (o normalizeOp) VJP(c *Context, a Application, upstream []*Tensor) []*Tensor {
	g, scale, grads := upstream[0], a.In[2], make([]*Tensor, 4)
	if a.Needed[0] {
		grads[0] = o.scaleChannels(c, g, scale)
	}
	if slices.Contains(a.Needed[1:], true) {
		sum, product := o.centredSums(c, g, a.In[0], a.In[1])
		grads[1], grads[2], grads[3] = c.Neg(c.Mul(sum, scale)), product, sum
	}
	return neededOnly(a, grads)
}

func (o normalizeOp) JVP(c *Context, a Application, tangents []*Tensor) []*Tensor {
	x, mean, scale, t := a.In[0], a.In[1], a.In[2], c.zeroFilled(tangents[1:], a.In[1:])
	moved := c.Normalize(x, mean, t[1], c.Sub(t[2], c.Mul(t[0], scale)), o.From, o.To)
	if tangents[0] != nil {
		moved = c.Add(o.scaleChannels(c, tangents[0], scale), moved)
	}
	return []*Tensor{moved}
}

// centredSums returns Σg and Σg·(x - mean) for each channel.
func (r axisRun) centredSums(c *Context, g, x, mean *Tensor) (sum, product *Tensor) {
	out := c.applyMany(centredSumsOp{axisRun: r}, 2, g, x, mean)
	return out[0], out[1]
}

// centredSumsOp takes (g, x, mean). With a gate it takes a scale and a shift too, and leaves
// out the elements of g where the norm of x is beyond the limits.
type centredSumsOp struct {
	axisRun
	gate limits
}

func (o centredSumsOp) Name() string { return "CentredSums" + o.gate.String() }

func (o centredSumsOp) Along(in, out []Spec, input, axis int) (op.Along, bool) {
	a, ok := o.along(in, out, input, axis, 2, 3, 4)
	if axis >= o.From {
		a.Out = []int{op.Whole, op.Whole}
	}
	return a, ok
}

func (o centredSumsOp) Infer(in []Spec) ([]Spec, error) {
	if err := floatTypes.checkAll(in, 3); err != nil {
		return nil, err
	}
	spec, err := o.perChannel(in[1], in[2])
	if err != nil {
		return nil, err
	}
	return []Spec{spec, spec}, checkUpstream(in[0], in[1])
}

func (o centredSumsOp) Work(in, _ []Spec) op.Work {
	samples, _, channels := o.sizes(in[1].Shape)
	return op.Work{Units: samples * stripsOf(channels), Cost: 2 * in[1].Size(), InOrder: samples > 1}
}

func (o centredSumsOp) Eval(env *Env, in, out []Buffer) error {
	array.ByFloat(out[0].DType, evalCentredSums[float32], evalCentredSums[float64])(o, env, in, out)
	return nil
}

func evalCentredSums[T kernels.Float](o centredSumsOp, env *Env, in, out []Buffer) {
	_, rows, channels := o.sizes(in[1].Shape)
	scale, shift := in[2], in[2] // which only a gate reads
	if o.gate.set {
		scale, shift = in[3], in[4]
	}
	eachStrip(env, channels, func(sample, first, end int) {
		n, at := end-first, sample*channels+first
		g := stripOf[T](in[0], channels, sample*rows, rows, first, end)
		x := stripOf[T](in[1], channels, sample*rows, rows, first, end)
		totals := op.ScratchOf[float64](env, 2*n)
		norm := limited(affineOf[T](in[2], scale, shift, at, at+n), o.gate)
		kernels.ChannelSums(env.Kernels, env.Workspace, totals[:n], totals[n:], g, x, norm)
		sums, products := Data[T](out[0])[at:at+n], Data[T](out[1])[at:at+n]
		for j := range n {
			sums[j], products[j] = T(totals[j]), T(totals[n+j])
		}
	})
}

func (o centredSumsOp) VJP(c *Context, a Application, upstream []*Tensor) []*Tensor {
	grads := make([]*Tensor, 3)
	if a.Needed[0] {
		grads[0] = c.Normalize(a.In[1], a.In[2], upstream[1], upstream[0], o.From, o.To)
	}
	if a.Needed[1] {
		grads[1] = o.scaleChannels(c, a.In[0], upstream[1])
	}
	if a.Needed[2] {
		grads[2] = c.Neg(c.Mul(upstream[1], a.Out[0]))
	}
	return grads
}

func (o centredSumsOp) JVP(c *Context, a Application, tangents []*Tensor) []*Tensor {
	var sum, ofG, ofX, ofMean *Tensor
	if tangents[0] != nil {
		sum, ofG = o.centredSums(c, tangents[0], a.In[1], a.In[2])
	}
	if tangents[1] != nil {
		_, ofX = o.centredSums(c, a.In[0], tangents[1], c.ZerosLike(a.In[2]))
	}
	if tangents[2] != nil {
		ofMean = c.Neg(c.Mul(tangents[2], a.Out[0]))
	}
	return []*Tensor{sum, c.sumOf(ofG, ofX, ofMean)}
}
