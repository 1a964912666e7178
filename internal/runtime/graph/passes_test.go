package graph_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/pdev/pdev/collective"
	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/graph"
	"github.com/pdev/pdev/internal/runtime/layout"
	"github.com/pdev/pdev/internal/runtime/mesh"
	"github.com/pdev/pdev/internal/runtime/op"
	"github.com/pdev/pdev/internal/runtime/workers"
)

// fake is an op with the given traits, which adds K to its first input.
type fake struct {
	Label string
	Is    op.Traits
	K     float32
}

func (f fake) Name() string                              { return f.Label }
func (f fake) Traits() op.Traits                         { return f.Is }
func (fake) Infer(in []array.Spec) ([]array.Spec, error) { return in[:1], nil }

func (f fake) Eval(_ *op.Env, in, out []array.Array) error {
	for i, v := range array.Data[float32](in[0]) {
		array.Data[float32](out[0])[i] = v + f.K
	}
	return nil
}

type (
	passer  struct{ fake }
	reducer struct{ fake }
	product struct{ fake }
)

func (passer) Passes(int) int            { return 1 }
func (reducer) Reduction() collective.Op { return collective.Sum }

func (product) Infer(in []array.Spec) ([]array.Spec, error) {
	return []array.Spec{{DType: in[0].DType, Shape: []int{in[0].Shape[1], in[1].Shape[1]}}}, nil
}

func (product) Along(in, _ []array.Spec, _, axis int) (op.Along, bool) {
	return op.Axes(2, 0, 0, op.Whole), axis == 0
}

func plain(name string) fake { return fake{Label: name} }

func zeros(shape ...int) layout.Value {
	return layout.Shared(array.New(array.Spec{DType: array.Float32, Shape: shape}))
}

type builder struct{ graph.Graph }

func (b *builder) input(content layout.Value) *graph.Value {
	b.Inputs = append(b.Inputs, b.NewValue(content.Type()))
	return b.Inputs[len(b.Inputs)-1]
}

// node adds an op whose output has the type of its first input.
func (b *builder) node(o op.Op, in ...*graph.Value) *graph.Value {
	out := b.NewValue(in[0].Content.Type())
	b.Nodes = append(b.Nodes, &graph.Node{Op: o, In: in, Out: []*graph.Value{out}})
	return out
}

// expect runs a pass on the graph with these outputs, and compares the names of its nodes.
func (b *builder) expect(t *testing.T, pass func(*graph.Graph), want string, outputs ...*graph.Value) {
	t.Helper()
	b.Outputs = outputs
	pass(&b.Graph)
	var names []string
	for _, n := range b.Nodes {
		names = append(names, n.Op.Name())
	}
	if got := strings.Join(names, " "); got != want {
		t.Fatalf("got the nodes %q, want %q", got, want)
	}
}

func TestDropDeadKeepsOutputsStatesAndEffects(t *testing.T) {
	var b builder
	x := b.input(zeros(2))
	b.node(plain("unused"), x)
	b.node(fake{Label: "effect", Is: op.Traits{Effect: true}}, b.node(plain("checked"), x))
	b.States = []graph.State{{Before: x, After: b.node(plain("assigned"), x)}}
	like := b.node(fake{Label: "like", Is: op.Traits{ShapeOnly: 1 << 1}}, x, b.node(plain("shape"), x))
	b.expect(t, graph.DropDead, "checked effect assigned like", like)
}

func TestSimplifyMergesRepeatsButNotAcrossAFence(t *testing.T) {
	var b builder
	x := b.input(zeros(2))
	first, repeat := b.node(plain("f"), x), b.node(plain("f"), b.node(passer{plain("pass")}, x))
	other := b.node(fake{Label: "f", K: 1}, x)
	fenced := b.node(plain("f"), b.node(passer{fake{Label: "fence", Is: op.Traits{Opaque: true}}}, x))
	b.expect(t, graph.Simplify, "f f f", first, repeat, other, fenced)
	if !slices.Equal(b.Outputs, []*graph.Value{first, first, other, fenced}) {
		t.Error("the wrong nodes were merged")
	}
}

