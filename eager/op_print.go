package eager

import (
	"fmt"
	"os"
	"slices"

	"github.com/pdev/pdev/internal/runtime/graph"
	"github.com/pdev/pdev/internal/runtime/layout"
	"github.com/pdev/pdev/internal/runtime/op"
)

// Print writes a label and x to standard output, as [Tensor.String] lays it out. In a function's body, where
// x has no elements yet, it does so at every call, in the order of the body's prints. Those that come before a
// failure are not lost.
//
// A split tensor is printed whole, by each task of a cluster, and a parallel one by each device.
// If x has failed, so does the enclosing transaction.
func (c *Context) Print(label string, x *Tensor) {
	err := c.apply(printOp{Label: label, PerDevice: x.IsParallel()}, x).Err()
	if err != nil && c.txn == nil {
		write(label, Fail(err).String())
	} else if err != nil {
		_ = c.failStep(err)
	}
}

func write(label, text string) {
	_, _ = os.Stdout.WriteString(label + ": " + text + "\n") // a closed output is no reason to end a run
}

// printOp gives true, for the next one to wait for.
type printOp struct {
	Label     string `json:"label"`
	PerDevice bool   `json:"perDevice"`
}

var _ = register(printOp{})

func (printOp) Name() string { return "Print" }

// Traits has Fallible so that a constant is not printed just once, by the compiler.
func (printOp) Traits() op.Traits {
	return op.Traits{Effect: true, InTurn: true, Fallible: true, Opaque: true}
}

func (printOp) Infer(in []Spec) ([]Spec, error) {
	if len(in) != 1 {
		return nil, allTypes.checkFirst(in, 1)
	}
	return []Spec{{DType: Bool}}, nil
}

func (o printOp) Eval(env *Env, in, out []Buffer) error {
	if o.PerDevice {
		o.Label = fmt.Sprintf("%s, on device %d", o.Label, env.Device)
	}
	x := layout.Shared(in[0])
	write(o.Label, printLeaf(&x, 0))
	Data[bool](out[0])[0] = true
	return nil
}

// Quietly runs f with no [Context.Print], for code that runs a model a second time.
func (c *Context) Quietly(f func()) { c.With(quiet{}, f) }

// quiet is the layer that drops prints.
type quiet struct{}

func (quiet) Tracks(*Tensor) bool                                 { return false }
func (quiet) Read(c *Context, v *Variable) *Tensor                { return c.Read(v) }
func (quiet) Assign(c *Context, v *Variable, value *Tensor) error { return c.Assign(v, value) }

func (quiet) Apply(c *Context, o Op, in []*Tensor) []*Tensor {
	switch o := o.(type) {
	case printOp:
		return []*Tensor{Scalar(true)}
	case *scanOp:
		return c.Apply(o.withoutPrints(), in...)
	}
	return c.Apply(o, in...)
}

// withoutPrints returns the loop itself if it has none.
func (o *scanOp) withoutPrints() *scanOp {
	body := *o.body.graph
	body.Nodes = nil
	for _, n := range o.body.graph.Nodes {
		if inner, nested := n.Op.(*scanOp); nested {
			if muted := inner.withoutPrints(); muted != inner {
				n = &graph.Node{Op: muted, In: n.In, Out: n.Out, Site: n.Site, Recipe: n.Recipe}
			}
		}
		if _, prints := n.Op.(printOp); !prints {
			body.Nodes = append(body.Nodes, n)
		}
	}
	if slices.Equal(body.Nodes, o.body.graph.Nodes) {
		return o
	}
	return &scanOp{
		Steps: o.Steps, Reverse: o.Reverse, carries: o.carries, xs: o.xs, history: o.history, outputs: o.outputs,
		body: &trace{graph: &body, captures: o.body.captures},
	}
}
