package eager

import (
	"fmt"
	"slices"

	"github.com/pdev/pdev/internal/kernels"
	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/op"
)

// MatMul multiplies the matrices in the last two axes of a and b, which are floats
// of rank 2 or more. The axes before those broadcast. b may also be a matrix of a stored
// dtype, with a in float32.
func (c *Context) MatMul(a, b *Tensor) *Tensor { return c.MatMulT(a, b, false, false) }

// MatMulT is [Context.MatMul] with the last two axes of either factor swapped, at
// no cost. A linear layer with weights [out, in] is MatMulT(x, w, false, true).
func (c *Context) MatMulT(a, b *Tensor, transposeA, transposeB bool) *Tensor {
	// A constant becomes an interface without an allocation.
	switch {
	case b.DType().IsStored():
		return c.storedProduct(a, b, transposeA, transposeB)
	case transposeA && transposeB:
		return c.apply(matMulOp{TransposeA: true, TransposeB: true}, a, b)
	case transposeA:
		return c.apply(matMulOp{TransposeA: true}, a, b)
	case transposeB:
		return c.apply(matMulOp{TransposeB: true}, a, b)
	}
	return c.apply(matMulOp{}, a, b)
}

type matMulOp struct {
	TransposeA bool `json:"transposeA"`
	TransposeB bool `json:"transposeB"`
	epilogue   op.Epilogue
}

var _ = register(matMulOp{})

func (matMulOp) Name() string      { return "MatMul" }
func (matMulOp) Traits() op.Traits { return op.Traits{} }

// matrixSides returns the rows and columns of a factor, as it is multiplied.
func matrixSides(shape []int, transposed bool) (rows, cols int) {
	rows, cols = shape[len(shape)-2], shape[len(shape)-1]
	if transposed {
		return cols, rows
	}
	return rows, cols
}

func batchAxes(shape []int) []int { return shape[:len(shape)-2] }

func (o matMulOp) Infer(in []Spec) ([]Spec, error) {
	if err := floatTypes.checkAll(in, 2); err != nil {
		return nil, err
	}
	a, b := in[0].Shape, in[1].Shape
	if len(a) < 2 || len(b) < 2 {
		return nil, fmt.Errorf("%w: both factors need rank 2 or more; make a vector a row or a column with ExpandDims",
			ErrShape)
	}
	m, k := matrixSides(a, o.TransposeA)
	depth, n := matrixSides(b, o.TransposeB)
	if _, ok := array.MergeDim(k, depth); !ok {
		return nil, fmt.Errorf("%w: the left factor has %d columns, and the right has %d rows", ErrShape, k, depth)
	}
	batch, err := array.Broadcast(batchAxes(a), batchAxes(b))
	if err != nil {
		return nil, err
	}
	result := new(struct { // one allocation for both
		specs [1]Spec
		shape [4]int
	})
	result.specs[0] = Spec{DType: in[0].DType, Shape: slices.Clip(append(append(result.shape[:0], batch...), m, n))}
	return result.specs[:], nil
}

func (o matMulOp) Along(in, out []Spec, input, axis int) (op.Along, bool) {
	if input > 1 {
		return op.Along{}, false
	}
	// The axes of each factor that are summed over, counted from the end.
	depth := [2]int{1, 2}
	for i, transposed := range [...]bool{o.TransposeA, o.TransposeB} {
		if transposed {
			depth[i] = 3 - depth[i]
		}
	}
	a, ok := op.Axes(2, op.Whole, op.Whole, op.Whole), true
	switch back := len(in[input].Shape) - axis; {
	case back > 2:
		a, ok = op.Broadcasting(in[:2], out, input, axis)
	case back == depth[input]:
		a.In[0], a.In[1] = len(in[0].Shape)-depth[0], len(in[1].Shape)-depth[1]
	default:
		a.In[input], a.Out[0] = axis, len(out[0].Shape)-2+input
	}
	return withEpilogue(a, in, out[0]), ok && (!a.Folds() || o.epilogue == op.Epilogue{})
}

