package simd

import (
	"encoding/binary"
	"fmt"

	"github.com/mmcloughlin/avo/ir"
	"github.com/mmcloughlin/avo/operand"
)

// These operations need a target with Bfloat16. A lane holds a pair, the first in its lower half.

// Narrow rounds the lanes of low and then of high, and packs them into one vector.
func (f *Func) Narrow(low, high Vec) Vec { return f.op(opNarrow, low, high) }

// PairOrder returns what Pair needs as its order.
func (f *Func) PairOrder() Vec {
	if f.file.pairOrder == 0 {
		f.file.pairOrder = len(f.file.pool)
		for lane := range uint32(f.Lanes) {
			f.file.pool = append(f.file.pool, lane|(lane+uint32(f.Lanes))<<16)
		}
	}
	return f.load(opLoad, f.intOp(instruction{op: opPoolBase}).At(4*f.file.pairOrder))
}

// Pair rounds each lane of first and second, and pairs them.
func (f *Func) Pair(first, second, order Vec) Vec {
	return f.op(opShuffleHalves, f.Narrow(first, second), order)
}

// AddPairs adds to the variable sum both products of the pairs in x with the pair at an address.
func (f *Func) AddPairs(sum, x Vec, factor Address) {
	f.Set(sum, f.op(opAddPairs, x, f.load(opLoadFactor, factor), sum))
}

// evexInstruction is an instruction of AVX512_BF16, which Go's assembler lacks.
type evexInstruction struct {
	name           string
	prefix, opcode byte // prefix is 2 for F3 and 3 for F2
}

var (
	vdpbf16ps      = evexInstruction{"vdpbf16ps", 2, 0x52}
	vcvtne2ps2bf16 = evexInstruction{"vcvtne2ps2bf16", 3, 0x72}
)

// encode returns EVEX.512.0F38.W0 on three registers, in Intel's order. The prefix has the
// upper bits of their numbers, inverted.
func (e evexInstruction) encode(dst, a, b int) []byte {
	not := func(register, bit int) byte { return byte(^register >> bit & 1) }
	return []byte{
		0x62,
		not(dst, 3)<<7 | not(b, 4)<<6 | not(b, 3)<<5 | not(dst, 4)<<4 | 0b0010,
		byte(^a&15)<<3 | 0b100 | e.prefix,
		0b0100_0000 | not(a, 4)<<3,
		e.opcode,
		0b1100_0000 | byte(dst&7)<<3 | byte(b&7),
	}
}

func (x *x86) evex(e evexInstruction, dst, a, b *register) {
	code := e.encode(dst.number, a.number, b.number)
	x.Comment(fmt.Sprintf("%s zmm%d, zmm%d, zmm%d", e.name, dst.number, a.number, b.number))
	x.Instruction(&ir.Instruction{
		Opcode: "LONG", Operands: []operand.Op{operand.U32(binary.LittleEndian.Uint32(code))},
	})
	x.Instruction(&ir.Instruction{
		Opcode: "WORD", Operands: []operand.Op{operand.U16(binary.LittleEndian.Uint16(code[4:]))},
	})
}
