package nn

import (
	"errors"
	"fmt"
	"math"

	"github.com/pdev/pdev/eager"
)

// LoRA is a low-rank adapter (Hu et al., 2021), with which a [Linear] acts as if its weight
// were Weight + Scale·B·A. [AddLoRA] makes them.
type LoRA struct {
	A     *Parameter `nn:"a"` // [rank, in]
	B     *Parameter `nn:"b"` // [out, rank]
	Scale float64
}

// add adds the adapter's share of the output for x to y.
func (l *LoRA) add(p *Pass, x, y *eager.Tensor) *eager.Tensor {
	low := p.Scale(p.MatMulT(x, l.A.Value(p), false, true), l.Scale)
	return p.Add(y, p.MatMulT(low, l.B.Value(p), false, true))
}

// AddLoRA gives an adapter to every [Linear] of a model, or of a part of one, and freezes
// all else in it. The scale is alpha/rank. B starts as zeros, so the outputs do not change.
func AddLoRA(init *Initializer, model any, rank int, alpha float64) error {
	found, err := search(model)
	switch {
	case err != nil:
		return err
	case rank < 1 || !(alpha > 0) || math.IsInf(alpha, 1):
		return invalid("LoRA needs a positive rank and alpha, not %d and %v", rank, alpha).Err()
	case len(found.linears) == 0:
		return invalid("%T holds no *nn.Linear to adapt", model).Err()
	}
	defer func(dtype eager.DType) { init.DType = dtype }(init.DType)
	adapters := make([]*LoRA, len(found.linears))
	for i, l := range found.linears {
		if l.LoRA != nil || l.Weight == nil || len(l.Weight.Shape()) != 2 {
			return invalid("a Linear has an adapter already, or no matrix of weights").Err()
		}
		out, in := l.Weight.Shape()[0], l.Weight.Shape()[1]
		init.DType = computedIn(l.Weight.DType())
		adapters[i] = &LoRA{
			A: init.fanIn("lora.a", in, rank, in), B: NewParameter("lora.b", init.Fill(0, out, rank)),
			Scale: alpha / float64(rank),
		}
		if err := errors.Join(adapters[i].A.Err(), adapters[i].B.Err()); err != nil {
			return fmt.Errorf("nn: %w", err)
		}
	}
	err = Freeze(model, true)
	for i, l := range found.linears {
		l.LoRA = adapters[i]
	}
	return err
}

// Adapters returns a model's adapters by name, such as "blocks.0.up.lora".
func Adapters(model any) (map[string]*LoRA, error) {
	found, err := search(model)
	adapters := map[string]*LoRA{}
	for layer, names := range found.layers {
		for _, name := range names {
			if layer.LoRA != nil {
				adapters[join(name, "lora")] = layer.LoRA
			}
		}
	}
	return adapters, err
}

// MergeLoRA adds each of a model's adapters into its layer's weight, and removes it. The
// model then has the outputs that it had, and the tensors and speed of one with no adapters.
// A weight of a stored dtype becomes float32. Nothing else may use the model meanwhile.
func MergeLoRA(model any) error {
	found, err := search(model)
	if err != nil {
		return err
	}
	holders := map[*eager.Variable]map[uintptr]bool{}
	for _, e := range found.entries {
		if holders[e.variable] == nil {
			holders[e.variable] = map[uintptr]bool{}
		}
		holders[e.variable][e.field] = true
	}
	p := Evaluation(eager.NewContext())
	widened := map[*eager.Variable]*eager.Variable{}
	err = p.Transaction(func() error {
		for _, l := range found.linears {
			if l.LoRA == nil {
				continue
			}
			weight, b := p.Cast(l.Weight.Value(p), computedIn(l.Weight.DType())), l.LoRA.B.Value(p)
			merged := p.Add(weight, p.Scale(p.MatMul(b, l.LoRA.A.Value(p)), l.LoRA.Scale))
			if merged.Err() != nil {
				return merged.Err()
			}
			if len(holders[l.Weight.Variable]) > 1 {
				return invalid("an adapted weight %v is tied to another layer's, which merging would change too",
					l.Weight.Shape()).Err()
			}
			if old := l.Weight.Variable; old.DType().IsStored() {
				widened[old] = eager.NewVariable(old.Name(), merged)
				if err := widened[old].Err(); err != nil {
					return err
				}
				continue
			}
			// A function that was traced before still adds the adapter, so that must add nothing.
			err := errors.Join(p.Assign(l.Weight.Variable, merged), p.Assign(l.LoRA.B.Variable, p.ZerosLike(b)))
			if err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	for old, v := range widened {
		replace(found.entries, old, v)
	}
	for _, l := range found.linears {
		l.LoRA = nil
	}
	return nil
}
