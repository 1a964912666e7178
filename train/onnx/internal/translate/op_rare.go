package translate

import (
	"slices"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/format/onnxfile"
	"github.com/pdev/pdev/internal/runtime/array"
)

// Standard ops that few files have, each made of a few common ones.
var (
	_ = define("ThresholdedRelu", 1, "x", "alpha:float", unary(func(n *call, x *eager.Tensor) *eager.Tensor {
		return n.Where(n.Greater(x, like(x, n.number("alpha", 1))), x, like(x, 0))
	}))
	_ = define("Shrink", 9, "x", "bias:float lambd:float", unary(shrink))
	_ = define("Hardmax", 1, "k", "axis:int", func(n *call) *value { return n.softmax(n.hardmax) })

	_ = define("LpPool", 2, "x", windowAttributes+"kernel_shape:ints! ceil_mode:int p:int", lpPool)
	_ = define("GlobalLpPool", 2, "x", "p:int", func(n *call) *value {
		return n.normOver(func(powers *value) *value {
			return n.reduced(powers, (*call).sum, upTo(powers.rank())[2:], true)
		})
	})
	_ = define("MaxUnpool", 9, "xk?s", "kernel_shape:ints! pads:ints strides:ints", maxUnpool)
	_ = define("Col2Im", 18, "xss", "dilations:ints pads:ints strides:ints", col2Im)

	_ = define("CenterCropPad", 18, "ms", "axes:ints", centerCropPad)
	_ = define("ReverseSequence", 10, "mk", "batch_axis:int time_axis:int", reverseSequence)
	_ = define("TensorScatter", 24, "xx?k", "axis:int mode:linear|circular", tensorScatter)
)

func shrink(n *call, x *eager.Tensor) *eager.Tensor {
	wide := x
	if !x.DType().IsFloat() {
		wide = n.Cast(x, eager.Float64)
	}
	moved := n.Sub(wide, n.Scale(n.Sign(wide), n.number("bias", 0)))
	return n.cast(n.Where(n.Greater(n.Abs(wide), like(wide, n.number("lambd", 0.5))), moved, like(wide, 0)), x.DType())
}

func (n *call) hardmax(x *eager.Tensor, axis int) *eager.Tensor {
	first := n.ExpandDims(n.ArgMax(x, axis), axis)
	return n.Cast(n.Equal(first, n.positions(x.Shape()[axis], axis, x.Rank())), x.DType())
}

// normOver returns the root of some sums of the input's powers.
func (n *call) normOver(sums func(powers *value) *value) *value {
	x, p := n.in[0], float64(n.integer("p", 2))
	x.needRank("the images", 3, array.MaxRank)
	raised := func(v *value, by float64) *value { return n.as("Pow", []*value{v, known(like(x.t, by))}) }
	return raised(sums(raised(x.with(n.Abs(x.t)), p)), 1/p)
}

func lpPool(n *call) *value {
	return n.normOver(func(powers *value) *value {
		for i, s := range n.slides(powers, n.integers("kernel_shape")) {
			padded := n.bordered(powers, 2+i, s.before, max(s.place(s.out-1, s.taps-1)+1-s.size, 0), nil)
			s.before = 0
			windows := n.picked(padded, 2+i, n.Reshape(n.windowPlaces(s), -1)).unmerged(2+i, s.taps, s.out)
			powers = n.reduced(windows, (*call).sum, []int{2 + i}, false)
		}
		return powers
	})
}

// windowPlaces returns the place of each tap of each window, as [taps, windows].
func (n *call) windowPlaces(s slide) *eager.Tensor {
	taps, windows := n.positions(s.taps, 0, 2), n.positions(s.out, 1, 2)
	return n.Add(n.AddScalar(n.Scale(taps, float64(s.dilation)), float64(-s.before)),
		n.Scale(windows, float64(s.stride)))
}

