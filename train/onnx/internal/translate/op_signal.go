package translate

import (
	"math"
	"slices"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/runtime/array"
)

// A signal has a last axis of 1 for real numbers, or of 2 for complex ones.

const windowShapeAttributes = "periodic:int output_datatype:dtype"

var (
	_ = define("DFT", 17, "x?s", "axis:int inverse:int onesided:int", func(n *call) *value {
		return n.dft(n.integer("axis", 1))
	})
	_ = define("DFT", 20, "x?ss", "inverse:int onesided:int", func(n *call) *value {
		if n.input(2) == nil {
			return n.dft(-2)
		}
		return n.dft(only(n.ints(n.in[2])))
	})
	_ = limit("DFT", func(n *node) []string {
		if n.Int("inverse", 0) != 0 && n.Int("onesided", 0) != 0 { // whose meaning has changed within an opset
			return []string{"attribute onesided with inverse"}
		}
		return nil
	})
	_ = define("STFT", 17, "xs?ks", "onesided:int", stft)
	_ = define("HannWindow", 17, "s", windowShapeAttributes, cosineWindow(0.5, -0.5))
	_ = define("HammingWindow", 17, "s", windowShapeAttributes, cosineWindow(25.0/46, -21.0/46))
	_ = define("BlackmanWindow", 17, "s", windowShapeAttributes, cosineWindow(0.42, -0.5, 0.08))
	_ = define("MelWeightMatrix", 17, "sssss", "output_datatype:dtype", melWeights)
)

func (n *call) dft(axis int) *value {
	x := n.in[0]
	x.needRank("the signal", 2, array.MaxRank)
	axis, last := resolve(axis, x.rank()), x.rank()-2
	if axis > last {
		failValue("the axis is that of the real and the imaginary part")
	}
	if n.input(1) != nil {
		x = n.margined(x, axis, 0, only(n.sizes(n.in[1]))-x.shape[axis])
	}
	return n.moved(n.spectrum(n.moved(x, axis, last), n.flag("inverse"), n.flag("onesided")), last, axis)
}

// spectrum transforms signals [..., length, 1 or 2].
func (n *call) spectrum(x *value, inverse, oneSided bool) *value {
	last := x.rank() - 1
	length := x.shape[last-1]
	if x.shape[last] != 1 && (x.shape[last] != 2 || oneSided) || length < 1 || length > longestAxis {
		failShape("a signal cannot have the shape %v", x.shape)
	}
	if oneSided {
		return newValue(n.RFFT(n.plain(x.reshaped(x.shape[:last]...))))
	}
	pairs := n.plain(n.margined(x, last, 0, 2-x.shape[last]))
	if inverse {
		return newValue(n.IFFT(pairs))
	}
	return newValue(n.FFT(pairs))
}

func stft(n *call) *value {
	x, step, window := n.in[0], only(n.ints(n.in[1])), n.input(2)
	if x.rank() == 2 { // as PyTorch exports a real signal
		x = x.reshaped(x.shape[0], x.shape[1], 1)
	}
	x.needRank("the signal", 3, 3)
	length := x.shape[1]
	if n.input(3) != nil {
		length = only(n.ints(n.in[3]))
	} else if window != nil {
		length = window.size()
	}
	if step < 1 || length < 1 || length > x.shape[1] {
		failShape("frames of %d samples, %d apart, do not fit the signal %v", length, step, x.shape)
	}
	weights := n.Fill(x.dtype(), 1, length)
	if window != nil {
		weights = n.plain(window.reshaped(length))
	}
	oneSided := n.integer("onesided", 1) != 0
	if oneSided && x.shape[2] == 1 {
		return newValue(n.STFT(n.plain(x.reshaped(x.shape[:2]...)), weights, step, false))
	}
	frames := n.Mul(n.Unfold(n.plain(n.swapped(x)), length, step), weights)
	bins := n.spectrum(n.moved(newValue(frames), 1, 3), false, false)
	if oneSided { // as in ONNX's reference, though a complex signal's other bins do not mirror these
		return n.sliced(bins, 2, 0, length/2+1)
	}
	return bins
}

// table returns numbers in the dtype that the node asks for.
func (n *call) table(numbers []float64, shape ...int) *value {
	return known(n.host.Cast(eager.FromSlice(numbers, shape...), n.dtype("output_datatype", eager.Float32)))
}

// cosineWindow returns a window that is a sum of cosines, with these factors.
func cosineWindow(factors ...float64) func(*call) *value {
	return func(n *call) *value {
		window := make([]float64, tableSize(only(n.sizes(n.in[0]))))
		period := float64(len(window))
		if n.integer("periodic", 1) == 0 {
			period--
		}
		for i := range window {
			for k, factor := range factors {
				window[i] += factor * math.Cos(2*math.Pi*float64(k*i)/period)
			}
		}
		return n.table(window)
	}
}

// melWeights returns a triangle over the frequencies for each band. As in ONNX Runtime, their corners are
// whole bins, and the last ends one step short of the upper edge.
func melWeights(n *call) *value {
	bands, length, rate := only(n.sizes(n.in[0])), only(n.sizes(n.in[1])), only(n.floats(n.in[2]))
	mel := func(v *value) float64 { return 2595 * math.Log10(1+only(n.floats(v))/700) }
	low, high, bins := mel(n.in[3]), mel(n.in[4]), length/2+1
	weights, corners := make([]float64, tableSize(bins, bands)), make([]int, bands+2)
	for i := range corners {
		hertz := 700 * (math.Pow(10, (low+(high-low)*float64(i)/float64(len(corners)))/2595) - 1)
		corners[i] = int(math.Floor(float64(length+1) * hertz / rate))
	}
	if !slices.IsSorted(corners) || corners[0] < 0 || corners[bands+1] >= bins {
		failValue("the edges are not within the frequencies of a rate of %v", rate)
	}
	for band := range bands {
		left, centre, right := corners[band], corners[band+1], corners[band+2]
		for bin := left; bin < centre; bin++ {
			weights[bin*bands+band] = float64(bin-left) / float64(centre-left)
		}
		weights[centre*bands+band] = 1
		for bin := centre + 1; bin < right; bin++ {
			weights[bin*bands+band] = float64(right-bin) / float64(right-centre)
		}
	}
	return n.table(weights, bins, bands)
}
