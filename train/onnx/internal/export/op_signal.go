package export

import "github.com/pdev/pdev/eager"

var (
	_ = define(map[string]func(n *operation) string{"Unfold": unfold})
	_ = defineMany(map[string]func(n *operation) []string{"FFT": fourier})
)

// unfold counts the frames in the graph, so that the signals may have any length.
func unfold(n *operation) string {
	size, last := setting[int](n, "size"), n.in[0].Rank()-1
	scalar := func(v int) string { return n.constant(eager.Scalar(int64(v))) }
	end := n.op("Sub", n.op("Squeeze", n.size(n.x(0), last)), scalar(size-1))
	starts := n.op("Unsqueeze", n.op("Range", scalar(0), end, scalar(setting[int](n, "step"))), n.ints(1))
	return n.with("Gather", "axis", last, n.x(0), n.op("Add", starts, n.positions(n.ints(size))))
}

func fourier(n *operation) []string {
	samples, inverse, x := setting[int](n, "samples"), setting[bool](n, "inverse"), n.x(0)
	if inverse != setting[bool](n, "mean") { // as in a backward pass
		return nil
	}
	// ONNX's signals need an axis for the batch.
	dft := func(x, flag string, value bool) string {
		y := n.with("DFT", flag, value, n.op("Unsqueeze", x, n.ints(0)), "", n.constant(eager.Scalar[int64](-2)))
		return n.op("Squeeze", y, n.ints(0))
	}
	switch {
	case samples == 0:
		return []string{dft(x, "inverse", inverse)}
	case !inverse:
		return []string{dft(n.op("Unsqueeze", x, n.ints(-1)), "onesided", true)}
	}
	// A bin's mirror image adds the same real part as the bin does, so those count twice and the rest are zeros.
	bins := samples/2 + 1
	doubled := n.op("Slice", x, n.ints(1), n.ints((samples+1)/2), n.ints(-2))
	padded := func(x string, before, after int) string { return n.op("Pad", x, n.ints(before, after), "", n.ints(-2)) }
	x = n.op("Add", padded(x, 0, samples-bins), padded(doubled, 1, samples/2))
	return []string{n.with("Gather", "axis", -1, dft(x, "inverse", true), n.constant(eager.Scalar[int64](0)))}
}
