package eager

import (
	"fmt"
	"slices"

	"github.com/pdev/pdev/internal/kernels"
	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/graph"
	"github.com/pdev/pdev/internal/runtime/op"
)

// A product packs its weights as it goes, which takes as long as multiplying by some five rows.
// Where there are few rows and the function does not assign the weights, these rules make the
// packing an op of its own, which a plan runs again only when the weights have changed.

// packable reports whether a node's second input is worth packing ahead into so many elements.
func packable(e *graph.Editor, n *graph.Node, size int) bool {
	const leastWeights, mostGrowth = 64, 5 // a plan keeps nothing that has grown more
	weights := n.In[1].Content.Size()
	return n.Layout() == nil && weights >= leastWeights && size <= mostGrowth*weights && e.Unchanging(n.In[1])
}

// withPacked replaces a node by an op that takes its second input packed.
func withPacked(e *graph.Editor, n *graph.Node, pack, o Op) []*graph.Value {
	in := slices.Clone(n.In)
	in[1] = e.Apply(pack, in[1])[0]
	return e.Replace(n, o, in...)
}

func packMatrix(e *graph.Editor, n *graph.Node) []*graph.Value {
	const mostRows, leastColumns = 256, 16 // fewer columns are multiplied as rows
	o, ok := n.Op.(matMulOp)
	b, result := n.In[1].Content.Shape, n.Out[0].Content.Shape
	if !ok || o.TransposeA || len(b) != 2 {
		return nil
	}
	depth, cols := matrixSides(b, o.TransposeB)
	if cols < leastColumns || array.Size(result)/cols > mostRows || !packable(e, n, kernels.PackedSize(depth, cols)) {
		return nil
	}
	return withPacked(e, n, packMatrixOp{o.TransposeB}, packedMatMulOp{o.epilogue})
}

// packMatrixOp takes a right factor.
type packMatrixOp struct{ transposed bool }

func (packMatrixOp) Name() string      { return "PackMatrix" }
func (packMatrixOp) Traits() op.Traits { return op.Traits{} }

func (o packMatrixOp) Infer(in []Spec) ([]Spec, error) {
	return []Spec{{DType: in[0].DType, Shape: []int{kernels.PackedSize(matrixSides(in[0].Shape, o.transposed))}}}, nil
}

func (o packMatrixOp) Eval(env *Env, in, out []Buffer) error {
	array.ByFloat(out[0].DType, evalPackMatrix[float32], evalPackMatrix[float64])(o, env, &in[0], out[0])
	array.Release(in[0])
	return nil
}

func evalPackMatrix[T kernels.Float](o packMatrixOp, env *Env, b *Buffer, packed Buffer) {
	var m kernels.Matrix[T]
	viewFactor(&m, b, o.transposed)
	kernels.PackMatrix(env.Kernels, env.Workspace, Data[T](packed), m)
}

// packedMatMulOp takes (a, a packed matrix), and the inputs of its epilogue.
type packedMatMulOp struct{ epilogue op.Epilogue }

func (packedMatMulOp) Name() string                 { return "PackedMatMul" }
func (o packedMatMulOp) Epilogue() op.Epilogue      { return o.epilogue }
func (packedMatMulOp) Traits() op.Traits            { return op.Traits{} }
func (packedMatMulOp) Infer([]Spec) ([]Spec, error) { return nil, nil }

func (packedMatMulOp) WithEpilogue(e op.Epilogue) (op.Op, bool) { return packedMatMulOp{e}, true }

func (packedMatMulOp) Along(in, out []Spec, input, axis int) (op.Along, bool) {
	return withEpilogue(op.Axes(2, axis, op.Whole, axis), in, out[0]), input == 0 && axis < len(in[0].Shape)-1
}

func (packedMatMulOp) Work(in, out []Spec) op.Work {
	return matMulOp{}.work(in[0].Shape, anyMatrix, out[0].Shape)
}

// anyMatrix stands for the shape of a right factor that has no batch axes.
var anyMatrix = []int{1, 1}

func (o packedMatMulOp) Eval(env *Env, in, out []Buffer) error {
	array.ByFloat(out[0].DType, evalPackedMatMul[float32], evalPackedMatMul[float64])(o, env, in, out[0])
	return nil
}

