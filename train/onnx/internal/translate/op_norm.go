package translate

import (
	"fmt"
	"slices"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/runtime/array"
)

var (
	_ = defineMany("BatchNormalization", 7, "xwwkk", "epsilon:float momentum:float training_mode:int spatial:int",
		batchNorm)
	_ = defineMany("LayerNormalization", 1, "xw?w", "axis:int epsilon:float stash_type:int", layerNorm)
	_ = define("RMSNormalization", 23, "xw", "axis:int epsilon:float stash_type:int", rmsNorm)
	_ = define("InstanceNormalization", 1, "xww", "epsilon:float", func(n *call) *value { return n.groupNorm(0) })
	_ = define("GroupNormalization", 18, "xww", "num_groups:int! epsilon:float stash_type:int", groupNorm)
	_ = define("LpNormalization", 1, "x", "axis:int p:int", lpNorm)
	_ = limit("LpNormalization", func(n *node) []string {
		if p := n.Int("p", 2); p != 1 && p != 2 {
			return []string{fmt.Sprint("attribute p=", p)}
		}
		return nil
	})
	_ = limit("BatchNormalization", func(n *node) []string {
		return named(n.Outputs, 3, "output saved_mean", "output saved_var")
	})
	_ = define("LRN", 1, "x", "size:int! alpha:float beta:float bias:float", localResponseNorm)
	_ = limit("LRN", func(n *node) []string { return n.above("size", 256) })
	_ = define("MeanVarianceNormalization", 9, "x", "axes:ints", meanVarianceNorm)
)

func (n *call) epsilon() float64 { return n.number("epsilon", 1e-5) }

// moments returns the mean and the biased variance along some axes.
func (n *call) moments(x *value, axes []int) (mean, variance *value) {
	mean = n.reduced(x, (*call).average, axes, true)
	centred := n.binary(n.Sub, x, mean)
	return mean, n.reduced(centred.with(n.Square(centred.t)), (*call).average, axes, true)
}

func batchNorm(n *call) []*value {
	x := n.in[0]
	x.needRank("the input", 2, array.MaxRank)
	if n.integer("spatial", 1) == 0 && n.in[1].size() != x.shape[1] { // opset 7 could give each place its own weights
		flat := *n
		flat.in = append([]*value{x.reshaped(x.shape[0], n.in[1].size())}, n.in[1:]...)
		out := batchNorm(&flat)
		return append([]*value{out[0].reshaped(x.shape...)}, out[1:]...)
	}
	vector := func(v *value) *eager.Tensor { return n.plain(n.converted(v, x.dtype()).reshaped(x.shape[1])) }
	mean, variance, out := vector(n.in[3]), vector(n.in[4]), []*value{nil}
	training := n.flag("training_mode") || n.opset < 14 && n.wants(1)
	if training {
		batchMean, batchVariance := n.moments(x, slices.Delete(upTo(x.rank()), 1, 2))
		momentum := n.number("momentum", 0.9)
		running := func(stored, batch *eager.Tensor) *value {
			return newValue(n.Add(n.Scale(stored, momentum), n.Scale(batch, 1-momentum)))
		}
		out = append(out, running(mean, vector(batchMean)), running(variance, vector(batchVariance)))
		mean, variance = vector(batchMean), vector(batchVariance)
	}
	scale, shift := n.Mul(vector(n.in[1]), n.Rsqrt(n.AddScalar(variance, n.epsilon()))), vector(n.in[2])
	if !training {
		out[0] = n.foldIntoConv(x, mean, scale, shift)
	}
	if out[0] != nil {
		return out
	}
	if t, perm := n.layout(x); perm[1] == x.rank()-1 {
		out[0] = permuted(n.Normalize(t, mean, scale, shift, 0, x.rank()-1), perm)
	} else {
		out[0] = n.affine(n.binary(n.Sub, x, perChannel(newValue(mean), x)), newValue(scale), newValue(shift))
	}
	return out
}

// affine scales and shifts each channel.
func (n *call) affine(x, scale, shift *value) *value {
	return n.binary(n.Add, n.binary(n.Mul, x, perChannel(scale, x)), perChannel(shift, x))
}

// foldIntoConv returns (x - mean)·scale + shift as one convolution, or nil. The weights are
// variables, so the filter is scaled in every call: that pays where it is smaller than an image.
func (n *call) foldIntoConv(x *value, mean, scale, shift *eager.Tensor) *value {
	operands := x.madeBy("Conv")
	if operands == nil || x.from.scope.readers[x.from.node.Outputs[0]] != 1 ||
		operands[1].size() > array.Size(x.shape[1:]) {
		return nil
	}
	filter := operands[1]
	filter = n.binary(n.Mul, filter, newValue(scale).reshaped(alongAxis(filter.shape[0], 0, filter.rank())...))
	if bias := x.from.input(2); bias != nil {
		mean = n.Sub(mean, n.plain(bias))
	}
	shift = n.Sub(shift, n.Mul(mean, scale))
	return conv(&call{Context: n.Context, run: n.run, node: x.from.node,
		in: []*value{operands[0], filter, newValue(shift)}})
}

// norm is a normalization over the last axes.
type norm struct {
	x          *value
	axes       int
	centred    bool // a LayerNorm, and not an RMSNorm
	epsilon    float64
	gain, bias *value // either may be nil
}

// fits reports whether v can be the norm's gain or bias.
func (o norm) fits(v *value) bool {
	own := o.x.shape[o.x.rank()-o.axes:]
	return v.rank() <= o.x.rank() && v.size() == array.Size(own) && v.dtype() == o.x.dtype() &&
		slices.Equal(v.padded(o.x.rank()).shape[o.x.rank()-o.axes:], own)
}

