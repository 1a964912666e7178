package pytorch

import (
	"fmt"
	"regexp"
	"slices"

	"github.com/pdev/pdev/internal/format/onnxfile"
)

// Untie gives back their own initializers to tensors that the old exporter merged because they
// were equal, as those of a new model are. It marks them with Identity nodes that have no place
// in the module tree. Untie returns the tensor that each was merged into.
func Untie(m *onnxfile.Model) map[string]string {
	if m.Producer != Producer {
		return nil
	}
	g, merged := index(m.Graph), map[string]string{}
	outputs := map[string]bool{}
	for _, v := range g.Outputs {
		outputs[v.Name] = true
	}
	g.Nodes = slices.DeleteFunc(g.Nodes, func(n *onnxfile.Node) bool {
		if n.Op != "Identity" || !mergeMark.MatchString(n.Name) || len(n.Inputs) != 1 || len(n.Outputs) != 1 {
			return false
		}
		kept, twin := n.Inputs[0], n.Outputs[0]
		if g.stored[kept] == nil || merged[kept] != "" || outputs[kept] || outputs[twin] ||
			!g.add(*g.stored[kept], twin) {
			return false
		}
		merged[twin] = kept
		return true
	})
	return merged
}

var (
	mergeMark  = regexp.MustCompile(`^Identity_`)
	callNumber = regexp.MustCompile(`_\d+$`)
)

// Rejoin undoes [Untie] for the tensors that are one weight after all: the old exporter computes
// a layer's transposed or folded weight anew each time that the layer is called.
func Rejoin(m *onnxfile.Model, merged map[string]string) {
	type place struct {
		kept, scope, op string
		input           int
	}
	g, first := index(m.Graph), map[place]string{}
	seen := map[string]bool{}
	var nodes []*onnxfile.Node
	for _, n := range g.Nodes {
		for i, name := range n.Inputs {
			if g.stored[name] == nil || !IsInvented(name) || seen[name] {
				continue
			}
			seen[name] = true
			kept, isTwin := merged[name]
			if !isTwin {
				kept = name
			}
			own := place{kept, scopeOf(n), n.Op, i}
			earlier := own
			earlier.scope = callNumber.ReplaceAllString(own.scope, "") // the second call of fc is fc_1
			var same string
			switch {
			case isTwin && n.Op == "MatMul" && !IsInvented(kept): // as in linear(x, weight.T)
				same = kept
			case n.Op == "MatMul" && first[own] != "":
				same = first[own]
			case earlier != own:
				same = first[earlier]
			}
			if same == "" {
				first[own] = name
				continue
			}
			nodes = append(nodes, &onnxfile.Node{Op: "Identity", Inputs: []string{same}, Outputs: []string{name}})
		}
	}
	g.derive(nodes)
}

// Part is [Untie] for the new exporter, whose notes say which tensor each node was given. It also
// restores the biases that the exporter dropped because they were zeros.
func Part(m *onnxfile.Model) {
	if len(signatureOf(m.Graph).held) == 0 {
		return
	}
	g := index(m.Graph)
	p := parting{g, g.present(), map[string]string{}}
	var nodes []*onnxfile.Node
	for _, n := range g.Nodes {
		c := callOf(n)
		for i, name := range n.Inputs {
			if t := g.stored[name]; t != nil && t.Type.DType().IsFloat() {
				p.part(use{n, i}, c, t)
			}
		}
		if c.target == "" && slices.Contains(layers, n.Op) {
			p.partBias(n)
		}
		if c.target == "" && n.Op == "Split" && len(n.Inputs) > 0 && g.stored[n.Inputs[0]] != nil {
			nodes = append(nodes, p.partNode(n)...)
		} else {
			nodes = append(nodes, n)
		}
	}
	g.Nodes = nodes
}

type parting struct {
	*graph
	before  map[string]bool   // the module's tensors that were not merged away
	weights map[string]string // the weight that each folded bias goes with
}

func (p parting) part(u use, c call, t *onnxfile.Tensor) {
	sources := p.madeFrom(t.Name)
	argument, layout := c.argument(u)
	name := p.placeholders[argument]
	isPlain := u.input > 0 || slices.Contains([]string{"Add", "Sub", "Mul", "Div"}, u.Op) // and so not a guess
	switch {
	case name != "" && len(sources) == 0 && !isPlain:
	case name != "":
		p.give(u, *t, name, layout)
	case len(sources) != 1:
	case literal.MatchString(argument):
		p.redirect(u, *t, t.Name+":constant", onnxfile.Entry{Key: foldedKey, Value: "['literal']"})
	}
}