func TestFoldConstantsComputesOnlyWhatIsSmallAndCannotFail(t *testing.T) {
	var b builder
	small, large := b.NewValue(zeros(1)), b.NewValue(zeros(1<<20))
	b.Constants = []*graph.Value{small, large}
	three := b.node(fake{K: 2}, b.node(fake{K: 1}, small))
	b.node(plain("large"), large)
	b.node(fake{Label: "fallible", Is: op.Traits{Fallible: true}}, small)
	b.node(plain("varying"), small, b.input(zeros(1)))
	b.expect(t, func(g *graph.Graph) {
		if err := graph.FoldConstants(g, new(mesh.Runner)); err != nil {
			t.Fatal(err)
		}
	}, "large fallible varying", three)
	if got := array.Data[float32](b.Outputs[0].Content.Array); !slices.Equal(got, []float32{3}) {
		t.Errorf("0 + 1 + 2 is %v", got)
	}
}

func TestHoistReductionsPutsEachAfterItsProducer(t *testing.T) {
	var b builder
	x := b.input(zeros(2))
	early, late := b.node(plain("early"), x), b.node(plain("late"), x)
	b.node(reducer{plain("sum")}, late, early)
	both := b.Nodes[2]
	both.Out = append(both.Out, b.NewValue(early.Content))
	b.expect(t, graph.HoistReductions, "early sum late sum", both.Out...)
	if first := b.Nodes[1]; first.In[0] != early || first.Out[0] != both.Out[1] {
		t.Error("a reduction has another's output")
	}
}

func TestJoinSumsOnlyWhereTheInputsAreSmaller(t *testing.T) {
	pool, err := workers.New(1, nil)
	if err != nil {
		t.Fatal(err)
	}
	m := mesh.New([]int{2}, nil, pool)
	defer m.Close()
	onBoth := func(shape ...int) layout.Value {
		return layout.NewValue(m.Parallel(), []array.Array{zeros(shape...).Array, zeros(shape...).Array})
	}
	for rows, want := range map[int]string{2: "Unite Unite product", 64: "product AllReduce"} {
		var b builder
		x := b.input(onBoth(rows, 16))
		gradient := b.node(product{plain("product")}, x, x)
		gradient.Content = onBoth(16, 16)
		sum := b.node(reducer{plain("AllReduce")}, gradient)
		sum.Content = zeros(16, 16)
		b.expect(t, rewriting(graph.JoinSums), want, sum)
	}
}

// rewriting returns the pass that applies a table, and drops what that leaves unused.
func rewriting(rules ...graph.Rule) func(*graph.Graph) {
	return func(g *graph.Graph) {
		graph.Rewrite(g, new(mesh.Runner), rules)
		graph.DropDead(g)
	}
}

func TestRewriteOffersNewNodesAgainAndCountsTheirReaders(t *testing.T) {
	merge := graph.Rule{Rewrite: func(e *graph.Editor, n *graph.Node) []*graph.Value {
		if p := e.Sole(n.In[0]); p != nil {
			return e.Apply(plain(p.Op.Name()+n.Op.Name()), p.In...)
		}
		return nil
	}}
	twice := graph.Rule{Op: "x", Rewrite: func(e *graph.Editor, n *graph.Node) []*graph.Value {
		return e.Apply(plain("d"), e.Apply(plain("c"), n.In...)...)
	}}
	var b builder
	shared := b.node(plain("b"), b.node(plain("a"), b.input(zeros(2))))
	b.expect(t, rewriting(twice, merge), "ab cde", shared, b.node(plain("e"), b.node(plain("x"), shared)))
}

func TestFuseChainsJoinsLargeOpsWithOneReader(t *testing.T) {
	each := func(name string) fake { return fake{Label: name, Is: op.Traits{Elementwise: true}} }
	for size, want := range map[int]string{8: "a b c d", 4096: "a+b c+d"} {
		var b builder
		kept := b.node(each("b"), b.node(each("a"), b.input(zeros(size))))
		b.expect(t, graph.FuseChains, want, kept, b.node(each("d"), b.node(each("c"), kept)))
	}
}
