package translate

import (
	"regexp"
	"slices"
	"strings"

	"github.com/pdev/pdev/internal/format/onnxfile"
	"github.com/pdev/pdev/internal/runtime/array"
)

// This file reads what PyTorch's exporters leave of the module that a graph came from.

var (
	signatureLine = regexp.MustCompile(`(?m): (PARAMETER|BUFFER|CONSTANT_TENSOR) target='([^']*)'`)
	quotedName    = regexp.MustCompile(`'([^']*)'`)
)

// signature says, of each tensor that the exported module held, whether it was a parameter.
func signature(g *onnxfile.Graph) map[string]bool {
	parameters := map[string]bool{}
	for _, line := range signatureLine.FindAllStringSubmatch(onnxfile.Lookup(g.Metadata, "pkg.torch.export.ExportedProgram.graph_signature"), -1) {
		parameters[line[2]] = line[1] == "PARAMETER"
	}
	return parameters
}

// foldedFrom lists what the exporter computed a constant from.
func foldedFrom(v *onnxfile.Value) (sources []string) {
	for _, source := range quotedName.FindAllStringSubmatch(onnxfile.Lookup(v.Metadata, "pkg.onnxscript.optimizer.folded_from"), -1) {
		sources = append(sources, source[1])
	}
	return sources
}

// declared is the signature, with what takes the place of its tensors, such as their transposes.
func declared(g *onnxfile.Graph) map[string]bool {
	parameters := signature(g)
	for _, v := range g.Values {
		for _, source := range foldedFrom(v) {
			if is, stated := parameters[source]; stated {
				parameters[v.Name] = parameters[v.Name] || is
			}
		}
	}
	return parameters
}

var inventedName = regexp.MustCompile(`^onnx::\w+_\d+$`)

// Origins returns the names in PyTorch of the weights that its exporters have renamed, because
// they computed something from them. The old exporter tells only the layer, by its node's name.
func Origins(g *onnxfile.Graph) map[string]string {
	origins, parameters := map[string]string{}, signature(g)
	for _, v := range g.Values {
		for _, source := range foldedFrom(v) {
			if parameters[source] && !parameters[v.Name] && origins[v.Name] == "" {
				origins[v.Name] = source
			}
		}
	}
	for _, n := range g.Nodes {
		for i, name := range n.Inputs {
			if !inventedName.MatchString(name) || !strings.HasPrefix(n.Name, "/") || origins[name] != "" {
				continue
			}
			// A member of a Sequential repeats its parent: /layer1/layer1.0/conv1/Conv.
			var path []string
			for _, part := range strings.Split(n.Name[1:], "/") {
				if last := len(path) - 1; last >= 0 && strings.HasPrefix(part, path[last]+".") {
					path = path[:last]
				}
				path = append(path, part)
			}
			if path[len(path)-1] = "weight"; i == 2 && (n.Op == "Conv" || n.Op == "ConvTranspose" || n.Op == "Gemm") {
				path[len(path)-1] = "bias"
			}
			origins[name] = strings.Join(path, ".")
		}
	}
	return origins
}

// Untie gives back their own initializers to weights that PyTorch's old exporter merged
// because they were equal, as those of a new model are. It marks them with Identity nodes
// that have no place in the module tree. Weights that the model ties have no such node.
func Untie(m *onnxfile.Model) {
	const mostBytes = 256 << 20 // so that a small file cannot fill the memory
	if m.Producer != "pytorch" {
		return
	}
	g, stored, bytes := m.Graph, map[string]*onnxfile.Tensor{}, 0
	for _, t := range g.Initializers {
		stored[t.Name] = t
	}
	for _, v := range g.Outputs {
		stored[v.Name] = nil
	}
	g.Nodes = slices.DeleteFunc(g.Nodes, func(n *onnxfile.Node) bool {
		if n.Op != "Identity" || !strings.HasPrefix(n.Name, "Identity_") || len(n.Inputs) != 1 || len(n.Outputs) != 1 || stored[n.Inputs[0]] == nil {
			return false
		}
		twin := *stored[n.Inputs[0]]
		if _, taken := stored[n.Outputs[0]]; taken || array.ByteSize(twin.Spec()) > mostBytes-bytes {
			return false
		}
		twin.Name, bytes = n.Outputs[0], bytes+array.ByteSize(twin.Spec())
		g.Initializers = append(g.Initializers, &twin)
		return true
	})
}
