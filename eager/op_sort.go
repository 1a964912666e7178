package eager

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/graph"
	"github.com/pdev/pdev/internal/runtime/op"
)

// ArgSort returns, as int64, the places along the axis that put x in order. Equal
// elements keep their order, and NaN is the greatest.
func (c *Context) ArgSort(x *Tensor, axis int, descending bool) *Tensor {
	return c.apply(argSortOp{axis, descending}, x)
}

// TopK returns the k greatest elements along the axis in falling order, or else the k least in rising
// order, and their places as int64. Ties and NaN are as in [Context.ArgSort].
func (c *Context) TopK(x *Tensor, axis, k int, greatest bool) (values, indices *Tensor) {
	indices = c.apply(topKOp{argSortOp{axis, greatest}, k}, x)
	return c.TakeAlong(x, indices, axis), indices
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

func (o argSortOp) Along(in, out []Spec, input, axis int) (op.Along, bool) {
	return besideAxis(o.Axis, in, out, input, axis)
}

// Work counts the lines along the axis.
func (o argSortOp) Work(in, out []Spec) op.Work {
	outer, _, inner := array.Around(in[0].Shape, o.Axis)
	return op.Work{Units: outer * inner, Cost: (in[0].Size() + 7*out[0].Size()) * costScalar, InOrder: true}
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
		var order []int64
		if l := (sortLine[T]{x[min(first, len(x)):], n, inner, in.DType, o.Descending}); kept <= mostForInsertion {
			order = l.firstFew(keys[:kept], scratch[n:][:kept])
		} else {
			for i := range keys {
				keys[i] = l.key(i)
			}
			order = stableOrder(keys, scratch[n:], kept)
		}
		first = line/inner*kept*inner + line%inner
		for i, place := range order {
			dst[first+i*inner] = place
		}
	}
}

const mostForInsertion = 32

// sortLine is n elements that lie a stride apart.
type sortLine[T array.Number] struct {
	x          []T
	n, stride  int
	dtype      DType
	descending bool
}

// key rises in the order that is wanted.
func (l *sortLine[T]) key(i int) int64 {
	if l.descending {
		return ^sortKey(l.x[i*l.stride], l.dtype)
	}
	return sortKey(l.x[i*l.stride], l.dtype)
}

// firstFew fills order, and its keys, by insertion. Once that is full, most elements take one comparison.
func (l *sortLine[T]) firstFew(keys, order []int64) []int64 {
	last := len(order) - 1
	for i := 0; i < l.n && last >= 0; i++ {
		if i > last {
			i = skipBehind(l.x, l.x[int(order[last])*l.stride], i, l.n, l.stride, l.descending)
		}
		if i == l.n {
			break
		}
		key, at := l.key(i), min(i, last)
		if i > last && key >= keys[last] {
			continue
		}
		for ; at > 0 && keys[at-1] > key; at-- {
			keys[at], order[at] = keys[at-1], order[at-1]
		}
		keys[at], order[at] = key, int64(i)
	}
	return order
}

// skipBehind returns the first place from i on whose element may come before the bar, or n.
//
//go:noinline
func skipBehind[T array.Number](x []T, bar T, i, n, stride int, descending bool) int {
	if descending {
		for at := i * stride; i < n && x[at] <= bar; at += stride {
			i++
		}
		return i
	}
	for at := i * stride; i < n && x[at] >= bar; at += stride {
		i++
	}
	return i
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
	const fewestForRadix = 64
	order := scratch[:len(keys)]
	if count <= len(keys)/16 {
		order = leastMany(keys, scratch[:count])
	} else if len(keys) >= fewestForRadix {
		if least, greatest := slices.Min(keys), slices.Max(keys); uint64(greatest-least) < math.MaxInt {
			for i := range keys {
				keys[i] -= least
			}
			return sortedOrder(keys, int(greatest-least)+1, scratch)[:count]
		}
	}
	for i := 0; len(order) == len(keys) && i < len(order); i++ {
		order[i] = int64(i)
	}
	slices.SortFunc(order, func(i, j int64) int { return cmp.Or(cmp.Compare(keys[i], keys[j]), cmp.Compare(i, j)) })
	return order[:count]
}

// leastMany fills a heap with the positions of the least keys. Its top is the last of them in order.
func leastMany(keys, heap []int64) []int64 {
	after := func(i, j int64) bool { return keys[i] > keys[j] || keys[i] == keys[j] && i > j }
	sink := func(at int, position int64) {
		for child := 2*at + 1; child < len(heap); at, child = child, 2*child+1 {
			if child+1 < len(heap) && after(heap[child+1], heap[child]) {
				child++
			}
			if !after(heap[child], position) {
				break
			}
			heap[at] = heap[child]
		}
		heap[at] = position
	}
	for at := len(heap) - 1; at >= 0; at-- {
		sink(at, int64(at))
	}
	for i, bar := len(heap), keys[heap[0]]; i < len(keys); i++ {
		if keys[i] < bar {
			sink(0, int64(i))
			bar = keys[heap[0]]
		}
	}
	return heap
}

// sortOnlyFirst joins an ArgSort and a Slice from its start, as in a top k, so that only those places are sorted.
func sortOnlyFirst(e *graph.Editor, n *graph.Node) []*graph.Value {
	slice, isSlice := n.Op.(sliceOp)
	p := e.Sole(n.In[0])
	if !isSlice || slice.Start != 0 || p == nil {
		return nil
	}
	if sort, is := p.Op.(argSortOp); is && (sort.Axis-slice.Axis)%len(p.In[0].Content.Shape) == 0 {
		return e.Replace(n, topKOp{sort, slice.End}, p.In[0])
	}
	return nil
}

// topKOp gives the first places of argSortOp.
type topKOp struct {
	argSortOp
	K int `json:"k"`
}

var _ = register(topKOp{})

func (topKOp) Name() string { return "TopK" }

func (o topKOp) Infer(in []Spec) ([]Spec, error) {
	axis, err := inferAxis(in, 1, numberTypes, o.Axis)
	if err != nil {
		return nil, err
	}
	if n := in[0].Shape[axis]; o.K < 0 || n >= 0 && o.K > n {
		return nil, fmt.Errorf("%w: k is %d, and axis %d has %d elements", ErrValue, o.K, axis, n)
	}
	return []Spec{{DType: Int64, Shape: array.WithDim(in[0].Shape, axis, o.K)}}, nil
}
