package eager

import (
	"fmt"
	"io"
	"reflect"
	"slices"

	"github.com/pdev/pdev/internal/format/savedfunc"
	"github.com/pdev/pdev/internal/iface"
	"github.com/pdev/pdev/internal/message"
	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/graph"
	"github.com/pdev/pdev/internal/runtime/layout"
	"github.com/pdev/pdev/internal/runtime/op"
)

// LoadFunction reads what [Function.Save] wrote. It returns the function and its
// variables, which are new, in the order that the body first used them. If the body
// applied ops of your own, pass a value of each: only its name and type are used.
//
// The function takes any batch size, and can be differentiated and called on any
// context. It holds no collectives, so one that reduces over the rows of a batch
// refuses to have them spread over devices.
func LoadFunction(r io.Reader, ops ...Op) (*Function, []*Variable, error) {
	t, variables, err := loadTrace(r, ops)
	if err != nil {
		return nil, nil, fmt.Errorf("loading a function: %w", err)
	}
	return NewFunction(t.graph.Name, func(c *Context, in []*Tensor) ([]*Tensor, error) {
		if err := checkSavedInputs(t.graph, in); err != nil {
			return nil, fmt.Errorf("saved function %s: %w", message.Quote(t.graph.Name), err)
		}
		return t.replay(c, in)
	}), variables, nil
}

// loadTrace reads a stored program and traces it, which makes every op check its inputs and attributes.
func loadTrace(r io.Reader, userOps []Op) (*trace, []*Variable, error) {
	if iface.IsNil(r) {
		return nil, nil, fmt.Errorf("%w: the reader is nil", ErrValue)
	}
	p, err := savedfunc.Read(r)
	if err != nil {
		return nil, nil, err
	}
	ops, err := restoreOps(p.Nodes, userOps)
	if err != nil {
		return nil, nil, err
	}
	variables := make([]*Variable, len(p.Variables))
	for i, v := range p.Variables {
		variables[i] = NewVariable(v.Name, newTensor(layout.Shared(p.Tensors[v.Tensor])))
	}
	specs := make([]Spec, len(p.Inputs))
	for i, in := range p.Inputs {
		specs[i] = in.Spec()
	}
	t, err := NewFunction(p.Name, func(c *Context, in []*Tensor) ([]*Tensor, error) {
		return interpretProgram(c, p, ops, variables, in)
	}).traceSpecs(new(Context), specs)
	if err != nil {
		return nil, nil, fmt.Errorf("its graph is not valid: %w", err)
	}
	return t, variables, nil
}

// restoreOps returns the op of each node.
func restoreOps(nodes []savedfunc.Node, userOps []Op) (_ []Op, err error) {
	defer op.Recover(&err)
	users := map[string]Op{}
	for i, o := range userOps {
		if o == nil {
			return nil, fmt.Errorf("%w: op %d is nil", ErrValue, i)
		}
		if other := users[o.Name()]; other != nil && reflect.TypeOf(other) != reflect.TypeOf(o) {
			return nil, fmt.Errorf("%w: both %T and %T are named %q", ErrValue, other, o, o.Name())
		}
		users[o.Name()] = savedfunc.Blank(o)
	}
	ops := make([]Op, len(nodes))
	for i, node := range nodes {
		prototype, remedy := builtins[node.Op], "this version of pdev lacks; use a newer one"
		if node.User {
			prototype, remedy = users[node.Op], "is not built in; pass a value of its type to LoadFunction"
		}
		if prototype == nil {
			return nil, fmt.Errorf("%w: it uses the op %s, which %s", ErrValue, message.Quote(node.Op), remedy)
		}
		ops[i], err = savedfunc.DecodeOp(node.Op, node.Attributes, prototype)
		if err != nil {
			return nil, fmt.Errorf("%w: the attributes of the op %s do not fit: %w", ErrValue,
				message.Quote(node.Op), err)
		}
	}
	return ops, nil
}

func interpretProgram(
	c *Context, p *savedfunc.Program, ops []Op, variables []*Variable, in []*Tensor,
) ([]*Tensor, error) {
	values := slices.Clone(in)
	numbered := func(numbers []int) []*Tensor {
		tensors := make([]*Tensor, len(numbers))
		for i, number := range numbers {
			tensors[i] = values[number]
		}
		return tensors
	}
	for _, name := range p.Constants {
		values = append(values, newTensor(layout.Shared(p.Tensors[name])))
	}
	for _, v := range variables {
		values = append(values, c.Read(v))
	}
	for i, node := range p.Nodes {
		out := c.Apply(ops[i], numbered(node.In)...)
		if err := firstError(out); err != nil {
			return nil, err
		}
		if len(out) != node.Outputs {
			return nil, fmt.Errorf("%w: %s has %d outputs, not %d", ErrShape, message.Quote(node.Op),
				len(out), node.Outputs)
		}
		values = append(values, out...)
	}
	for i, v := range p.Variables {
		if v.Assigned != nil {
			if err := c.Assign(variables[i], values[*v.Assigned]); err != nil {
				return nil, err
			}
		}
	}
	return numbered(p.Outputs), nil
}

// checkSavedInputs refuses inputs on which a saved graph would not compute what its body did.
func checkSavedInputs(g *graph.Graph, in []*Tensor) error {
	if len(in) != len(g.Inputs) {
		return fmt.Errorf("%w: it takes %d inputs, not %d", ErrShape, len(g.Inputs), len(in))
	}
	spread := map[*graph.Value]bool{}
	for i, v := range g.Inputs {
		switch have, want := in[i].spec(), v.Content.Spec; {
		case have.DType != want.DType:
			return fmt.Errorf("%w: input %d is %v, not %v", ErrDType, i, want, have)
		case !array.Compatible(have.Shape, want.Shape):
			return fmt.Errorf("%w: input %d is %v, not %v", ErrShape, i, want, have)
		}
		spread[v] = in[i].IsParallel()
	}
	// On the one device of the trace, a reduction over the whole batch was an
	// ordinary one. On several, each would silently see only its own rows.
	for _, node := range g.Nodes {
		var parallel, batched bool
		for _, v := range node.In {
			parallel = parallel || spread[v]
			batched = batched || spread[v] && v.Content.Size() < 0
		}
		traits, _ := op.TraitsOf(node.Op)
		_, passes := node.Op.(op.Passer)
		for k, v := range node.Out {
			if passes {
				spread[v] = spread[node.In[k]]
				continue
			}
			spread[v] = parallel
			if batched && v.Content.Size() >= 0 && !traits.Effect {
				return fmt.Errorf("%w: its %s combines the rows of the batch, so its inputs cannot be parallel; "+
					"pass shared ones, or save the part before that op",
					ErrPlacement, message.Printable(node.Op.Name()))
			}
		}
	}
	return nil
}
