package simd

import (
	"bytes"
	"fmt"

	"github.com/mmcloughlin/avo/attr"
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/gotypes"
	"github.com/mmcloughlin/avo/ir"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/pass"
	"github.com/mmcloughlin/avo/printer"
	"github.com/mmcloughlin/avo/reg"
)

// AVX2 returns the target for x86-64 with AVX2 and FMA.
func AVX2() *Target { return x86Target("AVX2", 8, 16, 0) }

// AVX512 returns the target for x86-64 with AVX-512 F, DQ and VL. Mask register
// 0 cannot mask, so there are seven.
func AVX512() *Target { return x86Target("AVX512", 16, 32, 7) }

// BP is left out so that profilers can follow frame pointers.
var x86Integers = []reg.Register{
	reg.RAX, reg.RBX, reg.RCX, reg.RDX, reg.RSI, reg.RDI, reg.R8, reg.R9, reg.R10, reg.R11,
	reg.R12, reg.R13, reg.R14, reg.R15,
}

func x86Target(name string, lanes, vectors, masks int) *Target {
	return &Target{
		Name: name, Arch: "amd64", Lanes: lanes, Vectors: vectors, integers: len(x86Integers), masks: masks,
		RichAddresses: true, Bfloat16: masks > 0, embeddedBroadcast: masks > 0, constantCopies: 1,
		assemble: assembleX86,
	}
}

// x86 spells instructions through avo, which checks their operands. Go's
// assembler lists them in reverse, with the destination last.
type x86 struct {
	*build.Context
	wide  bool // AVX-512
	pool  operand.Mem
	modes operand.Mem // space on the stack for two values of MXCSR
}

func assembleX86(t *Target, routines []*routine, pool []uint32) ([]byte, error) {
	x := x86{Context: build.NewContext(), wide: t.Lanes == 16}
	x.pool = x.StaticGlobal("constants")
	x.DataAttributes(attr.RODATA | attr.NOPTR)
	for i, word := range pool {
		x.AddDatum(4*i, operand.U32(word))
	}
	for _, r := range routines {
		x.Function(r.name)
		x.Attributes(attr.NOSPLIT)
		x.Signature(gotypes.NewSignature(r.signature.Params().At(0).Pkg(), r.signature))
		for i := range r.code {
			if in := &r.code[i]; in.op < opLoad {
				x.scalar(in)
			} else if in.op < opZero {
				x.memory(in)
			} else {
				x.arithmetic(in)
			}
		}
	}
	file, err := x.Result()
	if err != nil {
		return nil, err
	}
	if err := pass.Compile.Execute(file); err != nil {
		return nil, err
	}
	text, err := printer.NewGoAsm(printer.Config{}).Print(file)
	return text[max(bytes.Index(text, []byte("#include")), 0):], err
}

func (x *x86) register(r *register) reg.Register {
	switch {
	case r == nil:
		return nil
	case r.class == integer:
		return x86Integers[r.number]
	case r.class == mask:
		return reg.Opmask.Lookup(reg.Index(r.number+1), reg.S64)
	case x.wide:
		return reg.Vector.Lookup(reg.Index(r.number), reg.S512)
	}
	return reg.Vector.Lookup(reg.Index(r.number), reg.S256)
}

func xmm(r *register) reg.Register { return reg.Vector.Lookup(reg.Index(r.number), reg.S128) }

func (x *x86) operands(in *instruction) (dst, a, b, c reg.Register) {
	var src [3]*register
	copy(src[:], in.src)
	return x.register(in.dst), x.register(src[0]), x.register(src[1]), x.register(src[2])
}

func (x *x86) address(a Address) operand.Mem {
	if a.name != "" {
		return operand.NewParamAddr(a.name, a.offset)
	}
	return operand.Mem{Base: x.register(a.base), Index: x.register(a.index), Scale: uint8(a.scale), Disp: a.offset}
}

