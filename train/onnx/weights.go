package onnx

import (
	"errors"
	"fmt"
	"math"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/elements"
	"github.com/pdev/pdev/internal/format/onnxfile"
	"github.com/pdev/pdev/internal/message"
	"github.com/pdev/pdev/internal/quantized"
	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/train/nn"
	"github.com/pdev/pdev/train/onnx/internal/translate"
)

// WithWeights gives a stored dtype to the weights of the graph's products and embeddings, which are then
// not among the Parameters. Embeddings get [eager.Qint8] in place of [eager.Qint4]. With 0, only those that the
// file has in half precision are stored, as it has them. Without this option they are float32, and can be trained.
func WithWeights(dtype eager.DType) Option {
	return func(l *loader) { l.stores, l.dtype = true, dtype }
}

// storedAs returns the dtype that [WithWeights] gives a weight which is used so, or 0.
func (l *loader) storedAs(t *onnxfile.Tensor, use translate.Use) eager.DType {
	switch {
	case !l.stores || len(t.Shape) != 2 || t.Type.DType() != eager.Float32 || use == 0,
		use != translate.ByColumns && use&^(translate.ByRows|translate.AsTable) != 0:
		return 0
	case l.dtype == 0 && t.Type.IsHalf():
		return t.Type.Stored()
	case l.dtype == eager.Qint4 && use&translate.AsTable != 0:
		return eager.Qint8
	}
	return l.dtype
}

// readStored reads a matrix into a stored dtype, with its outputs first. It reports false if that is no weight.
func (l *loader) readStored(t *onnxfile.Tensor, dtype eager.DType, byColumns bool) (translate.Stored, bool, error) {
	spec := t.Spec()
	if t.Type.IsHalf() {
		spec.DType = t.Type.Stored()
	}
	content, err := l.readAs(t, spec)
	if err != nil || !l.judge.IsWeight(t, content) {
		return translate.Stored{}, false, err
	}
	if byColumns {
		if content, err = transposed(content); err != nil {
			return translate.Stored{}, false, err
		}
	} else if spec.DType == dtype {
		content = l.handOver(content)
	}
	s := translate.Stored{ByColumns: byColumns}
	if spec.DType == dtype {
		s.Constant = elements.Tensor(content)
	} else {
		s.Constant = eager.NewContext().Cast(eager.Borrow(content), dtype)
	}
	if err := s.Constant.Err(); err != nil {
		return s, false, fmt.Errorf("the tensor %s: %w", message.Quote(t.Name), err)
	}
	return s, true, nil
}

// transposed returns the transpose of a matrix of floats or of halves, which no op moves.
func transposed(x eager.Buffer) (eager.Buffer, error) {
	rows, cols := x.Shape[0], x.Shape[1]
	y, err := eager.NewBuffer(eager.Spec{DType: x.DType, Shape: []int{cols, rows}})
	if err != nil {
		return y, err
	}
	if x.DType.IsStored() {
		transpose(array.SliceOf[uint16](array.Bytes(y)), array.SliceOf[uint16](array.Bytes(x)), rows, cols)
	} else {
		transpose(eager.Data[float32](y), eager.Data[float32](x), rows, cols)
	}
	return array.Seal(y), nil
}

func transpose[T any](dst, x []T, rows, cols int) {
	const band = 32 // rows, whose lines stay in the cache
	for top := 0; top < rows; top += band {
		for j := range cols {
			for i := top; i < min(top+band, rows); i++ {
				dst[j*rows+i] = x[i*cols+j]
			}
		}
	}
}

// piecesOf returns those in which a tensor is read and packed, so that it is never held twice.
func piecesOf(t *onnxfile.Tensor, layout quantized.Layout) []quantized.Piece {
	if !t.HasRuns() {
		return []quantized.Piece{{Layout: layout}}
	}
	return quantized.Pieces(layout)
}