func (n *call) normalize(o norm) *value {
	switch {
	case o.bias != nil && (!o.centred || !o.fits(o.bias) || o.gain != nil && !o.fits(o.gain)):
		bias := o.bias
		o.bias = nil
		return n.binary(n.Add, n.normalize(o), bias)
	case o.gain != nil && !o.fits(o.gain):
		gain := o.gain
		o.gain = nil
		return n.binary(n.Mul, n.converted(n.normalize(o), gain.dtype()), gain)
	}
	shape := o.x.shape[o.x.rank()-o.axes:]
	or := func(v *value, otherwise float64) *eager.Tensor {
		if v == nil {
			return n.Fill(o.x.dtype(), otherwise, shape...)
		}
		return n.plain(v.reshaped(shape...))
	}
	t, perm := n.trailing(o.x, o.axes)
	if o.centred {
		return permuted(n.LayerNorm(t, or(o.gain, 1), or(o.bias, 0), o.epsilon), perm)
	}
	return permuted(n.RMSNorm(t, or(o.gain, 1), o.epsilon), perm)
}

func (n *call) lastAxes() int {
	return n.in[0].rank() - resolve(n.integer("axis", -1), n.in[0].rank())
}

func layerNorm(n *call) []*value {
	o := norm{n.in[0], n.lastAxes(), true, n.epsilon(), n.in[1], n.input(2)}
	mean, inverse := n.statistics(o, 1, 2)
	return []*value{n.normalize(o), mean, inverse}
}

func rmsNorm(n *call) *value {
	return n.normalize(norm{x: n.in[0], axes: n.lastAxes(), epsilon: n.epsilon(), gain: n.in[1]})
}

func groupNorm(n *call) *value {
	groups := n.integer("num_groups", 0)
	if groups < 1 {
		failValue("num_groups is %d", groups)
	}
	return n.groupNorm(groups)
}

// groupNorm normalizes so many groups of channels or, with 0, each channel.
func (n *call) groupNorm(groups int) *value {
	x, scale, shift := n.in[0], n.in[1], n.in[2]
	x.needRank("the input", 2, array.MaxRank)
	channels := x.shape[1]
	if groups == 0 {
		groups = max(channels, 1)
	} else if n.opset < 21 { // which had a scale for each group
		scale, shift = n.repeated(scale.reshaped(groups), 0, channels/groups, false),
			n.repeated(shift.reshaped(groups), 0, channels/groups, false)
	}
	// PyTorch spells GroupNorm as an InstanceNormalization, with no weights, of reshaped images.
	images, weighted := x, !scale.is(1) || !shift.is(0)
	in := x.madeBy("Reshape")
	if in != nil && !weighted && in[0].rank() > 2 && in[0].shape[0] == x.shape[0] && in[0].shape[1]%groups == 0 {
		images = in[0]
	}
	if t, perm := n.layout(images); x.size() > 0 && len(perm) > 2 && perm[0] == 0 && perm[1] == len(perm)-1 {
		channels := images.shape[1]
		gain, bias := n.Fill(x.dtype(), 1, channels), n.Fill(x.dtype(), 0, channels)
		if weighted {
			gain, bias = n.plain(scale.reshaped(channels)), n.plain(shift.reshaped(channels))
		}
		return permuted(n.GroupNorm(t, gain, bias, groups, n.epsilon()), perm).reshaped(x.shape...)
	}
	grouped := x.reshaped(x.shape[0], groups, channels/groups*array.Size(x.shape[2:]))
	y := n.normalize(norm{x: grouped, axes: 1, centred: true, epsilon: n.epsilon()}).reshaped(x.shape...)
	if weighted {
		return n.affine(y, scale, shift)
	}
	return y
}

func lpNorm(n *call) *value {
	p := n.integer("p", 2)
	if p != 1 && p != 2 {
		failValue("p is %d, and must be 1 or 2", p)
	}
	return n.along(n.in[0], n.integer("axis", -1), func(t *eager.Tensor, axis int) *eager.Tensor {
		length := n.length(t, []int{axis})
		if p == 1 {
			length = n.sum(n.Abs(t), []int{axis})
		}
		return n.Div(t, n.Where(n.Equal(length, like(t, 0)), like(t, 1), length)) // zeros stay zeros
	})
}

// localResponseNorm divides by a power of the mean square over neighbouring channels.
func localResponseNorm(n *call) *value {
	x, size := n.in[0], n.integer("size", 0)
	x.needRank("the input", 2, array.MaxRank)
	if size < 1 {
		failValue("size is %d", size)
	}
	// An even window has its extra channel after the middle, and PyTorch's has it before.
	mirrored := func(v *value) *value {
		if size%2 == 0 {
			return n.flipped(v, 1)
		}
		return v
	}
	return mirrored(n.onImages(mirrored(x), func(t *eager.Tensor) *eager.Tensor {
		return n.LocalResponseNorm(t, size, n.number("alpha", 1e-4), n.number("beta", 0.75), n.number("bias", 1))
	}))
}

func meanVarianceNorm(n *call) *value {
	x, axes := n.in[0], n.integers("axes")
	if axes == nil {
		axes = []int{0, 2, 3}
	}
	mean, variance := n.moments(x, resolveAll(axes, x.rank()))
	return n.binary(n.Div, n.binary(n.Sub, x, mean), variance.with(n.AddScalar(n.Sqrt(variance.t), 1e-9)))
}
