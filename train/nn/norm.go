package nn

import (
	"cmp"

	"github.com/pdev/pdev/collective"
	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/parallel"
)

// LayerNorm gives the last axis mean 0 and variance 1, then scales and shifts it.
type LayerNorm struct {
	Weight, Bias *Parameter // [width]; Bias may be nil
	Eps          float64
}

// NewLayerNorm returns a layer with Eps 1e-5.
func NewLayerNorm(init *Initializer, width int) *LayerNorm {
	return &LayerNorm{Weight: NewParameter("weight", init.Fill(1, width)), Bias: NewParameter("bias", init.Fill(0, width)), Eps: 1e-5}
}

// Forward implements [Module].
func (l *LayerNorm) Forward(p *Pass, x *eager.Tensor) *eager.Tensor {
	gain := l.Weight.Value(p)
	if l.Bias == nil {
		return p.LayerNorm(x, gain, p.ZerosLike(gain), l.Eps)
	}
	return p.LayerNorm(x, gain, l.Bias.Value(p), l.Eps)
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
func (l *RMSNorm) Forward(p *Pass, x *eager.Tensor) *eager.Tensor {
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
func (l *BatchNorm) Forward(p *Pass, x *eager.Tensor) *eager.Tensor {
	gain := l.Weight.Value(p)
	if err := firstError(x, gain); err != nil {
		return eager.Fail(err)
	}
	shape := x.Shape()
	if len(shape) < 2 || gain.Rank() != 1 || shape[len(shape)-1] != gain.Shape()[0] {
		return misshapen("BatchNorm with %v channels needs them on the last of two or more axes, and was given %v", gain.Shape(), shape)
	}
	var centred, variance *eager.Tensor
	if p.Training {
		centred, variance = l.measure(p, x)
	} else {
		centred, variance = p.Sub(x, p.Read(l.RunningMean)), p.Read(l.RunningVar)
	}
	return addBias(p, p.Mul(centred, p.Mul(gain, p.Rsqrt(p.AddScalar(variance, l.Eps)))), l.Bias)
}

// measure takes the batch's statistics, and folds them into the running ones. It
// centres before squaring, since a large mean would swamp the variance otherwise.
func (l *BatchNorm) measure(p *Pass, x *eager.Tensor) (centred, variance *eager.Tensor) {
	axes := make([]int, x.Rank()-1)
	for i := range axes {
		axes[i] = i
	}
	one := constant(x, 1)
	count := p.Div(parallel.Count(p.Context, p.StopGradient(x)), constant(x, float64(x.Shape()[len(axes)])))
	average := func(t *eager.Tensor) *eager.Tensor {
		return p.Div(parallel.AllReduce(p.Context, p.Sum(t, axes...), collective.Sum), p.Maximum(count, one))
	}
	mean := average(x)
	centred = p.Sub(x, mean)
	variance = average(p.Square(centred))

	momentum := p.Where(p.Greater(count, one), constant(x, l.Momentum), constant(x, 0))
	track := func(running *eager.Variable, batch *eager.Tensor) error {
		old := p.Read(running)
		return p.Assign(running, p.Add(old, p.Mul(momentum, p.Sub(p.StopGradient(batch), old))))
	}
	unbiased := p.Mul(variance, p.Div(count, p.Maximum(p.Sub(count, one), one)))
	err := unbiased.Err()
	if err == nil {
		err = cmp.Or(track(l.RunningMean, mean), track(l.RunningVar, unbiased),
			p.Assign(l.NumBatchesTracked, p.Add(p.Read(l.NumBatchesTracked), eager.Scalar[int64](1))))
	}
	if err != nil {
		return eager.Fail(err), eager.Fail(err)
	}
	return centred, variance
}

func firstError(tensors ...*eager.Tensor) error {
	for _, t := range tensors {
		if err := t.Err(); err != nil {
			return err
		}
	}
	return nil
}
