package eager

import (
	"fmt"
	"slices"

	"github.com/pdev/pdev/internal/kernels"
	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/op"
	"github.com/pdev/pdev/internal/runtime/philox"
)

// RandomUniform returns floats that are uniform in [0, 1). The key is int64[2]: a
// seed, and a counter to advance between draws. An element depends only on the key,
// the dtype and its place in the whole batch, so it is the same on any number of
// devices, and in every version of the library. The generator is Philox4x64-10.
//
// A key may have a third element, which is added to every place, so that a batch
// that runs in pieces draws what it would as a whole.
func (c *Context) RandomUniform(key *Tensor, dtype DType, shape ...int) *Tensor {
	return c.apply(randomOp{DType: dtype, Shape: slices.Clone(shape)}, key)
}

// RandomNormal is [Context.RandomUniform] for the standard normal distribution.
func (c *Context) RandomNormal(key *Tensor, dtype DType, shape ...int) *Tensor {
	return c.apply(randomOp{randomDraw{normal: true}, dtype, slices.Clone(shape)}, key)
}

// RandomUniformLike is [Context.RandomUniform] with the dtype, shape and placement of like.
func (c *Context) RandomUniformLike(key, like *Tensor) *Tensor {
	return c.apply(randomLikeOp{}, key, like)
}

// RandomNormalLike is [Context.RandomNormal] with the dtype, shape and placement of like.
func (c *Context) RandomNormalLike(key, like *Tensor) *Tensor {
	return c.apply(randomLikeOp{randomDraw{normal: true}}, key, like)
}

var _ = register(
	randomOp{}, randomOp{randomDraw: randomDraw{normal: true}},
	randomLikeOp{}, randomLikeOp{randomDraw{normal: true}},
)

// randomDraw is what the random ops share.
type randomDraw struct{ normal bool }

func (randomDraw) check(key Spec, dtype DType) error {
	switch {
	case key.DType != Int64:
		return fmt.Errorf("%w: the key is int64, not %v", ErrDType, key.DType)
	case !array.Compatible(key.Shape, []int{2}) && !array.Compatible(key.Shape, []int{3}):
		return fmt.Errorf("%w: the key is a seed, a counter and perhaps a first place, of shape [2] or [3], not %v",
			ErrShape, key.Shape)
	case !dtype.IsFloat():
		return fmt.Errorf("%w: it draws float32 or float64, not %v", ErrDType, dtype)
	}
	return nil
}

func (o randomDraw) Work(_, out []Spec) op.Work {
	const uniformCost, normalCost = 12, 160
	if o.normal {
		return elementWork(out[0], normalCost)
	}
	return elementWork(out[0], uniformCost)
}

func (o randomDraw) Eval(env *Env, in, out []Buffer) error {
	words := Data[int64](in[0])
	key := philox.Key{uint64(words[0]), uint64(words[1])}
	lo, hi := op.Range(env)
	first := uint64(env.Offset + lo)
	if len(words) == 3 {
		first += uint64(words[2])
	}
	array.ByFloat(out[0].DType, drawRandom[float32], drawRandom[float64])(o, key, first, array.Flat(out[0], lo, hi))
	return nil
}

func drawRandom[T kernels.Float](o randomDraw, key philox.Key, first uint64, into Buffer) {
	dst := Data[T](into)
	if o.normal {
		philox.Normal(dst, key, first)
	} else {
		philox.Uniform(dst, key, first)
	}
}

type randomOp struct {
	randomDraw
	DType DType `json:"dtype"`
	Shape []int `json:"shape"`
}

func (randomOp) Traits() op.Traits { return op.Traits{} }

func (o randomOp) Name() string {
	if o.normal {
		return "RandomNormal"
	}
	return "RandomUniform"
}

func (o randomOp) Infer(in []Spec) ([]Spec, error) {
	if err := allTypes.checkFirst(in, 1); err != nil {
		return nil, err
	}
	if err := o.check(in[0], o.DType); err != nil {
		return nil, err
	}
	spec := Spec{DType: o.DType, Shape: o.Shape}
	return []Spec{spec}, array.CheckKnown(spec)
}

type randomLikeOp struct{ randomDraw }

func (randomLikeOp) Traits() op.Traits { return op.Traits{ShapeOnly: 1 << 1} }

func (o randomLikeOp) Name() string {
	if o.normal {
		return "RandomNormalLike"
	}
	return "RandomUniformLike"
}

func (o randomLikeOp) Infer(in []Spec) ([]Spec, error) {
	if err := allTypes.checkFirst(in, 2); err != nil {
		return nil, err
	}
	return in[1:], o.check(in[0], in[1].DType)
}

// Along allows a cut only if each part is one stretch of the whole, so that its places count on from Env.Offset.
func (randomLikeOp) Along(in, _ []Spec, input, axis int) (op.Along, bool) {
	a := op.Axes(2, op.Whole, axis, axis)
	a.ByPlace = true
	return a, input == 1 && array.Size(in[1].Shape[:axis]) == 1
}

func (randomLikeOp) VJP(*Context, Application, []*Tensor) []*Tensor { return []*Tensor{nil, nil} }
func (randomLikeOp) JVP(*Context, Application, []*Tensor) []*Tensor { return []*Tensor{nil} }
