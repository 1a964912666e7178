package nn

import (
	"cmp"
	"math"

	"github.com/pdev/pdev/eager"
)

// Rotary encodes positions in queries or keys [..., time, depth]. It turns pair i of
// each vector's elements by the angle position·Base^(-2i/depth).
type Rotary struct {
	Base float64 // 0 means 10,000
	// Interleaved pairs neighbours, as GPT-J does. Otherwise the vector's first half is
	// paired with its second, as in Hugging Face's Llama.
	Interleaved bool
	// Rates, if set, has each pair's angle for one position, in place of the powers of Base.
	Rates []float64
}

// Forward implements [Module], for the positions from 0 on.
func (r Rotary) Forward(p *Pass, x *eager.Tensor) *eager.Tensor {
	if err := r.check(x); err != nil {
		return p.fail(err)
	}
	time := x.Shape()[x.Rank()-2]
	if time < 0 {
		return p.misshapen("Rotary needs one time on all devices, and was given %v", x.Shape())
	}
	return r.At(p, x, p.Range(eager.Int64, 0, float64(time), 1))
}

// At is Forward for the given positions, which broadcast to the shape of x without its last axis.
func (r Rotary) At(p *Pass, x, positions *eager.Tensor) *eager.Tensor {
	if err := r.check(x); err != nil {
		return p.fail(err)
	}
	depth := x.Shape()[x.Rank()-1]
	turn := r.Angles(p, positions, depth, x.DType())
	cos, sin := turn.cos, turn.sin
	if !r.Interleaved {
		halves := p.Split(x, -1, depth/2, depth/2)
		return p.Add(p.Mul(x, p.Concat(-1, cos, cos)),
			p.Mul(p.Concat(-1, halves[1], halves[0]), p.Concat(-1, p.Neg(sin), sin)))
	}
	partners := make([]int32, depth)
	for i := range partners {
		partners[i] = int32(i ^ 1)
	}
	interleave := func(a, b *eager.Tensor) *eager.Tensor { return p.Flatten(p.Stack(-1, a, b), positions.Rank()) }
	return p.Add(p.Mul(x, interleave(cos, cos)),
		p.Mul(p.Gather(x, eager.FromSlice(partners), -1), interleave(p.Neg(sin), sin)))
}

// Angles is what a [Rotary] turns each token by. A model finds them once, for all of its layers.
type Angles struct{ cos, sin *eager.Tensor }

// Angles returns those of the given positions, for heads of a depth and a dtype.
func (r Rotary) Angles(p *Pass, positions *eager.Tensor, depth int, dtype eager.DType) Angles {
	rates := r.Rates
	for i := 0; r.Rates == nil && i < depth/2; i++ {
		rates = append(rates, math.Pow(cmp.Or(r.Base, 1e4), -2*float64(i)/float64(depth)))
	}
	// In float32 the angle of a late position would keep only a few digits.
	angles := p.Mul(p.ExpandDims(p.Cast(positions, eager.Float64), -1), eager.FromSlice(rates))
	return Angles{p.Cast(p.Cos(angles), dtype), p.Cast(p.Sin(angles), dtype)}
}

// Turn turns x [..., heads, depth], for positions [...]. It pairs the halves of each head, as
// [eager.Context.Rotate] says.
func (a Angles) Turn(p *Pass, x *eager.Tensor) *eager.Tensor { return p.Rotate(x, a.cos, a.sin) }

func (r Rotary) check(x *eager.Tensor) error {
	switch shape := x.Shape(); {
	case x.Err() != nil:
		return x.Err()
	case !(r.Base >= 0) || math.IsInf(r.Base, 1):
		return invalid("Rotary's base must be finite and not negative, not %v", r.Base).Err()
	case len(shape) < 2 || shape[len(shape)-1]%2 != 0 || !x.DType().IsFloat():
		return misshapen("Rotary takes floats [..., time, depth] with an even depth, not %v%v", x.DType(), shape).Err()
	}
	return nil
}
