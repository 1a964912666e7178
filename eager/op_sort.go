package eager

import (
	"cmp"
	"math"
	"slices"

	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/graph"
	"github.com/pdev/pdev/internal/runtime/op"
)

// ArgSort returns, as int64, the places along the axis that put x in order. Equal
// elements keep their order, and NaN is the greatest. The first k of a descending
// order are the top k.
func (c *Context) ArgSort(x *Tensor, axis int, descending bool) *Tensor {
	return c.apply(argSortOp{axis, descending}, x)
}

type argSortOp struct {
	Axis       int  `json:"axis"`
	Descending bool `json:"descending"`
}

var _ = register(argSortOp{})

func (argSortOp) Name() string      { return "ArgSort" }
func (argSortOp) Traits() op.Traits { return op.Traits{} }

func (o argSortOp) Infer(in []Spec) ([]Spec, error) {
	if _, err := inferAxis(in, 1, numberTypes, o.Axis); err != nil {
		return nil, err
	}
	return []Spec{{DType: Int64, Shape: in[0].Shape}}, nil
}

// Work counts the lines along the axis.
func (o argSortOp) Work(in, _ []Spec) op.Work {
	outer, _, inner := array.Around(in[0].Shape, o.Axis)
	return op.Work{Units: outer * inner, Cost: in[0].Size() * 8 * costScalar}
}

func (o argSortOp) Eval(env *Env, in, out []Buffer) error {
	eval := array.ByNumber(in[0].DType, sortLines[float32], sortLines[float64],
		sortLines[int32], sortLines[int64], sortLines[uint8])
	eval(o, env, in[0], out[0])
	return nil
}

func sortLines[T array.Number](o argSortOp, env *Env, in, out Buffer) {
	_, n, inner := array.Around(in.Shape, o.Axis)
	_, kept, _ := array.Around(out.Shape, o.Axis)
	x, dst, scratch := Data[T](in), Data[int64](out), op.ScratchOf[int64](env, 3*n)
	for line, hi := op.Range(env); line < hi; line++ {
		first, keys := line/inner*n*inner+line%inner, scratch[:n]
		for i := range keys {
			keys[i] = sortKey(x[first+i*inner], in.DType)
			if o.Descending {
				keys[i] = ^keys[i]
			}
		}
		first = line/inner*kept*inner + line%inner
		for i, place := range stableOrder(keys, scratch[n:], kept) {
			dst[first+i*inner] = place
		}
	}
}

// sortKey returns an integer that has the order of v, with NaN as the greatest and -0 as 0.
func sortKey[T array.Number](v T, dtype DType) int64 {
	switch {
	case !dtype.IsFloat():
		return int64(v)
	case dtype == Float32 && v != v:
		return math.MaxInt32
	case v != v:
		return math.MaxInt64
	}
	size := int64(math.Float64bits(float64(v)) << 1 >> 1)
	if dtype == Float32 {
		size = int64(math.Float32bits(float32(v)) << 1 >> 1)
	}
	sign := int64(math.Float64bits(float64(v))) >> 63 // a branch would be unpredictable
	return (size ^ sign) - sign
}

// stableOrder returns the positions of the count least keys, in rising order. It changes the keys,
// and needs scratch memory twice as long as they are.
func stableOrder(keys, scratch []int64, count int) []int64 {
	const mostForInsertion, fewestForRadix = 32, 64
	if count <= mostForInsertion {
		return leastFew(keys, scratch[:count])
	}
	if len(keys) >= fewestForRadix {
		if least, greatest := slices.Min(keys), slices.Max(keys); uint64(greatest-least) < math.MaxInt {
			for i := range keys {
				keys[i] -= least
			}
			return sortedOrder(keys, int(greatest-least)+1, scratch)[:count]
		}
	}
	order := scratch[:len(keys)]
	for i := range order {
		order[i] = int64(i)
	}
	slices.SortFunc(order, func(i, j int64) int { return cmp.Or(cmp.Compare(keys[i], keys[j]), cmp.Compare(i, j)) })
	return order[:count]
}

// leastFew fills order by insertion. Once that is full, most keys take one comparison.
func leastFew(keys, order []int64) []int64 {
	for i, key := range keys {
		at := min(i, len(order))
		for ; at > 0 && keys[order[at-1]] > key; at-- {
			if at < len(order) {
				order[at] = order[at-1]
			}
		}
		if at < len(order) {
			order[at] = int64(i)
		}
	}
	return order
}

// sortOnlyFirst joins an ArgSort and a Slice from its start, as in a top k, so that only those places are sorted.
func sortOnlyFirst(e *graph.Editor, n *graph.Node) []*graph.Value {
	slice, isSlice := n.Op.(sliceOp)
	p := e.Sole(n.In[0])
	if !isSlice || slice.Start != 0 || p == nil {
		return nil
	}
	if sort, is := p.Op.(argSortOp); is && (sort.Axis-slice.Axis)%len(p.In[0].Content.Shape) == 0 {
		return e.Replace(n, firstSortedOp{sort, slice}, p.In[0])
	}
	return nil
}

// firstSortedOp gives the first places of argSortOp.
type firstSortedOp struct {
	argSortOp
	first sliceOp
}

func (firstSortedOp) Name() string { return "ArgSort+Slice" }

func (o firstSortedOp) Infer(in []Spec) ([]Spec, error) {
	return o.first.Infer([]Spec{{DType: Int64, Shape: in[0].Shape}})
}
