package translate

import (
	"math"
	"slices"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/runtime/array"
)

var (
	_ = defineMany("MaxPool", 1, "x", windowAttributes+"kernel_shape:ints! ceil_mode:int storage_order:int", maxPool)
	_ = define("AveragePool", 1, "x", windowAttributes+"kernel_shape:ints! ceil_mode:int count_include_pad:int",
		averagePool)
)

// hasKernel reports whether pdev's pools can take the window, whatever its padding.
func hasKernel(x *value, slides []slide) bool {
	return x.dtype().IsFloat() && !slices.ContainsFunc(slides, func(s slide) bool { return s.dilation > 1 })
}

// evenlyPadded reports whether pdev's pools can also take the padding.
func (s slide) evenlyPadded() bool {
	slack := s.size + 2*s.before - s.taps
	return s.before <= s.taps/2 && slack >= 0 && s.out == slack/s.stride+1
}

// moves reports whether a pool changes anything along the axis.
func (s slide) moves() bool { return s.taps > 1 || s.stride > 1 }

func (n *call) pool(x *value, slides []slide, apply func(*eager.Tensor, eager.PoolOptions) *eager.Tensor) *value {
	if slices.ContainsFunc(slides[1:], slide.moves) {
		if len(slides) == 2 {
			return n.poolImages(x, slides, apply)
		}
		// Each plane, and then across the planes, so that the first of equal elements still wins.
		x = n.stacked(n.pool(n.planes(x), slides[1:], apply), x.shape[0], x.shape[2])
	}
	// The axes that the window does not move along join the channels, which fills the kernels' vectors.
	t := n.arranged(x, channelsLast(x.rank()))
	y := n.poolImages(permuted(n.reshape(t, x.shape[0], x.shape[2], x.shape[1]*array.Size(x.shape[3:])),
		channelsLast(3)), slides[:1], apply)
	return permuted(n.reshape(n.arranged(y, channelsLast(3)), array.WithDim(t.Shape(), 1, y.shape[2])...),
		channelsLast(x.rank()))
}

func (n *call) poolImages(x *value, slides []slide, apply func(*eager.Tensor, eager.PoolOptions) *eager.Tensor) *value {
	return n.planar(x, slides, func(images *eager.Tensor, rows, columns slide) *eager.Tensor {
		return apply(images, eager.PoolOptions{
			Window: [2]int{rows.taps, columns.taps}, Stride: [2]int{rows.stride, columns.stride},
			Padding: [2]int{rows.before, columns.before},
		})
	})
}

func maxPool(n *call) []*value {
	x := n.in[0]
	slides := n.slides(x, n.integers("kernel_shape"))
	if !hasKernel(x, slides) || n.wants(1) {
		return n.maxPoolByTable(x, slides)
	}
	for i, s := range slides {
		if !s.evenlyPadded() {
			after := max(s.place(s.out-1, s.taps)-s.size, 0)
			x, slides[i].before = n.bordered(x, 2+i, s.before, after, known(like(x.t, math.Inf(-1)))), 0
			x = n.sliced(x, 2+i, 0, (s.out-1)*s.stride+s.taps)
		}
	}
	return []*value{n.pool(x, slides, n.MaxPool2D)}
}

// maxPoolByTable gathers every window, and also gives the place of its greatest element.
func (n *call) maxPoolByTable(x *value, slides []slide) []*value {
	// A tap in the padding repeats the nearest tap of its window that is not.
	count := len(slides)
	byRows, byColumns := eager.Scalar[int64](0), eager.Scalar[int64](0)
	shape, windows, taps, pixels := slices.Clone(x.shape[:2]), 1, 1, 1
	for i, s := range slides {
		places := make([]int, 0, tableSize(s.out, s.taps))
		for window := range s.out {
			first, last := max(0, (s.dilation-1-s.place(window, 0))/s.dilation),
				min(s.taps-1, (s.size-1-s.place(window, 0))/s.dilation)
			for tap := range s.taps {
				places = append(places, s.place(window, min(max(tap, first), last)))
			}
		}
		table := alongAxis(s.out, i, 2*count)
		table[count+i] = s.taps
		along := n.checked(indices(places, table...), s.size)
		byRows, byColumns = n.Add(n.Scale(byRows, float64(s.size)), along),
			n.Add(byColumns, n.Scale(along, float64(pixels)))
		shape, windows, taps, pixels = append(shape, s.out), windows*s.out, taps*s.taps, pixels*s.size
	}
	images := x.merged(2, x.rank())
	best := n.ArgMax(n.Gather(n.plain(images), n.Reshape(byRows, windows, taps), 2), -1)
	best = n.Add(best, n.Scale(n.positions(windows, 0, 1), float64(taps)))
	placeIn := func(table *eager.Tensor) *eager.Tensor { return n.Gather(n.Reshape(table, windows*taps), best, 0) }
	y := newValue(n.takeAlong(images, placeIn(byRows), 2)).reshaped(shape...)
	if n.flag("storage_order") {
		byRows = byColumns
	}
	planes := n.Reshape(n.positions(shape[0]*shape[1], 0, 1), shape[0], shape[1], 1)
	return []*value{y, newValue(n.Add(placeIn(byRows), n.Scale(planes, float64(pixels)))).reshaped(shape...)}
}

// counted returns how many taps of a window count towards its mean.
func (s slide) counted(window int, withPadding bool) (count int) {
	lo, hi := 0, s.size
	if withPadding {
		lo, hi = -s.before, s.size+s.after
	}
	for tap := range s.taps {
		if place := s.place(window, tap); place >= lo && place < hi {
			count++
		}
	}
	return count
}

func averagePool(n *call) *value {
	x, withPadding := n.in[0], n.flag("count_include_pad")
	slides := n.slides(x, n.integers("kernel_shape"))
	for _, s := range slides {
		tableSize(s.out, s.taps)
	}
	if hasKernel(x, slides) && !slices.ContainsFunc(slides, func(s slide) bool { return !s.evenlyPadded() }) {
		y := n.pool(x, slides, n.AvgPool2D)
		for i, s := range slides { // pdev's pool divides by all the taps
			factors := make([]float64, s.out)
			for window := range factors {
				factors[window] = float64(s.taps) / float64(s.counted(window, withPadding))
			}
			if slices.Max(factors) > 1 {
				y = n.binary(n.Mul, y,
					known(n.host.Cast(eager.FromSlice(factors, alongAxis(s.out, 2+i, x.rank())...), x.dtype())))
			}
		}
		return y
	}
	for i, s := range slides { // a mean over a box is the mean along each axis in turn
		var places []int
		var weights []float64
		for window := range s.out {
			weight := 1 / float64(s.counted(window, withPadding))
			for tap := range s.taps {
				place := s.place(window, tap)
				if place < 0 || place >= s.size {
					place = s.size // the zero that is added below
				}
				places, weights = append(places, place), append(weights, weight)
			}
		}
		x = n.blend(n.bordered(x, 2+i, 0, 1, nil), 2+i, places, weights, s.out)
	}
	return x
}
