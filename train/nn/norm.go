package nn

import (
	"cmp"

	"github.com/pdev/pdev/collective"
	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/parallel"
	"github.com/pdev/pdev/train/internal/batch"
)

// LayerNorm gives the last axis mean 0 and variance 1, then scales and shifts it.
type LayerNorm struct {
	Weight, Bias *Parameter // [width]; Bias may be nil
	Eps          float64
}

// NewLayerNorm returns a layer with Eps 1e-5.
func NewLayerNorm(init *Initializer, width int) *LayerNorm {
	return &LayerNorm{
		Weight: NewParameter("weight", init.Fill(1, width)), Bias: NewParameter("bias", init.Fill(0, width)), Eps: 1e-5,
	}
}

// Forward implements [Module].
func (l *LayerNorm) Forward(p *Pass, x *eager.Tensor) (output *eager.Tensor) {
	defer p.gave(l, &output)
	gain := l.Weight.Value(p)
	return p.LayerNorm(x, gain, biasOrZeros(p, l.Bias, gain), l.Eps)
}

// RMSNorm divides the last axis by its root mean square, then scales it.
type RMSNorm struct {
	Weight *Parameter // [width]
	Eps    float64
}

// NewRMSNorm returns a layer whose Eps is the precision of its dtype, as in PyTorch.
func NewRMSNorm(init *Initializer, width int) *RMSNorm {
	l := &RMSNorm{Weight: NewParameter("weight", init.Fill(1, width)), Eps: 0x1p-23}
	if l.Weight.DType() == eager.Float64 {
		l.Eps = 0x1p-52
	}
	return l
}

// Forward implements [Module].
func (l *RMSNorm) Forward(p *Pass, x *eager.Tensor) (output *eager.Tensor) {
	defer p.gave(l, &output)
	return p.RMSNorm(x, l.Weight.Value(p), l.Eps)
}

// BatchNorm normalizes each channel, the last axis, over all other axes and all
// devices of all tasks. Evaluation uses running statistics, which a batch with one
// value per channel leaves as they are.
type BatchNorm struct {
	Weight, Bias            *Parameter // [channels]; Bias may be nil
	RunningMean, RunningVar *eager.Variable
	NumBatchesTracked       *eager.Variable
	Eps, Momentum           float64
}

// NewBatchNorm returns a layer with Eps 1e-5 and Momentum 0.1.
func NewBatchNorm(init *Initializer, channels int) *BatchNorm {
	return &BatchNorm{
		Weight:            NewParameter("weight", init.Fill(1, channels)),
		Bias:              NewParameter("bias", init.Fill(0, channels)),
		RunningMean:       eager.NewVariable("running_mean", init.Fill(0, channels)),
		RunningVar:        eager.NewVariable("running_var", init.Fill(1, channels)),
		NumBatchesTracked: eager.NewVariable("num_batches_tracked", eager.Scalar[int64](0)),
		Eps:               1e-5,
		Momentum:          0.1,
	}
}

// Forward implements [Module].
func (l *BatchNorm) Forward(p *Pass, x *eager.Tensor) (output *eager.Tensor) {
	defer p.gave(l, &output)
	gain := l.Weight.Value(p)
	if err := firstError(x, gain); err != nil {
		return p.fail(err)
	}
	shape := x.Shape()
	if len(shape) < 2 || gain.Rank() != 1 || shape[len(shape)-1] != gain.Shape()[0] {
		return p.misshapen("BatchNorm with %v channels needs them on the last of two or more axes, and was given %v",
			gain.Shape(), shape)
	}
	mean, variance := p.Read(l.RunningMean), p.Read(l.RunningVar)
	if piece := batch.Of(p).Piece; p.Training && (piece == nil || !piece.Apart) {
		mean, variance = batchMoments(p, x)
		if err := l.track(p, x, mean, variance); err != nil {
			return p.fail(err)
		}
	}
	scale := p.Mul(gain, p.Rsqrt(p.AddScalar(variance, l.Eps)))
	return p.Normalize(x, mean, scale, biasOrZeros(p, l.Bias, gain), 0, x.Rank()-1)
}

