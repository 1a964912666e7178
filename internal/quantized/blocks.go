package quantized

import (
	"fmt"
	"slices"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/kernels"
	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/op"
)

// BlockProduct takes (floats, packed weights, scales, zero points), and multiplies the last axis of the floats by
// what the weights stand for. The scales are [panels, blocks, the columns of a panel].
// The zero points are floats of that shape, or one row for all.
type BlockProduct struct {
	Matrix kernels.BlockMatrix
	Rounds bool // the floats may be rounded to 8 bits, as [kernels.Blocks] says
	steps  op.Epilogue
}

// Name implements [eager.Op].
func (o BlockProduct) Name() string {
	if o.Rounds {
		return "IntegerBlockMatMul"
	}
	return "BlockMatMul"
}

// Traits implements [op.Builtin].
func (BlockProduct) Traits() op.Traits { return op.Traits{} }

// Epilogue implements [op.Host].
func (o BlockProduct) Epilogue() op.Epilogue { return o.steps }

// WithEpilogue implements [op.Host].
func (o BlockProduct) WithEpilogue(e op.Epilogue) (op.Op, bool) {
	return BlockProduct{o.Matrix, o.Rounds, e}, !e.Mask
}

// Infer implements [eager.Op].
func (o BlockProduct) Infer(in []eager.Spec) ([]eager.Spec, error) {
	m := o.Matrix
	if err := checkTypes(in, eager.Float32, eager.Uint8, eager.Float32, eager.Float32); err != nil {
		return nil, err
	}
	if err := checkLayout(m, in[1], Layout.PackedBytes); err != nil {
		return nil, err
	}
	x, table := in[0].Shape, []int{m.Panels(), m.Blocks(), kernels.PanelRows}
	if len(x) == 0 || x[len(x)-1] != m.Depth || !slices.Equal(in[2].Shape, table) ||
		!slices.Equal(in[3].Shape, table) && !slices.Equal(in[3].Shape, table[2:]) {
		return nil, fmt.Errorf("%w: the weights have %d inputs, in %d blocks, and %d outputs", eager.ErrShape, m.Depth,
			m.Blocks(), m.Cols)
	}
	return one(eager.Float32, array.WithDim(x, len(x)-1, m.Cols)...), nil
}

// Along implements [op.AxisRule].
func (o BlockProduct) Along(in, _ []eager.Spec, input, axis int) (op.Along, bool) {
	return alongRows(len(in), axis, o.steps), input == 0 && axis < len(in[0].Shape)-1
}

// Work implements [op.Divisible]. It is cut on both axes, since each part decodes the weights that it meets.
func (o BlockProduct) Work(_, out []eager.Spec) op.Work {
	const multiplyAddsPerAddition = 6
	m := o.Matrix
	return op.Work{Units: blockUnits, Cost: m.Depth*m.Cols + out[0].Size()*m.Depth/multiplyAddsPerAddition}
}

// Eval implements [eager.Op].
func (o BlockProduct) Eval(env *eager.Env, in, out []eager.Buffer) error {
	m, e := o.Matrix, kernels.Epilogue[float32]{Relu: o.steps.Relu}
	e.Bias, e.Add = addends(o.steps, in[4:])
	lo, hi := op.Range(env)
	rows := array.Len(out[0]) / m.Cols
	weights := kernels.Blocks{
		BlockMatrix: m, Data: bytes(&in[1]), Scales: floats(&in[2]), Zeros: floats(&in[3]), Rounds: o.Rounds,
	}
	kernels.GemmBlocks(env.Kernels, env.Workspace, kernels.Dense(floats(&out[0]), rows, m.Cols),
		kernels.Dense(floats(&in[0]), rows, m.Depth),
		&weights, e, kernels.Part{Lo: lo, Hi: hi, Of: blockUnits})
	return nil
}

// Composite implements [eager.CompositeOp], so that what comes before the product can be trained.
func (o BlockProduct) Composite(c *eager.Context, in []*eager.Tensor) []*eager.Tensor {
	m := o.Matrix
	m.ByColumn, m.Dense = false, false // which leaves the packed form as it is
	blocks := c.Div(c.Range(eager.Int32, 0, float64(m.Depth), 1), eager.Scalar(int32(m.Block)))
	spread := func(table *eager.Tensor) *eager.Tensor {
		table = c.Transpose(c.BroadcastTo(table, in[2].Shape()...), 1, 0, 2)
		return c.Gather(c.Slice(c.Reshape(table, m.Blocks(), -1), 1, 0, m.Cols), blocks, 0)
	}
	weights := c.Mul(c.Sub(c.Cast(Unpack(c, m, in[1], m.Depth, m.Cols), eager.Float32), spread(in[3])), spread(in[2]))
	return []*eager.Tensor{c.Squeeze(c.MatMul(c.ExpandDims(in[0], 0), weights), 0)}
}
