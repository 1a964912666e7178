// Package eager has tensors, the ops on them, variables, and traced functions.
//
// A [Tensor] is an immutable, row-major value. A [Context] runs ops, each of which
// is a method:
//
//	c := eager.NewContext()
//	x := eager.FromSlice([]float32{1, 2, 3, 4}, 2, 2)
//	y, err := eager.ToSlice[float32](c.Relu(c.MatMul(x, x)))
//
// Errors travel in tensors. An op on bad input returns a tensor whose Err names the
// op, its inputs and the caller's line; later ops pass it on, and whatever leaves
// the graph returns it. Shapes broadcast as in NumPy, and dtypes never convert
// unless asked to.
//
// A [Variable] is the only mutable state, and [Context.Transaction] changes several
// together or not at all. A [Function] traces its body once per signature and then
// runs a compiled plan, which fuses ops and allocates nothing but its outputs. Eager
// loops get the same reuse of memory from [Context.Scope].
//
// An [Op] of your own works under tapes, traces and fan-out once it is passed to
// [Context.Apply]. That call, with Read and Assign, is the one seam that a [Layer]
// such as a tape intercepts.
//
// A Context belongs to one goroutine at a time. Tensors, variables and functions
// are safe to share.
package eager
