package translate

import (
	"math"
	"slices"

	"github.com/pdev/pdev/eager"
)

// Exporters spell out what older opsets lack. These functions look back from a node
// for the rest of a spelling. They replace only that node's result, so a value within the
// spelling that something else reads is still computed.

// fuse returns a node's result v, or the same from a fused op.
func (n *call) fuse(v *value) *value {
	made := *v
	made.from, made.norm = n, nil
	if !v.dtype().IsFloat() {
		return &made
	}
	var fused *value
	switch n.node.Op {
	case "Mul", "Div", "Add":
		made.norm = spelledNorm(&made)
		if made.norm != nil {
			fused = n.normalize(*made.norm)
		} else if n.node.Op != "Add" {
			fused = n.spelledGate(&made)
		}
	case "MatMul":
		fused = n.spelledAttention(n.in[0], n.in[1])
	}
	if fused != nil && slices.Equal(fused.shape, v.shape) {
		made.t, made.perm = fused.t, fused.perm
	}
	return &made
}

// madeBy returns the inputs of the node that made v, if that has the op.
func (v *value) madeBy(op string) []*value {
	if v != nil && v.from != nil && v.from.node.Op == op {
		return v.from.in
	}
	return nil
}

// orders returns the operands of a commutative op that made v, in both orders.
func (v *value) orders(op string) [][2]*value {
	if in := v.madeBy(op); in != nil {
		return [][2]*value{{in[0], in[1]}, {in[1], in[0]}}
	}
	return nil
}

// scalar returns the element of a known value that has one.
func (v *value) scalar() (float64, bool) {
	if !v.known || v.size() != 1 {
		return 0, false
	}
	element, err := v.t.Item()
	return element, err == nil
}

// is reports whether v is known, small, and all that number.
func (v *value) is(number float64) bool {
	if !v.known || v.size() > smallKnown {
		return false
	}
	list, err := eager.ToSlice[float64](eager.NewContext().Cast(v.t, eager.Float64))
	return err == nil && !slices.ContainsFunc(list, func(element float64) bool { return element != number })
}

func near(a, b, tolerance float64) bool { return math.Abs(a-b) <= tolerance*math.Abs(b) }

// unscaled returns x and the factor, where v is x times or over some known scalars.
func (v *value) unscaled() (x *value, factor float64) {
	for _, in := range v.orders("Mul") {
		if by, ok := in[1].scalar(); ok && in[0].rank() == v.rank() {
			x, factor = in[0].unscaled()
			return x, factor * by
		}
	}
	if in := v.madeBy("Div"); in != nil && in[0].rank() == v.rank() {
		if by, ok := in[1].scalar(); ok {
			x, factor = in[0].unscaled()
			return x, factor / by
		}
	}
	return v, 1
}

// product returns v as a known number times some terms. It looks into products a few
// deep, but not into x.
func (v *value) product(x *value, depth int) (factor float64, terms []*value) {
	if number, ok := v.scalar(); ok {
		return number, nil
	}
	if v == x || depth == 0 {
		return 1, []*value{v}
	}
	if in := v.madeBy("Mul"); in != nil {
		a, left := in[0].product(x, depth-1)
		b, right := in[1].product(x, depth-1)
		return a * b, append(left, right...)
	}
	if in := slices.Concat(v.madeBy("Div"), v.madeBy("Pow")); in != nil {
		by, ok := in[1].scalar()
		factor, terms = in[0].product(x, depth-1)
		switch {
		case ok && v.madeBy("Div") != nil:
			return factor / by, terms
		case ok && (by == 2 || by == 3):
			return math.Pow(factor, by), slices.Repeat(terms, int(by))
		}
	}
	return 1, []*value{v}
}

const productDepth = 3

// isPower reports whether v is factor·xⁿ, with the factor as a float32 or a little coarser.
func (v *value) isPower(x *value, n int, factor float64) bool {
	have, terms := v.product(x, productDepth)
	return near(have, factor, 1e-6) && slices.Equal(terms, slices.Repeat([]*value{x}, n))
}

// spelledGate recognises x times a gate of x: GELU in both forms, and SiLU.
func (n *call) spelledGate(v *value) *value {
	for depth := 1; depth <= productDepth; depth++ {
		_, candidates := v.product(nil, depth)
		for _, gate := range candidates {
			x, apply, factor := n.gateOf(gate)
			if x == nil {
				continue
			}
			have, terms := v.product(x, productDepth)
			if have == factor && len(terms) == 2 && slices.Contains(terms, x) && slices.Contains(terms, gate) {
				return x.with(apply(x.t))
			}
		}
	}
	return nil
}