// partNode returns what takes the place of a Split that the optimizer wrote, as of an attention's
// bias. It has no notes, but its readers have. If it was merged too, they are in several modules.
func (p parting) partNode(n *onnxfile.Node) []*onnxfile.Node {
	t := p.stored[n.Inputs[0]]
	_, field := split(t.Name)
	nodes, twins, needed := []*onnxfile.Node{n}, map[string]*onnxfile.Node{}, false
	for i, output := range n.Outputs {
		for _, reader := range p.readers[output] {
			var name string
			if modules := modulesOf(reader.Node); len(modules) > 0 && field != "weight" { // which may be tied
				name = join(modules[0], field)
			}
			if !p.holds(name) || p.before[name] {
				needed = true
				continue
			}
			if twins[name] == nil {
				twin := &onnxfile.Node{Op: n.Op, Inputs: slices.Clone(n.Inputs), Attributes: n.Attributes}
				for _, output := range n.Outputs {
					twin.Outputs = append(twin.Outputs, output+":"+name)
				}
				p.give(use{twin, 0}, *t, name, Same)
				nodes, twins[name] = append(nodes, twin), twin
			}
			reader.Inputs[reader.input] = twins[name].Outputs[i]
		}
	}
	isOutput := func(v *onnxfile.Value) bool { return slices.Contains(n.Outputs, v.Name) }
	if len(twins) > 0 && !needed && !slices.ContainsFunc(p.Outputs, isOutput) {
		return nodes[1:]
	}
	return nodes
}

// give makes a node read its own copy of one of the module's tensors, if that was merged away.
func (p parting) give(u use, t onnxfile.Tensor, name string, layout Layout) {
	switch {
	case !p.holds(name) || p.before[name]:
	case layout == Same:
		p.redirect(u, t, name, onnxfile.Entry{Key: untouchedKey, Value: name})
	default:
		p.redirect(u, t, "val:"+name, onnxfile.Entry{Key: foldedKey, Value: fmt.Sprintf("['%s']", name)})
	}
}

func (p parting) redirect(u use, t onnxfile.Tensor, name string, note onnxfile.Entry) {
	if !p.defined[name] && p.add(t, name) {
		v := &onnxfile.Value{Name: name, Type: t.Type, HasShape: true, Metadata: []onnxfile.Entry{note}}
		for _, size := range t.Shape {
			v.Shape = append(v.Shape, onnxfile.Dim{Size: size})
		}
		p.Values, p.values[name] = append(p.Values, v), v
	}
	if own := p.stored[name]; own != nil && slices.Equal(own.Shape, t.Shape) && own.Type == t.Type {
		if u.input == len(u.Inputs) {
			u.Inputs = append(u.Inputs, "")
		}
		u.Inputs[u.input] = name
	}
}

// partBias deals with a layer that the optimizer rewrote. It has no notes, so its weight names it.
func (p parting) partBias(n *onnxfile.Node) {
	if len(n.Inputs) < 2 || p.stored[n.Inputs[1]] == nil {
		return
	}
	weight := p.stored[n.Inputs[1]]
	module, field := split(weight.Name)
	if field != "weight" || !p.holds(weight.Name) || len(weight.Shape) < 2 || weight.Spec().Size() == 0 {
		return
	}
	u, name := use{n, 2}, join(module, "bias")
	if len(n.Inputs) == 2 {
		p.give(u, *onnxfile.Zeros(weight.Type, outputsOf(n, weight)), name, Same)
		return
	}
	bias := p.stored[n.Inputs[2]]
	switch {
	case bias == nil:
	case p.holds(name):
		p.give(u, *bias, name, Same)
	case p.weights[bias.Name] == weight.Name:
	case p.weights[bias.Name] == "" && len(p.madeFrom(bias.Name)) == 0:
		p.weights[bias.Name] = weight.Name
	case p.isFolded(weight.Name):
		p.redirect(u, *bias, weight.Name+"_bias", onnxfile.Entry{Key: untouchedKey})
	}
}

// outputsOf returns the length of a layer's bias.
func outputsOf(n *onnxfile.Node, weight *onnxfile.Tensor) int {
	const mostGroups = 1 << 20
	switch {
	case n.Op == "ConvTranspose":
		return weight.Shape[1] * int(min(max(n.Int("group", 1), 1), mostGroups))
	case n.Op == "Gemm" && n.Int("transB", 0) == 0:
		return weight.Shape[1]
	}
	return weight.Shape[0]
}

// SharedBiases returns the biases that PyTorch 2.10 gave to two layers by mistake. It names the
// bias of a folded BatchNorm after the layer's input, so that of a second layer replaces the first's.
func SharedBiases(m *onnxfile.Model) (shared []*onnxfile.Tensor) {
	if m.Producer != Producer {
		return nil
	}
	g := index(m.Graph)
	for _, t := range g.Initializers {
		weights := map[string]bool{}
		for _, u := range g.readers[t.Name] {
			if u.is(2, layers...) && t.Name == u.Inputs[0]+"_bias" {
				weights[u.Inputs[1]] = true
			}
		}
		if len(weights) > 1 {
			shared = append(shared, t)
		}
	}
	return shared
}
