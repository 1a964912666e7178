package onnx_test

import (
	"bytes"
	"math"
	"math/rand/v2"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/elements"
	"github.com/pdev/pdev/internal/format/onnxfile"
	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/testing/expect"
	"github.com/pdev/pdev/parallel"
	"github.com/pdev/pdev/train/onnx"
)

type (
	tensor  = eager.Tensor
	tensors = map[string]*eager.Tensor
	// attrs gives an attribute as an int, a float64, a string, a list of those, a *tensor or a *graph.
	attrs = map[string]any
)

// graph builds a model. Its methods return it, to be chained.
type graph struct {
	onnxfile.Graph
	opset    int64
	producer string
}

func newGraph() *graph { return &graph{opset: 20} }

// input adds an input, in which a size of -1 is free.
func (g *graph) input(name string, dtype eager.DType, shape ...int) *graph {
	v := &onnxfile.Value{Name: name, Type: onnxfile.TypeOf(dtype), HasShape: true}
	for _, size := range shape {
		v.Shape = append(v.Shape, onnxfile.Dim{Size: size})
	}
	g.Inputs = append(g.Inputs, v)
	return g
}

func (g *graph) output(names ...string) *graph {
	for _, name := range names {
		g.Outputs = append(g.Outputs, &onnxfile.Value{Name: name})
	}
	return g
}

func (g *graph) stored(name string, t *tensor) *graph {
	content := func() (eager.Buffer, error) { return elements.Of(t) }
	g.Initializers = append(g.Initializers,
		&onnxfile.Tensor{Name: name, Type: onnxfile.TypeOf(t.DType()), Shape: t.Shape(), Content: content})
	return g
}

// node adds a node that is written as "y z = Op x _ w", where _ is an input that is left out.
func (g *graph) node(text string, attributes ...attrs) *graph {
	outputs, rest, _ := strings.Cut(text, "=")
	words := strings.Fields(rest)
	n := &onnxfile.Node{Op: words[0], Outputs: strings.Fields(outputs)}
	if dot := strings.LastIndex(n.Op, "."); dot >= 0 {
		n.Domain, n.Op = n.Op[:dot], n.Op[dot+1:]
	}
	for _, name := range words[1:] {
		n.Inputs = append(n.Inputs, strings.TrimPrefix(name, "_"))
	}
	for _, set := range attributes {
		for name, value := range set {
			n.Attributes = append(n.Attributes, attribute(name, value))
		}
	}
	g.Nodes = append(g.Nodes, n)
	return g
}

// nodes adds nodes with no attribute, which are separated by semicolons.
func (g *graph) nodes(text string) *graph {
	for one := range strings.SplitSeq(text, ";") {
		g.node(one)
	}
	return g
}

func attribute(name string, value any) *onnxfile.Attribute {
	a := &onnxfile.Attribute{Name: name}
	switch v := value.(type) {
	case int:
		a.Kind, a.Int = onnxfile.KindInt, int64(v)
	case []int:
		a.Kind, a.Ints = onnxfile.KindInts, expect.Must(eager.ToSlice[int64](ints(v...)))
	case float64:
		a.Kind, a.Float = onnxfile.KindFloat, float32(v)
	case string:
		a.Kind, a.String = onnxfile.KindString, v
	case []string:
		a.Kind, a.Strings = onnxfile.KindStrings, v
	case *tensor:
		a.Kind, a.Tensor = onnxfile.KindTensor, newGraph().stored("", v).Initializers[0]
	case *graph:
		a.Kind, a.Graph = onnxfile.KindGraph, &v.Graph
	}
	return a
}

func (g *graph) bytes() []byte {
	var file bytes.Buffer
	m := &onnxfile.Model{IRVersion: 9, Producer: g.producer, Graph: &g.Graph,
		Opsets: []onnxfile.Opset{{Version: g.opset}, {Domain: "unused", Version: 1}}}
	expect.Must(0, onnxfile.Write(&file, m))
	return file.Bytes()
}

func loadBytes(file []byte, opts ...onnx.Option) (*onnx.Model, error) {
	return onnx.LoadFS(fstest.MapFS{"m.onnx": {Data: file}}, "m.onnx", opts...)
}

func (g *graph) load(t *testing.T, opts ...onnx.Option) *onnx.Model {
	t.Helper()
	m, err := loadBytes(g.bytes(), opts...)
	if err != nil {
		t.Fatal(err)
	}
	return m
}

func run(t *testing.T, m *onnx.Model, c *eager.Context, inputs tensors) tensors {
	t.Helper()
	outputs, err := m.Run(c, inputs)
	if err != nil {
		t.Fatal(err)
	}
	return outputs
}

func newDevice(t *testing.T, devices int) *parallel.Device {
	dev := expect.Must(parallel.New(parallel.Config{Devices: devices}))
	t.Cleanup(func() { dev.Close() })
	return dev
}

func ints(list ...int) *tensor {
	wide := make([]int64, len(list))
	for i, v := range list {
		wide[i] = int64(v)
	}
	return eager.FromSlice(wide)
}

func floats(list ...float32) *tensor { return eager.FromSlice(list) }
func number(v float32) *tensor       { return eager.Scalar(v) }

// random returns float32 between -1 and 1.
func random(seed uint64, shape ...int) *tensor {
	source, data := rand.New(rand.NewPCG(seed, 1)), make([]float32, array.Size(shape))
	for i := range data {
		data[i] = 2*source.Float32() - 1
	}
	return eager.NewContext().Reshape(eager.FromSlice(data), shape...)
}

// wantClose is NumPy's allclose, with the dtype and the shape. NaN equals only NaN.
func wantClose(t testing.TB, what string, got, want *tensor, relative, absolute float64) {
	t.Helper()
	have, err := elements.Of(got)
	expected := expect.Must(elements.Of(want))
	if err != nil || !array.Same(have.Spec, expected.Spec) {
		t.Fatalf("%s is %v, want %v: %v", what, have.Spec, expected.Spec, err)
	}
	for i := range have.Size() {
		a, b := array.Float(have, i), array.Float(expected, i)
		if same := a == b || math.IsNaN(a) && math.IsNaN(b) ||
			!math.IsInf(b, 0) && math.Abs(a-b) <= absolute+relative*math.Abs(b); !same {
			t.Fatalf("%s: element %d is %v, want %v", what, i, a, b)
		}
	}
}

// wantNear is wantClose within the rounding of a short computation in float32.
func wantNear(t testing.TB, what string, got, want *tensor) {
	t.Helper()
	wantClose(t, what, got, want, 1e-5, 1e-5)
}
