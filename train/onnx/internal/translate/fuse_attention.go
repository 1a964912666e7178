package translate

import (
	"math"
	"slices"

	"github.com/pdev/pdev/eager"
)

// spelledAttention recognises the product of softmax(q·kᵀ·scale, masked) with the values.
func (n *call) spelledAttention(weights, values *value) *value {
	// PyTorch gives zeros to a query that sees no key, as the fused op does.
	if in := weights.madeBy("Where"); in != nil && in[1].is(0) && slices.Equal(in[0].madeBy("IsNaN"), in[2:]) {
		weights = in[2]
	}
	in := weights.madeBy("Softmax")
	if in == nil || weights.rank() < 2 {
		return nil
	}
	if first, _ := weights.from.softmaxAxes(); first != weights.rank()-1 {
		return nil
	}
	masked, filled := unfilled(in[0])
	scores, added := productIn(masked, mostAdded)
	if scores == nil || !slices.Equal(scores.shape, weights.shape) || filled != nil && added != nil {
		return nil
	}
	q, keys, scale := n.factorsOf(scores)
	lead := weights.shape[:weights.rank()-2]
	for _, v := range []*value{q, keys, values} {
		if v.rank() != weights.rank() || !slices.Equal(v.shape[:len(lead)], lead) || v.size() == 0 {
			return nil
		}
	}
	var mask *eager.Tensor
	if filled != nil {
		mask, q = n.visibleKeys(filled, q)
	}
	for _, term := range added {
		if t := n.plain(term.compact()); mask == nil {
			mask = t
		} else {
			mask = n.Add(mask, t)
		}
	}
	return n.attend(q, n.swapped(keys), values, scale, mask, false)
}

// mostAdded is how many terms may be added to the scores, as a mask and a bias for positions are.
const mostAdded = 3

// productIn returns the scaled product in a sum, or nil, and the sum's other terms.
func productIn(v *value, terms int) (scores *value, added []*value) {
	if x, _ := v.unscaled(); x.madeBy("MatMul") != nil || x.madeBy("FusedMatMul") != nil {
		return v, nil
	}
	for _, sum := range v.orders("Add") {
		if terms == 0 {
			break
		}
		if scores, added = productIn(sum[0], terms-1); scores != nil {
			return scores, append(added, sum[1])
		}
	}
	return nil, nil
}

// factorsOf returns the factors of what productIn found, and all that scales them.
func (n *call) factorsOf(scores *value) (q, keys *value, scale float64) {
	product, scale := scores.unscaled()
	maker := *product.from
	maker.Context = n.Context
	q, keys, alpha := maker.fusedFactors()
	q, scaleQ := q.unscaled()
	keys, scaleK := keys.unscaled()
	return q, keys, scale * alpha * scaleQ * scaleK
}

// compact returns v before it was broadcast, if it was.
func (v *value) compact() *value {
	if v.small != nil {
		return v.small
	}
	return v
}

// filling gives some scores a value so low that their keys have no weight.
type filling struct {
	condition *value
	hides     bool // the keys for which the condition holds, and not the others
	fill      float64
}

// unfilled returns the scores before a mask was filled into them.
func unfilled(v *value) (scores *value, f *filling) {
	const swallowsScores = -1e30
	if in := v.madeBy("Where"); in != nil {
		for i, branch := range in[1:] {
			if fill, ok := branch.scalar(); ok && fill <= swallowsScores {
				return in[2-i], &filling{in[0], i == 0, fill}
			}
		}
	}
	return v, nil
}

// visibleKeys returns the mask and the queries that have a filling's effect.
func (n *call) visibleKeys(f *filling, q *value) (visible *eager.Tensor, queries *value) {
	visible = n.plain(f.condition.compact().padded(q.rank()))
	if f.hides {
		visible = n.Not(visible)
	}
	if math.IsInf(f.fill, -1) {
		return visible, q
	}
	// A huge finite fill swallows the scores, so a query with every key masked sees all alike.
	sees := n.Reduce(n.Cast(visible, q.dtype()), eager.ReduceMax, true, -1)
	return n.Or(visible, n.Equal(sees, like(sees, 0))), n.binary(n.Mul, q, newValue(sees))
}
