package eager

import (
	"slices"

	"github.com/pdev/pdev/internal/kernels"
	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/graph"
	"github.com/pdev/pdev/internal/runtime/op"
)

// foldNorm moves a norm with fixed statistics, as BatchNorm is in evaluation, into the filter
// and the bias of the convolution before it.
func foldNorm(e *graph.Editor, n *graph.Node) []*graph.Value {
	norm, plain := plainNormalize(n)
	p := e.Sole(n.In[0])
	if !plain || norm.axisRun != (axisRun{0, 3}) || p == nil {
		return nil
	}
	conv, ok := p.Op.(convOp)
	weights := slices.Clone(p.In[min(1, len(p.In)):]) // the filter, and perhaps a bias
	if packed, is := p.Op.(packedConvOp); is {
		conv, ok, weights[0] = packed.conv, true, e.Producer(weights[0]).In[0]
	}
	in := slices.Concat(n.In[1:], weights)
	changes := func(v *graph.Value) bool { return !e.Unchanging(v) }
	if !ok || conv.epilogue != (op.Epilogue{Bias: conv.epilogue.Bias}) || slices.ContainsFunc(in, changes) {
		return nil
	}
	folded := e.Apply(foldNormOp{}, in...)
	return e.Replace(n, convOp{conv.ConvOptions, op.Epilogue{Bias: true}}, p.In[0], folded[0], folded[1])
}

// foldNormOp takes (mean, scale, shift, filter) and perhaps a bias, and gives a filter and a bias.
type foldNormOp struct{}

func (foldNormOp) Name() string                    { return "FoldNorm" }
func (foldNormOp) Traits() op.Traits               { return op.Traits{} }
func (foldNormOp) Infer(in []Spec) ([]Spec, error) { return []Spec{in[3], in[0]}, nil }

func (foldNormOp) Eval(env *Env, in, out []Buffer) error {
	array.ByFloat(out[0].DType, evalFoldNorm[float32], evalFoldNorm[float64])(env, in, out)
	return nil
}

func evalFoldNorm[T kernels.Float](env *Env, in, out []Buffer) {
	mean, scale, shift, size := Data[T](in[0]), Data[T](in[1]), Data[T](in[2]), array.Size(in[3].Shape[1:])
	for i := range mean {
		folded, filter := Data[T](out[0])[i*size:][:size], Data[T](in[3])[i*size:][:size]
		kernels.Binary(env.Kernels, kernels.Mul, folded, filter, scale[i:i+1])
		var bias T
		if len(in) > 4 {
			bias = Data[T](in[4])[i]
		}
		Data[T](out[1])[i] = (bias-mean[i])*scale[i] + shift[i]
	}
}

// clipInConv applies a Clip from 0 up, such as ReLU6, as a packed convolution stores its result.
func clipInConv(e *graph.Editor, n *graph.Node) []*graph.Value {
	p, l := e.Sole(n.In[0]), limitsOf(e, n)
	if p == nil || !l.set || l.lo != 0 || !(float32(l.hi) > 0) {
		return nil
	}
	o, ok := p.Op.(packedConvOp)
	if !ok || o.conv.epilogue.Relu || o.conv.epilogue.Mask {
		return nil
	}
	o.conv.epilogue.Relu, o.ceiling = true, l.hi
	return e.Replace(n, o, p.In...)
}
