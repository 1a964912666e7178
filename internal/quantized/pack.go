package quantized

import (
	"fmt"
	"slices"

	"github.com/pdev/pdev/eager"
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
