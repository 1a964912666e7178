package eager

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/graph"
	"github.com/pdev/pdev/internal/runtime/op"
)

// RecurrentOptions say which steps [Context.LSTM], [Context.GRU] and [Context.RNN] take.
type RecurrentOptions struct {
	// Lengths, if set, has an integer from 0 to the time for each sequence. The later
	// steps are padding: they leave the state as it is, and their outputs are zeros.
	Lengths *Tensor
	// Reverse goes from each sequence's last step to its first.
	Reverse bool
}

// LSTM runs a long short-term memory from the state h and cell, both [batch, width].
// x [batch, time, 4·width] is what the input and the biases add to the gates, and the
// weight [4·width, width] makes what h adds. The gates are in PyTorch's order: input,
// forget, candidate, output. It returns each step's h, as [batch, time, width], and the last state.
func (c *Context) LSTM(x, weight, h, cell *Tensor, o RecurrentOptions) (outputs, lastH, lastCell *Tensor) {
	out := c.recur(recurrence{Reverse: o.Reverse}, o.Lengths, x, weight, h, cell)
	return out[0], out[1], out[2]
}

// GRU is [Context.LSTM] for a gated recurrent unit, whose x is [batch, time, 3·width], for
// the reset gate, the update gate and the candidate. The bias [3·width] is added to what
// the weight makes of h, and may be nil.
func (c *Context) GRU(x, weight, bias, h *Tensor, o RecurrentOptions) (outputs, lastH *Tensor) {
	if err := firstError([]*Tensor{x, weight, cmp.Or(bias, h), h}); err != nil {
		return Fail(err), Fail(err)
	}
	if weight.Rank() != 2 || x.Rank() != 3 || !array.Compatible(x.Shape()[2:], []int{3 * weight.Shape()[1]}) ||
		bias != nil && !slices.Equal(bias.Shape(), weight.Shape()[:1]) {
		err := fmt.Errorf("%w: x must be [batch, time, 3·width], the weight [3·width, width] and any bias [3·width]",
			ErrShape)
		failure := c.refuse("GRU", err, x, weight, h)
		return failure, failure
	}
	// The reset gate scales what h adds to the candidate, so that term gets a run of its own.
	width := weight.Shape()[1]
	parts := c.Split(x, 2, 2*width, width)
	hidden := c.ZerosLike(parts[1])
	if bias != nil {
		biases := c.Split(bias, 0, 2*width, width)
		parts[0], hidden = c.Add(parts[0], biases[0]), c.BroadcastLike(biases[1], parts[1])
	}
	gates := c.Concat(2, parts[0], hidden, parts[1])
	out := c.recur(recurrence{Reverse: o.Reverse, cell: gruCell}, o.Lengths, gates, weight, h)
	return out[0], out[1]
}

// RNN is [Context.LSTM] for Elman's plain cell, whose x is [batch, time, width]. Each h is the tanh, or with
// relu the ReLU, of x plus what the weight [width, width] makes of the h before.
func (c *Context) RNN(x, weight, h *Tensor, relu bool, o RecurrentOptions) (outputs, lastH *Tensor) {
	r := recurrence{Reverse: o.Reverse, cell: tanhCell}
	if relu {
		r.cell = reluCell
	}
	out := c.recur(r, o.Lengths, x, weight, h)
	return out[0], out[1]
}

func (c *Context) recur(r recurrence, lengths *Tensor, in ...*Tensor) []*Tensor {
	if lengths != nil {
		if lengths.DType().IsInteger() {
			lengths = c.Cast(lengths, Int64)
		}
		in = append(in, lengths)
	}
	return c.applyMany(recurrentOp{r}, 1+2*r.states(), in...)
}

var _ = func() struct{} {
	for cell := range cellKind(len(cellKinds)) {
		register(recurrentOp{recurrence{cell: cell}}, recurrentGradOp{recurrence{cell: cell}})
	}
	return struct{}{}
}()

type cellKind uint8

const (
	lstmCell cellKind = iota
	gruCell
	tanhCell
	reluCell
)

