package eager

import (
	"math"
	"math/bits"
	"slices"

	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/loop"
	"github.com/pdev/pdev/internal/runtime/op"
)

// The ops of sparse tables, which only rewrite_sparse.go makes. A list of rows is sorted, has
// no row twice, and is padded to its length with the number of rows in the table. The values
// of the padding are the table's fill.

// rewritten is embedded by an op that only a rewrite makes. The rewrite gives the types of its outputs.
type rewritten struct{}

func (rewritten) Infer([]Spec) ([]Spec, error) { return nil, nil }

// uniqueOp maps indices to the list of their rows, and to the place of each in that list.
type uniqueOp struct {
	rewritten
	label  string // the op that a bad index is blamed on
	rows   int
	padded bool // the indices are lists of rows themselves
}

func (o uniqueOp) Name() string    { return o.label }
func (uniqueOp) Traits() op.Traits { return op.Traits{Fallible: true} }

func (uniqueOp) Work(in, _ []Spec) op.Work {
	return op.Work{Units: 1, Cost: 8 * costScalar * in[0].Size()}
}

func (o uniqueOp) Eval(env *Env, in, out []Buffer) error {
	limit := o.rows
	if o.padded {
		limit++
	}
	indices, err := loop.Indices(env, in[0], 0, 0, array.Len(in[0]), limit)
	if err != nil {
		return err
	}
	rows, places := Data[int64](out[0]), Data[int64](out[1])
	inner, _ := op.Inner(env, 0)
	count := 0
	for _, i := range sortedOrder(indices, limit, op.ScratchOf[int64](inner, 2*len(indices))) {
		if count == 0 || rows[count-1] != indices[i] {
			rows[count] = indices[i]
			count++
		}
		places[i] = int64(count - 1)
	}
	for i := range rows[count:] {
		rows[count+i] = int64(o.rows)
	}
	return nil
}

// sortedOrder returns the positions of keys below a limit, by rising key. It is a radix sort,
// several times quicker than comparing, and needs memory for the keys twice over.
func sortedOrder(keys []int64, limit int, scratch []int64) []int64 {
	const mostBits = 9
	var memory [1<<mostBits + 1]int
	digitBits := min(bits.Len(uint(len(keys))|16)-1, mostBits) // counting the digits must not outweigh the keys
	starts, mask := memory[:1<<digitBits+1], int64(1)<<digitBits-1
	order, next := scratch[:len(keys)], scratch[len(keys):]
	for i := range order {
		order[i] = int64(i)
	}
	for shift := 0; shift < bits.Len(uint(limit-1)); shift += digitBits {
		clear(starts)
		for _, key := range keys {
			starts[key>>shift&mask+1]++
		}
		for digit := range 1 << digitBits {
			starts[digit+1] += starts[digit]
		}
		for _, i := range order {
			start := &starts[keys[i]>>shift&mask]
			next[*start] = i
			*start++
		}
		order, next = next, order
	}
	return order
}

// denseOp maps (rows, values, fill) to the table.
type denseOp struct{ rewritten }

func (denseOp) Name() string               { return "Dense" }
func (denseOp) Traits() op.Traits          { return op.Traits{} }
func (denseOp) Work(_, out []Spec) op.Work { return tableWork(out[0], costAdd) }

func tableWork(table Spec, cost int) op.Work {
	return op.Work{Units: table.Shape[0], Cost: table.Size() * cost, InOrder: true}
}

func (denseOp) Eval(env *Env, in, out []Buffer) error {
	lo, hi := op.Range(env)
	writeRows(env, someRows(out[0], lo, hi), in, lo, hi)
	return nil
}

func someRows(table Buffer, lo, hi int) Buffer {
	width := array.Size(table.Shape[1:])
	return array.Flat(table, lo*width, hi*width)
}

// listed returns the range of a list's entries that lie among rows lo to hi-1.
func listed(rows []int64, lo, hi int) (first, last int) {
	first, _ = slices.BinarySearch(rows, int64(lo))
	last, _ = slices.BinarySearch(rows, int64(hi))
	return first, last
}

