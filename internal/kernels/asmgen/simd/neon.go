package simd

import (
	"bytes"
	"fmt"
	"math/bits"
	"slices"
)

// Registers 0 to 17 and 19 to 23 are allocated. R18 belongs to the platform and
// R27 to the assembler.
const (
	neonIntegers = 23
	neonPool     = "R24" // the address of the constant pool
	neonScratch  = "R25"
)

// NEON returns the target for arm64.
func NEON() *Target {
	return &Target{
		Name: "NEON", Arch: "arm64", Lanes: 4, Vectors: 32, integers: neonIntegers,
		SignedDots: true, countedTail: true, tiedFMA: true, extremaPassNaN: true, constantCopies: 4,
		permutesBytes: true, assemble: assembleNEON,
	}
}

// neon spells instructions as text. Go's assembler lacks most of the vector
// float instructions, so vector arithmetic is written as WORDs, each with its
// meaning in Arm's syntax.
type neon struct {
	bytes.Buffer
	// indexed is the base and index whose sum the scratch register holds, if any.
	indexed Address
}

func assembleNEON(_ *Target, routines []*routine, pool []uint32) ([]byte, error) {
	var n neon
	n.WriteString("#include \"textflag.h\"\n\n")
	for i := 0; i < len(pool); i += 2 {
		fmt.Fprintf(&n, "DATA constants<>+%d(SB)/8, $0x%08x%08x\n", 4*i, pool[i+1], pool[i])
	}
	fmt.Fprintf(&n, "GLOBL constants<>(SB), RODATA|NOPTR, $%d\n", 4*len(pool))
	for _, r := range routines {
		fmt.Fprintf(&n, "\nTEXT ·%s(SB), NOSPLIT, $0-%d\n", r.name, r.argBytes)
		usesPool := func(in instruction) bool { return in.op == opConstant || in.op == opPoolBase }
		if slices.ContainsFunc(r.code, usesPool) {
			n.line("MOVD $constants<>(SB), %s", neonPool)
		}
		for i := range r.code {
			if in := &r.code[i]; in.op < opLoad {
				n.scalar(in)
				n.indexed = Address{}
			} else if in.op < opZero {
				n.memory(in)
			} else {
				n.arithmetic(in)
			}
		}
	}
	return n.Bytes(), nil
}

func (n *neon) line(format string, args ...any) { fmt.Fprintf(n, "\t"+format+"\n", args...) }

func neonInteger(r *register) string {
	if r.number >= 18 {
		return fmt.Sprint("R", r.number+1)
	}
	return fmt.Sprint("R", r.number)
}

// address spells a as a register and an offset, adding up base and index first.
func (n *neon) address(a Address) string {
	switch {
	case a.name != "":
		return fmt.Sprintf("%s+%d(FP)", a.name, a.offset)
	case a.index == nil:
		return fmt.Sprintf("%d(%s)", a.offset, neonInteger(a.base))
	}
	if sum := a.Plus(-a.offset); sum != n.indexed {
		n.line("ADD %s<<%d, %s, %s", neonInteger(a.index), bits.TrailingZeros(uint(a.scale)),
			neonInteger(a.base), neonScratch)
		n.indexed = sum
	}
	return fmt.Sprintf("%d(%s)", a.offset, neonScratch)
}

// element is address for loads of one float32, which can add an index themselves.
func (n *neon) element(a Address) string {
	if a.index != nil && a.scale == 1 && a.offset == 0 {
		return fmt.Sprintf("(%s)(%s)", neonInteger(a.base), neonInteger(a.index))
	}
	return n.address(a)
}

func (n *neon) scalar(in *instruction) {
	var dst, a string
	b := fmt.Sprint("$", in.imm)
	if in.dst != nil {
		dst = neonInteger(in.dst)
	}
	if len(in.src) > 0 {
		a = neonInteger(in.src[0])
	}
	if len(in.src) > 1 {
		b = neonInteger(in.src[1])
	}
	switch in.op {
	case opLabel:
		if in.imm > 0 {
			n.line("PCALIGN %s", b)
		}
		fmt.Fprintf(n, "\n%s:\n", in.label)
	case opJumpIf:
		n.line("CMP %s, %s", b, a)
		n.line("%s %s", [...]string{"BEQ", "BNE", "BLT", "BGE", "BGT", "BLE"}[in.when], in.label)
	case opCountDown:
		n.line("SUBS $1, %s", a)
		n.line("BNE %s", in.label)
	case opReturn:
		n.line("RET")
	case opLoadInt:
		n.line("MOVD %s, %s", n.address(in.at), dst)
	case opStoreInt:
		n.line("MOVD %s, %s", a, n.address(in.at))
	case opSetInt:
		n.line("MOVD %s, %s", b, dst)
	case opMoveInt:
		n.line("MOVD %s, %s", a, dst)
	case opAddInt:
		n.line("ADD %s, %s, %s", b, a, dst)
	case opSubInt:
		n.line("SUB %s, %s, %s", b, a, dst)
	case opAndInt:
		n.line("AND %s, %s, %s", b, a, dst)
	case opMulInt:
		if bits.OnesCount(uint(in.imm)) == 1 {
			n.line("LSL $%d, %s, %s", bits.TrailingZeros(uint(in.imm)), a, dst)
		} else {
			n.line("MOVD %s, %s", b, neonScratch)
			n.line("MUL %s, %s, %s", neonScratch, a, dst)
		}
	case opPoolBase:
		n.line("MOVD %s, %s", neonPool, dst)
	default:
		panic(fmt.Sprint("simd: NEON lacks operation ", in.op))
	}
}