// gateOf returns x and an op, if that op of x is factor·x·gate.
func (n *call) gateOf(gate *value) (x *value, apply func(*eager.Tensor) *eager.Tensor, factor float64) {
	if in := gate.madeBy("Sigmoid"); in != nil {
		return in[0], n.Silu, 1
	}
	for _, sum := range gate.orders("Add") {
		if !sum[1].is(1) {
			continue
		}
		if in := sum[0].madeBy("Erf"); in != nil {
			for _, x := range slices.Concat(in[0].madeBy("Mul"), in[0].madeBy("Div")) {
				if in[0].isPower(x, 1, 1/math.Sqrt2) {
					return x, n.GeluExact, 0.5
				}
			}
		}
		if in := sum[0].madeBy("Tanh"); in != nil {
			cubic, scale := in[0].unscaled()
			for _, terms := range cubic.orders("Add") {
				if near(scale, math.Sqrt(2/math.Pi), 1e-6) && terms[1].isPower(terms[0], 3, 0.044715) {
					return terms[0], n.Gelu, 0.5
				}
			}
		}
	}
	return nil, nil, 0
}

// spelledNorm recognises x/√(mean(x²) + ε), where x may be centred, and then its gain and its bias.
func spelledNorm(v *value) *norm {
	for _, in := range v.orders("Add") {
		if o := in[0].norm; o != nil && o.centred && o.bias == nil && o.fits(in[1]) {
			return &norm{o.x, o.axes, true, o.epsilon, o.gain, in[1]}
		}
	}
	for _, in := range v.orders("Mul") {
		if o := in[0].norm; o != nil && o.gain == nil && o.bias == nil && o.fits(in[1]) {
			return &norm{o.x, o.axes, o.centred, o.epsilon, in[1], nil}
		}
		if o := normBy(in[0], underInverseRoot(in[1])); o != nil {
			return o
		}
	}
	if in := v.madeBy("Div"); in != nil {
		return normBy(in[0], underRoot(in[1]))
	}
	return nil
}

// underRoot returns x if v is √x, and else nil.
func underRoot(v *value) *value {
	if in := v.madeBy("Sqrt"); in != nil {
		return in[0]
	}
	return nil
}

func underInverseRoot(v *value) *value {
	if in := v.madeBy("Reciprocal"); in != nil {
		return underRoot(in[0])
	}
	if in := v.madeBy("Div"); in != nil && in[0].size() == 1 && in[0].is(1) {
		return underRoot(in[1])
	}
	if in := v.madeBy("Pow"); in != nil && in[1].size() == 1 && in[1].is(-0.5) {
		return in[0]
	}
	return nil
}

// normBy returns the norm that divides x by the root of divisor, if there is one.
func normBy(x, divisor *value) *norm {
	for _, sum := range divisor.orders("Add") {
		epsilon, ok := sum[1].scalar()
		squares, axes := sum[0].meanOf()
		if !ok || !(epsilon > 0) || axes == 0 || !slices.Equal(squares.shape, x.shape) {
			continue
		}
		if in := x.madeBy("Sub"); in != nil {
			// Some exporters subtract the mean a second time for the variance.
			centred := x
			twin := slices.Concat(squares.madeBy("Pow"), squares.madeBy("Mul"))
			if twin != nil && slices.Equal(twin[0].madeBy("Sub"), in) {
				centred = twin[0]
			}
			if of, over := in[1].meanOf(); of == in[0] && over == axes && squares.isSquare(centred) {
				return &norm{x: of, axes: axes, centred: true, epsilon: epsilon}
			}
		}
		if squares.isSquare(x) {
			return &norm{x: x, axes: axes, epsilon: epsilon}
		}
	}
	return nil
}

func (v *value) isSquare(x *value) bool {
	factor, terms := v.product(x, 1)
	return factor == 1 && slices.Equal(terms, []*value{x, x})
}

// meanOf returns x and a count of axes, if v is the mean of x over its last so many, and else 0.
func (v *value) meanOf() (x *value, axes int) {
	in := v.madeBy("ReduceMean")
	if in == nil || in[0].rank() != v.rank() {
		return nil, 0
	}
	x = in[0]
	for axes = 1; axes <= v.rank() && v.shape[v.rank()-axes] == 1; axes++ {
		if kept := v.rank() - axes; slices.Equal(v.shape[:kept], x.shape[:kept]) {
			return x, axes
		}
	}
	return nil, 0
}
