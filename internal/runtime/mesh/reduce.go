package mesh

import (
	"github.com/pdev/pdev/collective"
	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/layout"
	"github.com/pdev/pdev/internal/runtime/op"
)

// Fold is the op that reduces its inputs, which are the leaves of one task, in
// order. Each core folds one slice of the result.
type Fold struct{ Op collective.Op }

// Name implements op.Op.
func (Fold) Name() string { return "AllReduce" }

// Infer implements op.Op.
func (Fold) Infer(in []array.Spec) ([]array.Spec, error) { return in[:1], nil }

// Traits implements op.Builtin.
func (Fold) Traits() op.Traits { return op.Traits{} }

// View implements op.Viewer: one leaf is its own reduction.
func (Fold) View(in, _ []array.Spec, _ int) (input, offset int, ok bool) { return 0, 0, len(in) == 1 }

// Work implements op.Splitter.
func (Fold) Work(in, out []array.Spec) op.Work {
	return op.Work{Units: out[0].Size(), Grain: array.CacheLine, Cost: out[0].Size() * len(in)}
}

// Eval implements op.Op.
func (f Fold) Eval(env *op.Env, in, out []array.Array) error {
	switch out[0].DType {
	case array.Float32:
		fold[float32](env, f.Op, in, out[0])
	case array.Float64:
		fold[float64](env, f.Op, in, out[0])
	case array.Int32:
		fold[int32](env, f.Op, in, out[0])
	case array.Int64:
		fold[int64](env, f.Op, in, out[0])
	default:
		fold[uint8](env, f.Op, in, out[0])
	}
	return nil
}

// fold takes the inputs a few at a time, so that their list fits on the stack.
func fold[T array.Number](env *op.Env, how collective.Op, in []array.Array, out array.Array) {
	lo, hi := op.Range(env)
	dst := array.Data[T](out)[lo:hi]
	var room [16][]T
	sources := room[:0]
	for i, a := range in {
		if sources = append(sources, array.Data[T](a)[lo:hi]); len(sources) == len(room) || i == len(in)-1 {
			collective.Reduce(env.Kernels, how, dst, sources)
			sources = append(room[:0], dst)
		}
	}
}

// Elements returns a numeric array as the slice that a Cluster takes.
func Elements(a array.Array) any {
	switch a.DType {
	case array.Float32:
		return array.Data[float32](a)
	case array.Float64:
		return array.Data[float64](a)
	case array.Int32:
		return array.Data[int32](a)
	case array.Int64:
		return array.Data[int64](a)
	}
	return array.Data[uint8](a)
}

// reduce folds each input through shared memory, and then across tasks.
func (r *Runner) reduce(o op.Op, how collective.Op, in []*layout.Value) ([]layout.Value, error) {
	out, err := r.Infer(o, in)
	if err != nil {
		return nil, err
	}
	for i, v := range in {
		var leaves []*layout.Value
		for leaf := range v.Leaves() {
			if v.Layout().Here(leaf) {
				leaves = append(leaves, &layout.Value{Array: *v.Leaf(leaf)})
			}
		}
		folded, aliased, err := r.applyShared(Fold{how}, leaves)
		if err != nil {
			return nil, r.Announce(err)
		}
		if out[i] = folded[0]; aliased && r.Cluster() == nil {
			out[i] = layout.Shared(r.Pool.New(v.Spec, false))
			copy(array.Bytes(out[i].Array), array.Bytes(leaves[0].Array))
		}
	}
	if r.Cluster() == nil {
		return out, nil
	}
	return out, r.reduceAcrossTasks(how, out)
}

// reduceAcrossTasks replaces the values, sending each run of one dtype as one message.
func (r *Runner) reduceAcrossTasks(how collective.Op, values []layout.Value) error {
	for len(values) > 0 {
		count, size := 0, 0
		for ; count < len(values) && values[count].DType == values[0].DType; count++ {
			size += values[count].Size()
		}
		bucket := array.Spec{DType: values[0].DType, Shape: []int{size}}
		mine, total := r.Pool.New(bucket, false), r.Pool.New(bucket, false)
		offset := 0
		for i, v := range values[:count] {
			copy(array.Bytes(array.View(mine, offset, v.Spec)), array.Bytes(v.Array))
			values[i] = layout.Shared(array.View(total, offset, v.Spec))
			offset += v.Size()
		}
		if err := r.Cluster().StartAllReduce(Elements(total), Elements(mine), how)(); err != nil {
			return err
		}
		values = values[count:]
	}
	return nil
}
