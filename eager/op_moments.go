package eager

import (
	"fmt"
	"slices"

	"github.com/pdev/pdev/internal/kernels"
	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/loop"
	"github.com/pdev/pdev/internal/runtime/op"
)

// Moments returns the mean and the biased variance of x over the axes from to to-1, and
// how many elements each is of. All three lack those axes, and are 0 if there is no element.
// It reads x about once, and a large mean does not harm the variance.
func (c *Context) Moments(x *Tensor, from, to int) (mean, variance, count *Tensor) {
	r := axisRun{from, to}
	blocks := c.apply(blockMomentsOp{axisRun: r}, x)
	merged := c.applyMany(mergeMomentsOp{Axis: from, DType: x.DType()}, 3, blocks)
	out := c.applyMany(momentsOp{Axes: r}, 3, merged[0], merged[1], merged[2], x)
	return out[0], out[1], out[2]
}

var _ = register(blockMomentsOp{}, mergeMomentsOp{}, momentsOp{})

// constantOutputs is embedded by an op that has no derivatives itself, because a later op holds them.
type constantOutputs struct{}

func (constantOutputs) StopsGradient() {}

func (constantOutputs) VJP(_ *Context, a Application, _ []*Tensor) []*Tensor {
	return make([]*Tensor, len(a.In))
}

func (constantOutputs) JVP(_ *Context, a Application, _ []*Tensor) []*Tensor {
	return make([]*Tensor, len(a.Out))
}

// The statistics of a block, in their order.
const (
	blockCount = iota
	blockMean
	blockSquares // the sum of squared distances from the mean
	blockStatistics
)

// blockMomentsOp takes x, cuts its rows into blocks, and gives each block's statistics in float64. In the
// result, an axis of blocks and an axis of statistics replace the run of axes. The blocks follow from the
// shape alone, so cores and tasks can share them out without changing a bit.
type blockMomentsOp struct {
	axisRun
	constantOutputs
}

func (blockMomentsOp) Name() string { return "BlockMoments" }

func (o blockMomentsOp) Infer(in []Spec) ([]Spec, error) {
	if err := floatTypes.checkAll(in, 1); err != nil {
		return nil, err
	}
	if _, err := o.perChannel(in[0]); err != nil {
		return nil, err
	}
	x := in[0].Shape
	shape := slices.Concat(x[:o.From], []int{o.blocks(x), blockStatistics}, x[o.To:])
	return []Spec{{DType: Float64, Shape: shape}}, nil
}

// blocks returns how many blocks a sample has. Each is a whole number of slices of the
// run's first axis, or an even share of one, so that the axis can be cut between them.
func (o blockMomentsOp) blocks(shape []int) int {
	const (
		enough        = 128 // for 64 cores
		leastRows     = 64  // to repay the merging of each channel
		leastElements = 4096
	)
	if slices.Contains(shape, array.Unknown) {
		return array.Unknown
	}
	samples, rows, channels := o.sizes(shape)
	if array.Size(shape) == 0 {
		return min(rows, 1)
	}
	wanted := max(1, min(enough/samples, rows/leastRows, rows*channels/leastElements))
	n := shape[o.From]
	if wanted >= n {
		return wanted / n * n
	}
	divisor := wanted
	for n%divisor != 0 {
		divisor--
	}
	if divisor < wanted/4 && rows/n >= leastRows {
		return n
	}
	return divisor
}

func (o blockMomentsOp) Along(in, out []Spec, input, axis int) (op.Along, bool) {
	a, _ := op.SameAxis(in, out, input, axis)
	return a, axis <= o.From
}

func (o blockMomentsOp) Work(in, out []Spec) op.Work {
	samples, _, channels := o.sizes(in[0].Shape)
	return op.Work{
		Units:   samples * out[0].Shape[o.From] * stripsOf(channels),
		Cost:    in[0].Size() + costScalar*out[0].Size(),
		InOrder: true,
	}
}

func (o blockMomentsOp) Eval(env *Env, in, out []Buffer) error {
	array.ByFloat(in[0].DType, evalBlockMoments[float32], evalBlockMoments[float64])(o, env, in[0], out[0])
	return nil
}

func evalBlockMoments[T kernels.Float](o blockMomentsOp, env *Env, x, out Buffer) {
	_, rows, channels := o.sizes(x.Shape)
	blocks := out.Shape[o.From]
	eachStrip(env, channels, func(block, first, end int) {
		top, bottom := block*rows/blocks, (block+1)*rows/blocks
		of := func(statistic int) []float64 {
			return Data[float64](out)[(block*blockStatistics+statistic)*channels:][first:end]
		}
		kernels.Fill(env.Kernels, of(blockCount), float64(bottom-top))
		strip := stripOf[T](x, channels, top, bottom-top, first, end)
		kernels.ChannelMoments(env.Kernels, env.Workspace, of(blockMean), of(blockSquares), strip)
	})
}