// readPacked reads integers, and keeps them only in the order in which their product reads them.
func (l *loader) readPacked(t *onnxfile.Tensor, layout quantized.Layout) (translate.Stored, error) {
	packed, err := eager.NewBuffer(eager.Spec{DType: eager.Uint8, Shape: []int{layout.PackedBytes()}})
	if err != nil {
		return translate.Stored{}, err
	}
	rest := array.Bytes(packed)
	for _, piece := range piecesOf(t, layout) {
		if err := l.grow(piece.WeightBytes()); err != nil {
			return translate.Stored{}, err
		}
		weights := l.scratch[:piece.WeightBytes()]
		if t.HasRuns() {
			err = t.ReadRuns(weights, piece.First, piece.Length, piece.Stride)
		} else {
			err = t.Read(array.In(weights, t.Spec()))
		}
		if err != nil {
			return translate.Stored{}, err
		}
		for panel := range piece.Panels() {
			piece.Pack(rest[:piece.PackedBytes()], weights, panel)
		}
		rest = rest[piece.PackedBytes():]
	}
	return translate.Stored{Constant: eager.Borrow(array.Seal(packed)), Packed: layout, Shape: t.Shape}, nil
}

// readConstant reads a tensor straight into memory of its own, since a table of integers may be most of a model.
func (l *loader) readConstant(t *onnxfile.Tensor) (translate.Stored, error) {
	content, err := eager.NewBuffer(t.Spec())
	if err == nil {
		err = t.Read(content)
	}
	return translate.Stored{Constant: eager.Borrow(array.Seal(content))}, err
}

// Quantized reports whether the graph rounds what it computes to integers. No gradient passes that, so such a
// model has no Parameters, unless [WithParameters] chooses some.
func (m *Model) Quantized() bool { return m.graph.program.RoundsActivations() }

// WithLoRA returns the model with a low-rank adapter on the weights of each MatMul and Gemm, as [nn.AddLoRA]
// gives one to each Linear, and freezes the other parameters, which it shares with m. Those of weight W are
// "W.lora.a" and "W.lora.b". [Model.Save] and [Model.StateDict] add the adapters into their weights.
// A weight that is also used otherwise, as a tied embedding is, gets none. Nor do the parameters named by
// whole, which are not frozen.
func (m *Model) WithLoRA(init *nn.Initializer, rank int, alpha float64, whole ...string) (*Model, error) {
	if rank < 1 || !(alpha > 0) || math.IsInf(alpha, 1) {
		return nil, fmt.Errorf("%w: LoRA needs a positive rank and alpha, not %d and %v", eager.ErrValue, rank, alpha)
	}
	d, uses, adapted, isWhole := m.draft(), m.graph.program.Uses(), 0, map[string]bool{}
	for _, name := range whole {
		isWhole[name] = true
	}
	for i, t := range d.Initializers {
		s, use := d.stored[t], uses[t.Name]
		if s.Adapter != nil {
			return nil, fmt.Errorf("%w: the model has adapters already", eager.ErrValue)
		}
		isFactor := len(t.Shape) == 2 && (use == translate.ByRows || use == translate.ByColumns)
		if !s.IsWeight() || !isFactor || isWhole[t.Name] {
			continue
		}
		outputs, inputs := t.Shape[0], t.Shape[1]
		if s.ByColumns = use == translate.ByColumns; s.ByColumns {
			outputs, inputs = inputs, outputs
		}
		c, dtype := eager.NewContext(), t.Type.DType()
		a := c.Read(nn.NewLinear(init, inputs, rank).Weight.Variable)
		s.Adapter = &nn.LoRA{
			A:     nn.NewParameter(t.Name+adapterA, c.Cast(a, dtype)),
			B:     nn.NewParameter(t.Name+adapterB, c.Fill(dtype, 0, outputs, rank)),
			Scale: alpha / float64(rank),
		}
		if err := errors.Join(s.Adapter.A.Err(), s.Adapter.B.Err()); err != nil {
			return nil, err
		}
		own := new(*t)
		own.Variable, own.Content = s, s.Elements
		d.Initializers[i], d.stored[own] = own, s
		adapted++
	}
	if adapted == 0 {
		return nil, fmt.Errorf("%w: the graph has no MatMul or Gemm with float weights to adapt", errors.ErrUnsupported)
	}
	for name, p := range m.Parameters {
		p.Frozen = p.Frozen || !isWhole[name]
	}
	return d.model()
}

const adapterA, adapterB = ".lora.a", ".lora.b"
