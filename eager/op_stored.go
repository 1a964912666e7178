package eager

import (
	"fmt"
	"slices"

	"github.com/pdev/pdev/internal/kernels"
	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/loop"
	"github.com/pdev/pdev/internal/runtime/op"
)

// These ops stand in for MatMul and Gather where the weights have a stored dtype. They never cut
// those, and take no derivative with respect to them.

func (c *Context) storedProduct(a, b *Tensor, transposeA, transposeB bool) *Tensor {
	if rank := a.Rank(); transposeA && rank >= 2 {
		order := make([]int, rank)
		for i := range order {
			order[i] = i
		}
		slices.Reverse(order[rank-2:])
		a = c.Transpose(a, order...)
	}
	return c.apply(storedMatMulOp{Transposed: transposeB}, a, b)
}

// checkStored requires so many inputs, one of which has a stored dtype.
func checkStored(in []Spec, count, stored int) error {
	switch {
	case len(in) != count:
		return fmt.Errorf("%w: it takes %d inputs, not %d", ErrShape, count, len(in))
	case !in[stored].DType.IsStored():
		return fmt.Errorf("%w: it takes stored weights, not %v", ErrDType, in[stored].DType)
	}
	return nil
}

// storedMatMulOp takes (a, a stored matrix), and the inputs of its epilogue.
type storedMatMulOp struct {
	Transposed bool `json:"transposed"`
	epilogue   op.Epilogue
}

var _ = register(storedMatMulOp{}, storedGatherOp{})

func (storedMatMulOp) Name() string            { return "StoredMatMul" }
func (storedMatMulOp) Traits() op.Traits       { return op.Traits{} }
func (o storedMatMulOp) Epilogue() op.Epilogue { return o.epilogue }

func (o storedMatMulOp) WithEpilogue(e op.Epilogue) (op.Op, bool) {
	o.epilogue = e
	return o, true
}

func (o storedMatMulOp) Infer(in []Spec) ([]Spec, error) {
	switch err := checkStored(in, 2, 1); {
	case err != nil:
		return nil, err
	case in[0].DType != Float32:
		return nil, fmt.Errorf("%w: %v weights take a left factor of float32, not %v; use Cast",
			ErrDType, in[1].DType, in[0].DType)
	case len(in[1].Shape) != 2:
		return nil, fmt.Errorf("%w: %v weights must be one matrix", ErrShape, in[1].DType)
	}
	return matMulOp{TransposeB: o.Transposed}.Infer([]Spec{in[0], {DType: Float32, Shape: in[1].Shape}})
}

func (storedMatMulOp) Along(in, out []Spec, input, axis int) (op.Along, bool) {
	return packedMatMulOp{}.Along(in, out, input, axis)
}

func (storedMatMulOp) Work(in, out []Spec) op.Work { return packedMatMulOp{}.Work(in, out) }

func (o storedMatMulOp) Eval(env *Env, in, out []Buffer) error {
	if array.Len(out[0]) == 0 {
		return nil
	}
	depth, cols := matrixSides(in[1].Shape, o.Transposed)
	rows := array.Len(out[0]) / cols
	weights := array.Stored(in[1])
	if depth == 0 { // An empty tensor has no scales.
		weights.Format = kernels.Float16
	}
	kernels.GemmStored(env.Kernels, env.Workspace, kernels.Dense(Data[float32](out[0]), rows, cols),
		kernels.Dense(Data[float32](in[0]), rows, depth), weights, o.Transposed,
		gemmEpilogue[float32](o.epilogue, in[2:], 0),
		partOf(env, matMulOp{}.work(in[0].Shape, anyMatrix, out[0].Shape)))
	return nil
}

// VJP passes straight through the rounding of the left factor, which quantized weights cause.
func (o storedMatMulOp) VJP(c *Context, a Application, upstream []*Tensor) []*Tensor {
	return firstGradient(a, func() *Tensor {
		return c.apply(storedMatMulOp{Transposed: !o.Transposed}, upstream[0], a.In[1])
	})
}

func (o storedMatMulOp) JVP(c *Context, a Application, tangents []*Tensor) []*Tensor {
	return c.linearJVP(o, a, tangents)
}

// storedGatherOp takes (a stored table, indices).
type storedGatherOp struct {
	Axis int `json:"axis"`
}

func (storedGatherOp) Name() string      { return "StoredGather" }
func (storedGatherOp) Traits() op.Traits { return op.Traits{Fallible: true} }

func (o storedGatherOp) Infer(in []Spec) ([]Spec, error) {
	if err := checkStored(in, 2, 0); err != nil {
		return nil, err
	}
	if axis, err := array.Axis(o.Axis, len(in[0].Shape)); err == nil && axis != 0 {
		return nil, fmt.Errorf("%w: it takes %v only along axis 0; use Cast", ErrDType, in[0].DType)
	}
	return gatherOp(o).Infer([]Spec{{DType: Float32, Shape: in[0].Shape}, in[1]})
}

func (storedGatherOp) Along(_, _ []Spec, input, axis int) (op.Along, bool) {
	return op.Axes(2, op.Whole, axis, axis), input == 1
}

func (storedGatherOp) Work(in, out []Spec) op.Work {
	return op.Work{Units: in[1].Size(), Cost: decodingCost(in[0].DType, out[0]), InOrder: true}
}

func decodingCost(stored DType, result Spec) int {
	if stored.IsQuantized() {
		return result.Size() * costScalar
	}
	return result.Size()
}

func (storedGatherOp) Eval(env *Env, in, out []Buffer) error {
	lo, hi := op.Range(env)
	rows, err := loop.Indices(env, in[1], 1, lo, hi, in[0].Shape[0])
	if err != nil || array.Len(out[0]) == 0 {
		return err
	}
	table := array.Stored(in[0])
	for i, row := range rows {
		kernels.DecodeRow(env.Kernels, Data[float32](out[0])[(lo+i)*table.Cols:][:table.Cols], table, int(row))
	}
	return nil
}

func (storedGatherOp) VJP(*Context, Application, []*Tensor) []*Tensor { return []*Tensor{nil, nil} }
func (storedGatherOp) JVP(*Context, Application, []*Tensor) []*Tensor { return []*Tensor{nil} }
