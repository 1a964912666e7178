package onnxfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/pdev/pdev/internal/format"
	"github.com/pdev/pdev/internal/message"
)

var errPointer = errors.New("the file is a Git LFS pointer, and not what that points to; fetch it with git lfs pull")

func isPointer(head []byte) bool { return bytes.HasPrefix(head, []byte("version https://git-lfs")) }

func isSafetensors(head []byte) bool {
	const length = 8 // a small number, after which comes JSON
	return len(head) > length && head[length] == '{' && bytes.Equal(head[4:length], make([]byte, 4))
}

// otherFormat names the format of a model that is not ONNX, with the way to one that is, or gives "".
func otherFormat(head []byte) string {
	at := func(offset int, mark string) bool {
		return bytes.HasPrefix(head[min(offset, len(head)):], []byte(mark))
	}
	switch {
	case isSafetensors(head):
		return "safetensors, which holds weights and no graph; if pdev wrote it, use pdev predict or pdev export"
	case at(4, "ORTM"):
		return "in ONNX Runtime's own .ort format; give the .onnx file that it was made from"
	case at(4, "TFL3"):
		return "a TensorFlow Lite model; convert it with tf2onnx"
	case at(0, "\x89HDF"):
		return "HDF5, such as Keras writes; convert it with tf2onnx"
	case at(0, "GGUF"):
		return "GGUF, which holds weights and no graph"
	case len(head) > 1 && head[0] == 0x80 && head[1] >= 2 && head[1] <= 5:
		return "a pickle, such as torch.save writes; make one with torch.onnx.export"
	}
	return ""
}

// decode reads all of a model but its tensors' elements.
func decode(file io.ReaderAt, size int64) (*Model, error) {
	d, m := &decoder{file: file, size: size}, new(Model)
	switch head := d.peek(span{0, size}, 64); {
	case size == 0:
		return nil, errors.New("the file is empty")
	case isPointer(head):
		return nil, errPointer
	case bytes.HasPrefix(head, []byte("PK\x03\x04")):
		return nil, errors.New("the file is a zip archive, such as torch.save writes, and not an ONNX model; " +
			"make one with torch.onnx.export")
	case otherFormat(head) != "":
		return nil, errors.New("the file is not an ONNX model, but " + otherFormat(head))
	case size > MaxFileSize:
		return nil, errors.New("the file has over 2 GB, which is ONNX's limit; " +
			"a larger model keeps its weights as external data")
	}
	var functions []*function
	for f := range d.fields(span{0, size}) {
		switch f.number {
		case modelIRVersion:
			m.IRVersion = d.integer(f)
		case modelProducer:
			m.Producer = d.text(f)
		case modelGraph:
			if m.Graph != nil {
				d.malformed(f.whole.start)
			}
			m.Graph = d.graph(f, 0)
		case modelOpset:
			m.Opsets = append(m.Opsets, d.opset(f))
		case modelMetadata:
			m.Metadata = append(m.Metadata, d.entry(f))
		case modelFunction:
			functions = append(functions, d.function(f))
		default:
			d.keep(&m.other, f)
		}
	}
	if functions != nil && m.Graph != nil {
		d.inline(m, functions)
	}
	switch {
	case d.err != nil:
		return nil, d.err
	case m.Graph == nil:
		return nil, errors.New("the file is truncated, or is not an ONNX model: it has no graph")
	case len(m.Opsets) == 0:
		return nil, errors.New("the file is truncated, or is not an ONNX model: it names no opset")
	}
	return m, nil
}

func (d *decoder) opset(of field) (o Opset) {
	for f := range d.message(of) {
		switch f.number {
		case opsetDomain:
			o.Domain = d.text(f)
		case opsetVersion:
			o.Version = d.integer(f)
		default:
			d.spend(stringCost)
		}
	}
	return o
}

func (d *decoder) entry(of field) (e Entry) {
	for f := range d.message(of) {
		switch f.number {
		case entryKey:
			e.Key = d.text(f)
		case entryValue:
			e.Value = d.text(f)
		default:
			d.spend(stringCost)
		}
	}
	return e
}

func (d *decoder) graph(of field, depth int) *Graph {
	if depth > MaxNesting {
		d.fail(fmt.Errorf("graphs are nested over %d deep, which is the limit", MaxNesting))
	}
	g := new(Graph)
	for f := range d.message(of) {
		switch f.number {
		case graphNode:
			g.Nodes = append(g.Nodes, d.node(f, depth))
		case graphName:
			g.Name = d.text(f)
		case graphInitializer:
			g.Initializers = append(g.Initializers, d.tensor(f))
		case graphInput:
			g.Inputs = append(g.Inputs, d.value(f))
		case graphOutput:
			g.Outputs = append(g.Outputs, d.value(f))
		case graphValue:
			g.Values = append(g.Values, d.value(f))
		case graphSparse:
			g.Sparse = d.spend(stringCost)
		case graphMetadata:
			g.Metadata = append(g.Metadata, d.entry(f))
		default:
			d.keep(&g.other, f)
		}
	}
	return g
}

func (d *decoder) countNode() bool {
	d.nodes++
	if d.nodes > MaxNodes {
		d.fail(fmt.Errorf("the model has over %d nodes, which is the limit", MaxNodes))
	}
	return d.err == nil
}