// batchMoments returns each channel's mean and variance. Where every device has a batch
// of its own, it merges theirs.
func batchMoments(p *Pass, x *eager.Tensor) (mean, variance *eager.Tensor) {
	mean, variance, count := p.Moments(x, 0, x.Rank()-1)
	if !mean.IsParallel() {
		return mean, variance
	}
	share := p.Div(count, p.Maximum(valuesPerChannel(p, x), constant(x, 1)))
	average := func(t *eager.Tensor) *eager.Tensor {
		return parallel.AllReduce(p.Context, p.Mul(share, t), collective.Sum)
	}
	overall := average(mean)
	return overall, average(p.Add(variance, p.Square(p.Sub(mean, overall))))
}

func valuesPerChannel(p *Pass, x *eager.Tensor) *eager.Tensor {
	return p.Div(parallel.Count(p.Context, p.StopGradient(x)), constant(x, float64(x.Shape()[x.Rank()-1])))
}

// track folds a batch's statistics into the running ones.
func (l *BatchNorm) track(p *Pass, x, mean, variance *eager.Tensor) error {
	one, count := constant(x, 1), valuesPerChannel(p, x)
	momentum := p.Where(p.Greater(count, one), constant(x, l.Momentum), constant(x, 0))
	follow := func(running *eager.Variable, latest *eager.Tensor) error {
		old := p.Read(running)
		return p.Assign(running, p.Add(old, p.Mul(momentum, p.Sub(latest, old))))
	}
	unbiased := p.Mul(p.StopGradient(variance), p.Div(count, p.Maximum(p.Sub(count, one), one)))
	if err := unbiased.Err(); err != nil {
		return err
	}
	return cmp.Or(follow(l.RunningMean, p.StopGradient(mean)), follow(l.RunningVar, unbiased),
		p.Assign(l.NumBatchesTracked, p.Add(p.Read(l.NumBatchesTracked), eager.Scalar[int64](1))))
}

// GroupNorm normalizes each row of a batch [batch, ..., channels] by itself, in groups of
// neighbouring channels. With a group for each channel it is instance normalization.
type GroupNorm struct {
	Weight, Bias *Parameter // [channels]; Bias may be nil
	Groups       int
	Eps          float64
}

// NewGroupNorm returns a layer with Eps 1e-5. The groups divide the channels.
func NewGroupNorm(init *Initializer, groups, channels int) *GroupNorm {
	weight := init.Fill(1, channels)
	if groups < 1 || channels%groups != 0 {
		weight = misshapen("GroupNorm: %d groups do not divide %d channels", groups, channels)
	}
	return &GroupNorm{
		Weight: NewParameter("weight", weight), Bias: NewParameter("bias", init.Fill(0, channels)),
		Groups: groups, Eps: 1e-5,
	}
}

// Forward implements [Module].
func (l *GroupNorm) Forward(p *Pass, x *eager.Tensor) (output *eager.Tensor) {
	defer p.gave(l, &output)
	gain := l.Weight.Value(p)
	if err := firstError(x, gain); err != nil {
		return p.fail(err)
	}
	shape, last := x.Shape(), x.Rank()-1
	if last < 1 || gain.Rank() != 1 || shape[last] != gain.Shape()[0] || l.Groups < 1 || shape[last]%l.Groups != 0 {
		return p.misshapen("GroupNorm with %v channels in %d groups needs them on the last of two or more axes, "+
			"and was given %v", gain.Shape(), l.Groups, shape)
	}
	return p.GroupNorm(x, gain, biasOrZeros(p, l.Bias, gain), l.Groups, l.Eps)
}

func biasOrZeros(p *Pass, bias *Parameter, gain *eager.Tensor) *eager.Tensor {
	if bias == nil {
		return p.ZerosLike(gain)
	}
	return bias.Value(p)
}

func firstError(tensors ...*eager.Tensor) error {
	for _, t := range tensors {
		if err := t.Err(); err != nil {
			return err
		}
	}
	return nil
}
