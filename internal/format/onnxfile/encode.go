package onnxfile

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"math"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/pdev/pdev/internal/message"
	"github.com/pdev/pdev/internal/runtime/array"
)

// ErrTooLarge is a model that does not fit in one file.
var ErrTooLarge = errors.New("the model takes over 2 GB, which is the limit of an ONNX file")

// Write writes a model as one file. It asks for one tensor's Content at a time, which it may change.
func Write(w io.Writer, m *Model) error {
	return WriteFrom(w, m, func(t *Tensor) (array.Array, error) { return t.Content() })
}

// WriteFrom is [Write] with the tensors' elements from a function.
func WriteFrom(w io.Writer, m *Model, elements func(*Tensor) (array.Array, error)) error {
	e := encodeModel(m)
	if e.size > MaxFileSize {
		return ErrTooLarge
	}
	out := bufio.NewWriter(w)
	for _, p := range e.pieces {
		if _, err := out.Write(p.bytes); err != nil {
			return err
		}
		if p.tensor == nil {
			continue
		}
		content, err := elements(p.tensor)
		var raw []byte
		if err == nil {
			raw, err = p.tensor.Type.encode(content)
		}
		if err != nil {
			return fmt.Errorf("the tensor %s: %w", message.Quote(p.tensor.Name), err)
		}
		if _, err := out.Write(raw); err != nil {
			return err
		}
	}
	return out.Flush()
}

// encode returns elements as a file has them. It may change them.
func (t Type) encode(x array.Array) ([]byte, error) {
	if !t.IsNarrow() {
		reorder(array.Bytes(x), x.DType.Size())
		return array.Bytes(x), nil
	}
	raw, fits := t.narrow(x)
	if !fits {
		return nil, fmt.Errorf("it has grown too large for %v", t)
	}
	return raw, nil
}

// Size returns the bytes that Write would write.
func Size(m *Model) int64 { return encodeModel(m).size }

// encoder builds a message, with gaps for the tensors' elements.
type encoder struct {
	pieces []piece
	size   int64
}

// piece is some bytes, and perhaps a tensor whose elements follow them.
type piece struct {
	bytes  []byte
	tensor *Tensor
}

func (e *encoder) raw(bytes []byte) {
	if len(e.pieces) == 0 || e.pieces[len(e.pieces)-1].tensor != nil {
		e.pieces = append(e.pieces, piece{})
	}
	last := &e.pieces[len(e.pieces)-1]
	last.bytes, e.size = append(last.bytes, bytes...), e.size+int64(len(bytes))
}

func (e *encoder) head(number protowire.Number, wire protowire.Type, v int64) {
	e.raw(protowire.AppendVarint(protowire.AppendTag(nil, number, wire), uint64(v)))
}

func (e *encoder) integer(number protowire.Number, v int64) { e.head(number, protowire.VarintType, v) }

func (e *encoder) float(number protowire.Number, v float32) {
	e.raw(protowire.AppendFixed32(protowire.AppendTag(nil, number, protowire.Fixed32Type), math.Float32bits(v)))
}

func (e *encoder) texts(number protowire.Number, texts ...string) {
	for _, text := range texts {
		e.head(number, protowire.BytesType, int64(len(text)))
		e.raw([]byte(text))
	}
}

// text leaves an empty string out.
func (e *encoder) text(number protowire.Number, text string) {
	if text != "" {
		e.texts(number, text)
	}
}

// messages adds a message for each item.
func messages[T any](e *encoder, number protowire.Number, encode func(*encoder, T), items ...T) {
	for _, item := range items {
		var inner encoder
		encode(&inner, item)
		e.head(number, protowire.BytesType, inner.size)
		size := e.size + inner.size
		for _, p := range inner.pieces {
			e.raw(p.bytes)
			e.pieces[len(e.pieces)-1].tensor = p.tensor
		}
		e.size = size
	}
}

