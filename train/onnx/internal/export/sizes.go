package export

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/elements"
	"github.com/pdev/pdev/internal/format/onnxfile"
	"github.com/pdev/pdev/internal/message"
	"github.com/pdev/pdev/internal/runtime/array"
)

// freeAxis is a size that the graph leaves open, with an axis of an input that has it.
type freeAxis struct {
	name, input string
	axis        int
	example     int
}

func freeAxes(inputs []*onnxfile.Value) (axes []freeAxis, err error) {
	for _, v := range inputs {
		for axis, dim := range v.Shape {
			at := slices.IndexFunc(axes, func(a freeAxis) bool { return a.name == dim.Name })
			if at >= 0 && axes[at].example != dim.Size {
				return nil, fmt.Errorf("%w: the axis %s has the sizes %d and %d in the examples", eager.ErrShape, message.Quote(dim.Name), axes[at].example, dim.Size)
			} else if at < 0 && dim.Name != "" {
				axes = append(axes, freeAxis{dim.Name, v.Name, axis, dim.Size})
			}
		}
	}
	return axes, nil
}

// trialSizes returns the sizes to trace at: a first set, that with each size changed twice, and one with all changed.
// They stay at or below the example's, which may be a model's limit, and above 1, which broadcasts.
func trialSizes(axes []freeAxis) [][]int {
	first, last := make([]int, len(axes)), make([]int, len(axes))
	for i, a := range axes {
		first[i] = max(a.example, 4)
		last[i] = first[i] - 1 - i%2
	}
	trials := [][]int{first}
	for i := range axes {
		trials = append(trials, array.WithDim(first, i, first[i]-1), array.WithDim(first, i, first[i]-2))
	}
	if len(axes) > 1 {
		trials = append(trials, last)
	}
	return trials
}

func describeSizes(axes []freeAxis, sizes []int) string {
	parts := make([]string, len(axes))
	for i, a := range axes {
		parts[i] = fmt.Sprint(message.Printable(a.name), " = ", sizes[i])
	}
	return strings.Join(parts, ", ")
}

// generalize returns the first trial's graph, made to hold at any size.
func generalize(axes []freeAxis, trials []*trial) (*onnxfile.Graph, error) {
	first := trials[0]
	g := generalizer{first.builder, axes, trials}
	lists := make([][]*onnxfile.Node, len(trials))
	for i, t := range trials {
		lists[i] = t.nodes
	}
	nodes, err := g.nodesOf(lists)
	if err != nil {
		return nil, err
	}
	for i, v := range first.outputs {
		for k, dim := range v.Shape {
			follows := func(size func(t *trial) int) bool {
				return !slices.ContainsFunc(trials, func(t *trial) bool { return t != first && t.outputs[i].Shape[k].Size != size(t) })
			}
			if follows(func(*trial) int { return dim.Size }) {
				continue
			}
			v.Shape[k] = onnxfile.Dim{Size: -1, Name: fmt.Sprint(v.Name, "_", k)}
			for a, axis := range axes {
				if follows(func(t *trial) int { return t.sizes[a] }) {
					v.Shape[k].Name = axis.name
				}
			}
		}
	}
	return &onnxfile.Graph{Name: "main", Nodes: nodes, Initializers: first.initializers, Inputs: first.inputs, Outputs: first.outputs}, first.err
}

// generalizer adds its nodes with the first trial's builder.
type generalizer struct {
	*builder
	axes   []freeAxis
	trials []*trial
}

func (g generalizer) refuse(what string, trial int) error {
	return fmt.Errorf("%w: %s between %s and %s; export it with a fixed size there", errors.ErrUnsupported,
		what, describeSizes(g.axes, g.trials[0].sizes), describeSizes(g.axes, g.trials[trial].sizes))
}

// nodesOf merges a list of nodes from each trial.
func (g generalizer) nodesOf(lists [][]*onnxfile.Node) (merged []*onnxfile.Node, err error) {
	for i, list := range lists {
		if !slices.EqualFunc(list, lists[0], sameNode) {
			return nil, g.refuse("the function applies other ops, as a loop in Go does,", i)
		}
	}
	for i, n := range lists[0] {
		for k, a := range n.Attributes {
			if a.Graph == nil {
				continue
			}
			inner := make([][]*onnxfile.Node, len(lists))
			for trial, list := range lists {
				inner[trial] = list[i].Attributes[k].Graph.Nodes
			}
			if a.Graph.Nodes, err = g.nodesOf(inner); err != nil {
				return nil, err
			}
		}
		g.nodes = []*onnxfile.Node{n}
		if g.constants[n] != nil {
			if err := g.constantAt(lists, i); err != nil {
				return nil, err
			}
		}
		merged = append(merged, g.nodes...)
	}
	return merged, nil
}

func sameNode(a, b *onnxfile.Node) bool {
	return a.Op == b.Op && slices.Equal(a.Inputs, b.Inputs) && slices.Equal(a.Outputs, b.Outputs) &&
		slices.EqualFunc(a.Attributes, b.Attributes, func(a, b *onnxfile.Attribute) bool {
			return a.Name == b.Name && a.Int == b.Int && a.Float == b.Float && a.String == b.String && slices.Equal(a.Ints, b.Ints)
		})
}

