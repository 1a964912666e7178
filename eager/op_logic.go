package eager

import (
	"cmp"
	"fmt"
	"math"

	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/loop"
	"github.com/pdev/pdev/internal/runtime/op"
)

// Equal returns the bools a == b. NaN equals nothing.
func (c *Context) Equal(a, b *Tensor) *Tensor { return c.apply(relationOp{relation: loop.Equal}, a, b) }

// NotEqual returns the bools a != b.
func (c *Context) NotEqual(a, b *Tensor) *Tensor {
	return c.apply(relationOp{relation: loop.NotEqual}, a, b)
}

// Less returns the bools a < b.
func (c *Context) Less(a, b *Tensor) *Tensor { return c.apply(relationOp{relation: loop.Less}, a, b) }

// LessEqual returns the bools a <= b.
func (c *Context) LessEqual(a, b *Tensor) *Tensor {
	return c.apply(relationOp{relation: loop.LessEqual}, a, b)
}

// Greater returns the bools a > b.
func (c *Context) Greater(a, b *Tensor) *Tensor {
	return c.apply(relationOp{relation: loop.Greater}, a, b)
}

// GreaterEqual returns the bools a >= b.
func (c *Context) GreaterEqual(a, b *Tensor) *Tensor {
	return c.apply(relationOp{relation: loop.GreaterEqual}, a, b)
}

// And returns the bools a && b.
func (c *Context) And(a, b *Tensor) *Tensor { return c.apply(relationOp{relation: loop.And}, a, b) }

// Or returns the bools a || b.
func (c *Context) Or(a, b *Tensor) *Tensor { return c.apply(relationOp{relation: loop.Or}, a, b) }

// Xor returns the bools a != b, for bools.
func (c *Context) Xor(a, b *Tensor) *Tensor { return c.apply(relationOp{relation: loop.Xor}, a, b) }

// scalarLoop is embedded by an elementwise op that runs as a Go loop.
type scalarLoop struct{}

func (scalarLoop) Traits() op.Traits          { return op.Traits{Elementwise: true} }
func (scalarLoop) Work(_, out []Spec) op.Work { return elementWork(out[0], costScalar) }

type relationOp struct {
	scalarLoop
	relation loop.Relation
}

var _ = register(
	relationOp{relation: loop.Equal},
	relationOp{relation: loop.NotEqual},
	relationOp{relation: loop.Less},
	relationOp{relation: loop.LessEqual},
	relationOp{relation: loop.Greater},
	relationOp{relation: loop.GreaterEqual},
	relationOp{relation: loop.And},
	relationOp{relation: loop.Or},
	relationOp{relation: loop.Xor},
)

func (o relationOp) Name() string {
	return [...]string{
		loop.Equal: "Equal", loop.NotEqual: "NotEqual", loop.Less: "Less", loop.LessEqual: "LessEqual",
		loop.Greater: "Greater", loop.GreaterEqual: "GreaterEqual", loop.And: "And", loop.Or: "Or", loop.Xor: "Xor",
	}[o.relation]
}

func (o relationOp) Infer(in []Spec) ([]Spec, error) {
	takes := allTypes
	if o.relation >= loop.And {
		takes = boolTypes
	}
	out, err := inferPair(in, takes)
	if err != nil {
		return nil, err
	}
	return []Spec{{DType: Bool, Shape: out[0].Shape}}, nil
}

func (o relationOp) Eval(env *Env, in, out []Buffer) error {
	loop.MapCompare(env, o.relation, in, out[0])
	return nil
}

// Not negates bools.
func (c *Context) Not(x *Tensor) *Tensor { return c.apply(notOp{}, x) }

type notOp struct{ scalarLoop }

var _ = register(notOp{})

func (notOp) Name() string                    { return "Not" }
func (notOp) Infer(in []Spec) ([]Spec, error) { return in, boolTypes.checkAll(in, 1) }

func (notOp) Eval(env *Env, in, out []Buffer) error {
	loop.Map(env, in, out[0], func(dst Buffer, x loop.Operands) { loop.Not(dst, x[0]) })
	return nil
}

// IsNaN returns bools that tell which elements are NaN.
func (c *Context) IsNaN(x *Tensor) *Tensor { return c.NotEqual(x, x) }

// IsInf returns bools that tell which elements are infinite, of either sign.
func (c *Context) IsInf(x *Tensor) *Tensor {
	if !x.DType().IsFloat() {
		return c.Not(c.IsFinite(x))
	}
	return c.Equal(c.Abs(x), constantLike(x, math.Inf(1)))
}

// IsFinite returns bools that tell which elements are neither infinite nor NaN.
func (c *Context) IsFinite(x *Tensor) *Tensor { return c.apply(isFiniteOp{}, x) }

type isFiniteOp struct{ scalarLoop }

var _ = register(isFiniteOp{})

func (isFiniteOp) Name() string { return "IsFinite" }

func (isFiniteOp) Infer(in []Spec) ([]Spec, error) {
	if err := allTypes.checkAll(in, 1); err != nil {
		return nil, err
	}
	return []Spec{{DType: Bool, Shape: in[0].Shape}}, nil
}

func (isFiniteOp) Eval(env *Env, in, out []Buffer) error {
	loop.Map(env, in, out[0], func(dst Buffer, x loop.Operands) { loop.IsFinite(dst, x[0]) })
	return nil
}

// Where takes each element from a where the bool cond is true, and else from b.
// All three broadcast.
func (c *Context) Where(cond, a, b *Tensor) *Tensor { return c.apply(whereOp{}, cond, a, b) }

type whereOp struct{ scalarLoop }

var _ = register(whereOp{})

func (whereOp) Name() string { return "Where" }

func (whereOp) Infer(in []Spec) ([]Spec, error) {
	if err := allTypes.checkFirst(in, 3); err != nil {
		return nil, err
	}
	if in[0].DType != Bool {
		return nil, fmt.Errorf("%w: the condition must be bool, not %v", ErrDType, in[0].DType)
	}
	out, err := inferPair(in[1:], allTypes)
	if err != nil {
		return nil, err
	}
	shape, err := array.Broadcast(out[0].Shape, in[0].Shape)
	return reshaped(out, shape), err
}

func (whereOp) Eval(env *Env, in, out []Buffer) error {
	loop.MapWhere(env, in, out[0])
	return nil
}

func (whereOp) VJP(c *Context, a Application, upstream []*Tensor) []*Tensor {
	g, zero, grads := upstream[0], constantLike(upstream[0], 0), make([]*Tensor, 3)
	if a.Needed[1] {
		grads[1] = c.unbroadcast(c.Where(a.In[0], g, zero), a.In[1])
	}
	if a.Needed[2] {
		grads[2] = c.unbroadcast(c.Where(a.In[0], zero, g), a.In[2])
	}
	return grads
}

func (whereOp) JVP(c *Context, a Application, tangents []*Tensor) []*Tensor {
	zero := constantLike(a.Out[0], 0)
	return []*Tensor{c.Where(a.In[0], cmp.Or(tangents[1], zero), cmp.Or(tangents[2], zero))}
}
