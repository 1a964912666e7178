package eager

import (
	"github.com/pdev/pdev/internal/kernels"
	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/op"
)

// convInputGradOp takes (g, filter, like x), and gives the gradient for x.
type convInputGradOp struct {
	ConvOptions
	epilogue op.Epilogue
}

func (convInputGradOp) Name() string            { return "Conv2DInputGrad" }
func (convInputGradOp) Traits() op.Traits       { return op.Traits{ShapeOnly: 1 << 2} }
func (o convInputGradOp) Epilogue() op.Epilogue { return o.epilogue }

func (o convInputGradOp) WithEpilogue(e op.Epilogue) (op.Op, bool) {
	return convInputGradOp{o.ConvOptions, e}, true
}

func (o convInputGradOp) Infer(in []Spec) ([]Spec, error) {
	if err := floatTypes.checkAll(in, 3); err != nil {
		return nil, err
	}
	return in[2:], o.checkGradient(in[0], in[2], in[1])
}

func (convInputGradOp) Along(in, out []Spec, input, axis int) (op.Along, bool) {
	return withEpilogue(op.Axes(3, 0, op.Whole, 0, 0), in, out[0]), (input == 0 || input == 2) && axis == 0
}

func (o convInputGradOp) Work(in, out []Spec) op.Work {
	return o.work(out[0].Shape, in[0].Shape, in[1].Shape)
}

func (o convInputGradOp) Eval(env *Env, in, out []Buffer) error {
	array.ByFloat(out[0].DType, evalConvInputGrad[float32], evalConvInputGrad[float64])(o, env, in, out[0])
	return nil
}

func evalConvInputGrad[T kernels.Float](o convInputGradOp, env *Env, in []Buffer, dx Buffer) {
	shape := o.shape(dx.Shape, in[1].Shape)
	part := partOf(env, o.work(dx.Shape, in[0].Shape, in[1].Shape))
	kernels.ConvInputGradPart(env.Kernels, env.Workspace, Data[T](dx), Data[T](in[0]), Data[T](in[1]), shape,
		gemmEpilogue[T](o.epilogue, in[3:], 0), part)
}

func (o convInputGradOp) VJP(c *Context, a Application, upstream []*Tensor) []*Tensor {
	g, filter, grads := a.In[0], a.In[1], make([]*Tensor, 3)
	if a.Needed[0] {
		grads[0] = c.Conv2D(upstream[0], filter, o.ConvOptions)
	}
	if a.Needed[1] {
		grads[1] = c.convFilterGrad(o.ConvOptions, g, upstream[0], filter)
	}
	return grads
}

func (o convInputGradOp) JVP(c *Context, a Application, tangents []*Tensor) []*Tensor {
	return c.productRule(o, a.In, tangents)
}

// convFilterGradOp takes (g, x, like filter), and gives the gradient for the filter.
type convFilterGradOp struct{ ConvOptions }

func (convFilterGradOp) Name() string      { return "Conv2DFilterGrad" }
func (convFilterGradOp) Traits() op.Traits { return op.Traits{ShapeOnly: 1 << 2} }

func (o convFilterGradOp) Infer(in []Spec) ([]Spec, error) {
	if err := floatTypes.checkAll(in, 3); err != nil {
		return nil, err
	}
	return in[2:], o.checkGradient(in[0], in[1], in[2])
}

func (convFilterGradOp) Along(_, _ []Spec, input, axis int) (op.Along, bool) {
	return op.Axes(3, 0, 0, op.Whole, op.Whole), input < 2 && axis == 0
}

// Work is in blocks of the filter, since each sums over all the images.
func (convFilterGradOp) Work(in, out []Spec) op.Work {
	return op.Work{Units: blockUnits, Cost: convCost(in[0].Shape, out[0].Shape)}
}

func (o convFilterGradOp) Eval(env *Env, in, out []Buffer) error {
	array.ByFloat(out[0].DType, evalConvFilterGrad[float32], evalConvFilterGrad[float64])(o, env, in, out[0])
	return nil
}

func evalConvFilterGrad[T kernels.Float](o convFilterGradOp, env *Env, in []Buffer, df Buffer) {
	kernels.ConvFilterGradPart(env.Kernels, env.Workspace, Data[T](df), Data[T](in[0]), Data[T](in[1]),
		o.shape(in[1].Shape, df.Shape), partOf(env, op.Work{Units: blockUnits}))
}

func (o convFilterGradOp) VJP(c *Context, a Application, upstream []*Tensor) []*Tensor {
	g, x, grads := a.In[0], a.In[1], make([]*Tensor, 3)
	if a.Needed[0] {
		grads[0] = c.Conv2D(x, upstream[0], o.ConvOptions)
	}
	if a.Needed[1] {
		grads[1] = c.convInputGrad(o.ConvOptions, g, upstream[0], x)
	}
	return grads
}

func (o convFilterGradOp) JVP(c *Context, a Application, tangents []*Tensor) []*Tensor {
	return c.productRule(o, a.In, tangents)
}