func evalPackedMatMul[T kernels.Float](o packedMatMulOp, env *Env, in []Buffer, out Buffer) {
	depth, cols := in[0].Shape[len(in[0].Shape)-1], out.Shape[len(out.Shape)-1]
	rows := array.Len(out) / cols
	product, left := kernels.Dense(Data[T](out), rows, cols), kernels.Dense(Data[T](in[0]), rows, depth)
	epilogue := gemmEpilogue[T](o.epilogue, in[2:], 0)
	part := partOf(env, matMulOp{}.work(in[0].Shape, anyMatrix, out.Shape))
	kernels.GemmPacked(env.Kernels, env.Workspace, product, left, Data[T](in[1]), epilogue, part)
}

func packFilter(e *graph.Editor, n *graph.Node) []*graph.Value {
	const mostPixels = 4096
	o, ok := n.Op.(convOp)
	x, filter, y := n.In[0].Content.Spec, n.In[1].Content.Shape, n.Out[0].Content.Shape
	if !ok || n.Layout() != nil || array.Size(y[:3]) > mostPixels {
		return nil
	}
	pack := packFilterOp{shape: o.shape(x.Shape, filter)}
	pack.size = array.ByFloat(x.DType, kernels.PackedFilterSize[float32], kernels.PackedFilterSize[float64])(pack.shape)
	if !packable(e, n, pack.size) {
		return nil
	}
	return withPacked(e, n, pack, packedConvOp{conv: o, filter: [4]int(filter)})
}

// packFilterOp takes a filter.
type packFilterOp struct {
	shape kernels.ConvShape
	size  int
}

func (packFilterOp) Name() string      { return "PackFilter" }
func (packFilterOp) Traits() op.Traits { return op.Traits{} }

// GoString leaves out the images, which matter only through the size, so that plans for
// different batches share a packed filter.
func (o packFilterOp) GoString() string {
	s := o.shape
	return fmt.Sprint(o.Name(), o.size, s.Stride, s.Padding, s.Dilation, s.Groups)
}

func (o packFilterOp) Infer(in []Spec) ([]Spec, error) {
	return []Spec{{DType: in[0].DType, Shape: []int{o.size}}}, nil
}

func (o packFilterOp) Eval(env *Env, in, out []Buffer) error {
	array.ByFloat(out[0].DType, evalPackFilter[float32], evalPackFilter[float64])(o, env, in[0], out[0])
	array.Release(in[0])
	return nil
}

func evalPackFilter[T kernels.Float](o packFilterOp, env *Env, filter, packed Buffer) {
	kernels.PackFilter(env.Kernels, env.Workspace, Data[T](packed), Data[T](filter), o.shape)
}

// packedConvOp takes (x, a packed filter), and the inputs of its epilogue.
type packedConvOp struct {
	conv    convOp
	filter  [4]int  // its shape before it was packed
	ceiling float64 // of the epilogue's ReLU, or 0
}

func (o packedConvOp) Name() string               { return "PackedConv2D" + limits{set: o.ceiling > 0}.String() }
func (o packedConvOp) Epilogue() op.Epilogue      { return o.conv.epilogue }
func (packedConvOp) Traits() op.Traits            { return op.Traits{} }
func (packedConvOp) Infer([]Spec) ([]Spec, error) { return nil, nil }

func (o packedConvOp) WithEpilogue(e op.Epilogue) (op.Op, bool) {
	o.conv.epilogue = e
	return o, true
}

func (o packedConvOp) Along(in, out []Spec, input, axis int) (op.Along, bool) {
	return o.conv.Along(in, out, input, axis)
}

func (o packedConvOp) Work(_, out []Spec) op.Work {
	return o.conv.work(out[0].Shape, out[0].Shape, o.filter[:])
}

func (o packedConvOp) Eval(env *Env, in, out []Buffer) error {
	array.ByFloat(out[0].DType, evalPackedConv[float32], evalPackedConv[float64])(o, env, in, out[0])
	return nil
}

func evalPackedConv[T kernels.Float](o packedConvOp, env *Env, in []Buffer, y Buffer) {
	e := gemmEpilogue[T](o.conv.epilogue, in[2:], 0)
	e.Ceiling = T(o.ceiling)
	kernels.ConvPacked(env.Kernels, env.Workspace, Data[T](y), Data[T](in[0]), Data[T](in[1]),
		o.conv.shape(in[0].Shape, o.filter[:]),
		e, partOf(env, o.conv.work(y.Shape, y.Shape, o.filter[:])))
}
