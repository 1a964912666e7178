package savedfunc

import (
	"encoding/json"
	"fmt"

	"github.com/pdev/pdev/internal/message"
	"github.com/pdev/pdev/internal/runtime/array"
)

// Program is a graph. Its values are numbered from 0: the inputs, the constants,
// the variables as they are on entry, and then each node's outputs.
type Program struct {
	Name      string     `json:"name"`
	Inputs    []Input    `json:"inputs"`
	Constants []string   `json:"constants"` // names of tensors
	Variables []Variable `json:"variables"`
	Nodes     []Node     `json:"nodes"`
	Outputs   []int      `json:"outputs"`

	Tensors map[string]array.Array `json:"-"`
}

// Input describes an input. A size of -1 stands for any.
type Input struct {
	DType string `json:"dtype"`
	Shape []int  `json:"shape"`
}

// Variable is a variable that the graph uses.
type Variable struct {
	Name     string `json:"name"`
	Tensor   string `json:"tensor"`
	Assigned *int   `json:"assigned,omitempty"` // the value that a call leaves in it
}

// Node is one application of an op.
type Node struct {
	Op         string          `json:"op"`
	User       bool            `json:"user,omitempty"` // a user's op, which may share a built-in op's name
	Attributes json.RawMessage `json:"attributes"`
	In         []int           `json:"in"`
	Outputs    int             `json:"outputs"`
}

// Spec returns the input's spec. Its dtype is 0 if the stored name is not that of a dtype.
func (in Input) Spec() array.Spec {
	spec := array.Spec{Shape: in.Shape}
	for dtype := array.Float32; dtype.Size() > 0; dtype++ {
		if dtype.String() == in.DType {
			spec.DType = dtype
		}
	}
	return spec
}

// AddTensor stores a under the wanted name, or a numbered one if that is taken,
// and returns the name.
func (p *Program) AddTensor(wanted string, a array.Array) string {
	if p.Tensors == nil {
		p.Tensors = map[string]array.Array{}
	}
	for name, n := wanted, len(p.Tensors); ; name, n = fmt.Sprintf("%s#%d", wanted, n), n+1 {
		if _, taken := p.Tensors[name]; !taken && name != "__metadata__" {
			p.Tensors[name] = a
			return name
		}
	}
}

// check reports a reference to a tensor or a value that does not exist.
func (p *Program) check() error {
	for i, in := range p.Inputs {
		if err := array.Check(in.Spec()); err != nil {
			return fmt.Errorf("input %d, of dtype %s: %w", i, message.Quote(in.DType), err)
		}
	}
	names, results := append([]string(nil), p.Constants...), append([]int(nil), p.Outputs...)
	for _, v := range p.Variables {
		names = append(names, v.Tensor)
		if v.Assigned != nil {
			results = append(results, *v.Assigned)
		}
	}
	used := map[string]bool{}
	for _, name := range names {
		// Each use is a copy, so repeats would let a small file fill the memory.
		if _, ok := p.Tensors[name]; !ok || used[name] {
			return fmt.Errorf("the tensor %s is missing, or used twice", message.Quote(name))
		}
		used[name] = true
	}
	const mostOutputs = 1 << 24 // so that the count cannot overflow
	values := len(p.Inputs) + len(names)
	for i, node := range p.Nodes {
		if err := checkValues(node.In, values); err != nil {
			return fmt.Errorf("node %d: %w", i, err)
		}
		if node.Outputs < 0 || node.Outputs > mostOutputs {
			return fmt.Errorf("node %d cannot have %d outputs", i, node.Outputs)
		}
		values += node.Outputs
	}
	return checkValues(results, values)
}

func checkValues(numbers []int, defined int) error {
	for _, number := range numbers {
		if number < 0 || number >= defined {
			return fmt.Errorf("value %d is used where only %d are defined", number, defined)
		}
	}
	return nil
}
