package mesh

import (
	"github.com/pdev/pdev/collective"
	"github.com/pdev/pdev/internal/kernels"
	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/layout"
	"github.com/pdev/pdev/internal/runtime/loop"
	"github.com/pdev/pdev/internal/runtime/op"
)

// fold is the op that reduces its inputs, which are the leaves of one task, in
// order. Each core folds one slice of the result.
type fold struct{ how collective.Op }

func (fold) Name() string                                { return "AllReduce" }
func (fold) Infer(in []array.Spec) ([]array.Spec, error) { return in[:1], nil }
func (fold) Traits() op.Traits                           { return op.Traits{} }

// View makes one leaf its own reduction.
func (fold) View(in, _ []array.Spec, _ int) (input, offset int, ok bool) { return 0, 0, len(in) == 1 }

func (fold) Work(in, out []array.Spec) op.Work {
	return op.Work{Units: out[0].Size(), Grain: array.CacheLine, Cost: out[0].Size() * len(in)}
}

func (f fold) Eval(env *op.Env, in, out []array.Array) error {
	eval := array.ByNumber(out[0].DType, foldAs[float32], foldAs[float64], foldAs[int32], foldAs[int64], foldAs[uint8])
	eval(env, f.how, in, out[0])
	return nil
}

// foldAs takes the inputs a few at a time, so that their list fits on the stack.
func foldAs[T array.Number](env *op.Env, how collective.Op, in []array.Array, out array.Array) {
	lo, hi := op.Range(env)
	dst := array.Data[T](out)[lo:hi]
	var batch [16][]T
	sources := batch[:0]
	for i, a := range in {
		sources = append(sources, array.Data[T](a)[lo:hi])
		if len(sources) == len(batch) || i == len(in)-1 {
			collective.Reduce(env.Kernels, how, dst, sources)
			sources = append(batch[:0], dst)
		}
	}
}

// foldGroups combines the partial results of an op.Grouped. If the field then is set, that op runs on the result.
type foldGroups struct {
	how  collective.Op
	then op.Op
}

func (foldGroups) Name() string                             { return "FoldGroups" }
func (foldGroups) Infer([]array.Spec) ([]array.Spec, error) { return nil, nil }
func (foldGroups) Traits() op.Traits                        { return op.Traits{} }

func (foldGroups) Work(in, out []array.Spec) op.Work {
	return op.Work{Units: out[0].Size(), Grain: array.CacheLine, Cost: in[0].Size()}
}

func (f foldGroups) Eval(env *op.Env, in, out []array.Array) error {
	const firstAxis, fewSums = loop.Axes(1), 16
	partials, sums := array.Data[float32](in[0]), array.Data[float32](out[0])
	if f.how == collective.Sum && len(sums) > 0 && len(sums) <= fewSums {
		// These may be sums of millions of terms, such as counts, so add them in float64 and round only once.
		for i, hi := op.Range(env); i < hi; i++ {
			total := 0.0
			for at := i; at < len(partials); at += len(sums) {
				total += float64(partials[at])
			}
			sums[i] = float32(total)
		}
	} else {
		kernel := [...]kernels.BinaryOp{
			collective.Sum: kernels.Add, collective.Min: kernels.Minimum, collective.Max: kernels.Maximum,
		}[f.how]
		loop.Reduce(env, kernel, out[0], in[0], firstAxis)
	}
	if f.then != nil {
		return f.then.Eval(env, out, out)
	}
	return nil
}

// Elements returns a numeric array as the slice that a Cluster takes.
func Elements(a array.Array) any {
	convert := array.ByNumber(a.DType,
		elements[float32], elements[float64], elements[int32], elements[int64], elements[uint8])
	return convert(a)
}

func elements[T array.Number](a array.Array) any { return array.Data[T](a) }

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