func (n *neon) memory(in *instruction) {
	var v int // the vector that is loaded or stored
	if in.dst != nil {
		v = in.dst.number
	} else if len(in.src) > 0 {
		v = in.src[0].number
	}
	switch in.op {
	case opLoad, opLoadQuad:
		n.line("FMOVQ %s, F%d", n.address(in.at), v)
	case opStore:
		n.line("FMOVQ F%d, %s", v, n.address(in.at))
	case opLoadTail:
		n.tail(in, fmt.Sprintf("FMOVS.P 4(%s), F%d", neonScratch, v),
			fmt.Sprintf("VLD1.P 4(%s), V%d.S[%%d]", neonScratch, v))
	case opStoreTail:
		n.tail(in, fmt.Sprintf("FMOVS.P F%d, 4(%s)", v, neonScratch),
			fmt.Sprintf("VST1.P V%d.S[%%d], 4(%s)", v, neonScratch))
	case opBroadcast:
		n.line("FMOVS %s, F%d", n.element(in.at), v)
		n.line("VDUP V%d.S[0], V%d.S4", v, v)
	case opConstant:
		n.line("FMOVQ %d(%s), F%d", 4*in.imm, neonPool, v)
	case opLoadFactor:
		n.line("FMOVS %s, F%d", n.element(in.at), v)
	case opStoreFirst:
		n.line("FMOVS F%d, %s", v, n.address(in.at))
	case opLoadBytes:
		n.line("FMOVS %s, F%d", n.element(in.at), v)
		n.line("VUXTL V%d.B8, V%d.H8", v, v)
		n.line("VUXTL V%d.H4, V%d.S4", v, v)
	case opStoreBytes:
		n.word(narrowLanes, v, in.src[0].number)
		n.word(encoding{0x0e212800, "xtn v%d.8b, v%d.8h"}, v, v)
		n.line("FMOVS F%d, %s", v, n.address(in.at))
	case opLoadWide:
		n.line("FMOVD %s, F%d", n.address(in.at), v)
		n.word(encoding{0x0e617800, "fcvtl v%d.2d, v%d.2s"}, v, v)
	case opStoreNarrow:
		n.word(encoding{0x0e616800, "fcvtn v%d.2s, v%d.2d"}, v, in.src[0].number)
		n.line("FMOVD F%d, %s", v, n.address(in.at))
	case opLoadFloat16:
		n.line("FMOVD %s, F%d", n.address(in.at), v)
		n.word(widenFloat16, v, v)
	case opLoadBfloat16:
		n.line("FMOVD %s, F%d", n.address(in.at), v)
		n.word(encoding{0x2e613800, "shll v%d.4s, v%d.4h, #16"}, v, v)
	case opPrefetch: // left to the hardware until it has been timed on Arm
	default:
		panic(fmt.Sprint("simd: NEON lacks operation ", in.op))
	}
}

// tail moves 1 to 3 elements, one at a time.
func (n *neon) tail(in *instruction, first, lane string) {
	n.line("MOVD $%s, %s", n.address(in.at), neonScratch)
	n.indexed = Address{}
	n.line("%s", first)
	n.line("CMP $2, %s", neonInteger(in.src[len(in.src)-1]))
	n.line("BLT 4(PC)")
	n.line(lane, 1)
	n.line("BEQ 2(PC)")
	n.line(lane, 2)
}

// encoding is an instruction on registers d, n and m, whose numbers go in at
// bits 0, 5 and 16.
type encoding struct {
	word uint32
	text string
}

func threeVectors(word uint32, name, shape string) encoding {
	return encoding{word, fmt.Sprintf("%s v%%d.%[2]s, v%%d.%[2]s, v%%d.%[2]s", name, shape)}
}

var (
	narrowLanes  = encoding{0x0e612800, "xtn v%d.4h, v%d.4s"}
	widenFloat16 = encoding{0x0e217800, "fcvtl v%d.4s, v%d.4h"}
)

