package loop

import (
	"math"

	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/op"
)

// Operands holds a run of each input of an elementwise op. A run has the length
// of the output's, or length 1.
type Operands [3]array.Array

// Part returns the elements of a that are in the range of env.
func Part(env *op.Env, a array.Array) array.Array {
	lo, hi := op.Range(env)
	return array.Flat(a, lo, hi)
}

// Map broadcasts up to three inputs to the output, and calls f on run after run.
// It uses no shape unless an input has neither the output's size nor size 1.
func Map(env *op.Env, in []array.Array, out array.Array, f func(dst array.Array, x Operands)) {
	lo, hi := op.Range(env)
	if lo == hi {
		return
	}
	var x Operands
	n, varies := array.Len(out), false
	for i := range in {
		switch array.Len(in[i]) {
		case n:
			x[i], varies = array.Flat(in[i], lo, hi), true
		case 1:
			x[i] = in[i]
		default:
			mapBroadcast(env, in, out, f)
			return
		}
	}
	if varies {
		f(array.Flat(out, lo, hi), x)
		return
	}
	f(array.Flat(out, lo, lo+1), x)
	repeat(array.Bytes(array.Flat(out, lo, hi)), out.DType.Size())
}

// worthACall is the length from which a run is not joined with its neighbours.
const worthACall = 96

// broadcastViews sets a view for each input, and returns the longest stretch of the
// output in which none of them jumps.
func broadcastViews(views []View, in []array.Array, shape []int) (run int) {
	run = math.MaxInt
	for i := range in {
		views[i].Broadcast(in[i].Shape, shape)
		size, _ := views[i].axis(0)
		run = min(run, size)
	}
	return run
}

// span returns the elements of a broadcast input that a run of n from first reads.
func (v *View) span(first, n int) (lo, hi int) {
	lo = v.offset(first)
	return lo, lo + 1 + (n-1)*v.stride[0]
}

func mapBroadcast(env *op.Env, in []array.Array, out array.Array, f func(dst array.Array, x Operands)) {
	var views [len(Operands{})]View
	run := broadcastViews(views[:], in, out.Shape)
	if run < worthACall {
		mapExpanded(env, in, out, views[:], run, f)
		return
	}
	var x Operands
	for lo, hi := op.Range(env); lo < hi; {
		n := min(run-lo%run, hi-lo)
		for i := range in {
			from, to := views[i].span(lo, n)
			x[i] = array.Flat(in[i], from, to)
		}
		f(array.Flat(out, lo, lo+n), x)
		lo += n
	}
}

// mapExpanded joins short runs, by writing out the broadcast inputs in blocks
// that stay in the L1 cache.
func mapExpanded(
	env *op.Env, in []array.Array, out array.Array, views []View, run int, f func(dst array.Array, x Operands),
) {
	const most, blockBytes = 2048, 2048 * 8
	scratch, block := op.Scratch(env, len(in)*blockBytes), most/run*run
	var x Operands
	first, hi := op.Range(env)
	for lo := first; lo < hi; lo += block {
		n := min(block, hi-lo)
		for i := range in {
			switch size := array.Len(in[i]); {
			case size == array.Len(out):
				x[i] = array.Flat(in[i], lo, lo+n)
			case size == 1:
				x[i] = in[i]
			case lo > first && views[i].repeatsRow(run, lo-block, lo+n):
				x[i] = array.Flat(x[i], 0, n) // it is as in the last block
			default:
				x[i] = array.Run(scratch[i*blockBytes:], in[i].DType, n)
				views[i].Copy(env.Kernels, x[i], in[i], lo)
			}
		}
		f(array.Flat(out, lo, lo+n), x)
	}
}

// repeatsRow reports whether v reads one row of run elements again and again, from lo to hi-1.
func (v *View) repeatsRow(run, lo, hi int) bool {
	times, stride := v.axis(1)
	return v.size[0] == run && stride == 0 && lo/(run*times) == (hi-1)/(run*times)
}

// elements returns a's memory as Ts, which have the size of its dtype.
func elements[T array.Number | uint32 | uint64](a array.Array) []T {
	return array.SliceOf[T](array.Bytes(a))
}

// step returns the mask that turns an index into the output's run into one into x.
func step[T any](x []T) int {
	if len(x) == 1 {
		return 0
	}
	return -1
}