// A step's gates are runs of numbers, each as long as the state. The weight makes the first of them.
var cellKinds = [...]struct {
	name                         string
	states, gateRuns, weightRuns int
}{
	lstmCell: {"LSTM", 2, 4, 4}, gruCell: {"GRU", 1, 4, 3}, tanhCell: {"RNN", 1, 1, 1}, reluCell: {"ReluRNN", 1, 1, 1},
}

// recurrence is what the recurrent ops and their gradients share. One op takes all the
// steps, and its units are the sequences, so that no core waits for another between steps.
type recurrence struct {
	Reverse bool `json:"reverse"`
	cell    cellKind
}

func (r recurrence) kind() string    { return cellKinds[r.cell].name }
func (r recurrence) states() int     { return cellKinds[r.cell].states }
func (r recurrence) gateRuns() int   { return cellKinds[r.cell].gateRuns }
func (r recurrence) weightRuns() int { return cellKinds[r.cell].weightRuns }

// results checks (x, weight, the state, perhaps lengths), and describes each step's h and the last state.
func (r recurrence) results(in []Spec) ([]Spec, error) {
	floats := 2 + r.states()
	if len(in) == floats+1 {
		if in[floats].DType != Int64 {
			return nil, fmt.Errorf("%w: the lengths must be integers, not %v", ErrDType, in[floats].DType)
		}
	} else if len(in) != floats {
		return nil, fmt.Errorf("%w: it takes %d inputs and perhaps lengths, not %d", ErrShape, floats, len(in))
	}
	if err := floatTypes.checkAll(in[:floats], floats); err != nil {
		return nil, err
	}
	x, weight := in[0].Shape, in[1].Shape
	times := func(runs int) int { return max(runs*weight[1], array.Unknown) }
	if len(x) != 3 || len(weight) != 2 ||
		!array.Compatible([]int{x[2], weight[0]}, []int{times(r.gateRuns()), times(r.weightRuns())}) {
		return nil, fmt.Errorf("%w: x must be [batch, time, %[2]d·width] and the weight [%[2]d·width, width]",
			ErrShape, r.weightRuns())
	}
	state := Spec{DType: in[0].DType, Shape: []int{x[0], weight[1]}}
	for _, s := range in[2:floats] {
		if !array.Compatible(s.Shape, state.Shape) {
			return nil, fmt.Errorf("%w: the state must be %v, not %v", ErrShape, state.Shape, s.Shape)
		}
	}
	if len(in) > floats && !array.Compatible(in[floats].Shape, x[:1]) {
		return nil, fmt.Errorf("%w: the lengths must be %v, not %v", ErrShape, x[:1], in[floats].Shape)
	}
	return []Spec{{DType: state.DType, Shape: []int{x[0], x[1], weight[1]}}, state, state}[:1+r.states()], nil
}

func (r recurrence) work(gates, weight Spec) op.Work {
	return op.Work{Units: gates.Shape[0], Cost: gates.Size() * (2*costExp + weight.Shape[1]/6), InOrder: true}
}

// eachSequence is the rule of an op whose tensors all begin with the batch, apart from a weight.
func eachSequence(in, out []Spec, input, axis, weight int) (op.Along, bool) {
	a, ok := op.SameAxis(in, out, input, axis, weight)
	return a, ok && axis == 0
}

// recurrentOp takes (x, weight, the state, perhaps lengths). It gives each step's h and the last
// state, and then for its gradient alone each step's activated gates and, for an LSTM, its cell.
type recurrentOp struct{ recurrence }

func (o recurrentOp) Name() string              { return o.kind() }
func (recurrentOp) Traits() op.Traits           { return op.Traits{Fallible: true} }
func (o recurrentOp) Work(in, _ []Spec) op.Work { return o.work(in[0], in[1]) }

func (recurrentOp) Along(in, out []Spec, input, axis int) (op.Along, bool) {
	return eachSequence(in, out, input, axis, 1)
}

func (o recurrentOp) Infer(in []Spec) ([]Spec, error) {
	out, err := o.results(in)
	if err != nil {
		return nil, err
	}
	return append(out, []Spec{in[0], out[0]}[:o.states()]...), nil
}

