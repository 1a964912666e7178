package onnx

import (
	"errors"
	"fmt"
	"math"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/format/onnxfile"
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

// storedWeight returns a weight in the dtype that [WithWeights] asks for, if it is to have one.
func (l *loader) storedWeight(t *onnxfile.Tensor, content eager.Buffer, use translate.Use) (translate.Stored, bool) {
	dtype, byColumns := l.dtype, use == translate.ByColumns
	switch {
	case !l.stores || len(t.Shape) != 2 || content.DType != eager.Float32 || use == 0,
		!byColumns && use&^(translate.ByRows|translate.AsTable) != 0, dtype == 0 && !t.Type.IsHalf():
		return translate.Stored{}, false
	case dtype == 0:
		dtype = t.Type.Stored()
	case dtype == eager.Qint4 && use&translate.AsTable != 0:
		dtype = eager.Qint8
	}
	c, matrix := eager.NewContext(), eager.Borrow(content)
	if byColumns {
		matrix = c.Transpose(matrix, 1, 0)
	}
	return translate.Stored{Constant: c.Cast(matrix, dtype), ByColumns: byColumns}, true
}

// readPacked reads integers, and keeps them only in the order in which their product reads them.
func (l *loader) readPacked(t *onnxfile.Tensor, layout quantized.Layout) (translate.Stored, error) {
	content, err := l.read(t)
	if err != nil {
		return translate.Stored{}, err
	}
	packed := quantized.Pack(eager.NewContext(), layout, eager.Borrow(content))
	return translate.Stored{Constant: packed, Packed: layout, Shape: t.Shape}, packed.Err()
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
