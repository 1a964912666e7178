package simd

import (
	"encoding/binary"
	"fmt"

	"github.com/mmcloughlin/avo/ir"
	"github.com/mmcloughlin/avo/operand"
)

// These operations see a lane as four bytes or two words.

// AddDots adds to each lane of the variable sum the products of its bytes in x with the four signed
// bytes at an address. Those of x are signed if the target has SignedDots, and otherwise not. It needs
// VNNI, or Arm's dot product extension.
func (f *Func) AddDots(sum, x Vec, factor Address) {
	if len(x) == 1 && f.embeddedBroadcast {
		f.Set(sum, f.load(opAddDotsAt, factor, x, sum))
		return
	}
	f.Set(sum, f.op(opAddDots, x, f.load(opLoadFactor, factor), sum))
}

// AddUnsignedDots is AddDots for signed bytes in x, and unsigned ones at the address. If the target has
// SignedDots, it takes those less 128.
func (f *Func) AddUnsignedDots(sum, x Vec, factor Address) {
	four := f.load(opLoadFactor, factor)
	if f.SignedDots {
		f.Set(sum, f.op(opAddDots, x, f.Xor(four, f.Bits(0x80808080)), sum))
		return
	}
	f.Set(sum, f.op(opAddDots, four, x, sum))
}

// The rest are for x86 alone, and WithSigns for AVX2.

// WithSigns negates the bytes of x where those of signs are negative, and clears them where those are 0.
func (f *Func) WithSigns(x, signs Vec) Vec { return f.op(opWithSigns, x, signs) }

// MulBytes gives each word the sum of two products of bytes. It saturates, so the caller must show that
// the sum fits.
func (f *Func) MulBytes(unsigned, signed Vec) Vec { return f.op(opMulBytes, unsigned, signed) }

// AddWords adds words, and wraps around.
func (f *Func) AddWords(a, b Vec) Vec { return f.op(opAddWords, a, b) }

// MulWords gives each lane the sum of two products of signed words.
func (f *Func) MulWords(a, b Vec) Vec { return f.op(opMulWords, a, b) }

// SumWords adds the two signed words of each lane.
func (f *Func) SumWords(x Vec) Vec { return f.MulWords(x, f.Bits(0x00010001)) }

// encodeDots returns VEX.256.66.0F38.W0 50, which is VPDPBUSD. Go's assembler has only its EVEX form.
func encodeDots(dst, unsigned, signed int) []byte {
	return []byte{
		0xc4,
		byte(^dst>>3&1)<<7 | 1<<6 | byte(^signed>>3&1)<<5 | 0b00010,
		byte(^unsigned&15)<<3 | 0b101,
		0x50,
		0b1100_0000 | byte(dst&7)<<3 | byte(signed&7),
	}
}

func (x *x86) addDots(dst, unsigned, signed *register) {
	if x.wide {
		x.VPDPBUSD(x.register(signed), x.register(unsigned), x.register(dst))
		return
	}
	code := encodeDots(dst.number, unsigned.number, signed.number)
	x.Comment(fmt.Sprintf("{vex} vpdpbusd ymm%d, ymm%d, ymm%d", dst.number, unsigned.number, signed.number))
	x.Instruction(&ir.Instruction{Opcode: "LONG",
		Operands: []operand.Op{operand.U32(binary.LittleEndian.Uint32(code))}})
	x.Instruction(&ir.Instruction{Opcode: "BYTE", Operands: []operand.Op{operand.U8(code[4])}})
}
