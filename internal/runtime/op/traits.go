package op

import "github.com/pdev/pdev/internal/runtime/array"

// Traits is what a built-in op promises. A user's op promises nothing: it may
// fail, it is never split or fused, and its outputs start as zeros.
type Traits struct {
	// Fallible says that Eval can fail on some values, as with an index out of range.
	Fallible bool
	// Effect says that the op runs even if nothing uses its outputs.
	Effect bool
	// InTurn says that such effects must come in the order of the program. The compiler gives each of
	// these ops the output of the one before it as a last input.
	InTurn bool
	// Checks says that the op only looks at the elements of its one input that are in its Range, and
	// gives true. A core can then check what it has just computed.
	Checks bool
	// Elementwise says that, when every input has the outputs' size or size 1, element i of
	// each output depends on element i of the inputs alone. Eval then uses no
	// shapes, takes its Range in elements, and lets an output be an input.
	Elementwise bool
	// Updates is how many of the first inputs may be overwritten, each by the output of the
	// same number. The op is elementwise in them and in the next input, which is their
	// gradient. The rest are settings.
	Updates int
	// SkipsZeros says that an update leaves a row as it is where the gradient's row is all zeros,
	// as long as its settings are finite.
	SkipsZeros bool
	// ShapeOnly has a bit for each of the first inputs whose elements are not read.
	ShapeOnly uint8
	// Opaque says that the compiler must not look through the op for repeated work.
	Opaque bool
}

// Builtin is an op of the library. It overwrites all of its outputs, which are not
// initialized, and allocates nothing.
type Builtin interface{ Traits() Traits }

// TraitsOf returns an op's traits, and whether it is built in.
func TraitsOf(o Op) (traits Traits, builtin bool) {
	if b, ok := o.(Builtin); ok {
		return b.Traits(), true
	}
	return Traits{Fallible: true}, false
}

// ReadsData reports whether the op reads the elements of input i.
func (t Traits) ReadsData(i int) bool { return i >= 8 || t.ShapeOnly&(1<<i) == 0 }

// Work is the size of one Eval.
type Work struct {
	Units int // independent pieces, such as rows
	Grain int // cut between multiples of this many units; 0 for 1
	Cost  int // roughly, in additions of one element
	// InOrder says that the units follow the outputs' rows. A range of whole rows then touches only
	// those rows of the tensors that the op's Along cuts, so a core that has computed them
	// goes on without waiting for the others. A plan may cut there, whatever the Grain.
	// See Claim.
	InOrder bool
	// WritesInOrder says less, for where Along has no rule for the rows: the units are equal runs of the one
	// output's elements, in order, whatever they read.
	WritesInOrder bool
}

// Divisible is an op whose Eval computes only the units in its Range, so that
// several cores can share it. A unit's bits never depend on the range.
type Divisible interface {
	Work(in, out []array.Spec) Work
}

// WorkOf returns an op's work. One that is not Divisible is a single unit.
func WorkOf(o Op, in, out []array.Spec) Work {
	if s, ok := o.(Divisible); ok {
		return s.Work(in, out)
	}
	traits, _ := TraitsOf(o)
	work := Work{Units: 1}
	for i, s := range in {
		if traits.ReadsData(i) {
			work.Cost += s.Size()
		}
	}
	for _, s := range out {
		work.Cost += s.Size()
	}
	return work
}

// WorthACore is the cost that repays handing work to another core: about 2 µs.
const WorthACore = 16 << 10

// Parts returns among how many of the given cores to divide the work.
func (w Work) Parts(cores int) int {
	return max(1, min(cores, w.Cost/WorthACore, w.Units/max(w.Grain, 1)))
}

// Share returns the units of one of so many parts.
func (w Work) Share(part, parts int) (lo, hi int) {
	grain := max(w.Grain, 1)
	grains := (w.Units + grain - 1) / grain
	return min(grains*part/parts*grain, w.Units), min(grains*(part+1)/parts*grain, w.Units)
}

// Viewer is an op that needs no Eval for some shapes, because each output is a
// run of an input's elements. Whether it is so is the same for every output.
type Viewer interface {
	View(in, out []array.Spec, output int) (input, offset int, ok bool)
}

// Passer is an op whose outputs are its first Passes inputs, each with its own
// placement. It matters only to derivatives, and Infer and Eval are not called.
type Passer interface{ Passes(inputs int) int }

// Epilogue lists the steps, in order, that a product takes as it stores its
// result. Each but Relu adds an input after the op's own.
type Epilogue struct {
	Bias bool // add a vector along the last axis
	Add  bool // add a tensor of the result's shape
	Relu bool
	Mask bool // apply a Relu's gradient: zero the result where a tensor of its shape is not positive
}

// String names the steps, for a profile.
func (e Epilogue) String() (text string) {
	for i, has := range []bool{e.Bias, e.Add, e.Relu, e.Mask} {
		if has {
			text += [...]string{"+Bias", "+Add", "+Relu", "+ReluGrad"}[i]
		}
	}
	return text
}

// Host is an op that can take an Epilogue. The compiler alone adds one, after
// differentiation, so Infer and the derivatives never see it.
type Host interface {
	Epilogue() Epilogue
	WithEpilogue(Epilogue) (Op, bool)
}

// Stopper is an op whose outputs are constants to every derivative, so that a tape
// need not record what is computed from them.
type Stopper interface{ StopsGradient() }
