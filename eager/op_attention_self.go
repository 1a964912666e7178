package eager

import (
	"github.com/pdev/pdev/internal/kernels"
	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/op"
)

// SelfAttention is [Context.Attention] on a projection qkv [batch, time, 3·width], whose last
// axis holds q, k and v in turn, each as heads runs of width/heads. It gives the heads'
// results side by side, as [batch, time, width], and nothing is transposed on the way.
func (c *Context) SelfAttention(qkv *Tensor, heads int, causal bool) *Tensor {
	return c.apply(selfAttentionOp{heads, causal}, qkv)
}

var _ = register(selfAttentionOp{}, selfAttentionGradOp{})

// selfAttentionOp takes qkv.
type selfAttentionOp struct {
	Heads  int  `json:"heads"`
	Causal bool `json:"causal"`
}

// qkv is the layout of the op's input, and result that of its output.
func (o selfAttentionOp) qkv() headLayout    { return headLayout{3, o.Heads} }
func (o selfAttentionOp) result() headLayout { return headLayout{1, o.Heads} }

func (selfAttentionOp) Name() string      { return "SelfAttention" }
func (selfAttentionOp) Traits() op.Traits { return op.Traits{} }

func (o selfAttentionOp) Infer(in []Spec) ([]Spec, error) {
	depth, err := o.qkv().depth(in)
	if err != nil {
		return nil, err
	}
	return []Spec{{DType: in[0].DType, Shape: array.WithDim(in[0].Shape, 2, o.result().width(depth))}}, nil
}

func (selfAttentionOp) Along(in, out []Spec, input, axis int) (op.Along, bool) {
	return eachSample(in, out, input, axis)
}

func (o selfAttentionOp) work(result Spec, products int) op.Work {
	if result.Size() == 0 {
		return op.Work{}
	}
	batch, time, width := result.Shape[0], result.Shape[1], result.Shape[2]
	return attentionWork(batch*o.Heads, time, time, width/o.Heads, products)
}

func (o selfAttentionOp) Work(_, out []Spec) op.Work { return o.work(out[0], 2) }

func (o selfAttentionOp) Eval(env *Env, in, out []Buffer) error {
	array.ByFloat(out[0].DType, evalSelfAttention[float32], evalSelfAttention[float64])(o, env, in[0], out[0])
	return nil
}

// packedQKV returns head n of a projection, or of its gradient.
func packedQKV[T kernels.Float](o selfAttentionOp, qkv Buffer, n int) kernels.Head[T] {
	l := o.qkv()
	return kernels.Head[T]{
		Q:      packedHead[T](l, qkv, 0, n),
		K:      packedHead[T](l, qkv, 1, n),
		V:      packedHead[T](l, qkv, 2, n),
		Causal: o.Causal,
	}
}

func evalSelfAttention[T kernels.Float](o selfAttentionOp, env *Env, qkv, out Buffer) {
	for n, end := op.Range(env); n < end; n++ {
		kernels.Attention(env.Kernels, env.Workspace, packedHead[T](o.result(), out, 0, n), packedQKV[T](o, qkv, n))
	}
}

func (o selfAttentionOp) VJP(c *Context, a Application, upstream []*Tensor) []*Tensor {
	return []*Tensor{c.apply(selfAttentionGradOp(o), upstream[0], a.In[0])}
}

// selfAttentionGradOp takes (g, qkv), and gives the gradient for qkv.
type selfAttentionGradOp selfAttentionOp

func (selfAttentionGradOp) Name() string      { return "SelfAttentionGrad" }
func (selfAttentionGradOp) Traits() op.Traits { return op.Traits{} }

func (o selfAttentionGradOp) Infer(in []Spec) ([]Spec, error) {
	if err := floatTypes.checkAll(in, 2); err != nil {
		return nil, err
	}
	out, err := selfAttentionOp(o).Infer(in[1:])
	if err != nil {
		return nil, err
	}
	return in[1:], checkUpstream(in[0], out[0])
}

func (selfAttentionGradOp) Along(in, out []Spec, input, axis int) (op.Along, bool) {
	return eachSample(in, out, input, axis)
}

func (o selfAttentionGradOp) Work(in, _ []Spec) op.Work { return selfAttentionOp(o).work(in[0], 5) }

func (o selfAttentionGradOp) Eval(env *Env, in, out []Buffer) error {
	eval := array.ByFloat(out[0].DType, evalSelfAttentionGrad[float32], evalSelfAttentionGrad[float64])
	eval(selfAttentionOp(o), env, in[0], in[1], out[0])
	return nil
}

func evalSelfAttentionGrad[T kernels.Float](o selfAttentionOp, env *Env, g, qkv, out Buffer) {
	for n, end := op.Range(env); n < end; n++ {
		d, upstream := packedQKV[T](o, out, n), packedHead[T](o.result(), g, 0, n)
		kernels.AttentionGrad(env.Kernels, env.Workspace, d.Q, d.K, d.V, upstream, packedQKV[T](o, qkv, n))
	}
}
