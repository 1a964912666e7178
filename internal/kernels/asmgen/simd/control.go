package simd

import "fmt"

// Func records the instructions of one routine.
type Func struct {
	*Target
	file      *File
	arguments map[string]Value
	code      []instruction
	labels    int
	bundle    int            // the width that Sweep.Each tries
	uses      map[uint32]int // how often each constant is asked for
	resident  map[uint32]Vec // the constants that stay in registers
}

func (f *Func) emit(in instruction) { f.code = append(f.code, in) }

// Int is an integer or a pointer in a register.
type Int struct{ r *register }

// Address is base + index·scale + offset in bytes, or a named place on the stack.
type Address struct {
	base, index   *register
	scale, offset int
	name          string
}

// At returns the address that lies offset bytes after the pointer x.
func (x Int) At(offset int) Address { return Address{base: x.r, offset: offset} }

// Plus moves an address on by some bytes.
func (a Address) Plus(bytes int) Address {
	a.offset += bytes
	return a
}

// Rebased returns the address that lies as far after p as a does after its own pointer.
func (a Address) Rebased(p Int) Address {
	a.base = p.r
	return a
}

// Element returns the address of float32 number i of an array at a.
func (a Address) Element(i Int) Address {
	a.index, a.scale = i.r, 4
	return a
}

// Strides holds the first few multiples of a stride, ready for addressing.
type Strides []Address

// Strides prepares 0 to n-1 times a number of bytes.
func (f *Func) Strides(bytes Int, n int) Strides {
	s := Strides{{}}
	for i := 1; i < n; i++ {
		if i == 1 || i == 2 && f.RichAddresses {
			s = append(s, Address{index: bytes.r, scale: i})
		} else {
			s = append(s, Address{index: f.Times(bytes, i).r, scale: 1})
		}
	}
	return s
}

// From returns the address that lies i strides after p.
func (s Strides) From(p Int, i int) Address {
	a := s[i]
	a.base = p.r
	return a
}

func (f *Func) intOp(in instruction, src ...Int) Int {
	if in.dst == nil {
		in.dst = &register{class: integer}
	}
	for _, x := range src {
		in.src = append(in.src, x.r)
	}
	f.emit(in)
	return Int{in.dst}
}

// Number returns a new register that holds n.
func (f *Func) Number(n int) Int { return f.intOp(instruction{op: opSetInt, imm: n}) }

// Copy returns a new register that holds x.
func (f *Func) Copy(x Int) Int { return f.intOp(instruction{op: opMoveInt}, x) }

// Sum returns a + b.
func (f *Func) Sum(a, b Int) Int { return f.intOp(instruction{op: opAddInt}, a, b) }

// Times returns x·n.
func (f *Func) Times(x Int, n int) Int { return f.intOp(instruction{op: opMulInt, imm: n}, x) }

// Bytes loads a count of float32 elements and returns their size.
func (f *Func) Bytes(v Value) Int { return f.Times(f.Int(v), 4) }

// Advance adds n to x in place.
func (f *Func) Advance(x Int, n int) { f.intOp(instruction{op: opAddInt, dst: x.r, imm: n}, x) }

// AdvanceBy adds step to x in place.
func (f *Func) AdvanceBy(x, step Int) { f.intOp(instruction{op: opAddInt, dst: x.r}, x, step) }

// Condition compares signed integers.
type Condition int

// The conditions. Each is next to its opposite.
const (
	Equal Condition = iota
	NotEqual
	Less
	GreaterEqual
	Greater
	LessEqual
)

// Test is a comparison that has not been made yet.
type Test struct{ in instruction }

// Is compares x with a number.
func (x Int) Is(c Condition, n int) Test {
	return Test{instruction{op: opJumpIf, when: c, src: []*register{x.r}, imm: n}}
}

// Compares compares x with another register.
func (x Int) Compares(c Condition, y Int) Test {
	return Test{instruction{op: opJumpIf, when: c, src: []*register{x.r, y.r}}}
}

func (f *Func) newLabel(kind string) string {
	f.labels++
	return fmt.Sprint(kind, f.labels)
}

func (f *Func) jump(t Test, holds bool, label string) {
	t.in.label = label
	if !holds {
		t.in.when ^= 1
	}
	f.emit(t.in)
}

// If runs body if the test holds.
func (f *Func) If(t Test, body func()) {
	end := f.newLabel("skip")
	f.jump(t, false, end)
	body()
	f.emit(instruction{op: opLabel, label: end})
}

// While runs body as long as all the tests hold.
func (f *Func) While(body func(), tests ...Test) {
	top, end := f.newLabel("loop"), f.newLabel("done")
	last := len(tests) - 1
	for _, t := range tests {
		f.jump(t, false, end)
	}
	f.emit(instruction{op: opLabel, label: top})
	body()
	for _, t := range tests[:last] {
		f.jump(t, false, end)
	}
	f.jump(tests[last], true, top)
	f.emit(instruction{op: opLabel, label: end})
}

// Repeat runs body count > 0 times, and uses count up.
func (f *Func) Repeat(count Int, body func()) { f.repeat(count, 0, body) }

// RepeatAligned is Repeat for the hottest loops, which start on a fetch boundary.
func (f *Func) RepeatAligned(count Int, body func()) { f.repeat(count, fetchBoundary, body) }

// RepeatAlignedWhile is such a loop that runs once, and again while the test holds.
func (f *Func) RepeatAlignedWhile(body func(), t Test) {
	top := f.newLabel("loop")
	f.emit(instruction{op: opLabel, label: top, imm: fetchBoundary})
	body()
	f.jump(t, true, top)
}

const fetchBoundary = 32

func (f *Func) repeat(count Int, alignment int, body func()) {
	top := f.newLabel("loop")
	f.emit(instruction{op: opLabel, label: top, imm: alignment})
	body()
	f.emit(instruction{op: opCountDown, src: []*register{count.r}, label: top})
}

// FlushingSubnormals runs body in the mode in which subnormal numbers are zero,
// and then restores the caller's mode.
func (f *Func) FlushingSubnormals(body func()) {
	saved := f.intOp(instruction{op: opFlushSubnormals})
	body()
	f.emit(instruction{op: opRestoreFloatMode, src: []*register{saved.r}})
}
