package simd

import (
	"fmt"
	"go/constant"
	"go/token"
	"go/types"
	"maps"
	"slices"
	"strings"
)

// File collects the routines of one target.
type File struct {
	Target   *Target
	pkg      *types.Package
	routines []*routine
	pool     []uint32
	// pairOrder is where PairOrder has put its vector in the pool, or 0.
	pairOrder int
}

// NewFile starts a file whose signatures can name the types of pkg.
func NewFile(t *Target, pkg *types.Package) *File {
	// The pool starts with a vector of ones and one of zeros, for tail masks.
	pool := slices.Concat(slices.Repeat([]uint32{^uint32(0)}, t.Lanes), make([]uint32, t.Lanes))
	return &File{Target: t, pkg: pkg, pool: pool}
}

// Constant returns a number that the package declares.
func (file *File) Constant(name string) float64 {
	x, _ := constant.Float64Val(file.pkg.Scope().Lookup(name).(*types.Const).Val())
	return x
}

// Constant is [File.Constant].
func (f *Func) Constant(name string) float64 { return f.file.Constant(name) }

// Add compiles a description with a signature such as "(dst, x []float32)", and
// returns the routine's full name. It panics if the description is at fault.
func (file *File) Add(name, signature string, describe func(*Func)) string {
	parsed, err := types.Eval(token.NewFileSet(), file.pkg, token.NoPos, "func"+signature)
	if err != nil {
		panic(err)
	}
	r := &routine{name: name + file.Target.Name, signature: parsed.Type.(*types.Signature)}
	try := func(bundle int, resident []uint32) (*Func, bool) {
		f := &Func{Target: file.Target, file: file, bundle: bundle, uses: map[uint32]int{}, resident: map[uint32]Vec{}}
		f.arguments, r.argBytes = layOut(r.signature)
		for _, bits := range resident {
			f.resident[bits] = f.Bits(bits)
		}
		describe(f)
		f.emit(instruction{op: opReturn})
		return f, allocate(file.Target, f.code)
	}
	for _, bundle := range []int{4, 2, 1} {
		f, ok := try(bundle, nil)
		if !ok {
			continue
		}
		constants := slices.Sorted(maps.Keys(f.uses))
		slices.SortStableFunc(constants, func(a, b uint32) int { return f.uses[b] - f.uses[a] })
		for n := len(constants); n > 0; n-- {
			if better, ok := try(bundle, constants[:n]); ok {
				f = better
				break
			}
		}
		r.code = f.code
		file.routines = append(file.routines, r)
		return r.name
	}
	panic("simd: " + r.name + " needs too many registers")
}

// constant returns the word of the pool at which bits lies, adding it if need be.
func (file *File) constant(bits uint32) int {
	copies := file.Target.constantCopies
	for i := 0; i < len(file.pool); i += copies {
		if file.pool[i] == bits {
			return i
		}
	}
	file.pool = append(file.pool, slices.Repeat([]uint32{bits}, copies)...)
	return len(file.pool) - copies
}

// Assembly returns the routines as Go assembly, without a header.
func (file *File) Assembly() ([]byte, error) {
	return file.Target.assemble(file.Target, file.routines, file.pool)
}

// Declarations returns the routines' Go declarations.
func (file *File) Declarations() string {
	var out strings.Builder
	for _, r := range file.routines {
		signature := strings.TrimPrefix(types.TypeString(r.signature, types.RelativeTo(file.pkg)), "func")
		fmt.Fprintf(&out, "\n//go:noescape\nfunc %s%s\n", r.name, signature)
	}
	return out.String()
}
