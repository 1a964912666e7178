package pytorch

import (
	"regexp"
	"slices"
	"strings"

	"github.com/pdev/pdev/internal/format/onnxfile"
	"github.com/pdev/pdev/internal/runtime/array"
)

// Producer is how both exporters sign their files.
const Producer = "pytorch"

// graph is a main graph with an index of its values.
type graph struct {
	*onnxfile.Graph
	signature
	stored  map[string]*onnxfile.Tensor
	values  map[string]*onnxfile.Value
	readers map[string][]use
	defined map[string]bool
	origins map[string][]string // what madeFrom has found
	copied  int                 // bytes
}

// use is one input of a node.
type use struct {
	*onnxfile.Node
	input int
}

func (u use) is(input int, ops ...string) bool { return u.input == input && slices.Contains(ops, u.Op) }

// layers are the ops whose inputs are the data, a weight and a bias.
var layers = []string{"Conv", "ConvTranspose", "Gemm"}

func index(source *onnxfile.Graph) *graph {
	g := &graph{
		Graph: source, signature: signatureOf(source), stored: map[string]*onnxfile.Tensor{},
		values: map[string]*onnxfile.Value{}, readers: map[string][]use{}, defined: map[string]bool{},
		origins: map[string][]string{},
	}
	for _, t := range g.Initializers {
		g.stored[t.Name], g.defined[t.Name] = t, true
	}
	for _, v := range g.Inputs {
		g.defined[v.Name] = true
	}
	for _, v := range g.Values {
		g.values[v.Name] = v
	}
	for _, n := range g.Nodes {
		for i, name := range n.Inputs {
			if n.Op != "Identity" { // which tells nothing of a tensor
				g.readers[name] = append(g.readers[name], use{n, i})
			}
		}
		for _, name := range n.Outputs {
			g.defined[name] = true
		}
	}
	return g
}

// add adds an initializer, unless the copies are past a limit that keeps a small file from filling the memory.
func (g *graph) add(t onnxfile.Tensor, name string) bool {
	const mostBytes = 256 << 20
	bytes := array.ByteSize(t.Spec())
	if g.stored[name] != nil || bytes > mostBytes-g.copied {
		return false
	}
	t.Name, g.copied = name, g.copied+bytes
	g.Initializers, g.stored[name], g.defined[name] = append(g.Initializers, &t), &t, true
	return true
}

// derive replaces initializers by the nodes that compute them.
func (g *graph) derive(nodes []*onnxfile.Node) {
	gone := map[string]bool{}
	for _, n := range nodes {
		gone[n.Outputs[0]] = true
	}
	g.Initializers = slices.DeleteFunc(g.Initializers, func(t *onnxfile.Tensor) bool { return gone[t.Name] })
	g.Inputs = slices.DeleteFunc(g.Inputs, func(v *onnxfile.Value) bool { return gone[v.Name] })
	g.Nodes = append(nodes, g.Nodes...)
}

var inventedName = regexp.MustCompile(`^(onnx::|val[_:]|/|_v_\d+$|\d+$)`)

// IsInvented reports a name that an exporter made up for a tensor that it computed.
func IsInvented(name string) bool { return inventedName.MatchString(name) }

// split parts "layer1.fc.weight" into "layer1.fc" and "weight".
func split(name string) (module, field string) {
	dot := strings.LastIndexByte(name, '.')
	return name[:max(dot, 0)], name[dot+1:]
}

func join(module, field string) string {
	if module == "" || field == "" {
		return module + field
	}
	return module + "." + field
}