// writeRows fills dst with rows lo to hi-1 of the table (rows, values, fill).
func writeRows(env *Env, dst Buffer, table []Buffer, lo, hi int) {
	if array.Float(table[2], 0) == 0 {
		clear(array.Bytes(dst))
	} else {
		var v loop.View
		v.Broadcast(nil, []int{array.Len(dst)})
		v.Copy(env.Kernels, dst, table[2], 0)
	}
	rows, values := Data[int64](table[0]), array.Bytes(table[1])
	width := len(values) / len(rows)
	for i, last := listed(rows, lo, hi); i < last; i++ {
		copy(array.Bytes(dst)[(int(rows[i])-lo)*width:], values[i*width:][:width])
	}
}

// updateRowsOp is an update of so many states whose gradient is a sparse table: it takes the
// states, then (rows, values, fill), then the update's settings. It works a block of rows at a
// time, so the gradient is never dense, and only on the listed rows if the others do not change.
type updateRowsOp struct {
	update     Op
	states     int
	skipsZeros bool
}

func (o updateRowsOp) Name() string               { return o.update.Name() + "Rows" }
func (updateRowsOp) Infer([]Spec) ([]Spec, error) { return nil, nil }
func (o updateRowsOp) Traits() op.Traits          { return op.Traits{Updates: o.states} }
func (o updateRowsOp) Work(_, out []Spec) op.Work { return tableWork(out[0], o.states) }

func (o updateRowsOp) Eval(env *Env, in, out []Buffer) error {
	const blockBytes = 16 << 10 // of each tensor, so that all stay in the first caches
	table, settings := in[o.states:o.states+3], in[o.states+3:]
	width := array.ByteSize(out[0].Spec) / out[0].Shape[0]
	block := max(1, blockBytes/width)
	scratch := op.Scratch(env, (o.states+1)*block*width)
	inner, arrays := op.Inner(env, 2*o.states+1+len(settings))
	defer clear(arrays)
	operands, results := arrays[:len(arrays)-o.states], arrays[len(arrays)-o.states:]
	copy(operands[o.states+1:], settings)

	rows := Data[int64](table[0])
	lo, hi := op.Range(env)
	skips := o.skipsZeros && array.Float(table[2], 0) == 0 && !slices.ContainsFunc(settings, notFinite)
	if skips {
		for k := range out {
			if array.Address(out[k]) != array.Address(in[k]) {
				copy(array.Bytes(someRows(out[k], lo, hi)), array.Bytes(someRows(in[k], lo, hi)))
			}
		}
		lo, hi = listed(rows, lo, hi)
	}
	for ; lo < hi; lo += block {
		n := min(block, hi-lo)
		spec := Spec{DType: out[0].DType, Shape: op.ScratchShape(env, out[0].Shape, n)}
		for k := range out {
			if skips {
				operands[k] = array.In(scratch[k*block*width:], spec)
				results[k] = operands[k]
				loop.FetchRows(array.Bytes(in[k]), rows[lo:lo+n], width)
				for i, row := range rows[lo : lo+n] {
					copy(array.Bytes(operands[k])[i*width:][:width], array.Bytes(in[k])[int(row)*width:])
				}
			} else {
				operands[k] = array.In(array.Bytes(in[k])[lo*width:], spec)
				results[k] = array.In(array.Bytes(out[k])[lo*width:], spec)
			}
		}
		if skips {
			operands[o.states] = array.In(array.Bytes(table[1])[lo*width:], spec)
		} else {
			operands[o.states] = array.In(scratch, spec)
			writeRows(env, operands[o.states], table, lo, lo+n)
		}
		if err := op.EvalAll(o.update, inner, operands, results); err != nil {
			return err
		}
		for k := 0; skips && k < len(out); k++ {
			for i, row := range rows[lo : lo+n] {
				copy(array.Bytes(out[k])[int(row)*width:][:width], array.Bytes(results[k])[i*width:])
			}
		}
	}
	return nil
}

func notFinite(setting Buffer) bool {
	for i := range array.Len(setting) {
		if v := array.Float(setting, i); math.IsNaN(v) || math.IsInf(v, 0) {
			return true
		}
	}
	return false
}
