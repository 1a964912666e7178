package bench

import "github.com/pdev/pdev/eager"

// signalOp is otherOp for signals, sequences, detectors and the ops that are sized by their values. It returns nil
// for any other op.
func signalOp(c *eager.Context, op string, in []*eager.Tensor, args []int) func() *eager.Tensor {
	x, shape := in[0], in[0].Shape()
	half := func(t *eager.Tensor) *eager.Tensor { return c.Less(t, eager.Scalar[float32](1)) }
	switch op {
	case "FFT", "IFFT", "RFFT":
		f := map[string]func(*eager.Tensor) *eager.Tensor{"FFT": c.FFT, "IFFT": c.IFFT, "RFFT": c.RFFT}[op]
		return func() *eager.Tensor { return f(x) }
	case "IRFFT":
		return func() *eager.Tensor { return c.IRFFT(x, 2*shape[1]-2) }
	case "STFT":
		return func() *eager.Tensor { return c.STFT(x, in[1], args[0], true) }
	case "Unfold":
		return func() *eager.Tensor { return c.Unfold(x, args[0], args[1]) }
	case "RNN":
		h := c.Fill(eager.Float32, 0, shape[0], shape[2])
		return func() *eager.Tensor {
			gates, weight := c.MatMulT(x, c.AddScalar(in[1], -1), false, true), c.Scale(c.AddScalar(in[2], -1), 0.25)
			outputs, _ := c.RNN(gates, weight, h, false, eager.RecurrentOptions{})
			return outputs
		}
	case "LocalResponseNorm":
		return func() *eager.Tensor { return c.LocalResponseNorm(x, args[0], 1e-4, 0.75, 1) }
	case "MaxPoolIndices", "MaxUnpool":
		each := func(i int) []int { return cube(args[i])[:len(shape)-2] }
		o := eager.PoolNDOptions{Window: each(0), Stride: each(1), Padding: each(2)}
		if op == "MaxPoolIndices" {
			return func() *eager.Tensor { return c.MaxPoolIndices(x, o) }
		}
		return func() *eager.Tensor { return c.MaxUnpool(c.MaxPoolND(x, o), c.MaxPoolIndices(x, o), shape[1:3]...) }
	case "RoiAlign":
		boxes, images := scatteredBoxes(c, 32, shape[1]), scattered(32, shape[0])
		o := eager.RoiOptions{Size: square(7), Samples: args[0], Aligned: true}
		return func() *eager.Tensor { return c.RoiAlign(x, boxes, images, o) }
	case "AffineGrid":
		return func() *eager.Tensor { return c.AffineGrid(x, false, args...) }
	case "NMS":
		boxes := scatteredBoxes(c, shape[0], 1009)
		return func() *eager.Tensor { return c.NMS(boxes, x, 0.5, 0) }
	case "NonZero":
		mask := half(x)
		return func() *eager.Tensor { return c.NonZero(mask) }
	case "MaskedSelect":
		mask := half(x)
		return func() *eager.Tensor { return c.MaskedSelect(x, mask) }
	case "Compress":
		mask := half(c.Select(x, 1, 0))
		return func() *eager.Tensor { return c.Compress(x, mask, 0) }
	case "Unique":
		labels := c.Cast(c.Scale(x, float64(args[0])), eager.Int64)
		return func() *eager.Tensor {
			_, inverse, _ := c.Unique(labels, 0)
			return inverse
		}
	}
	return nil
}

// scatteredBoxes begin anywhere in a square image, and have up to half of its side.
func scatteredBoxes(c *eager.Context, count, side int) *eager.Tensor {
	places := c.Range(eager.Int64, 0, float64(2*count), 1)
	corners := c.Mod(c.Scale(c.Square(places), 31), eager.Scalar(int64(side)))
	sides := c.AddScalar(scattered(2*count, side/2), 1)
	pairs := func(t *eager.Tensor) *eager.Tensor { return c.Reshape(c.Cast(t, eager.Float32), count, 2) }
	return c.Concat(1, pairs(corners), pairs(c.Add(corners, sides)))
}
