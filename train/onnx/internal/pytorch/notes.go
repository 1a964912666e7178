package pytorch

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/pdev/pdev/internal/format/onnxfile"
)

// The keys of the new exporter's notes.
const (
	signatureKey = "pkg.torch.export.ExportedProgram.graph_signature"
	foldedKey    = "pkg.onnxscript.optimizer.folded_from"
	untouchedKey = "pkg.torch.onnx.original_node_name" // which a tensor loses when a BatchNorm is folded into it
	callKey      = "pkg.torch.onnx.fx_node"
	scopesKey    = "pkg.torch.onnx.name_scopes"
)

var (
	signatureLine = regexp.MustCompile(`(?m)^\s*(\w+): (PARAMETER|BUFFER|CONSTANT_TENSOR) target='([^']*)'(.*)`)
	quotedName    = regexp.MustCompile(`'([^']*)'`)
	callLine      = regexp.MustCompile(`target=torch\.ops\.\w+\.(\w+)[\w.]*\]\(args = \((.*)\), kwargs = `)
	// literal matches an argument that is a number, or a tensor that the module's code makes.
	literal = regexp.MustCompile(`^([^%]|%(new_)?(ones|zeros|full|scalar_tensor|eye|arange))`)
)

// signature lists the tensors that the exported module held.
type signature struct {
	held         map[string]member
	placeholders map[string]string // "%p_fc_weight" is "fc.weight"
	order        []string
}

type member struct {
	parameter, saved bool
	place            int // in the order
}

func signatureOf(g *onnxfile.Graph) signature {
	s := signature{held: map[string]member{}, placeholders: map[string]string{}}
	for _, line := range signatureLine.FindAllStringSubmatch(onnxfile.Lookup(g.Metadata, signatureKey), -1) {
		placeholder, kind, name := line[1], line[2], line[3]
		saved := kind != "CONSTANT_TENSOR" && !strings.Contains(line[4], "persistent=False")
		s.held[name] = member{kind == "PARAMETER", saved, len(s.order)}
		s.placeholders["%"+placeholder], s.order = name, append(s.order, name)
	}
	return s
}

func (s signature) holds(name string) bool {
	_, ok := s.held[name]
	return ok
}

func quoted(list string) (names []string) {
	for _, match := range quotedName.FindAllStringSubmatch(list, -1) {
		names = append(names, match[1])
	}
	return names
}

func (g *graph) note(value, key string) string {
	if v := g.values[value]; v != nil {
		return onnxfile.Lookup(v.Metadata, key)
	}
	return ""
}

// madeFrom returns the module's tensors that an initializer is, or was computed from.
func (g *graph) madeFrom(name string) []string {
	if g.holds(name) {
		return []string{name}
	}
	sources, known := g.origins[name]
	if !known {
		sources = slices.DeleteFunc(quoted(g.note(name, foldedKey)), func(source string) bool {
			return !g.holds(source)
		})
		g.origins[name] = sources
	}
	return sources
}

// present returns the module's tensors that the initializers stand for.
func (g *graph) present() map[string]bool {
	present := map[string]bool{}
	for _, t := range g.Initializers {
		for _, name := range g.madeFrom(t.Name) {
			present[name] = true
		}
	}
	return present
}

// call is the op of PyTorch that a node is a part of.
type call struct {
	target    string // such as "linear"
	arguments []string
}

func callOf(n *onnxfile.Node) call {
	match := callLine.FindStringSubmatch(onnxfile.Lookup(n.Metadata, callKey))
	if match == nil {
		return call{}
	}
	c := call{target: match[1], arguments: commaSeparated(match[2])}
	if c.target == "cat" {
		c.arguments = commaSeparated(strings.Trim(c.arguments[0], "[]()"))
	}
	return c
}

// commaSeparated splits a list at the commas that are in no brackets.
func commaSeparated(list string) (items []string) {
	depth, start := 0, 0
	for i, r := range list {
		switch {
		case r == '[' || r == '(':
			depth++
		case r == ']' || r == ')':
			depth--
		case r == ',' && depth == 0:
			items, start = append(items, strings.TrimSpace(list[start:i])), i+1
		}
	}
	return append(items, strings.TrimSpace(list[start:]))
}

// argument returns the argument of the call that a node's input stands for, or "", and its layout there.
func (c call) argument(u use) (string, Layout) {
	place, layout := -1, Same
	switch t := c.target; {
	case t == "linear" && u.is(1, "MatMul"):
		place, layout = 1, Transposed
	case t == "linear" && u.Op == "Add":
		place = 2
	case t == "prelu" && u.is(1, "PRelu"):
		place, layout = 1, Vector
	case strings.HasSuffix(t, "group_norm") && u.Op == "InstanceNormalization":
		return "1", Same // the ones and zeros of a norm that has no weights
	case strings.HasSuffix(t, "group_norm") && (u.Op == "Mul" || u.Op == "Add"):
		place, layout = map[string]int{"Mul": 2, "Add": 3}[u.Op], Vector
		if t == "native_group_norm" {
			place--
		}
	case t == "addmm" && u.Op == "Gemm":
		place = (u.input + 1) % 3
	case slices.Contains([]string{"LayerNormalization", "RMSNormalization", "GroupNormalization"}, u.Op):
		place = u.input + 1
	case slices.Contains(layers, u.Op), strings.HasSuffix(u.Op, "Normalization"), strings.EqualFold(t, u.Op),
		t == "cat" && u.Op == "Concat", t == "mm" && u.Op == "MatMul":
		place = u.input
	case u.input == 0 && len(c.arguments) > 0 && !strings.Contains(strings.Join(c.arguments[1:], ""), "%p_"):
		place = 0 // of an op on one tensor, such as expand
	}
	if place < 0 || place >= len(c.arguments) {
		return "", Same
	}
	return c.arguments[place], layout
}

// modulesOf returns the modules that a node was in, from the innermost out.
func modulesOf(n *onnxfile.Node) []string {
	scopes := quoted(onnxfile.Lookup(n.Metadata, scopesKey))
	scopes = scopes[:max(len(scopes)-1, 0)] // the last names the op
	slices.Reverse(scopes)
	return scopes
}

var paddedEmbedding = regexp.MustCompile(`\.aten\.embedding\.default\]\(args = \(%\w+, %\w+, (\d+)[,)]`)

// PaddingRow returns the padding_idx of the embedding that a Gather was exported from, if it had one.
func PaddingRow(n *onnxfile.Node) (row int, ok bool) {
	match := paddedEmbedding.FindStringSubmatch(onnxfile.Lookup(n.Metadata, callKey))
	if match == nil {
		return 0, false
	}
	row, err := strconv.Atoi(match[1])
	return row, err == nil
}