// withEpilogue extends a rule to the inputs of an epilogue, which line up with the result.
func withEpilogue(a op.Along, in []Spec, result Spec) op.Along {
	for _, s := range in[len(a.In):] {
		axis := a.Out[0]
		if axis != op.Whole {
			axis = op.AxisFromEnd(s, len(result.Shape)-axis, result.Shape[axis])
		}
		a.In = append(a.In, axis)
	}
	return a
}

func (o matMulOp) Work(in, out []Spec) op.Work { return o.work(in[0].Shape, in[1].Shape, out[0].Shape) }

// work counts the rows of all the products, unless they are one product with few rows or large weights.
func (o matMulOp) work(a, b, result []int) op.Work {
	// A cut wastes least between tiles, and a narrow product has taller ones.
	const wide, wideGrain, narrowGrain = 64, 6, 24
	rows, cols := array.Size(result[:len(result)-1]), result[len(result)-1]
	_, depth := matrixSides(a, o.TransposeA)
	work := op.Work{
		Units: rows, Grain: narrowGrain, Cost: productCost(rows*cols, depth), InOrder: true, WritesInOrder: true,
	}
	if cols >= wide {
		work.Grain = wideGrain
	}
	if o.isOneProduct(b, result) && inBlocks(rows, depth, cols) {
		// Reading a weight takes as long as several multiply-adds.
		return op.Work{Units: blockUnits, Cost: max(work.Cost, depth*cols)}
	}
	return work
}

// inBlocks reports whether cores share one product on both axes.
func inBlocks(rows, depth, cols int) bool { return !sharesRows(rows, depth*cols) && cols > 16 }

// isOneProduct reports whether every row of the result meets the same right factor.
func (o matMulOp) isOneProduct(b, result []int) bool {
	return len(result) == 2 || !o.TransposeA && array.Size(batchAxes(b)) == 1
}

func (o matMulOp) Eval(env *Env, in, out []Buffer) error {
	array.ByFloat(out[0].DType, evalMatMul[float32], evalMatMul[float64])(o, env, in, &out[0])
	return nil
}

func evalMatMul[T kernels.Float](o matMulOp, env *Env, in []Buffer, out *Buffer) {
	lo, hi := op.Range(env)
	m, n := matrixSides(out.Shape, false)
	if lo == hi || array.Len(*out) == 0 {
		return
	}
	var a, b kernels.Matrix[T]
	viewFactor(&a, &in[0], o.TransposeA)
	viewFactor(&b, &in[1], o.TransposeB)
	k, product := a.Cols, array.Floats[T](out)
	plain := o.epilogue == (op.Epilogue{})
	if o.isOneProduct(in[1].Shape, out.Shape) {
		a.Rows = len(product) / n
		if plain && multiplyThin(env, product, a, b, lo, hi) {
			return
		}
		if inBlocks(a.Rows, k, n) {
			part := kernels.Part{Lo: lo, Hi: hi, Of: blockUnits}
			epilogue := gemmEpilogue[T](o.epilogue, in[2:], 0)
			kernels.GemmPart(env.Kernels, env.Workspace, kernels.Dense(product, a.Rows, n), a, b, epilogue, part)
			return
		}
		kernels.Gemm(env.Kernels, env.Workspace, kernels.Dense(product[lo*n:hi*n], hi-lo, n),
			a.SliceRows(lo, hi), b, gemmEpilogue[T](o.epilogue, in[2:], lo*n))
		return
	}
	lefts, rights, batch := a.Data, b.Data, batchAxes(out.Shape)
	const fewDots = 16
	byDots := plain && suitsDots(env, &a, &b) && (n == 1 || m*n <= fewDots)
	if plain && !byDots &&
		multiplySmall(env, product, &a, &b, batchAxes(in[0].Shape), batchAxes(in[1].Shape), batch, lo, hi) {
		return
	}
	for lo < hi {
		index, top := lo/m, lo%m
		rows := min(m-top, hi-lo)
		a.Data = lefts[broadcastSource(index, batch, batchAxes(in[0].Shape))*m*k:]
		b.Data = rights[broadcastSource(index, batch, batchAxes(in[1].Shape))*k*n:]
		if byDots {
			multiplyByDots(env.Kernels, product[lo*n:][:rows*n], a.Data[top*k:], b.Data, n, k)
		} else {
			kernels.Gemm(env.Kernels, env.Workspace, kernels.Dense(product[lo*n:][:rows*n], rows, n),
				a.SliceRows(top, top+rows), b, gemmEpilogue[T](o.epilogue, in[2:], lo*n))
		}
		lo += rows
	}
}

