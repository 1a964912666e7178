package pytorch

import (
	"regexp"
	"slices"

	"github.com/pdev/pdev/internal/format/onnxfile"
)

// Layout says how an initializer holds the module's tensors.
type Layout int

// The layouts. All but the first can be undone.
const (
	Computed   Layout = iota // in some other way, as when a BatchNorm is folded into it
	Same                     // as it was
	Transposed               // a transposed matrix
	Vector                   // a vector with axes of size 1 around it
	Gates                    // the tensors of a recurrent layer, end to end, with their gates in ONNX's order
)

// Source says what an initializer was in the module.
type Source struct {
	// Names has its name in the module, or one for each part of [Gates]. For what is
	// [Computed] they are the names that it goes with, if any are known.
	Names []string
	// Tied has the module's other names for the same tensor.
	Tied   []string
	Layout Layout
	// Order gives, for each of PyTorch's gates, its place among ONNX's.
	Order []int
	// Stated is set if the file tells whether it was a parameter, and Parameter then says so.
	Stated, Parameter bool
	// Saved is set if the module's state_dict has it.
	Saved bool
}

// Sources returns the source of each initializer, by name. A file of another program has none.
func Sources(m *onnxfile.Model) map[string]Source {
	sources := map[string]Source{}
	switch {
	case len(signatureOf(m.Graph).held) > 0:
		g := index(m.Graph)
		present := g.present()
		for _, t := range g.Initializers {
			sources[t.Name] = g.notedSource(t, present)
		}
	case m.Producer == Producer:
		s := newScopes(index(m.Graph))
		for _, t := range m.Graph.Initializers {
			sources[t.Name] = s.source(t)
		}
	}
	return sources
}

// transposition matches the names that the new exporter gives to a transposed weight.
var transposition = regexp.MustCompile(`^((val|t|permute|transpose|numpy_t)(_\d+)?$|val:)`)

func (g *graph) notedSource(t *onnxfile.Tensor, present map[string]bool) Source {
	s := Source{Names: g.madeFrom(t.Name)}
	inputs := quoted(g.note(t.Name, foldedKey))
	s.Stated = len(s.Names) > 0 || len(inputs) > 0
	s.Parameter = slices.ContainsFunc(s.Names, func(name string) bool { return g.held[name].parameter })
	readers := g.readers[t.Name]
	if len(readers) > 0 && readers[0].is(2, layers...) && g.isFolded(readers[0].Inputs[1]) {
		return g.foldedBias(readers[0].Inputs[1], present)
	}
	if len(s.Names) != 1 || g.isFolded(t.Name) {
		return s
	}
	name := s.Names[0]
	switch {
	case name == t.Name:
		s.Layout = Same
	case len(readers) == 0:
	case len(inputs) == 1 && len(t.Shape) == 2 && transposition.MatchString(t.Name) &&
		readers[0].is(1, "MatMul", "Gemm"):
		s.Layout = Transposed
	default:
		argument, layout := callOf(readers[0].Node).argument(readers[0])
		if layout == Vector && g.placeholders[argument] == name {
			s.Layout = Vector
		}
	}
	s.Saved = s.Layout != Computed && g.held[name].saved
	// The signature has every name of a tied weight, and the calls use only one.
	_, field := split(name)
	for _, u := range g.usersOf(t.Name) {
		modules, depth := modulesOf(u.Node), 1
		if field == "bias" { // which BERT's head holds beside its last layer, and in it
			depth = 2
		}
		for _, module := range modules[:min(len(modules), depth)] {
			if other := join(module, field); g.holds(other) && !present[other] && !slices.Contains(s.Tied, other) {
				s.Tied = append(s.Tied, other)
			}
		}
	}
	return s
}

// usersOf returns the uses of a value, and those of its transposes.
func (g *graph) usersOf(name string) []use {
	uses := slices.Clone(g.readers[name])
	for _, u := range g.readers[name] {
		if u.Op == "Transpose" && len(u.Outputs) == 1 {
			uses = append(uses, g.readers[u.Outputs[0]]...)
		}
	}
	return uses
}

// isFolded reports a weight that has kept its name, but has had a BatchNorm folded into it.
func (g *graph) isFolded(name string) bool {
	readers := g.readers[name]
	return g.held[name].parameter && g.values[name] != nil && g.note(name, untouchedKey) == "" &&
		len(readers) > 0 && readers[0].is(1, layers...) && callOf(readers[0].Node).target == ""
}

// foldedBias names a bias after its layer and, if that is declared next, the BatchNorm that it came from.
func (g *graph) foldedBias(weight string, present map[string]bool) Source {
	layer, _ := split(weight)
	s := Source{Names: []string{join(layer, "bias")}, Stated: true, Parameter: true}
	for _, name := range g.order[g.held[weight].place:] {
		module, _ := split(name)
		if module == layer {
			continue
		}
		if mean := join(module, "running_mean"); g.holds(mean) && !present[mean] {
			s.Names = append(s.Names, join(module, "bias"))
		}
		break
	}
	return s
}

// IsLayers reports a name that PyTorch's own layers give to their parameters.
func IsLayers(name string) bool {
	_, field := split(name)
	return layersField.MatchString(field)
}

var layersField = regexp.MustCompile(`^((in|[qkv])_proj_)?(weight|bias)(_[ih][hr](_l\d+(_reverse)?)?)?$`)
