// Package tape differentiates code that computes with an [eager.Context].
//
// [Gradient] is the way in: it runs a closure, and returns the loss and its gradient
// for each variable.
//
//	loss, grads, err := tape.Gradient(c, []*eager.Variable{w}, func(c *eager.Context) *eager.Tensor {
//		return c.Mean(c.Square(c.Mul(c.Read(w), x)))
//	})
//
// A [Tape] also watches tensors, takes several targets, and can be used more than
// once. [JVP] is forward mode. Derivatives are computed with ops, so the two modes
// nest in any order, and work inside and around a traced function.
//
// [Custom] gives a block a gradient of your own, [Recompute] trades a block's memory
// for time, and [Check] compares derivatives with finite differences.
//
// On a parallel device a gradient has its source's placement, and is the true
// derivative: that of a shared variable is already summed over the devices.
package tape
