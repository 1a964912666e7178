package eager

import (
	"fmt"
	"slices"
)

// Composite takes the steps forward and back in plain ops, for forward mode and for higher
// derivatives. It starts from the inputs of the recurrentOp, since what that saved is constant.
func (o recurrentGradOp) Composite(c *Context, in []*Tensor) []*Tensor {
	dOutputs, grads, inputs := in[2], slices.Clone(in[3:o.firstInput()]), in[o.firstInput():]
	x, weight, state := inputs[0], inputs[1], inputs[2:2+o.states()]
	time, width := x.Shape()[1], weight.Shape()[1]
	switch {
	case time == 0:
		return slices.Concat([]*Tensor{c.ZerosLike(x)}, grads)
	case time < 0 || width < 0:
		failure := c.refuse(o.Name(), fmt.Errorf("%w: its derivatives need one time on all devices", ErrShape), x)
		return slices.Repeat([]*Tensor{failure}, 1+o.states())
	}
	at := func(t *Tensor, place int) *Tensor { return c.Squeeze(c.Slice(t, 1, place, place+1), 1) }
	// unlessPadding keeps the old values in the sequences that have ended before a place.
	unlessPadding := func(place int, next, old []*Tensor) []*Tensor {
		if len(inputs) > 2+o.states() {
			present := c.ExpandDims(c.Greater(inputs[len(inputs)-1], Scalar(int64(place))), 1)
			for i := range next {
				next[i] = c.Where(present, next[i], old[i])
			}
		}
		return next
	}
	steps := [...]cellStep{
		lstmCell: lstmStep, gruCell: gruStep,
		tanhCell: plainStep(c.Tanh, c.tanhGrad), reluCell: plainStep(c.Relu, c.reluGrad),
	}
	places, runs := make([]int, time), slices.Repeat([]int{width}, o.gateRuns())
	backs, made := make([]stepBack, time), o.weightRuns()*width
	for i := range places {
		places[i] = i
		if o.Reverse {
			places[i] = time - 1 - i
		}
		sums := c.Add(at(x, places[i]), c.Pad(c.MatMulT(state[0], weight, false, true), 1, 0, len(runs)*width-made))
		next, back := steps[o.cell](c, c.Split(sums, 1, runs...), state)
		state, backs[i] = unlessPadding(places[i], next, state), back
	}
	dx := make([]*Tensor, time)
	for i, place := range slices.Backward(places) {
		dGates, dState := backs[i](slices.Concat([]*Tensor{c.Add(grads[0], at(dOutputs, place))}, grads[1:]))
		dx[place] = unlessPadding(place, []*Tensor{c.Concat(1, dGates...)}, []*Tensor{constantLike(x, 0)})[0]
		dState[0] = c.sumOf(dState[0], c.MatMul(c.Slice(dx[place], 1, 0, made), weight))
		grads = unlessPadding(place, dState, grads)
	}
	return slices.Concat([]*Tensor{c.Stack(1, dx...)}, grads)
}

// stepBack maps the gradients of a step's state to those of its gates' sums, and to those of
// the state before it, apart from what passes through the weight.
type stepBack func(dNext []*Tensor) (dGates, dState []*Tensor)

// cellStep gives the next state, from the sums of each gate.
type cellStep func(c *Context, sums, state []*Tensor) ([]*Tensor, stepBack)

func plainStep(activate func(x *Tensor) *Tensor, chain func(g, y *Tensor) *Tensor) cellStep {
	return func(_ *Context, sums, _ []*Tensor) ([]*Tensor, stepBack) {
		h := activate(sums[0])
		return []*Tensor{h}, func(dNext []*Tensor) (dGates, dState []*Tensor) {
			return []*Tensor{chain(dNext[0], h)}, []*Tensor{nil}
		}
	}
}

func lstmStep(c *Context, sums, state []*Tensor) ([]*Tensor, stepBack) {
	in, forget, candidate, out := c.Sigmoid(sums[0]), c.Sigmoid(sums[1]), c.Tanh(sums[2]), c.Sigmoid(sums[3])
	cell := c.Add(c.Mul(forget, state[1]), c.Mul(in, candidate))
	squashed := c.Tanh(cell)
	return []*Tensor{c.Mul(out, squashed), cell}, func(dNext []*Tensor) (dGates, dState []*Tensor) {
		dCell := c.Add(dNext[1], c.tanhGrad(c.Mul(dNext[0], out), squashed))
		return []*Tensor{
			c.sigmoidGrad(c.Mul(dCell, candidate), in), c.sigmoidGrad(c.Mul(dCell, state[1]), forget),
			c.tanhGrad(c.Mul(dCell, in), candidate), c.sigmoidGrad(c.Mul(dNext[0], squashed), out),
		}, []*Tensor{nil, c.Mul(dCell, forget)}
	}
}

func gruStep(c *Context, sums, state []*Tensor) ([]*Tensor, stepBack) {
	reset, update := c.Sigmoid(sums[0]), c.Sigmoid(sums[1])
	candidate := c.Tanh(c.Add(sums[3], c.Mul(reset, sums[2])))
	gap := c.Sub(state[0], candidate)
	return []*Tensor{c.Add(candidate, c.Mul(update, gap))}, func(dNext []*Tensor) (dGates, dState []*Tensor) {
		kept := c.Mul(dNext[0], update)
		dSum := c.tanhGrad(c.Sub(dNext[0], kept), candidate)
		return []*Tensor{
			c.sigmoidGrad(c.Mul(dSum, sums[2]), reset),
			c.sigmoidGrad(c.Mul(dNext[0], gap), update),
			c.Mul(dSum, reset),
			dSum,
		}, []*Tensor{kept}
	}
}