// constantAt replaces the builder's nodes, which are a constant, if that differs between the trials.
func (g generalizer) constantAt(lists [][]*onnxfile.Node, at int) error {
	contents, differing := make([]eager.Buffer, len(lists)), 0
	for i, list := range lists {
		var err error
		if contents[i], err = elements.Of(g.trials[i].constants[list[at]]); err != nil {
			return fmt.Errorf("a tensor that the function captures: %w", err)
		}
		if same := array.Same(contents[i].Spec, contents[0].Spec); !same || !bytes.Equal(array.Bytes(contents[i]), array.Bytes(contents[0])) {
			if differing = i; !same || contents[i].Size() > array.MaxRank {
				return g.refuse(fmt.Sprintf("a tensor that Go code makes, %v, changes", contents[0].Spec), i)
			}
		}
	}
	if differing == 0 {
		return nil
	}
	spec, name := contents[0].Spec, g.nodes[0].Outputs[0]
	g.nodes = nil
	parts := make([]string, spec.Size())
	for k := range parts {
		numbers := make([]float64, len(contents))
		for i, b := range contents {
			numbers[i] = array.Float(b, k)
		}
		if !slices.ContainsFunc(numbers, func(v float64) bool { return v != numbers[0] }) {
			parts[k] = g.constant(elements.Tensor(array.View(contents[0], k, eager.Spec{DType: spec.DType, Shape: []int{1}})))
		} else if f, ok := g.fit(numbers, spec.DType.IsFloat()); ok && spec.DType != eager.Bool {
			parts[k] = g.compute(f, spec.DType)
		} else {
			return g.refuse(fmt.Sprintf("a number goes from %v to %v, by no simple rule,", numbers[0], numbers[differing]), differing)
		}
	}
	g.op("Reshape", g.with("Concat", "axis", 0, parts...), g.ints(spec.Shape...))
	g.nodes[len(g.nodes)-1].Outputs[0] = name
	return nil
}

// formula is offset + factor · the product of the free sizes, each to its power.
type formula struct {
	offset, factor float64
	powers         []float64
}

func (f formula) product(sizes []int) float64 {
	product := 1.0
	for i, size := range sizes {
		product *= math.Pow(float64(size), f.powers[i])
	}
	return product
}

// fit finds the formula that gives a number for each trial. An integer must come from integers.
func (g generalizer) fit(numbers []float64, float bool) (formula, bool) {
	f, changed := formula{powers: make([]float64, len(g.axes))}, 0
	solve := func(trial int) {
		from, to := f.product(g.trials[0].sizes), f.product(g.trials[trial].sizes)
		f.factor = (numbers[trial] - numbers[0]) / (to - from)
		f.offset = numbers[0] - f.factor*from
	}
	gives := func(trial int) bool {
		got := f.offset + f.factor*f.product(g.trials[trial].sizes)
		return got == numbers[trial] || float && math.Abs(got-numbers[trial]) <= 1e-6*math.Abs(numbers[trial])
	}
	// A float32 has too few digits to give both numbers well, so most that have no offset are found this way.
	proportional := func() { f.offset, f.factor = 0, numbers[0]/f.product(g.trials[0].sizes) }
	powers := []float64{1, 2}
	if float {
		powers = append(powers, -1, 0.5, -0.5)
	}
	for axis := range g.axes {
		once, twice := 1+2*axis, 2+2*axis
		if numbers[once] == numbers[0] && numbers[twice] == numbers[0] {
			continue
		}
		changed = twice
		holds := func(choose func()) func(float64) bool {
			return func(power float64) bool {
				f.powers[axis] = power
				choose()
				return gives(once) && gives(twice)
			}
		}
		if !slices.ContainsFunc(powers, holds(proportional)) && !slices.ContainsFunc(powers, holds(func() { solve(twice) })) {
			return f, false
		}
	}
	givesAll := func() bool {
		return !slices.ContainsFunc(between(0, len(numbers)), func(i int) bool { return !gives(i) })
	}
	if proportional(); !givesAll() {
		solve(changed)
	}
	return f, givesAll() && (float || f.factor == math.Trunc(f.factor))
}

// compute adds the nodes for a formula, whose result is a vector of one element.
func (g generalizer) compute(f formula, dtype eager.DType) string {
	working := eager.Int64
	if dtype.IsFloat() {
		working = eager.Float64
	}
	number := func(v float64) string { return g.constant(eager.Constant(working, v)) }
	result := number(f.factor)
	for i, a := range g.axes {
		if f.powers[i] != 0 {
			size := g.cast(g.size(a.input, a.axis), working)
			if f.powers[i] != 1 {
				size = g.op("Pow", size, number(f.powers[i]))
			}
			result = g.op("Mul", result, size)
		}
	}
	if f.offset != 0 {
		result = g.op("Add", result, number(f.offset))
	}
	return g.cast(result, dtype)
}