func (x *x86) scalar(in *instruction) {
	dst, a, b, _ := x.operands(in)
	label, imm := operand.LabelRef(in.label), operand.I32(in.imm)
	copyA := func() {
		if dst != a {
			x.MOVQ(a, dst)
		}
	}
	switch in.op {
	case opLabel:
		if in.imm > 0 {
			x.Instruction(&ir.Instruction{Opcode: "PCALIGN", Operands: []operand.Op{imm}})
		}
		x.Label(in.label)
	case opJumpIf:
		if b != nil {
			x.CMPQ(a, b)
		} else {
			x.CMPQ(a, imm)
		}
		[...]func(operand.Op){x.JEQ, x.JNE, x.JLT, x.JGE, x.JGT, x.JLE}[in.when](label)
	case opCountDown:
		x.DECQ(a)
		x.JNE(label)
	case opReturn:
		x.VZEROUPPER()
		x.RET()
	case opLoadInt:
		x.MOVQ(x.address(in.at), dst)
	case opStoreInt:
		x.MOVQ(a, x.address(in.at))
	case opSetInt:
		x.MOVQ(imm, dst)
	case opMoveInt:
		copyA()
	case opAddInt:
		switch {
		case dst != a && b != nil:
			x.LEAQ(operand.Mem{Base: a, Index: b, Scale: 1}, dst)
		case dst != a:
			x.LEAQ(operand.Mem{Base: a, Disp: in.imm}, dst)
		case b != nil:
			x.ADDQ(b, dst)
		default:
			x.ADDQ(imm, dst)
		}
	case opSubInt:
		copyA()
		x.SUBQ(b, dst)
	case opAndInt:
		copyA()
		x.ANDQ(imm, dst)
	case opMulInt:
		x.IMUL3Q(imm, a, dst)
	case opPoolBase:
		x.LEAQ(x.pool, dst)
	default:
		panic(fmt.Sprint("simd: x86 lacks operation ", in.op))
	}
}

const evenQuadwords = operand.U8(0b10_00)

func (x *x86) memory(in *instruction) {
	dst, a, b, _ := x.operands(in)
	at := x.address(in.at)
	switch in.op {
	case opLoad:
		x.VMOVUPS(at, dst)
	case opStore:
		x.VMOVUPS(a, at)
	case opLoadTail:
		if x.wide {
			x.VMOVUPS_Z(at, a, dst)
		} else {
			x.VMASKMOVPS(at, a, dst)
		}
	case opStoreTail:
		if x.wide {
			x.VMOVUPS(a, b, at)
		} else {
			x.VMASKMOVPS(a, b, at)
		}
	case opBroadcast, opLoadFactor:
		x.VBROADCASTSS(at, dst)
	case opConstant:
		x.VBROADCASTSS(x.pool.Offset(4*in.imm), dst)
	case opStoreFirst:
		x.VMOVSS(xmm(in.src[0]), at)
	case opLoadBytes:
		x.VPMOVZXBD(at, dst)
	case opStoreBytes:
		if x.wide {
			x.VPMOVDB(a, at)
			break
		}
		x.VPACKSSDW(a, a, dst)
		x.VPERMQ(evenQuadwords, dst, dst)
		[...]variadic{x.VPACKSSWB, x.VPACKUSWB}[in.imm](xmm(in.dst), xmm(in.dst), xmm(in.dst))
		x.VMOVQ(xmm(in.dst), at)
	case opLoadWide:
		x.VCVTPS2PD(at, dst)
	case opStoreNarrow:
		if x.wide {
			half := reg.Vector.Lookup(reg.Index(in.dst.number), reg.S256)
			x.VCVTPD2PS(a, half)
			x.VMOVUPS(half, at)
		} else {
			x.VCVTPD2PSY(a, xmm(in.dst))
			x.VMOVUPS(xmm(in.dst), at)
		}
	case opLoadQuad:
		switch {
		case in.imm == 0:
			x.VMOVUPS(at, xmm(in.dst))
		case x.wide:
			x.VINSERTF32X4(operand.U8(in.imm), at, a, dst)
		default:
			x.VINSERTF128(operand.U8(in.imm), at, a, dst)
		}
	case opAddScaledAt:
		x.VFMADD231PS_BCST(at, a, dst)
	case opAddDotsAt:
		x.VPDPBUSD_BCST(at, a, dst)
	case opLoadFloat16:
		x.VCVTPH2PS(at, dst)
	case opLoadBfloat16:
		x.VPMOVZXWD(at, dst)
		x.VPSLLD(operand.U8(16), dst, dst)
	case opPrefetch:
		x.PREFETCHT0(at)
	default:
		panic(fmt.Sprint("simd: x86 lacks operation ", in.op))
	}
}

// variadic is the type of most of avo's instructions.
type variadic = func(...operand.Op)