// maxUnpool takes the indices for places in the result, as PyTorch and ONNX Runtime do.
func maxUnpool(n *call) *value {
	x := n.in[0]
	shape := slices.Clone(x.shape)
	for i, s := range n.declaredSlides(x, n.integers("kernel_shape")) {
		shape[2+i] = (s.size-1)*s.stride + s.taps - s.before - s.after
	}
	if n.input(2) != nil {
		shape = n.sizes(n.in[2])
	}
	if err := array.CheckKnown(eager.Spec{DType: x.dtype(), Shape: shape}); err != nil {
		panic(failure{err})
	}
	// The indices count through the whole batch, as if it were one line of pixels.
	line := func(v *value) *eager.Tensor { return n.plain(v.reshaped(1, v.size(), 1)) }
	return newValue(n.MaxUnpool(line(x), line(n.in[1]), array.Size(shape))).reshaped(shape...)
}

// col2Im adds each window's elements back to where they lie in the image.
func col2Im(n *call) *value {
	x, image, taps := n.in[0], n.sizes(n.in[1]), n.sizes(n.in[2])
	x.needRank("the columns", 3, 3)
	slides := n.slides(&value{shape: append([]int{1, 1}, image...)}, taps)
	places, padded := eager.Scalar[int64](0), make([]int, len(slides))
	for i, s := range slides {
		padded[i] = s.before + s.size + s.after
		s.before = 0
		table := alongAxis(s.taps, i, 2*len(slides))
		table[len(slides)+i] = s.out
		places = n.Add(n.Scale(places, float64(padded[i])), n.Reshape(n.windowPlaces(s), table...))
	}
	planes := []int{x.shape[0], x.shape[1] / array.Size(taps)}
	zeros := newValue(n.Fill(x.dtype(), 0, slices.Concat(planes, padded)...))
	columns := x.reshaped(slices.Concat(planes, check(places).Shape())...)
	y := newValue(n.ScatterAdd(n.plain(zeros.merged(2, zeros.rank())), places, n.plain(columns), 2))
	y = y.reshaped(zeros.shape...)
	for i, s := range slides {
		y = n.margined(y, 2+i, -s.before, -s.after)
	}
	return y
}

func centerCropPad(n *call) *value {
	x, sizes, axes := n.in[0], n.sizes(n.in[1]), n.integers("axes")
	if axes == nil {
		axes = upTo(x.rank())
	}
	if len(sizes) != len(axes) {
		failShape("%v does not have a size for each of %d axes", sizes, len(axes))
	}
	for i, axis := range resolveAll(axes, x.rank()) {
		more := sizes[i] - x.shape[axis]
		x = n.margined(x, axis, more/2, more-more/2)
	}
	return x
}

func axisAttribute(axis int) *onnxfile.Attribute {
	return &onnxfile.Attribute{Name: "axis", Int: int64(axis)}
}

func reverseSequence(n *call) *value {
	x := n.in[0]
	axes := resolveAll([]int{n.integer("batch_axis", 1), n.integer("time_axis", 0)}, min(x.rank(), 2))
	lengths := n.plain(n.in[1].reshaped(alongAxis(x.shape[axes[0]], axes[0], x.rank())...))
	times := n.positions(x.shape[axes[1]], axes[1], x.rank())
	places := n.Where(n.Less(times, lengths), n.Sub(n.AddScalar(lengths, -1), times), times)
	return n.as("GatherElements", []*value{x, n.expanded(newValue(places), x.shape)}, axisAttribute(axes[1]))
}

func tensorScatter(n *call) *value {
	cache, update := n.in[0], n.in[1]
	axis := resolve(n.integer("axis", -2), cache.rank())
	places := n.positions(update.shape[axis], axis, cache.rank())
	if starts := n.input(2); starts != nil {
		places = n.Add(places, n.plain(starts.reshaped(alongAxis(cache.shape[0], 0, cache.rank())...)))
	}
	if n.text("mode", "linear") == "circular" {
		places = n.Mod(places, like(places, float64(cache.shape[axis])))
	}
	return n.as("ScatterElements", []*value{cache, n.expanded(newValue(places), update.shape), update},
		axisAttribute(axis))
}
