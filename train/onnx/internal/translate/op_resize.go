package translate

import (
	"math"
	"slices"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/runtime/loop"
)

var _ = define("Resize", 11, "x?sss", `mode:nearest|linear|cubic
	nearest_mode:round_prefer_floor|round_prefer_ceil|floor|ceil
	coordinate_transformation_mode:half_pixel|half_pixel_symmetric|pytorch_half_pixel|align_corners|asymmetric|`+
	`tf_half_pixel_for_nn|tf_crop_and_resize
	keep_aspect_ratio_policy:stretch|not_larger|not_smaller
	antialias:int axes:ints cubic_coeff_a:float exclude_outside:int extrapolation_value:float`, resize)

// stretch is a resizing along one axis.
type stretch struct {
	axis, from, to int
	scale          float64
	start, end     float64 // of the region of interest, from 0 to 1
}

func resize(n *call) *value {
	x, nearest := n.in[0], n.text("mode", "nearest") == "nearest"
	if !nearest && !x.dtype().IsFloat() {
		x = n.converted(x, eager.Float64)
	}
	stretches := n.stretches(x)
	whole := func(s stretch) bool { return s.from == s.to && s.start == 0 && s.end == 1 }
	if !slices.ContainsFunc(stretches, func(s stretch) bool { return !whole(s) }) {
		return n.in[0] // whatever the scales are, as in PyTorch and ONNX Runtime
	}
	// The nearest element is chosen in float32, as ONNX Runtime chooses it. In float64, a scale
	// of 0.33333334 would put the third element at 2.9999999.
	place := source[float64]
	if nearest {
		place = source[float32]
	}
	mode := n.text("coordinate_transformation_mode", "half_pixel")
	var outside []*value
	for _, s := range slices.Backward(stretches) { // the outer axes last, since they are the cheaper to copy
		if whole(s) && s.scale == 1 {
			continue
		}
		sources, beyond := make([]float64, tableSize(s.to)), make([]bool, s.to)
		for i := range sources {
			sources[i], beyond[i] = place(s, mode, i)
		}
		if nearest {
			x = n.picked(x, s.axis, indices(n.nearest(s, sources)))
		} else {
			x = n.interpolate(x, s, sources)
		}
		if slices.Contains(beyond, true) {
			outside = append(outside, known(eager.FromSlice(beyond, alongAxis(s.to, s.axis, x.rank())...)))
		}
	}
	for _, beyond := range outside {
		fill := n.host.Cast(eager.Scalar(n.number("extrapolation_value", 0)), x.dtype())
		x = n.binary(func(x, beyond *eager.Tensor) *eager.Tensor { return n.Where(beyond, fill, x) }, x, beyond)
	}
	if x.dtype() != n.in[0].dtype() {
		x = x.with(n.Cast(n.Round(x.t), n.in[0].dtype()))
	}
	return x
}

func (n *call) stretches(x *value) []stretch {
	axes, scales, sizes := n.integers("axes"), n.floats(n.input(2)), n.floats(n.input(3))
	if axes == nil {
		axes = upTo(x.rank())
	}
	if len(scales)+len(sizes) != len(axes) || len(scales)*len(sizes) != 0 {
		failShape("it needs either scales or sizes for %d axes, and has %v and %v", len(axes), scales, sizes)
	}
	region := slices.Concat(make([]float64, len(axes)), slices.Repeat([]float64{1}, len(axes)))
	if n.text("coordinate_transformation_mode", "") == "tf_crop_and_resize" {
		region = n.floats(n.input(1))
		if len(region) != 2*len(axes) {
			failShape("the region %v does not have two ends for each of %d axes", region, len(axes))
		}
	}
	axes = resolveAll(axes, x.rank())
	policy := n.text("keep_aspect_ratio_policy", "stretch")
	for i, size := range sizes {
		scales = append(scales, size/float64(x.shape[axes[i]]))
	}
	stretches := make([]stretch, len(axes))
	for i, axis := range axes {
		s := stretch{axis: axis, from: x.shape[axis], scale: scales[i], start: region[i], end: region[len(axes)+i]}
		var to float64
		switch {
		case len(sizes) == 0: // in float32, as the exporters and ONNX Runtime compute it
			to = float64(float32(s.scale) * float32(s.from))
		case policy == "stretch":
			to = sizes[i]
		case policy == "not_larger":
			s.scale = slices.Min(scales)
			to = s.scale*float64(s.from) + 0.5
		default:
			s.scale = slices.Max(scales)
			to = s.scale*float64(s.from) + 0.5
		}
		s.to = int(to)
		if s.from == 0 && to == 0 {
			s.scale = 1
		} else if !(to >= 1 && to <= longestAxis) || s.from == 0 {
			failShape("axis %d cannot go from %d elements to %v", axis, s.from, to)
		}
		stretches[i] = s
	}
	return stretches
}

// source returns the place in the input that an element of the output stands for. The corners
// align by the output's whole size, and not by the fraction that size × scale may have.
func source[F float32 | float64](s stretch, mode string, element int) (place float64, outside bool) {
	at, scale, last, lastOut := F(element), F(s.scale), F(s.from-1), F(s.to-1)
	var shift F
	switch {
	case mode == "asymmetric":
		return float64(at / scale), false
	case mode == "tf_half_pixel_for_nn":
		return float64((at + 0.5) / scale), false
	case mode == "tf_crop_and_resize":
		place = (s.start + s.end) * float64(last) / 2
		if s.to > 1 {
			place = float64(F(s.start)*last + at*F(s.end-s.start)*last/lastOut)
		}
		if !(place >= 0 && place <= float64(last)) {
			return 0, true
		}
		return place, false
	case s.to == 1 && (mode == "align_corners" || mode == "pytorch_half_pixel"):
		return 0, false
	case mode == "align_corners":
		return float64(at * last / lastOut), false
	case mode == "half_pixel_symmetric":
		shift = F(s.from) / 2 * (1 - F(s.to)/(scale*F(s.from)))
	}
	return float64(shift + (at+0.5)/scale - 0.5), false
}

func (n *call) nearest(s stretch, sources []float64) []int {
	places, mode := make([]int, len(sources)), n.text("nearest_mode", "round_prefer_floor")
	for i, at := range sources {
		switch mode {
		case "floor":
			at = math.Floor(at)
		case "ceil":
			at = math.Ceil(at)
		case "round_prefer_ceil":
			at = math.Floor(at + 0.5)
		default:
			at = math.Ceil(at - 0.5)
		}
		places[i] = min(max(int(at), 0), s.from-1)
	}
	return places
}

func (n *call) interpolate(x *value, s stretch, sources []float64) *value {
	filter := loop.Filter{
		Cubic: n.text("mode", "") == "cubic", A: n.number("cubic_coeff_a", -0.75), Narrowing: 1,
		Inside: n.flag("exclude_outside"),
	}
	if n.flag("antialias") {
		filter.Narrowing = min(s.scale, 1)
	}
	tableSize(len(sources), filter.Taps())
	places, weights := filter.Table(sources, s.from)
	return n.blend(x, s.axis, eager.FromSlice(places, s.to, filter.Taps()), weights)
}
