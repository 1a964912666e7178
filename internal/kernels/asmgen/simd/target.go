package simd

import "go/types"

// Target is an instruction set.
type Target struct {
	Name    string // ends the name of each routine, as in expAVX2
	Arch    string // GOARCH
	Lanes   int    // float32 elements in a vector
	Vectors int    // vector registers
	// RichAddresses says that an address can scale its index and add an offset, for free.
	RichAddresses bool
	// Bfloat16 says that some of the target's processors multiply pairs of bfloat16.
	Bfloat16 bool
	// SignedDots says that both factors of AddDots are signed.
	SignedDots bool

	integers, masks int // registers; with no mask registers, a mask is a vector
	// countedTail says that partial loads and stores take a count, not a mask.
	countedTail bool
	// permutesBytes says that opPermute takes the number of each byte, and not of each lane.
	permutesBytes bool
	// tiedFMA says that a multiply-add can overwrite only its addend.
	tiedFMA bool
	// embeddedBroadcast says that a multiply-add can take one element of memory for all lanes.
	embeddedBroadcast bool
	// extremaPassNaN says that opAtLeast and opAtMost pass on NaN in either operand.
	extremaPassNaN bool
	// constantCopies is how often the constant pool repeats each value.
	constantCopies int

	assemble func(t *Target, routines []*routine, pool []uint32) ([]byte, error)
}

// routine is a compiled description.
type routine struct {
	name      string
	signature *types.Signature
	argBytes  int
	code      []instruction
}

type class int

const (
	integer class = iota
	vector
	mask
)

// register is virtual until allocate sets its number.
type register struct {
	class       class
	number      int
	first, last int // the instructions between which it is live
}

// instruction is dst = op(src...), with whichever other fields op needs.
type instruction struct {
	op    op
	dst   *register
	src   []*register
	at    Address
	imm   int
	label string
	when  Condition
}

type op int

// The operations that a target must spell. a, b and c are the sources.
const (
	opLabel     op = iota // label:, aligned to imm bytes if that is not 0
	opJumpIf              // go to label if a compares to b, or else to imm, as when says
	opCountDown           // a--, and go to label unless it is 0
	opReturn

	opLoadInt  // the integer at an address
	opStoreInt // a, to an address
	opSetInt   // imm
	opMoveInt
	opAddInt   // a + b, or else a + imm
	opSubInt   // a - b
	opAndInt   // a & imm
	opMulInt   // a * imm
	opPoolBase // the address of the constant pool

	opLoad
	opStore       // a
	opLoadTail    // the lanes in the tail a, and zero in the rest
	opStoreTail   // the lanes of a in the tail b
	opBroadcast   // one element, to all lanes
	opConstant    // word imm of the constant pool, to all lanes
	opLoadFactor  // one element, for use by opAddScaled alone
	opStoreFirst  // lane 0 of a
	opLoadBytes   // a byte per lane, as integers
	opStoreBytes  // a byte per lane of a, whose lanes are small integers, or with imm 1 any bytes; dst is scratch
	opLoadWide    // half a vector of float32, as a vector of float64
	opStoreNarrow // the float64 of a, rounded to half a vector of float32; dst is scratch
	opLoadQuad    // a, with its group imm of four lanes loaded; there is no a for group 0
	opLoadFloat16 // half a vector of them, as float32
	opLoadBfloat16
	opPrefetch
	opAddDotsAt   // opAddDots with one element for b; the addend is b
	opAddScaledAt // a times one element, plus b, which is dst

	opZero
	opMove
	opAdd
	opAddWide // lanes as float64
	opSub
	opMul
	opDiv
	opSqrt
	opFMA       // a*b + c
	opFNMA      // c - a*b
	opAddScaled // a*b + c, where b came from opLoadFactor
	opAtLeast   // max(a, b), or NaN if a is
	opAtMost    // min(a, b), or NaN if a is
	opAnd
	opOr
	opXor
	opAddBits // lanes as int32, as in the next five
	opSubBits
	opMulBits
	opShiftLeft
	opShiftRight // keeps the sign
	opToFloat
	opToInt // drops fractions; undefined for NaN and beyond the range of int32

	opLess // comparisons are false for NaN
	opLessEqual
	opEqual
	opToMask // from a vector whose lanes are all ones or all zeros
	opSelect // b where the mask a is set, else c

	opSwap   // exchanges neighbouring groups of imm lanes
	opZipLow // in each group of four lanes, interleaves the low halves of a and b, imm lanes at a time
	opZipHigh
	opPermute // the lanes of a that b, from LoadOrder, names

	opNarrow        // the lanes of a and then of b, as bfloat16
	opShuffleHalves // the halves of a's lanes that b's halves number
	opAddPairs      // c, which is dst, plus both products of the pairs in a and b

	opFromFloat16 // whose bits a's lanes have, as int16
	opAddDots     // c, which is dst, plus the products of a's bytes with those of b, from opLoadFactor
	opWithSigns
	opMulBytes
	opAddWords
	opMulWords // and add each pair

	opFlushSubnormals  // treat them as zero from here on; dst is scratch and saved state
	opRestoreFloatMode // undo that, given its dst as a
)

// registers calls visit for each register that the instruction reads or writes.
func (in *instruction) registers(visit func(*register)) {
	for _, r := range append([]*register{in.at.base, in.at.index, in.dst}, in.src...) {
		if r != nil {
			visit(r)
		}
	}
}