func (x *x86) arithmetic(in *instruction) {
	dst, a, b, c := x.operands(in)
	if spell, ok := map[op]variadic{
		opAdd: x.VADDPS, opAddWide: x.VADDPD, opSub: x.VSUBPS, opMul: x.VMULPS, opDiv: x.VDIVPS,
		opAnd: x.VANDPS, opOr: x.VORPS, opXor: x.VXORPS, opAddBits: x.VPADDD, opSubBits: x.VPSUBD,
		opMulBytes: x.VPMADDUBSW, opAddWords: x.VPADDW, opMulWords: x.VPMADDWD, opMulBits: x.VPMULLD,
	}[in.op]; ok {
		spell(b, a, dst)
		return
	}
	switch in.op {
	case opZero:
		x.VXORPS(xmm(in.dst), xmm(in.dst), xmm(in.dst))
	case opMove:
		x.VMOVAPS(a, dst)
	case opSqrt:
		x.VSQRTPS(a, dst)
	case opFMA, opAddScaled:
		x.multiplyAdd(x.VFMADD231PS, x.VFMADD213PS, dst, a, b, c)
	case opFNMA:
		x.multiplyAdd(x.VFNMADD231PS, x.VFNMADD213PS, dst, a, b, c)
	case opAtLeast: // with a NaN, the result is the operand that is listed first
		x.VMAXPS(a, b, dst)
	case opAtMost:
		x.VMINPS(a, b, dst)
	case opShiftLeft:
		x.VPSLLD(operand.U8(in.imm), a, dst)
	case opShiftRight:
		x.VPSRAD(operand.U8(in.imm), a, dst)
	case opToFloat:
		x.VCVTDQ2PS(a, dst)
	case opToInt:
		x.VCVTTPS2DQ(a, dst)
	case opEqual, opLess, opLessEqual:
		x.VCMPPS(map[op]operand.U8{opEqual: 0x00, opLess: 0x11, opLessEqual: 0x12}[in.op], b, a, dst)
	case opToMask:
		x.VPMOVD2M(a, dst)
	case opSelect:
		if x.wide {
			x.VBLENDMPS(b, c, a, dst)
		} else {
			x.VBLENDVPS(a, b, c, dst)
		}
	case opSwap:
		x.swap(in.imm, dst, a)
	case opPermute:
		x.VPERMPS(a, b, dst)
	case opZipLow:
		[...]variadic{1: x.VUNPCKLPS, 2: x.VUNPCKLPD}[in.imm](b, a, dst)
	case opZipHigh:
		[...]variadic{1: x.VUNPCKHPS, 2: x.VUNPCKHPD}[in.imm](b, a, dst)
	case opNarrow:
		x.evex(vcvtne2ps2bf16, in.dst, in.src[1], in.src[0])
	case opShuffleHalves:
		x.VPERMW(a, b, dst)
	case opAddPairs:
		x.evex(vdpbf16ps, in.dst, in.src[0], in.src[1])
	case opFromFloat16:
		half := xmm(in.dst)
		if x.wide {
			half = reg.Vector.Lookup(reg.Index(in.dst.number), reg.S256)
			x.VPMOVDW(a, half)
		} else {
			x.VPACKSSDW(a, a, dst)
			x.VPERMQ(evenQuadwords, dst, dst)
		}
		x.VCVTPH2PS(half, dst)
	case opAddDots:
		x.addDots(in.dst, in.src[0], in.src[1])
	case opWithSigns:
		x.VPSIGNB(b, a, dst)
	case opFlushSubnormals:
		const flushToZero, denormalsAreZero = 1 << 15, 1 << 6
		x.modes = x.AllocLocal(8)
		scratch := dst.(reg.GP).As32()
		x.VSTMXCSR(x.modes)
		x.MOVL(x.modes, scratch)
		x.ORL(operand.U32(flushToZero|denormalsAreZero), scratch)
		x.MOVL(scratch, x.modes.Offset(4))
		x.VLDMXCSR(x.modes.Offset(4))
	case opRestoreFloatMode:
		x.VLDMXCSR(x.modes)
	default:
		panic(fmt.Sprint("simd: x86 lacks operation ", in.op))
	}
}

// multiplyAdd picks the form that overwrites the operand that dst already is.
func (x *x86) multiplyAdd(overAddend, overFactor variadic, dst, a, b, c reg.Register) {
	switch dst {
	case c:
		overAddend(b, a, dst)
	case a:
		overFactor(c, b, dst)
	case b:
		overFactor(c, a, dst)
	default:
		x.VMOVAPS(c, dst)
		overAddend(b, a, dst)
	}
}

func (x *x86) swap(lanes int, dst, a reg.Register) {
	const neighbours, pairs = operand.U8(0b10_11_00_01), operand.U8(0b01_00_11_10)
	switch {
	case lanes == 1:
		x.VSHUFPS(neighbours, a, a, dst)
	case lanes == 2:
		x.VSHUFPS(pairs, a, a, dst)
	case lanes == 8:
		x.VSHUFF32X4(pairs, a, a, dst)
	case x.wide:
		x.VSHUFF32X4(neighbours, a, a, dst)
	default:
		x.VPERM2F128(operand.U8(1), a, a, dst)
	}
}