var neonEncodings = map[op]encoding{
	opAdd:       threeVectors(0x4e20d400, "fadd", "4s"),
	opAddWide:   threeVectors(0x4e60d400, "fadd", "2d"),
	opSub:       threeVectors(0x4ea0d400, "fsub", "4s"),
	opMul:       threeVectors(0x6e20dc00, "fmul", "4s"),
	opDiv:       threeVectors(0x6e20fc00, "fdiv", "4s"),
	opFMA:       threeVectors(0x4e20cc00, "fmla", "4s"),
	opFNMA:      threeVectors(0x4ea0cc00, "fmls", "4s"),
	opAtLeast:   threeVectors(0x4e20f400, "fmax", "4s"),
	opAtMost:    threeVectors(0x4ea0f400, "fmin", "4s"),
	opAnd:       threeVectors(0x4e201c00, "and", "16b"),
	opOr:        threeVectors(0x4ea01c00, "orr", "16b"),
	opXor:       threeVectors(0x6e201c00, "eor", "16b"),
	opAddBits:   threeVectors(0x4ea08400, "add", "4s"),
	opSubBits:   threeVectors(0x6ea08400, "sub", "4s"),
	opMulBits:   threeVectors(0x4ea09c00, "mul", "4s"),
	opEqual:     threeVectors(0x4e20e400, "fcmeq", "4s"),
	opLess:      threeVectors(0x6ea0e400, "fcmgt", "4s"),
	opLessEqual: threeVectors(0x6e20e400, "fcmge", "4s"),
	opAddScaled: {0x4f801000, "fmla v%d.4s, v%d.4s, v%d.s[0]"},
	opAddDots:   {0x4f80e000, "sdot v%d.4s, v%d.16b, v%d.4b[0]"},
	opPermute:   {0x4e000000, "tbl v%d.16b, {v%d.16b}, v%d.16b"},
	opSqrt:      {0x6ea1f800, "fsqrt v%d.4s, v%d.4s"},
	opToFloat:   {0x4e21d800, "scvtf v%d.4s, v%d.4s"},
	opToInt:     {0x4ea1b800, "fcvtzs v%d.4s, v%d.4s"},
}

func (n *neon) word(e encoding, registers ...int) {
	var args []any
	for i, r := range registers {
		e.word |= uint32(r) << [...]int{0, 5, 16}[i]
		args = append(args, r)
	}
	n.line("WORD $0x%08x // %s", e.word, fmt.Sprintf(e.text, args...))
}

func (n *neon) move(dst, from int) {
	if dst != from {
		n.line("VMOV V%d.B16, V%d.B16", from, dst)
	}
}

func (n *neon) arithmetic(in *instruction) {
	var r [4]int
	for i, operand := range append([]*register{in.dst}, in.src...) {
		if operand != nil {
			r[i] = operand.number
		}
	}
	dst, a, b, c := r[0], r[1], r[2], r[3]
	e, plain := neonEncodings[in.op]
	switch in.op {
	case opZero:
		n.line("VMOVI $0, V%d.B16", dst)
	case opMove:
		n.move(dst, a)
	case opFMA, opFNMA, opAddScaled, opAddDots:
		if dst != c && (dst == a || dst == b) {
			panic("simd: NEON cannot multiply-add into a factor")
		}
		n.move(dst, c)
		n.word(e, dst, a, b)
	case opLess, opLessEqual: // there is only "greater"
		n.word(e, dst, b, a)
	case opShiftLeft:
		n.line("VSHL $%d, V%d.S4, V%d.S4", in.imm, a, dst)
	case opShiftRight:
		n.word(encoding{0x4f000400 | uint32(64-in.imm)<<16, fmt.Sprintf("sshr v%%d.4s, v%%d.4s, #%d", in.imm)}, dst, a)
	case opFromFloat16:
		n.word(narrowLanes, dst, a)
		n.word(widenFloat16, dst, dst)
	case opSelect:
		n.selectLanes(dst, a, b, c)
	case opSwap:
		if in.imm == 1 {
			n.line("VREV64 V%d.S4, V%d.S4", a, dst)
		} else {
			n.line("VEXT $8, V%d.B16, V%d.B16, V%d.B16", a, a, dst)
		}
	case opZipLow, opZipHigh:
		shape := [...]string{1: "S4", 2: "D2"}[in.imm]
		n.line("VZIP%d V%d.%s, V%d.%s, V%d.%s", 1+in.op-opZipLow, b, shape, a, shape, dst, shape)
	case opFlushSubnormals:
		const flushToZero = 1 << 24
		n.line("MRS FPCR, %s", neonInteger(in.dst))
		n.line("ORR $%d, %s, %s", flushToZero, neonInteger(in.dst), neonScratch)
		n.line("MSR %s, FPCR", neonScratch)
		n.indexed = Address{}
	case opRestoreFloatMode:
		n.line("MSR %s, FPCR", neonInteger(in.src[0]))
	default:
		if !plain {
			panic(fmt.Sprint("simd: NEON lacks operation ", in.op))
		}
		n.word(e, r[:1+len(in.src)]...)
	}
}

// selectLanes picks the form that overwrites the operand that dst already is.
func (n *neon) selectLanes(dst, condition, yes, no int) {
	switch dst {
	case yes:
		n.word(threeVectors(0x6ee01c00, "bif", "16b"), dst, no, condition)
	case no:
		n.word(threeVectors(0x6ea01c00, "bit", "16b"), dst, yes, condition)
	default:
		n.move(dst, condition)
		n.word(threeVectors(0x6e601c00, "bsl", "16b"), dst, yes, no)
	}
}
