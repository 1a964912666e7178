package quantized

import (
	"fmt"
	"slices"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/kernels"
	"github.com/pdev/pdev/internal/runtime/op"
)

// Layout is an order in which a product reads its weights: a kernels.ByteFilter for [Conv], or a
// kernels.BlockMatrix for [BlockProduct]. Layouts can be compared with ==.
type Layout interface {
	Valid() bool
	Panels() int
	WeightBytes() int
	PackedBytes() int
	Pack(packed, weights []byte, panel int)
	Unpack(weights, packed []byte, panel int)
}

// Piece is some adjacent panels of a layout, as a layout of their own. Its weights are runs of Length bytes of the
// whole's, which start at First and lie Stride apart.
type Piece struct {
	Layout
	First, Length, Stride int
}

// Pieces cuts a layout so that its weights can be read and packed a little at a time. The pieces' packed forms,
// one after the other, are that of the whole.
func Pieces(l Layout) (pieces []Piece) {
	const aboutBytes, shortestRun = 128 << 10, 1024 // a run may cost a system call
	outputs, outputsFirst, with := 1, true, func(int) Layout { return l }
	switch l := l.(type) {
	case kernels.ByteFilter:
		if l.Groups == 1 {
			outputs, outputsFirst, with = l.Filters, !l.Transposed, func(n int) Layout { l.Filters = n; return l }
		}
	case kernels.BlockMatrix:
		outputs, outputsFirst, with = l.Cols, l.ByColumn, func(n int) Layout { l.Cols = n; return l }
	}
	each := l.WeightBytes() / outputs
	width := (aboutBytes/each/kernels.PanelRows + 1) * kernels.PanelRows
	if !outputsFirst {
		width = max(width, shortestRun)
	}
	for first := 0; first < outputs; first += width {
		n := min(width, outputs-first)
		if outputsFirst || n == outputs {
			pieces = append(pieces, Piece{with(n), first * each, n * each, 0})
		} else {
			pieces = append(pieces, Piece{with(n), first, n, outputs})
		}
	}
	return pieces
}

// checkLayout requires a valid layout, and bytes of the number that size gives.
func checkLayout(l Layout, weights eager.Spec, size func(Layout) int) error {
	if !l.Valid() || weights.DType != eager.Uint8 || weights.Size() != size(l) {
		return fmt.Errorf("%w: the weights %v do not fit %+v", eager.ErrShape, weights, l)
	}
	return nil
}

// moving is embedded by the ops that copy weights panel by panel.
type moving struct{ layout Layout }

// Traits implements [op.Builtin].
func (moving) Traits() op.Traits { return op.Traits{} }

// Work implements [op.Divisible].
func (m moving) Work(_, _ []eager.Spec) op.Work {
	const costPerByte = 8
	return op.Work{Units: m.layout.Panels(), Cost: costPerByte * m.layout.WeightBytes()}
}

// Pack returns weights in a layout, as a vector of bytes.
func Pack(c *eager.Context, l Layout, weights *eager.Tensor) *eager.Tensor {
	return c.Apply(packOp{moving{l}}, weights)[0]
}

type packOp struct{ moving }

func (packOp) Name() string { return "PackIntegers" }

func (o packOp) Infer(in []eager.Spec) ([]eager.Spec, error) {
	if err := checkLayout(o.layout, in[0], Layout.WeightBytes); err != nil {
		return nil, err
	}
	return one(eager.Uint8, o.layout.PackedBytes()), nil
}

func (o packOp) Eval(env *eager.Env, in, out []eager.Buffer) error {
	for panel, end := op.Range(env); panel < end; panel++ {
		o.layout.Pack(bytes(&out[0]), bytes(&in[0]), panel)
	}
	return nil
}

// Unpack undoes [Pack], for weights of this shape.
func Unpack(c *eager.Context, l Layout, packed *eager.Tensor, shape ...int) *eager.Tensor {
	return c.Apply(unpackOp{moving{l}, slices.Clone(shape)}, packed)[0]
}

type unpackOp struct {
	moving
	shape []int
}

func (unpackOp) Name() string { return "UnpackIntegers" }

func (o unpackOp) Infer(in []eager.Spec) ([]eager.Spec, error) {
	if err := checkLayout(o.layout, in[0], Layout.PackedBytes); err != nil {
		return nil, err
	}
	out := one(eager.Uint8, o.shape...)
	return out, checkLayout(o.layout, out[0], Layout.WeightBytes)
}

func (o unpackOp) Eval(env *eager.Env, in, out []eager.Buffer) error {
	for panel, end := op.Range(env); panel < end; panel++ {
		o.layout.Unpack(bytes(&out[0]), bytes(&in[0]), panel)
	}
	return nil
}
