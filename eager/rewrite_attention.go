package eager

import (
	"slices"

	"github.com/pdev/pdev/internal/kernels"
	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/graph"
	"github.com/pdev/pdev/internal/runtime/op"
)

// A projection gives [batch, time, heads, depth], and models transpose that for attention and back. The kernel takes
// strides, so these rewrites spare the four copies.

func swapsHeadsAndTime(n *graph.Node) bool {
	o, is := n.Op.(transposeOp)
	return is && slices.Equal(o.Perm, []int{0, 2, 1, 3}) && n.Aligned()
}

func readHeadsInPlace(e *graph.Editor, n *graph.Node) []*graph.Value {
	plain, is := n.Op.(attentionOp)
	if !is || !n.Aligned() {
		return nil
	}
	o, in := stridedAttentionOp{causal: plain.Causal}, slices.Clone(n.In)
	for i := range 3 {
		if p := e.Sole(in[i]); p != nil && swapsHeadsAndTime(p) {
			o.timeFirst[i], in[i] = true, p.In[0]
		}
	}
	if o.timeFirst == [4]bool{} {
		return nil
	}
	return e.Replace(n, o, in...)
}

func writeHeadsInPlace(e *graph.Editor, n *graph.Node) []*graph.Value {
	if p := e.Sole(n.In[0]); p != nil && swapsHeadsAndTime(n) {
		if o, is := p.Op.(stridedAttentionOp); is && !o.timeFirst[3] {
			o.timeFirst[3] = true
			return e.Replace(n, o, p.In...)
		}
	}
	return nil
}

// stridedAttentionOp is attentionOp on four axes, where some of q, k, v and the result have time before the heads.
type stridedAttentionOp struct {
	causal    bool
	timeFirst [4]bool
}

func (stridedAttentionOp) Name() string      { return "Attention+Transpose" }
func (stridedAttentionOp) Traits() op.Traits { return op.Traits{} }

// usual returns the shape of one of the four, as attentionOp has it. It also undoes that.
func (o stridedAttentionOp) usual(i int, shape []int) [4]int {
	if o.timeFirst[i] {
		return [4]int{shape[0], shape[2], shape[1], shape[3]}
	}
	return [4]int(shape)
}

func (o stridedAttentionOp) Infer(in []Spec) ([]Spec, error) {
	shape := o.usual(0, in[0].Shape)
	shape[3] = in[2].Shape[3]
	shape = o.usual(3, shape[:])
	return []Spec{{DType: in[0].DType, Shape: shape[:]}}, nil
}

func (stridedAttentionOp) Along(in, out []Spec, input, axis int) (op.Along, bool) {
	if axis != 0 {
		return op.Along{}, false
	}
	return eachHead(3, in, out, input, axis)
}

func (o stridedAttentionOp) Work(in, _ []Spec) op.Work {
	q, k := o.usual(0, in[0].Shape), o.usual(1, in[1].Shape)
	return separateHeadsWork(q[:], k[:], 2)
}

func (o stridedAttentionOp) Eval(env *Env, in, out []Buffer) error {
	array.ByFloat(out[0].DType, evalStridedAttention[float32], evalStridedAttention[float64])(o, env, in, out[0])
	return nil
}

func evalStridedAttention[T kernels.Float](o stridedAttentionOp, env *Env, in []Buffer, out Buffer) {
	head := func(i int, b Buffer, n int) kernels.Matrix[T] {
		shape := o.usual(i, b.Shape)
		heads, time, depth := shape[1], shape[2], shape[3]
		if !o.timeFirst[i] || time*depth == 0 {
			return kernels.Dense(Data[T](b)[n*time*depth:], time, depth)
		}
		first := (n/heads*time*heads + n%heads) * depth
		return kernels.Matrix[T]{Data: Data[T](b)[first:], Rows: time, Cols: depth, Stride: heads * depth}
	}
	q := o.usual(0, in[0].Shape)
	for n, end := op.Range(env); n < end && array.Len(out) > 0; n++ {
		h := kernels.Head[T]{Q: head(0, in[0], n), K: head(1, in[1], n), V: head(2, in[2], n), Causal: o.causal}
		if len(in) == 4 {
			maskHead(&h, in[3], q[:], n)
		}
		kernels.Attention(env.Kernels, env.Workspace, head(3, out, n), h)
	}
}