// mergeMomentsOp takes the statistics of blocks along an axis, and gives the mean, the
// variance and the count of all their rows.
type mergeMomentsOp struct {
	constantOutputs
	Axis  int   `json:"axis"`
	DType DType `json:"dtype"`
}

func (mergeMomentsOp) Name() string      { return "MergeMoments" }
func (mergeMomentsOp) Traits() op.Traits { return op.Traits{} }

// run is the axes of the blocks and their statistics.
func (o mergeMomentsOp) run() axisRun { return axisRun{o.Axis, o.Axis + 2} }

func (o mergeMomentsOp) Infer(in []Spec) ([]Spec, error) {
	if err := floatTypes.checkAll(in, 1); err != nil {
		return nil, err
	}
	spec, err := o.run().perChannel(in[0])
	if err != nil {
		return nil, err
	}
	if _, fits := array.MergeDim(in[0].Shape[o.Axis+1], blockStatistics); !fits || in[0].DType != Float64 {
		return nil, fmt.Errorf("%w: %v is not the statistics of blocks", ErrShape, in[0])
	}
	spec.DType = o.DType
	return []Spec{spec, spec, spec}, floatTypes.check(o.DType)
}

func (o mergeMomentsOp) Along(in, out []Spec, input, axis int) (op.Along, bool) {
	a, _ := op.SameAxis(in, out, input, axis)
	return a, axis < o.Axis
}

func (o mergeMomentsOp) Work(in, _ []Spec) op.Work {
	samples, _, channels := o.run().sizes(in[0].Shape)
	work := op.Work{Units: samples * stripsOf(channels), Cost: in[0].Size(), InOrder: samples > 1}
	if work.Units > 1 { // one strip is cheap enough for every core to repeat
		work.Cost *= costScalar
	}
	return work
}

func (o mergeMomentsOp) Eval(env *Env, in, out []Buffer) error {
	array.ByFloat(o.DType, evalMergeMoments[float32], evalMergeMoments[float64])(o, env, in[0], out)
	return nil
}

// evalMergeMoments adds one block after another, by Chan, Golub and LeVeque's update.
func evalMergeMoments[T kernels.Float](o mergeMomentsOp, env *Env, in Buffer, out []Buffer) {
	_, _, channels := o.run().sizes(in.Shape)
	blocks := in.Shape[o.Axis]
	eachStrip(env, channels, func(sample, first, end int) {
		n, count := end-first, 0.0
		totals := op.ScratchOf[float64](env, 2*n)
		mean, squares := totals[:n], totals[n:][:n]
		if blocks != 1 {
			clear(totals)
		}
		for block := sample * blocks; block < (sample+1)*blocks; block++ {
			of := func(statistic int) []float64 {
				return Data[float64](in)[(block*blockStatistics+statistic)*channels+first:][:n]
			}
			added := of(blockCount)[0]
			if blocks == 1 { // as with few pixels, where merging would take as long as reading them
				mean, squares, count = of(blockMean), of(blockSquares), added
				break
			}
			share := added / max(count+added, 1)
			weight, means, theirSquares := count*share, of(blockMean), of(blockSquares)
			for j := range mean {
				distance := means[j] - mean[j]
				mean[j] += distance * share
				squares[j] += theirSquares[j] + distance*weight*distance
			}
			count += added
		}
		at, perRow := sample*channels+first, 1/max(count, 1)
		loop.Cast(env.Kernels, array.Flat(out[0], at, at+n), array.Run(array.BytesOf(mean), Float64, n))
		kernels.Fill(env.Kernels, Data[T](out[2])[at:][:n], T(count))
		variances := Data[T](out[1])[at:][:len(squares)]
		for j, sum := range squares {
			variances[j] = T(sum * perRow)
		}
	})
}

// momentsOp takes (mean, variance, count, x), and passes on the first three as
// functions of x. It holds the derivatives of the two ops that computed them.
type momentsOp struct {
	op.Structural
	Axes axisRun `json:"axes"`
}

func (momentsOp) Name() string   { return "Moments" }
func (momentsOp) Passes(int) int { return 3 }

// perElement divides by the count, unless that is 0.
func (momentsOp) perElement(c *Context, a Application, v *Tensor) *Tensor {
	return c.Div(v, c.Maximum(a.In[2], constantLike(v, 1)))
}

func (o momentsOp) VJP(c *Context, a Application, upstream []*Tensor) []*Tensor {
	slope, level := o.perElement(c, a, c.Scale(upstream[1], 2)), o.perElement(c, a, upstream[0])
	return neededOnly(a, []*Tensor{nil, nil, nil, c.Normalize(a.In[3], a.Out[0], slope, level, o.Axes.From, o.Axes.To)})
}

func (o momentsOp) JVP(c *Context, a Application, tangents []*Tensor) []*Tensor {
	if tangents[3] == nil {
		return make([]*Tensor, 3)
	}
	sum, product := o.Axes.centredSums(c, tangents[3], a.In[3], a.Out[0])
	return []*Tensor{o.perElement(c, a, sum), o.perElement(c, a, c.Scale(product, 2)), nil}
}
