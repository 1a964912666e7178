package quantized

import (
	"cmp"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/kernels"
	"github.com/pdev/pdev/internal/runtime/op"
)

// MaxPool takes NHWC images of bytes, and gives the greatest in each window of this Size.
type MaxPool struct {
	Window Window
	Size   [2]int
}

// Name implements [eager.Op].
func (MaxPool) Name() string { return "IntegerMaxPool2D" }

// Traits implements [op.Builtin].
func (MaxPool) Traits() op.Traits { return op.Traits{} }

// Infer implements [eager.Op].
func (o MaxPool) Infer(in []eager.Spec) ([]eager.Spec, error) {
	if err := cmp.Or(checkTypes(in, eager.Uint8), o.Window.check(in[0])); err != nil {
		return nil, err
	}
	return one(eager.Uint8, in[0].Shape[0], o.Window.Out[0], o.Window.Out[1], in[0].Shape[3]), nil
}

// Along implements [op.AxisRule].
func (MaxPool) Along(_, _ []eager.Spec, _, axis int) (op.Along, bool) {
	return op.Axes(1, 0, 0), axis == 0
}

// Work implements [op.Divisible].
func (o MaxPool) Work(in, out []eager.Spec) op.Work {
	y := out[0].Shape
	return op.Work{Units: y[0] * y[1], Cost: in[0].Size() + out[0].Size(), InOrder: true, WritesInOrder: true}
}

// Eval implements [eager.Op].
func (o MaxPool) Eval(env *eager.Env, in, out []eager.Buffer) error {
	lo, hi := op.Range(env)
	kernels.MaxPoolBytes(env.Kernels, bytes(&out[0]), bytes(&in[0]), o.Window.on(in[0].Shape), o.Size, lo, hi)
	return nil
}

func (o Conv) pools() bool { return o.Pool != MaxPool{} }

// WithPool returns the convolution with a pool of its bytes, if that is no slower on so many images.
func (o Conv) WithPool(pool MaxPool, images int) (Conv, bool) {
	ok := o.Result == eager.Uint8 && !o.isMatrix() && !o.pools() &&
		o.work([]int{images, o.Window.Out[0], o.Window.Out[1], o.Filter.Filters}).InOrder
	o.Pool = pool
	return o, ok
}

// evalPooled computes the pooled rows lo to hi-1, counted through all the images. It holds only a band of the
// convolution's result, which in the first layers of a network is the largest tensor.
func (o Conv) evalPooled(env *eager.Env, conv *kernels.ByteProduct, lo, hi int) {
	const bandBytes = 64 << 10
	w, height, channels := o.Pool.Window, conv.Out[0], o.Filter.Filters
	rowBytes, pooledBytes := conv.Out[1]*channels, w.Out[1]*channels
	tallest := max(bandBytes/rowBytes/w.Stride[0], 1)
	band := op.Scratch(env, min((tallest-1)*w.Stride[0]+o.Pool.Size[0], height)*rowBytes)
	for first, end := 0, 0; lo < hi; { // the band holds these rows of the last image
		image, top := lo/w.Out[0], lo%w.Out[0]
		rows := min(tallest, hi-lo, w.Out[0]-top)
		start := top*w.Stride[0] - w.Before[0]
		from := min(max(start, 0), height)
		to := max(min(start+(rows-1)*w.Stride[0]+o.Pool.Size[0], height), from)
		kept := 0
		if top > 0 && from < end {
			kept = copy(band, band[(from-first)*rowBytes:(end-first)*rowBytes]) / rowBytes
		}
		if from+kept < to {
			b := rowsOf(*conv, image, from+kept, to)
			b.Bytes = band[kept*rowBytes : (to-from)*rowBytes]
			kernels.ConvBytes(env.Kernels, env.Workspace, &b, kernels.Part{})
		}
		p := w.on([]int{1, to - from, conv.Out[1], channels})
		p.Before[0], p.Out[0] = max(from-start, 0), rows
		kernels.MaxPoolBytes(env.Kernels, conv.Bytes[lo*pooledBytes:][:rows*pooledBytes], band[:(to-from)*rowBytes], p,
			o.Pool.Size, 0, rows)
		first, end, lo = from, to, lo+rows
	}
}

// rowsOf returns the convolution that gives the rows lo to hi-1 of one image's result.
func rowsOf(b kernels.ByteProduct, image, lo, hi int) kernels.ByteProduct {
	height, rowBytes, start := b.Size[0], b.Size[1]*b.Channels, lo*b.Stride[0]-b.Before[0]
	skipped := min(max(start, 0), height)
	b.X = b.X[(image*height+skipped)*rowBytes : (image+1)*height*rowBytes]
	b.Images, b.Size[0], b.Before[0], b.Out[0] = 1, height-skipped, max(-start, 0), hi-lo
	return b
}
