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
				return nil, fmt.Errorf("%w: the axis %s has the sizes %d and %d in the examples", eager.ErrShape,
					message.Quote(dim.Name), axes[at].example, dim.Size)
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

// compare reports trials that no one graph stands for.
func compare(axes []freeAxis, trials []*trial) error {
	_, err := generalizer{axes: axes, trials: trials}.merge()
	return err
}

// generalize returns the first trial's graph, made to hold at any size.
func generalize(axes []freeAxis, trials []*trial) (*onnxfile.Graph, error) {
	first := trials[0]
	nodes, err := generalizer{first.builder, axes, trials}.merge()
	if err != nil {
		return nil, err
	}
	for i, v := range first.outputs {
		for k, dim := range v.Shape {
			follows := func(size func(t *trial) int) bool {
				return !slices.ContainsFunc(trials[1:], func(t *trial) bool {
					shape := t.outputs[i].Shape
					return k >= len(shape) || shape[k].Size != size(t)
				})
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
	return &onnxfile.Graph{Name: "main", Nodes: nodes, Initializers: first.initializers, Inputs: first.inputs,
		Outputs: first.outputs}, first.err
}

// generalizer adds its nodes with the first trial's builder. With no builder it only compares.
type generalizer struct {
	*builder
	axes   []freeAxis
	trials []*trial
}

func refuse(what string, axes []freeAxis, first, other *trial) error {
	return fmt.Errorf("%w: %s between %s and %s; export it with a fixed size there", errors.ErrUnsupported,
		what, describeSizes(axes, first.sizes), describeSizes(axes, other.sizes))
}

func (g generalizer) refuse(what string, trial int) error {
	return refuse(what, g.axes, g.trials[0], g.trials[trial])
}

func (g generalizer) merge() ([]*onnxfile.Node, error) {
	lists := make([][]*onnxfile.Node, len(g.trials))
	for i, t := range g.trials {
		lists[i] = t.nodes
	}
	return g.nodesOf(lists)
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
			body, err := g.nodesOf(inner)
			if err != nil {
				return nil, err
			}
			if g.builder != nil {
				a.Graph.Nodes = body
			}
		}
		nodes := []*onnxfile.Node{n}
		if g.trials[0].constants[n] != nil {
			if nodes, err = g.constantAt(lists, i); err != nil {
				return nil, err
			}
		}
		merged = append(merged, nodes...)
	}
	return merged, nil
}

func sameNode(a, b *onnxfile.Node) bool {
	return a.Op == b.Op && slices.Equal(a.Inputs, b.Inputs) && slices.Equal(a.Outputs, b.Outputs) &&
		slices.EqualFunc(a.Attributes, b.Attributes, func(a, b *onnxfile.Attribute) bool {
			return a.Name == b.Name && a.Int == b.Int && a.Float == b.Float && a.String == b.String &&
				slices.Equal(a.Ints, b.Ints)
		})
}

// constantAt returns the nodes for a constant, which compute it if it differs between the trials.
func (g generalizer) constantAt(lists [][]*onnxfile.Node, at int) ([]*onnxfile.Node, error) {
	contents, differing := make([]eager.Buffer, len(lists)), 0
	node := lists[0][at]
	for i, list := range lists {
		t := g.trials[i].constants[list[at]]
		if i > 0 && t == g.trials[0].constants[node] {
			contents[i] = contents[0]
			continue
		}
		var err error
		if contents[i], err = elements.Of(t); err != nil {
			return nil, fmt.Errorf("a tensor that the function captures: %w", err)
		}
		sameShape := array.Same(contents[i].Spec, contents[0].Spec)
		if sameShape && bytes.Equal(array.Bytes(contents[i]), array.Bytes(contents[0])) {
			continue
		}
		if !sameShape || contents[i].Size() > array.MaxRank {
			return nil, g.refuse(fmt.Sprintf("a tensor that Go code makes, %v, changes", contents[0].Spec), i)
		}
		differing = i
	}
	if differing == 0 {
		return lists[0][at : at+1], nil
	}
	spec := contents[0].Spec
	formulas := make([]*formula, spec.Size()) // nil for an element that stays as it is
	for k := range formulas {
		numbers := make([]float64, len(contents))
		for i, b := range contents {
			numbers[i] = array.Float(b, k)
		}
		other := slices.IndexFunc(numbers, func(v float64) bool { return v != numbers[0] })
		if other < 0 {
			continue
		}
		f, ok := g.fit(numbers, spec.DType.IsFloat())
		if !ok || spec.DType == eager.Bool {
			if numbers[differing] != numbers[0] {
				other = differing
			}
			what := fmt.Sprintf("a number goes from %v to %v, by no simple rule,", numbers[0], numbers[other])
			return nil, g.refuse(what, other)
		}
		formulas[k] = &f
	}
	if g.builder == nil {
		return nil, nil
	}
	g.nodes = nil
	parts := make([]string, len(formulas))
	for k, f := range formulas {
		if f != nil {
			parts[k] = g.compute(*f, spec.DType)
			continue
		}
		element := array.View(contents[0], k, eager.Spec{DType: spec.DType, Shape: []int{1}})
		parts[k] = g.constant(elements.Tensor(element))
	}
	g.op("Reshape", g.with("Concat", "axis", 0, parts...), g.ints(spec.Shape...))
	g.nodes[len(g.nodes)-1].Outputs[0] = node.Outputs[0]
	return g.nodes, nil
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
		withOffset := func() { solve(twice) }
		if !slices.ContainsFunc(powers, holds(proportional)) && !slices.ContainsFunc(powers, holds(withOffset)) {
			return f, false
		}
	}
	givesAll := func() bool {
		return !slices.ContainsFunc(between(0, len(numbers)), func(i int) bool { return !gives(i) })
	}
	proportional()
	if changed > 0 && !givesAll() {
		// The trial that differs most gives the factor with the most digits.
		for i, v := range numbers {
			if math.Abs(v-numbers[0]) > math.Abs(numbers[changed]-numbers[0]) {
				changed = i
			}
		}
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