func (o recurrentOp) Eval(env *Env, in, out []Buffer) error {
	return array.ByFloat(out[0].DType, evalRecurrent[float32], evalRecurrent[float64])(o.recurrence, env, in, out)
}

func (o recurrentOp) VJP(c *Context, a Application, upstream []*Tensor) []*Tensor {
	results, trail := 1+o.states(), a.Out[len(a.Out)-1]
	if o.cell != lstmCell {
		trail = a.Out[0]
	}
	saved := []*Tensor{c.StopGradient(a.Out[results]), c.StopGradient(trail)}
	out := c.applyMany(recurrentGradOp(o), results, slices.Concat(saved, upstream[:results], a.In)...)
	grads := slices.Insert(out, 1, nil)
	if a.Needed[1] {
		// One product serves all steps.
		dGates, width := out[0], a.In[1].Shape()[1]
		if o.cell == gruCell {
			dGates = c.Slice(dGates, 2, 0, o.weightRuns()*width)
		}
		dMade := c.Reshape(dGates, -1, o.weightRuns()*width)
		grads[1] = c.MatMulT(dMade, c.Reshape(o.before(c, a), -1, width), true, false)
	}
	return neededOnly(a, grads)
}

// before returns the h that each step began with.
func (o recurrentOp) before(c *Context, a Application) *Tensor {
	outputs, first := a.Out[0], c.ExpandDims(a.In[2], 1)
	if !o.Reverse {
		return c.Split(c.Concat(1, first, outputs), 1, -1, 1)[0]
	}
	shifted := c.Split(c.Concat(1, outputs, first), 1, 1, -1)[1]
	if len(a.In) == 2+o.states() {
		return shifted
	}
	taken := c.CumSum(c.BroadcastLike(Scalar[int64](1), c.Slice(outputs, 2, 0, 1)), 1)
	return c.Where(c.Equal(taken, c.Reshape(a.In[len(a.In)-1], -1, 1, 1)), first, shifted)
}

// recurrentGradOp takes the activated gates, the trail (each step's cell, or else its h), the
// gradients of each step's h and of the last state, and then the inputs of the recurrentOp.
// It gives the gradients of x and of the first state.
type recurrentGradOp struct{ recurrence }

func (o recurrentGradOp) Name() string { return o.kind() + "Grad" }

// firstInput is where the inputs of the recurrentOp begin.
func (o recurrentGradOp) firstInput() int { return 3 + o.states() }

func (recurrentGradOp) Traits() op.Traits { return op.Traits{Fallible: true} }

// releaseRecurrentInput lets a plan reuse the memory of x after the forward pass. Only the
// composite form reads its elements, and Eval finds its shape in the gates as well.
func releaseRecurrentInput(e *graph.Editor, n *graph.Node) []*graph.Value {
	in, x := slices.Clone(n.In), n.Op.(recurrentGradOp).firstInput()
	if in[x] == in[0] {
		return nil
	}
	in[x] = in[0]
	return e.Replace(n, n.Op, in...)
}

func (o recurrentGradOp) Work(in, _ []Spec) op.Work { return o.work(in[0], in[o.firstInput()+1]) }

func (o recurrentGradOp) Along(in, out []Spec, input, axis int) (op.Along, bool) {
	return eachSequence(in, out, input, axis, o.firstInput()+1)
}

func (o recurrentGradOp) Infer(in []Spec) ([]Spec, error) {
	first := min(o.firstInput(), len(in))
	results, err := o.results(in[first:])
	if err != nil {
		return nil, err
	}
	for i, want := range slices.Concat(in[first:first+1], results[:1], results) {
		if err := checkUpstream(in[i], want); err != nil {
			return nil, err
		}
	}
	return slices.Concat(in[first:first+1], results[1:]), floatTypes.checkAll(in[:first+1], first+1)
}

func (o recurrentGradOp) Eval(env *Env, in, out []Buffer) error {
	return array.ByFloat(out[0].DType, evalRecurrentGrad[float32], evalRecurrentGrad[float64])(o, env, in, out)
}
