package onnxfile

import "github.com/pdev/pdev/internal/runtime/array"

// Model is a ModelProto.
type Model struct {
	IRVersion int64
	Producer  string
	Opsets    []Opset
	Graph     *Graph
	Metadata  []Entry
	other     []byte
}

// Opset is the version of a domain's ops that a model uses.
type Opset struct {
	Domain  string
	Version int64
}

// Entry is a key with its value.
type Entry struct{ Key, Value string }

// Lookup returns the value of a key, or "".
func Lookup(entries []Entry, key string) string {
	for _, e := range entries {
		if e.Key == key {
			return e.Value
		}
	}
	return ""
}

// Graph is a GraphProto.
type Graph struct {
	Name            string
	Nodes           []*Node
	Initializers    []*Tensor
	Inputs, Outputs []*Value
	Values          []*Value // what is known of the other values
	Metadata        []Entry
	Sparse          bool // it has sparse initializers, which are not read
	other           []byte
}

// Node is a NodeProto. An input or output that is left out has the name "".
type Node struct {
	Name, Op, Domain string
	Inputs, Outputs  []string
	Attributes       []*Attribute
	Metadata         []Entry
	overload         string // of the function that it calls
	other            []byte
}

// Int returns an integer attribute, or its default.
func (n *Node) Int(name string, otherwise int64) int64 {
	for _, a := range n.Attributes {
		if a.Name == name {
			return a.Int
		}
	}
	return otherwise
}

// Kind says which field of an [Attribute] holds its value.
type Kind int64

// The kinds of attribute that ops take.
const (
	KindFloat   Kind = 1
	KindInt     Kind = 2
	KindString  Kind = 3
	KindTensor  Kind = 4
	KindGraph   Kind = 5
	KindFloats  Kind = 6
	KindInts    Kind = 7
	KindStrings Kind = 8
)

// Attribute is an AttributeProto.
type Attribute struct {
	Name    string
	Kind    Kind
	Float   float32
	Int     int64
	String  string
	Tensor  *Tensor
	Graph   *Graph
	Floats  []float32
	Ints    []int64
	Strings []string
	other   []byte

	reference string // in a function, the attribute of the call that gives the value
}

// Value is a ValueInfoProto.
type Value struct {
	Name string
	// Container is "sequence", "map", "optional" or "sparse tensor" for what is no tensor.
	Container string
	Type      Type // 0 if it is not given
	Shape     []Dim
	HasShape  bool
	Metadata  []Entry
	other     []byte // with the whole type, for a container
}

// Dim is the size of an axis, or -1 with perhaps a name if any size will do.
type Dim struct {
	Size int
	Name string
}

// Tensor is a TensorProto.
type Tensor struct {
	Name  string
	Type  Type
	Shape []int
	// Content gives the elements to [Write].
	Content func() (array.Array, error)
	// Variable is what holds the elements if they may change, for the caller of [WriteFrom].
	Variable any

	source source
	other  []byte
}

// Tensors calls visit with each tensor of a graph, of its nodes, and of the graphs within.
func (g *Graph) Tensors(visit func(*Tensor)) {
	for _, t := range g.Initializers {
		visit(t)
	}
	for _, n := range g.Nodes {
		for _, a := range n.Attributes {
			if a.Tensor != nil {
				visit(a.Tensor)
			}
			if a.Graph != nil {
				a.Graph.Tensors(visit)
			}
		}
	}
}

// The numbers of the fields, by message.
const (
	modelIRVersion, modelProducer, modelGraph, modelOpset, modelMetadata = 1, 2, 7, 8, 14

	opsetDomain, opsetVersion = 1, 2

	entryKey, entryValue = 1, 2

	graphNode, graphName, graphInitializer, graphInput, graphOutput = 1, 2, 5, 11, 12
	graphValue, graphSparse, graphMetadata                          = 13, 15, 16

	nodeInput, nodeOutput, nodeName, nodeOp, nodeAttribute, nodeDomain, nodeMetadata = 1, 2, 3, 4, 5, 7, 9

	attributeName, attributeFloat, attributeInt, attributeString, attributeTensor   = 1, 2, 3, 4, 5
	attributeGraph, attributeFloats, attributeInts, attributeStrings, attributeKind = 6, 7, 8, 9, 20

	valueName, valueType, valueMetadata = 1, 2, 4

	typeTensor, typeSequence, typeMap, typeSparse, typeOptional = 1, 4, 5, 8, 9
	tensorTypeElement, tensorTypeShape                          = 1, 2
	shapeDim, dimSize, dimName                                  = 1, 1, 2

	tensorDims, tensorType, tensorSegment, tensorFloats, tensorInt32s = 1, 2, 3, 4, 5
	tensorStrings, tensorInt64s, tensorName, tensorRaw, tensorDoubles = 6, 7, 8, 9, 10
	tensorUint64s, tensorExternal, tensorLocation                     = 11, 13, 14
)
