package acceptance

import (
	"fmt"
	"strings"

	"github.com/pdev/pdev/collective"
	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/parallel"
	"github.com/pdev/pdev/tape"
)

// batch stands in a shape for the rows of the batch, which change from call to call.
const batch = -1

// program is a random training step whose result does not depend on the device count.
// Value 0 is its input, and instruction i computes value i+1.
type program struct {
	dtype     eager.DType
	columns   int
	calls     []call
	variables []value

	instructions []instruction
	lossTerms    []int // values
	updates      []update
	outputs      []int // values
	returnsGrads bool
	scoped       bool // calls reuse one another's memory
}

// value is what the generator knows of a tensor.
type value struct {
	shape   []int
	sharded bool
	bound   float64 // on its elements, roughly
}

type call struct {
	rows     int
	snapshot bool // read the variables afterwards, so that the next call cannot overwrite them
}

type compute = func(c *eager.Context, m *machine, in []*tensor) *tensor

type instruction struct {
	text string
	args []int
	run  compute
}

// update follows the backward pass, and may add outputs.
type update struct {
	text string
	run  func(c *eager.Context, m *machine, values, grads []*tensor) ([]*tensor, error)
}

func (p *program) String() string {
	var text strings.Builder
	fmt.Fprintf(&text, "%v input of %d columns, calls %v, variables %v\n", p.dtype, p.columns, p.calls, p.variables)
	for i, ins := range p.instructions {
		fmt.Fprintf(&text, "  %d = %s %v\n", i+1, ins.text, ins.args)
	}
	fmt.Fprintf(&text, "  loss of %v\n", p.lossTerms)
	for _, u := range p.updates {
		fmt.Fprintf(&text, "  %s\n", u.text)
	}
	fmt.Fprintf(&text, "  return %v, gradients %v, scoped %v", p.outputs, p.returnsGrads, p.scoped)
	return text.String()
}

// machine is a program's state on one task.
type machine struct {
	*program
	weights, moments, squares []*eager.Variable
	key, steps                *eager.Variable
	total                     *eager.Variable         // per device
	functions                 map[int]*eager.Function // by instruction
}

func newMachine(c *eager.Context, p *program) *machine {
	m := &machine{program: p, functions: map[int]*eager.Function{}}
	for i, v := range p.variables {
		zeros := noise(0, p.dtype, 0, v.shape...)
		m.weights = append(m.weights,
			eager.NewVariable(fmt.Sprint("w", i), noise(uint64(i), p.dtype, v.bound, v.shape...)))
		m.moments = append(m.moments, eager.NewVariable("m", zeros))
		m.squares = append(m.squares, eager.NewVariable("v", zeros))
	}
	m.key = eager.NewVariable("key", eager.FromSlice([]int64{5, 0}))
	m.steps = eager.NewVariable("steps", eager.Scalar[int64](1))
	m.total = eager.NewVariable("total", parallel.Replicate(c, noise(0, p.dtype, 0, p.columns)))
	return m
}

func (m *machine) input(call int) *tensor {
	return noise(uint64(1000+call), m.dtype, 1, m.calls[call].rows, m.columns)
}

// loss also returns every value.
func (m *machine) loss(c *eager.Context, x *tensor) (loss *tensor, values []*tensor) {
	values = list(x)
	for _, ins := range m.instructions {
		values = append(values, ins.run(c, m, pick(values, ins.args)))
	}
	loss = c.Mean(c.Square(c.Read(m.weights[0]))) // weight decay, and a path for certain
	for _, term := range pick(values, m.lossTerms) {
		loss = c.Add(loss, parallel.Mean(c, c.Sin(term)))
	}
	return loss, values
}

func (m *machine) step(c *eager.Context, in []*tensor) ([]*tensor, error) {
	var values []*tensor
	loss, grads, err := tape.Gradient(c, m.weights, func(c *eager.Context) (loss *tensor) {
		loss, values = m.loss(c, in[0])
		return loss
	})
	if err != nil {
		return nil, err
	}
	out := append(pick(values, m.outputs), loss)
	for _, u := range m.updates {
		more, err := u.run(c, m, values, grads)
		if err != nil {
			return nil, err
		}
		out = append(out, more...)
	}
	for _, g := range grads {
		if g != nil && m.returnsGrads {
			out = append(out, g)
		}
	}
	return out, c.Assign(m.steps, c.Add(c.Read(m.steps), eager.Scalar[int64](1)))
}

// observe makes the program's calls. It looks at their results only at the end, so
// that it notices if a later call has changed them.
func (p *program) observe(c *eager.Context, run mode) ([][]float64, error) {
	m := newMachine(c, p)
	step := run(m.step)
	if p.scoped {
		step = inScope(step)
	}
	var seen []*tensor
	for i, call := range p.calls {
		x := m.input(i)
		out, err := step(c, list(parallel.Shard(c, x)))
		if err != nil {
			return nil, fmt.Errorf("call %d: %w", i, err)
		}
		seen = append(append(seen, out...), x)
		if call.snapshot || i == len(p.calls)-1 {
			seen = append(seen, parallel.AllReduce(c, c.Read(m.total), collective.Sum))
			for k := range m.weights {
				seen = append(seen, c.Read(m.weights[k]), c.Read(m.moments[k]), c.Read(m.squares[k]))
			}
		}
	}
	results := make([][]float64, len(seen))
	for i, x := range seen {
		var err error
		results[i], err = floats(c, x)
		if err != nil {
			return nil, err
		}
	}
	return results, nil
}

func inScope(step body) body {
	return func(c *eager.Context, in []*tensor) (out []*tensor, err error) {
		err = c.Scope(func() error {
			out, err = step(c, in)
			for _, y := range out {
				c.Keep(y)
			}
			return err
		})
		return out, err
	}
}

func pick[T any](items []T, indices []int) []T {
	picked := make([]T, len(indices))
	for i, index := range indices {
		picked[i] = items[index]
	}
	return picked
}
