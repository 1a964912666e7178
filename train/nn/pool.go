package nn

import (
	"slices"

	"github.com/pdev/pdev/eager"
)

// MaxPool2D takes the largest value of each window of NHWC images.
type MaxPool2D eager.PoolOptions

// Forward implements [Module].
func (l MaxPool2D) Forward(p *Pass, x *eager.Tensor) *eager.Tensor {
	return p.MaxPool2D(x, eager.PoolOptions(l))
}

// AvgPool2D takes the mean of each window of NHWC images.
type AvgPool2D eager.PoolOptions

// Forward implements [Module].
func (l AvgPool2D) Forward(p *Pass, x *eager.Tensor) *eager.Tensor {
	return p.AvgPool2D(x, eager.PoolOptions(l))
}

// AdaptiveAvgPool2D is [AvgPool2D] with windows that give the result this height and width.
// Along an axis, window i of n covers from ⌊i·size/n⌋ to ⌈(i+1)·size/n⌉.
type AdaptiveAvgPool2D struct{ Size [2]int }

// Forward implements [Module].
func (l AdaptiveAvgPool2D) Forward(p *Pass, x *eager.Tensor) *eager.Tensor {
	if err := checkResize("AdaptiveAvgPool2D", x, l.Size); err != nil {
		return p.fail(err)
	}
	if l.Size == [2]int{1, 1} {
		return p.Reduce(x, eager.ReduceMean, true, 1, 2)
	}
	var window [2]int
	var corrections [2]*eager.Tensor
	for i, n := range l.Size {
		size := x.Shape()[1+i]
		w := adaptWindows(size, n)
		window[i] = w.length
		if size%n != 0 {
			// Short windows are filled up from a line of zeros, and their means corrected.
			x = p.Gather(p.Pad(x, 1+i, 0, 1), w.places(func(int) int { return size }), 1+i)
			corrections[i] = p.Cast(eager.FromSlice(w.shortfalls(), []int{n, 1, 1}[:3-i]...), x.DType())
		}
	}
	x = p.AvgPool2D(x, eager.PoolOptions{Window: window})
	for _, correction := range corrections {
		if correction != nil {
			x = p.Mul(x, correction)
		}
	}
	return x
}

// AdaptiveMaxPool2D is [MaxPool2D] with the windows of [AdaptiveAvgPool2D].
type AdaptiveMaxPool2D struct{ Size [2]int }

// Forward implements [Module].
func (l AdaptiveMaxPool2D) Forward(p *Pass, x *eager.Tensor) *eager.Tensor {
	if err := checkResize("AdaptiveMaxPool2D", x, l.Size); err != nil {
		return p.fail(err)
	}
	var window [2]int
	for i, n := range l.Size {
		size := x.Shape()[1+i]
		w := adaptWindows(size, n)
		window[i] = w.length
		if size%n != 0 {
			x = p.Gather(x, w.places(func(end int) int { return end - 1 }), 1+i)
		}
	}
	return p.MaxPool2D(x, eager.PoolOptions{Window: window})
}

// windows is an adaptive pool's windows along one axis. They may overlap and differ
// in length, so they are gathered side by side at the length of the longest.
type windows struct {
	starts, ends []int
	length       int
}

func adaptWindows(size, n int) (w windows) {
	for i := range n {
		start, end := i*size/n, ((i+1)*size+n-1)/n
		w.starts, w.ends, w.length = append(w.starts, start), append(w.ends, end), max(w.length, end-start)
	}
	return w
}

// places lists what to gather. filler gives the place that fills up a window with some end.
func (w windows) places(filler func(end int) int) *eager.Tensor {
	var places []int64
	for i, end := range w.ends {
		for at := w.starts[i]; at < end; at++ {
			places = append(places, int64(at))
		}
		places = append(places, slices.Repeat([]int64{int64(filler(end))}, w.length-(end-w.starts[i]))...)
	}
	return eager.FromSlice(places)
}

// shortfalls returns how many times as long as each window the longest is.
func (w windows) shortfalls() (ratios []float64) {
	for i, end := range w.ends {
		ratios = append(ratios, float64(w.length)/float64(end-w.starts[i]))
	}
	return ratios
}
