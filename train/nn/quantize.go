package nn

import (
	"fmt"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/quantize"
)

// Quantize gives the weight of every [Linear], [Embedding] and [EmbeddingBag] of a model, or of a part of
// one, a stored dtype such as [eager.Qint8], and freezes it. With [eager.Qint4], those that lose most by it
// get Qint8: embeddings, and layers with the usual names of attention's values or a head, such as "value",
// "v_proj" and "lm_head". With [eager.Float32] the weights can be unfrozen and trained again.
//
// It converts one matrix at a time, on all of the context's cores. The parameters get new variables, so
// nothing else may use the model meanwhile, and a function that was traced before keeps the old ones.
// After an error, some layers may have been converted.
func Quantize(c *eager.Context, model any, dtype eager.DType) error {
	found, err := search(model)
	switch {
	case err != nil:
		return err
	case !dtype.IsStored() && dtype != eager.Float32:
		return invalid("weights are stored as qint8, qint4, bfloat16, float16 or float32, not %v", dtype).Err()
	}
	wanted := map[*eager.Variable]eager.DType{}
	for _, l := range found.linears {
		if l.Weight != nil {
			wanted[l.Weight.Variable] = dtype
		}
	}
	for _, table := range found.tables {
		wanted[table.Variable] = dtype
		if dtype == eager.Qint4 {
			wanted[table.Variable] = eager.Qint8
		}
	}
	if len(wanted) == 0 {
		return invalid("%T holds no *nn.Linear or *nn.Embedding to quantize", model).Err()
	}
	for i := range found.entries {
		name, old := found.entries[i].name, found.entries[i].variable
		to, ok := wanted[old]
		delete(wanted, old) // so that its memory can be collected
		to = quantize.DTypeFor(name, to)
		if !ok || old.DType() == to {
			continue
		}
		v := eager.NewVariable(old.Name(), c.Cast(c.Read(old), to))
		if v.Err() != nil {
			return fmt.Errorf("nn: %s: %w", name, v.Err())
		}
		replace(found.entries, old, v)
	}
	return nil
}

// replace gives a new variable to all the parameters that have the old one. They are frozen if it is stored.
func replace(entries []entry, old, v *eager.Variable) {
	for i := range entries {
		if e := &entries[i]; e.variable == old && e.parameter != nil {
			e.variable, e.parameter.Variable = v, v
			e.parameter.Frozen = e.parameter.Frozen || v.DType().IsStored()
		}
	}
}

// computedIn returns the dtype in which products and lookups use a weight.
func computedIn(dtype eager.DType) eager.DType {
	if dtype.IsStored() {
		return eager.Float32
	}
	return dtype
}
