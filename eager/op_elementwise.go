package eager

import (
	"fmt"
	"slices"

	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/op"
)

// An elementwise function has a diagonal Jacobian, so one formula, chain, serves
// as both its VJP and its JVP. Each such op is a rule that holds only what is its
// own, inside unaryOp or binaryOp.

// about describes an elementwise op.
type about struct {
	name  string
	takes dtypeClass
	cost  int // per element, as in op.Work
}

// Costs of an element, for deciding when to share an op between cores.
const (
	costAdd    = 1
	costExp    = 4
	costScalar = 8 // a Go loop
)

func elementWork(out Spec, cost int) op.Work {
	n := out.Size()
	return op.Work{Units: n, Grain: 64, Cost: n * cost, InOrder: true, WritesInOrder: true}
}

type unaryRule interface {
	about() about
	eval(env *Env, in, out []Buffer)
	// chain returns g times the derivative at x, where the result is y. Nil is zero.
	chain(c *Context, g, x, y *Tensor) *Tensor
}

type unaryOp[R unaryRule] struct{ rule R }

func (o unaryOp[R]) Name() string { return o.rule.about().name }

func (unaryOp[R]) Traits() op.Traits { return op.Traits{Elementwise: true} }

func (o unaryOp[R]) Infer(in []Spec) ([]Spec, error) { return in, o.rule.about().takes.checkAll(in, 1) }

func (o unaryOp[R]) Work(_, out []Spec) op.Work { return elementWork(out[0], o.rule.about().cost) }

func (o unaryOp[R]) Eval(env *Env, in, out []Buffer) error {
	o.rule.eval(env, in, out)
	return nil
}

func (o unaryOp[R]) VJP(c *Context, a Application, upstream []*Tensor) []*Tensor {
	return []*Tensor{o.rule.chain(c, upstream[0], a.In[0], a.Out[0])}
}

func (o unaryOp[R]) JVP(c *Context, a Application, tangents []*Tensor) []*Tensor {
	return o.VJP(c, a, tangents)
}

type binaryRule interface {
	about() about
	eval(env *Env, in, out []Buffer)
	// chainA and chainB return g times a partial derivative at (a, b), where the
	// result is y. Nil is zero.
	chainA(c *Context, g, a, b, y *Tensor) *Tensor
	chainB(c *Context, g, a, b, y *Tensor) *Tensor
}

type binaryOp[R binaryRule] struct{ rule R }

func (o binaryOp[R]) Name() string { return o.rule.about().name }

func (binaryOp[R]) Traits() op.Traits { return op.Traits{Elementwise: true} }

func (o binaryOp[R]) Infer(in []Spec) ([]Spec, error) { return inferPair(in, o.rule.about().takes) }

func (o binaryOp[R]) Work(_, out []Spec) op.Work { return elementWork(out[0], o.rule.about().cost) }

func (o binaryOp[R]) Eval(env *Env, in, out []Buffer) error {
	o.rule.eval(env, in, out)
	return nil
}

func (o binaryOp[R]) VJP(c *Context, a Application, upstream []*Tensor) []*Tensor {
	grads := make([]*Tensor, 2)
	if a.Needed[0] {
		grads[0] = c.unbroadcast(o.rule.chainA(c, upstream[0], a.In[0], a.In[1], a.Out[0]), a.In[0])
	}
	if a.Needed[1] {
		grads[1] = c.unbroadcast(o.rule.chainB(c, upstream[0], a.In[0], a.In[1], a.Out[0]), a.In[1])
	}
	return grads
}

func (o binaryOp[R]) JVP(c *Context, a Application, tangents []*Tensor) []*Tensor {
	var fromA, fromB *Tensor
	if tangents[0] != nil {
		fromA = o.rule.chainA(c, tangents[0], a.In[0], a.In[1], a.Out[0])
	}
	if tangents[1] != nil {
		fromB = o.rule.chainB(c, tangents[1], a.In[0], a.In[1], a.Out[0])
	}
	return []*Tensor{c.sumOf(fromA, fromB)}
}

// inferPair broadcasts two inputs of one dtype.
func inferPair(in []Spec, takes dtypeClass) ([]Spec, error) {
	if err := takes.checkAll(in, 2); err != nil {
		return nil, err
	}
	if slices.Equal(in[0].Shape, in[1].Shape) {
		return in[:1], nil
	}
	shape, err := array.Broadcast(in[0].Shape, in[1].Shape)
	return reshaped(in, shape), err
}

// dtypeClass is the dtypes that an op takes.
type dtypeClass uint8

const (
	floatTypes   dtypeClass = 1<<array.Float32 | 1<<array.Float64
	integerTypes dtypeClass = 1<<array.Int32 | 1<<array.Int64 | 1<<array.Uint8
	boolTypes    dtypeClass = 1 << array.Bool
	numberTypes             = floatTypes | integerTypes
	allTypes                = numberTypes | boolTypes
)

func (class dtypeClass) check(d DType) error {
	if class>>d&1 != 0 {
		return nil
	}
	return class.refuse(d)
}

func (class dtypeClass) refuse(d DType) error {
	if d.IsStored() {
		return fmt.Errorf("%w: %v only stores weights, for a product's right factor, Gather and Cast", ErrDType, d)
	}
	wanted := map[dtypeClass]string{
		floatTypes: "floats", integerTypes: "integers", boolTypes: "bools", numberTypes: "numbers",
	}[class]
	if wanted == "" || d.Size() == 0 {
		return fmt.Errorf("%w: %v is not a dtype", ErrDType, d)
	}
	return fmt.Errorf("%w: it takes %s, not %v; use Cast", ErrDType, wanted, d)
}

// checkFirst requires so many inputs, of which the first is in the class.
func (class dtypeClass) checkFirst(in []Spec, count int) error {
	if len(in) != count {
		return fmt.Errorf("%w: it takes %d inputs, not %d", ErrShape, count, len(in))
	}
	return class.check(in[0].DType)
}

// checkAll is checkFirst for inputs that must all have one dtype.
func (class dtypeClass) checkAll(in []Spec, count int) error {
	if err := class.checkFirst(in, count); err != nil {
		return err
	}
	for _, s := range in[1:] {
		if s.DType != in[0].DType {
			return fmt.Errorf("%w: %v and %v differ; use Cast", ErrDType, in[0].DType, s.DType)
		}
	}
	return nil
}
