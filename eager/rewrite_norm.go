package eager

import (
	"slices"

	"github.com/pdev/pdev/internal/kernels"
	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/graph"
	"github.com/pdev/pdev/internal/runtime/layout"
	"github.com/pdev/pdev/internal/runtime/op"
)

// A norm is written with Moments and Normalize, whose derivatives are simple ops. The rules
// here join those into one pass forward and two backward, with a Clip after the norm inside them.

// limits are the bounds of a Clip that an op has absorbed. The zero value stands for no Clip.
type limits struct {
	set    bool
	lo, hi float64
}

func (l limits) String() string {
	if l.set {
		return "+Clip"
	}
	return ""
}

// limitsOf reads the last two inputs of a Clip or its gradient.
func limitsOf(e *graph.Editor, n *graph.Node) (l limits) {
	lo, loKnown := e.Scalar(n.In[len(n.In)-2])
	hi, hiKnown := e.Scalar(n.In[len(n.In)-1])
	return limits{loKnown && hiKnown, lo, hi}
}

func limited[T kernels.Float](a kernels.Affine[T], l limits) kernels.Affine[T] {
	if l.set {
		a.Lo, a.Hi = T(l.lo), T(l.hi)
	}
	return a
}

// plainNormalize returns the op of a node, if that is a Normalize which has absorbed nothing.
func plainNormalize(n *graph.Node) (o normalizeOp, ok bool) {
	if n != nil {
		o, ok = n.Op.(normalizeOp)
	}
	return o, ok && o == normalizeOp{axisRun: o.axisRun}
}

// clipInNormalize applies a Clip inside the Normalize before it. The Clip's gradient still reads the
// unclipped norm, until the rewrites that use gateOf have absorbed it too.
func clipInNormalize(e *graph.Editor, n *graph.Node) []*graph.Value {
	p, l := e.Producer(n.In[0]), limitsOf(e, n)
	if p == nil || !l.set {
		return nil
	}
	o, ok := p.Op.(normalizeOp)
	if !ok || o.clip.set || o.epilogue.Relu || o.epilogue.Add && e.Sole(n.In[0]) == nil {
		return nil
	}
	o.clip = l
	return e.Replace(n, o, p.In...)
}

// gateOf checks whether gated is the gradient of a Clip that follows a norm of x and mean. If so, it returns
// the gradient that went into the Clip's, and the norm, from whose inputs a kernel can tell what passes.
func gateOf(e *graph.Editor, gated, x, mean *graph.Value, r axisRun) (g *graph.Value, norm *graph.Node, l limits) {
	clip := e.Producer(gated)
	if clip == nil || clip.Op.Name() != (clipGradOp{}).Name() || !layout.SameType(&clip.In[0].Content, &gated.Content) {
		return nil, nil, limits{}
	}
	norm = e.Producer(clip.In[1])
	if o, ok := plainNormalize(norm); !ok || o.axisRun != r || norm.In[0] != x || norm.In[1] != mean {
		return nil, nil, limits{}
	}
	return clip.In[0], norm, limitsOf(e, clip)
}

// gateInSums applies a Clip's gradient inside the sums of the norm's.
func gateInSums(e *graph.Editor, n *graph.Node) []*graph.Value {
	o := n.Op.(centredSumsOp)
	g, norm, l := gateOf(e, n.In[0], n.In[1], n.In[2], o.axisRun)
	if !l.set {
		return nil
	}
	return e.Replace(n, centredSumsOp{o.axisRun, l}, slices.Concat([]*graph.Value{g}, norm.In)...)
}

// joinNormGradient adds up the two parts of the gradient of a norm's input in one pass: g·scale,
// which comes directly, and the Normalize that comes by way of the statistics.
func joinNormGradient(e *graph.Editor, n *graph.Node) []*graph.Value {
	for i := range n.In {
		direct, indirect := e.Sole(n.In[i]), e.Sole(n.In[1-i])
		o, ok := plainNormalize(indirect)
		if !ok || direct == nil || direct.Op.Name() != "Mul" ||
			!direct.Aligned() || !indirect.Aligned() || !n.Aligned() {
			continue
		}
		g, scale, x, mean := direct.In[0], direct.In[1], indirect.In[0], indirect.In[1]
		if !layout.SameType(&g.Content, &x.Content) || !o.isPerChannel(scale.Content.Shape, x.Content.Shape) {
			continue
		}
		fused, shift := normalizeGradOp{axisRun: o.axisRun}, scale // which only a gate reads
		if ungated, norm, l := gateOf(e, g, x, mean, o.axisRun); l.set && norm.In[2] == scale {
			fused.gate, g, shift = l, ungated, norm.In[3]
		}
		return e.Replace(n, fused, g, x, mean, scale, shift, indirect.In[2], indirect.In[3])
	}
	return nil
}

// isPerChannel reports whether a shape is that of spread's result for a tensor of the shape x.
func (r axisRun) isPerChannel(shape, x []int) bool {
	want := x[r.To:]
	if r.From > 0 {
		want = slices.Concat(x[:r.From], slices.Repeat([]int{1}, r.To-r.From), want)
	}
	return slices.Equal(shape, want) && !slices.Contains(want, array.Unknown)
}

// normalizeGradOp takes (g, x, mean, scale, shift, slope, level), and is [kernels.NormalizeGrad].
type normalizeGradOp struct {
	axisRun
	gate limits
}

func (o normalizeGradOp) Name() string               { return "NormalizeGrad" + o.gate.String() }
func (normalizeGradOp) Infer([]Spec) ([]Spec, error) { return nil, nil }
func (o normalizeGradOp) Work(_, out []Spec) op.Work { return o.rowWork(out[0], 3) }

func (o normalizeGradOp) Along(in, out []Spec, input, axis int) (op.Along, bool) {
	return o.along(in, out, input, axis, 2, 3, 4, 5, 6)
}

func (o normalizeGradOp) Eval(env *Env, in, out []Buffer) error {
	array.ByFloat(out[0].DType, evalNormalizeGrad[float32], evalNormalizeGrad[float64])(o, env, in, out[0])
	return nil
}

func evalNormalizeGrad[T kernels.Float](o normalizeGradOp, env *Env, in []Buffer, out Buffer) {
	o.eachSample(env, out.Shape, func(lo, hi, first, end int) {
		dx, g, x := Data[T](out)[lo:hi], Data[T](in[0])[lo:hi], Data[T](in[1])[lo:hi]
		norm := limited(affineOf[T](in[2], in[3], in[4], first, end), o.gate)
		slope, level := Data[T](in[5])[first:end], Data[T](in[6])[first:end]
		kernels.NormalizeGrad(env.Kernels, env.Workspace, dx, g, x, norm, slope, level)
	})
}
