package simd

import (
	"math"
	"slices"
)

// Vec is a bundle of vector registers. An operation applies to each in turn, and
// an operand of one register serves the whole bundle.
type Vec []*register

// Mask is a bundle of truth values, one per lane.
type Mask []*register

func (f *Func) maskClass() class {
	if f.masks > 0 {
		return mask
	}
	return vector
}

func (f *Func) apply(in instruction, c class, operands ...Vec) Vec {
	n := 1
	for _, v := range operands {
		n = max(n, len(v))
	}
	result := make(Vec, n)
	for i := range result {
		result[i] = &register{class: c}
		in.dst, in.src = result[i], nil
		for _, v := range operands {
			in.src = append(in.src, v[min(i, len(v)-1)])
		}
		f.emit(in)
	}
	return result
}

func (f *Func) op(o op, operands ...Vec) Vec { return f.apply(instruction{op: o}, vector, operands...) }

func (f *Func) opWith(o op, imm int, operands ...Vec) Vec {
	return f.apply(instruction{op: o, imm: imm}, vector, operands...)
}

func (f *Func) compare(o op, operands ...Vec) Mask {
	return Mask(f.apply(instruction{op: o}, f.maskClass(), operands...))
}

// Set stores x in a variable that outlives a loop or a branch. x must be the
// result of the latest operation, which then writes straight to the variable.
func (f *Func) Set(variable, x Vec) {
	for i, r := range x {
		in := &f.code[len(f.code)-len(x)+i]
		if in.dst != r {
			panic("simd: Set needs the result of the latest operation")
		}
		in.dst = variable[i]
	}
}

// Zeros returns n new registers of zeros.
func (f *Func) Zeros(n int) (v Vec) {
	for range n {
		v = append(v, f.op(opZero)...)
	}
	return v
}

// Copies returns n new registers that each hold the single register x.
func (f *Func) Copies(x Vec, n int) Vec { return f.op(opMove, slices.Repeat(x, n)) }

// Const returns x, rounded to float32, in all lanes.
func (f *Func) Const(x float64) Vec { return f.Bits(math.Float32bits(float32(x))) }

// Bits returns a bit pattern in all lanes.
func (f *Func) Bits(bits uint32) Vec {
	f.uses[bits]++
	if v, ok := f.resident[bits]; ok {
		return v
	}
	return f.opWith(opConstant, f.file.constant(bits))
}

// Add returns a + b.
func (f *Func) Add(a, b Vec) Vec { return f.op(opAdd, a, b) }

// AddWide returns a + b, for vectors of float64.
func (f *Func) AddWide(a, b Vec) Vec { return f.op(opAddWide, a, b) }

// Sub returns a - b.
func (f *Func) Sub(a, b Vec) Vec { return f.op(opSub, a, b) }

// Mul returns a·b.
func (f *Func) Mul(a, b Vec) Vec { return f.op(opMul, a, b) }

// Div returns a/b.
func (f *Func) Div(a, b Vec) Vec { return f.op(opDiv, a, b) }

// Sqrt returns the square root of x.
func (f *Func) Sqrt(x Vec) Vec { return f.op(opSqrt, x) }

// FMA returns a·b + c, rounded once.
func (f *Func) FMA(a, b, c Vec) Vec { return f.op(opFMA, a, b, c) }

// FNMA returns c - a·b, rounded once.
func (f *Func) FNMA(a, b, c Vec) Vec { return f.op(opFNMA, a, b, c) }

// AddScaled adds x times the float32 at an address to the variable sum.
func (f *Func) AddScaled(sum, x Vec, factor Address) {
	if len(x) == 1 && f.embeddedBroadcast {
		f.Set(sum, f.load(opAddScaledAt, factor, x, sum))
		return
	}
	f.Set(sum, f.op(opAddScaled, x, f.load(opLoadFactor, factor), sum))
}

// AtLeast returns max(x, bound). It passes on a NaN in x, but perhaps not in bound.
func (f *Func) AtLeast(x, bound Vec) Vec { return f.op(opAtLeast, x, bound) }

// AtMost returns min(x, bound). It passes on a NaN in x, but perhaps not in bound.
func (f *Func) AtMost(x, bound Vec) Vec { return f.op(opAtMost, x, bound) }

// Max returns the greater of a and b, or NaN if either is.
func (f *Func) Max(a, b Vec) Vec { return f.passNaN(f.AtLeast(a, b), b) }