func (d *decoder) node(of field, depth int) *Node {
	d.countNode()
	n := new(Node)
	for f := range d.message(of) {
		switch f.number {
		case nodeInput:
			n.Inputs = append(n.Inputs, d.text(f))
		case nodeOutput:
			n.Outputs = append(n.Outputs, d.text(f))
		case nodeName:
			n.Name = d.text(f)
		case nodeOp:
			n.Op = d.text(f)
		case nodeAttribute:
			n.Attributes = append(n.Attributes, d.attribute(f, depth))
		case nodeDomain:
			n.Domain = d.text(f)
		case nodeOverload:
			n.overload = d.text(f)
		case nodeMetadata:
			n.Metadata = append(n.Metadata, d.entry(f))
		default:
			d.keep(&n.other, f)
		}
	}
	return n
}

func (d *decoder) attribute(of field, depth int) *Attribute {
	const numberCost = 32 // with the garbage that a growing slice leaves
	a := new(Attribute)
	for f := range d.message(of) {
		switch f.number {
		case attributeName:
			a.Name = d.text(f)
		case attributeKind:
			a.Kind = Kind(d.integer(f))
		case attributeFloat:
			d.expect(f, protowire.Fixed32Type)
			a.Float = math.Float32frombits(uint32(f.value))
		case attributeInt:
			a.Int = d.integer(f)
		case attributeString:
			a.String = d.text(f)
		case attributeTensor:
			a.Tensor = d.tensor(f)
		case attributeGraph:
			a.Graph = d.graph(f, depth+1)
		case attributeReference:
			a.reference = d.text(f)
		case attributeFloats:
			for bits := range d.numbers(f, protowire.Fixed32Type) {
				d.spend(numberCost)
				a.Floats = append(a.Floats, math.Float32frombits(uint32(bits)))
			}
		case attributeInts:
			for v := range d.numbers(f, protowire.VarintType) {
				d.spend(numberCost)
				a.Ints = append(a.Ints, int64(v))
			}
		case attributeStrings:
			a.Strings = append(a.Strings, d.text(f))
		default:
			d.keep(&a.other, f)
		}
	}
	return a
}

var containers = map[protowire.Number]string{
	typeSequence: "sequence", typeMap: "map", typeSparse: "sparse tensor", typeOptional: "optional",
}

func (d *decoder) value(of field) *Value {
	v := new(Value)
	for f := range d.message(of) {
		switch f.number {
		case valueName:
			v.Name = d.text(f)
		case valueType:
			for kind := range d.message(f) {
				if kind.number == typeTensor {
					d.tensorType(kind, v)
				} else if name, ok := containers[kind.number]; ok {
					v.Container = name
				}
			}
			if v.Container != "" {
				v.Type = 0
				d.keep(&v.other, f)
			}
		case valueMetadata:
			v.Metadata = append(v.Metadata, d.entry(f))
		default:
			d.keep(&v.other, f)
		}
	}
	return v
}

func (d *decoder) tensorType(of field, v *Value) {
	for f := range d.message(of) {
		switch f.number {
		case tensorTypeElement:
			v.Type = Type(d.integer(f))
		case tensorTypeShape:
			v.HasShape = true
			for dim := range d.message(f) {
				if dim.number == shapeDim {
					v.Shape = append(v.Shape, d.dim(dim))
					d.checkRank(v.Name, len(v.Shape))
				}
			}
		}
	}
}

func (d *decoder) dim(of field) Dim {
	dim := Dim{Size: -1}
	for f := range d.message(of) {
		switch f.number {
		case dimSize:
			dim.Size = int(max(d.integer(f), -1)) // some exporters write -1 for any size
		case dimName:
			dim.Name = d.text(f)
		}
	}
	return dim
}

func (d *decoder) checkRank(name string, rank int) {
	if rank > format.MaxRank {
		d.fail(fmt.Errorf("the tensor %s has over %d axes, which is the limit", message.Quote(name), format.MaxRank))
	}
}

func (d *decoder) tensor(of field) *Tensor {
	t := &Tensor{source: source{message: of.body}}
	for f := range d.message(of) {
		switch f.number {
		case tensorDims:
			for size := range d.numbers(f, protowire.VarintType) {
				t.Shape = append(t.Shape, int(int64(size)))
				d.checkRank(t.Name, len(t.Shape))
			}
		case tensorType:
			t.Type = Type(d.integer(f))
		case tensorName:
			t.Name = d.text(f)
		case tensorRaw:
			d.expect(f, protowire.BytesType)
			t.source.file, t.source.raw = d.file, f.body
		case tensorExternal:
			t.source.external = append(t.source.external, d.entry(f))
		case tensorLocation:
			t.source.elsewhere = d.integer(f) == 1
		case tensorSegment:
			d.fail(fmt.Errorf("the tensor %s is stored in segments, which are not supported", message.Quote(t.Name)))
		case tensorFloats, tensorInt32s, tensorStrings, tensorInt64s, tensorDoubles, tensorUint64s:
			t.source.lists = d
		default:
			d.keep(&t.other, f)
		}
	}
	return t
}