func encodeModel(m *Model) *encoder {
	e := new(encoder)
	e.integer(modelIRVersion, m.IRVersion)
	e.text(modelProducer, m.Producer)
	messages(e, modelGraph, (*encoder).graph, m.Graph)
	messages(e, modelOpset, (*encoder).opset, m.Opsets...)
	messages(e, modelMetadata, (*encoder).entry, m.Metadata...)
	e.raw(m.other)
	return e
}

func (e *encoder) opset(o Opset) {
	e.texts(opsetDomain, o.Domain)
	e.integer(opsetVersion, o.Version)
}

func (e *encoder) entry(entry Entry) {
	e.texts(entryKey, entry.Key)
	e.texts(entryValue, entry.Value)
}

func (e *encoder) graph(g *Graph) {
	messages(e, graphNode, (*encoder).node, g.Nodes...)
	e.text(graphName, g.Name)
	messages(e, graphInitializer, (*encoder).tensor, g.Initializers...)
	messages(e, graphInput, (*encoder).value, g.Inputs...)
	messages(e, graphOutput, (*encoder).value, g.Outputs...)
	messages(e, graphValue, (*encoder).value, g.Values...)
	messages(e, graphMetadata, (*encoder).entry, g.Metadata...)
	e.raw(g.other)
}

func (e *encoder) node(n *Node) {
	e.texts(nodeInput, n.Inputs...)
	e.texts(nodeOutput, n.Outputs...)
	e.text(nodeName, n.Name)
	e.text(nodeOp, n.Op)
	messages(e, nodeAttribute, (*encoder).attribute, n.Attributes...)
	e.text(nodeDomain, n.Domain)
	messages(e, nodeMetadata, (*encoder).entry, n.Metadata...)
	e.raw(n.other)
}

func (e *encoder) attribute(a *Attribute) {
	e.text(attributeName, a.Name)
	switch a.Kind {
	case KindFloat:
		e.float(attributeFloat, a.Float)
	case KindInt:
		e.integer(attributeInt, a.Int)
	case KindString:
		e.texts(attributeString, a.String)
	}
	if a.Tensor != nil {
		messages(e, attributeTensor, (*encoder).tensor, a.Tensor)
	}
	if a.Graph != nil {
		messages(e, attributeGraph, (*encoder).graph, a.Graph)
	}
	for _, v := range a.Floats {
		e.float(attributeFloats, v)
	}
	for _, v := range a.Ints {
		e.integer(attributeInts, v)
	}
	e.texts(attributeStrings, a.Strings...)
	e.integer(attributeKind, int64(a.Kind))
	e.raw(a.other)
}

func (e *encoder) value(v *Value) {
	e.text(valueName, v.Name)
	if v.Type != 0 {
		messages(e, valueType, func(e *encoder, v *Value) { messages(e, typeTensor, (*encoder).tensorType, v) }, v)
	}
	messages(e, valueMetadata, (*encoder).entry, v.Metadata...)
	e.raw(v.other)
}

func (e *encoder) tensorType(v *Value) {
	e.integer(tensorTypeElement, int64(v.Type))
	if v.HasShape {
		messages(e, tensorTypeShape, func(e *encoder, shape []Dim) { messages(e, shapeDim, (*encoder).dim, shape...) },
			v.Shape)
	}
}

func (e *encoder) dim(d Dim) {
	if d.Size >= 0 {
		e.integer(dimSize, int64(d.Size))
	} else {
		e.text(dimName, d.Name)
	}
}

func (e *encoder) tensor(t *Tensor) {
	for _, size := range t.Shape {
		e.integer(tensorDims, int64(size))
	}
	e.integer(tensorType, int64(t.Type))
	e.text(tensorName, t.Name)
	e.raw(t.other)
	bytes := t.Type.bytes(array.Size(t.Shape))
	e.head(tensorRaw, protowire.BytesType, bytes)
	e.pieces[len(e.pieces)-1].tensor, e.size = t, e.size+bytes
}