// Min returns the lesser of a and b, or NaN if either is.
func (f *Func) Min(a, b Vec) Vec { return f.passNaN(f.AtMost(a, b), b) }

func (f *Func) passNaN(result, x Vec) Vec {
	if f.extremaPassNaN {
		return result
	}
	return f.Select(f.Equal(x, x), result, x)
}

// And returns the bits that are set in both a and b.
func (f *Func) And(a, b Vec) Vec { return f.op(opAnd, a, b) }

// Or returns the bits that are set in a or b.
func (f *Func) Or(a, b Vec) Vec { return f.op(opOr, a, b) }

// Xor returns the bits that differ between a and b.
func (f *Func) Xor(a, b Vec) Vec { return f.op(opXor, a, b) }

// AddBits adds lanes as int32.
func (f *Func) AddBits(a, b Vec) Vec { return f.op(opAddBits, a, b) }

// SubBits subtracts lanes as int32.
func (f *Func) SubBits(a, b Vec) Vec { return f.op(opSubBits, a, b) }

// MulBits multiplies lanes as int32, and wraps around.
func (f *Func) MulBits(a, b Vec) Vec { return f.op(opMulBits, a, b) }

// ShiftLeft shifts lanes as int32.
func (f *Func) ShiftLeft(x Vec, bits int) Vec { return f.opWith(opShiftLeft, bits, x) }

// ShiftRight shifts lanes as int32, keeping the sign.
func (f *Func) ShiftRight(x Vec, bits int) Vec { return f.opWith(opShiftRight, bits, x) }

// ToFloat converts lanes from int32.
func (f *Func) ToFloat(x Vec) Vec { return f.op(opToFloat, x) }

// FromFloat16 converts lanes that hold the bits of a float16, extended as an int16 is.
func (f *Func) FromFloat16(x Vec) Vec { return f.op(opFromFloat16, x) }

// ToInt converts lanes to int32, dropping their fractions. NaN and numbers out of range give any value.
func (f *Func) ToInt(x Vec) Vec { return f.op(opToInt, x) }

// Less reports where a < b.
func (f *Func) Less(a, b Vec) Mask { return f.compare(opLess, a, b) }

// LessEqual reports where a <= b.
func (f *Func) LessEqual(a, b Vec) Mask { return f.compare(opLessEqual, a, b) }

// Equal reports where a == b.
func (f *Func) Equal(a, b Vec) Mask { return f.compare(opEqual, a, b) }

// Select returns yes where m is set, and no elsewhere.
func (f *Func) Select(m Mask, yes, no Vec) Vec { return f.op(opSelect, Vec(m), yes, no) }

// Fold combines all lanes of a bundle of 1, 2 or 4 registers, pairwise. Every
// lane of the result holds the answer.
func (f *Func) Fold(x Vec, combine func(f *Func, a, b Vec) Vec) Vec {
	for len(x) > 1 {
		x = combine(f, x[:len(x)/2], x[len(x)/2:])
	}
	for lanes := f.Lanes / 2; lanes > 0; lanes /= 2 {
		x = combine(f, x, f.opWith(opSwap, lanes, x))
	}
	return x
}

// LoadOrder loads an int32 for each lane, which is the number of a lane, for Permute.
func (f *Func) LoadOrder(at Address) Vec {
	order := f.load(opLoad, at)
	if f.permutesBytes {
		return f.AddBits(f.MulBits(order, f.Bits(0x04040404)), f.Bits(0x03020100))
	}
	return order
}

// Permute gives each lane the lane of x that the order names.
func (f *Func) Permute(x, order Vec) Vec { return f.op(opPermute, x, order) }

// ZipQuads interleaves the low halves, and the high halves, of each group of four lanes of a and b.
func (f *Func) ZipQuads(a, b Vec) (low, high Vec) {
	return f.opWith(opZipLow, 1, a, b), f.opWith(opZipHigh, 1, a, b)
}

// TransposeQuads treats each group of four lanes of four registers as a 4 × 4
// matrix, and transposes it.
func (f *Func) TransposeQuads(x Vec) Vec {
	even, odd := Vec{x[0], x[2]}, Vec{x[1], x[3]}
	low, high := f.ZipQuads(even, odd)
	upper, lower := Vec{low[0], high[0]}, Vec{low[1], high[1]}
	left, right := f.opWith(opZipLow, 2, upper, lower), f.opWith(opZipHigh, 2, upper, lower)
	return Vec{left[0], right[0], left[1], right[1]}
}