// viewFactor makes m the first matrix of a factor, with the others behind it.
func viewFactor[T kernels.Float](m *kernels.Matrix[T], factor *Buffer, transposed bool) {
	m.Rows, m.Cols = matrixSides(factor.Shape, transposed)
	m.Data, m.Stride, m.Transposed = array.Floats[T](factor), factor.Shape[len(factor.Shape)-1], transposed
	if transposed && min(m.Rows, m.Cols) == 1 { // a row and a column lie alike in memory, so it needs no packing
		m.Stride, m.Transposed = m.Cols, false
	}
}

// broadcastSource maps an index in the shape to into the shape that was broadcast to it.
func broadcastSource(index int, to, from []int) int {
	source, stride := 0, 1
	for back := 1; back <= len(from); back++ {
		n := to[len(to)-back]
		if from[len(from)-back] == n {
			source, stride = source+index%n*stride, stride*n
		}
		index /= n
	}
	return source
}

// gemmEpilogue binds the steps to their inputs, for the result from an offset on.
func gemmEpilogue[T kernels.Float](steps op.Epilogue, in []Buffer, offset int) (e kernels.Epilogue[T]) {
	if steps.Bias {
		e.Bias, in = array.Floats[T](&in[0]), in[1:]
	}
	if steps.Add {
		e.Add, in = array.Floats[T](&in[0])[offset:], in[1:]
	}
	if steps.Mask {
		e.Mask = array.Floats[T](&in[0])[offset:]
	}
	e.Relu = steps.Relu
	return e
}

func (o matMulOp) Epilogue() op.Epilogue { return o.epilogue }

func (o matMulOp) WithEpilogue(e op.Epilogue) (op.Op, bool) {
	o.epilogue = e
	return o, true
}

func (o matMulOp) VJP(c *Context, app Application, upstream []*Tensor) []*Tensor {
	a, b, g := app.In[0], app.In[1], upstream[0]
	grads := make([]*Tensor, 2)
	if app.Needed[0] {
		if o.TransposeA {
			grads[0] = c.MatMulT(b, g, o.TransposeB, true)
		} else {
			grads[0] = c.MatMulT(g, b, false, !o.TransposeB)
		}
		if b.Rank() > 2 && !sameShape(grads[0], a) {
			grads[0] = c.SumLike(grads[0], a)
		}
	}
	if app.Needed[1] {
		if a.Rank() > 2 && b.Rank() == 2 && !o.TransposeA {
			a, g = c.mergeRows(a), c.mergeRows(g) // the product then sums over the batch
		}
		if o.TransposeB {
			grads[1] = c.MatMulT(g, a, true, o.TransposeA)
		} else {
			grads[1] = c.MatMulT(a, g, !o.TransposeA, false)
		}
		if a.Rank() > 2 && !sameShape(grads[1], b) {
			grads[1] = c.SumLike(grads[1], b)
		}
	}
	return grads
}

func (o matMulOp) JVP(c *Context, a Application, tangents []*Tensor) []*Tensor {
	var left, right *Tensor
	if tangents[0] != nil {
		left = c.apply(o, tangents[0], a.In[1])
	}
	if tangents[1] != nil {
		right = c.apply(o, a.In[0], tangents[1])
	}
	return []*Tensor{c.sumOf(left, right)}
}
