package kernels

import (
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
)

var nan, inf = math.NaN(), math.Inf(1)

func mustSet(t testing.TB, isa ISA, caches Caches) *Set {
	t.Helper()
	s, err := New(isa, caches)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

// testedSets is the set that PDEV_ISA names, which spares an emulator the others,
// or else every set that the processor has.
func testedSets(t *testing.T) []ISA {
	t.Helper()
	wanted := ISA(os.Getenv("PDEV_ISA"))
	if wanted == "" {
		return Available()
	}
	if !slices.Contains(Available(), wanted) {
		t.Fatalf("PDEV_ISA is %q, but only %v can run here", wanted, Available())
	}
	return []ISA{wanted}
}

func eachSet(t *testing.T, test func(*testing.T, *Set)) {
	t.Helper()
	for _, isa := range testedSets(t) {
		t.Run(string(isa), func(t *testing.T) { test(t, mustSet(t, isa, Caches{})) })
	}
}

// eachKind runs a generic test in float32 on every set, and in float64, which
// is portable in all of them.
func eachKind(t *testing.T, single, double func(*testing.T, *Set)) {
	t.Helper()
	eachSet(t, single)
	if sets := testedSets(t); slices.Contains(sets, Portable) {
		t.Run("float64", func(t *testing.T) { double(t, mustSet(t, sets[0], Caches{})) })
	}
}

func randomSlice[T Float](r *rand.Rand, n int) []T {
	x := make([]T, n)
	for i := range x {
		x[i] = T(6*r.Float64() - 3)
	}
	return x
}

func seeded() *rand.Rand { return rand.New(rand.NewPCG(1, 2)) }

// dirty returns an output buffer that a kernel must overwrite.
func dirty[T Float](n int) []T { return slices.Repeat([]T{T(nan)}, n) }

func convert[To, From Float](x []From) []To {
	y := make([]To, len(x))
	for i, v := range x {
		y[i] = To(v)
	}
	return y
}

// roundoff is the gap between 1 and the next T.
func roundoff[T Float]() float64 {
	if sizeOf[T]() == 4 {
		return 0x1p-23
	}
	return 0x1p-52
}

// near reports whether got is within tolerance of want, or is the same NaN or infinity.
func near(got, want, tolerance float64) bool {
	if math.IsNaN(want) || math.IsInf(want, 0) {
		return got == want || math.IsNaN(got) && math.IsNaN(want)
	}
	return math.Abs(got-want) <= tolerance
}

// expectNear allows some roundoffs of the largest finite wanted value, or of 1.
func expectNear[T Float](t testing.TB, what string, got []T, want []float64, roundoffs float64) {
	t.Helper()
	if len(got) != len(want) {
		t.Fatalf("%s: %d elements, want %d", what, len(got), len(want))
	}
	scale := 1.0
	for _, v := range want {
		if a := math.Abs(v); a > scale && a < inf {
			scale = a
		}
	}
	for i := range want {
		if !near(float64(got[i]), want[i], roundoffs*roundoff[T]()*scale) {
			t.Fatalf("%s: element %d of %d is %v, want %v", what, i, len(want), got[i], want[i])
		}
	}
}

func expectSame[T Float](t testing.TB, what string, got, want []T) {
	t.Helper()
	expectNear(t, what, got, convert[float64](want), 0)
}

func TestEachSetRunsItsOwnRoutines(t *testing.T) {
	eachSet(t, func(t *testing.T, s *Set) {
		lanes := map[ISA]int{AVX2: 8, AVX512: 16, NEON: 4, Portable: portableTable[float32]().lanes}
		if s.f32.lanes != lanes[s.ISA()] {
			t.Errorf("the table has %d lanes, want %d", s.f32.lanes, lanes[s.ISA()])
		}
		if flops := BurnFMA(s); flops <= 0 {
			t.Errorf("BurnFMA did %d operations", flops)
		}
	})
}

func TestNewRefusesWhatCannotRun(t *testing.T) {
	for _, isa := range []ISA{"", "sse9", AVX2, AVX512, NEON} {
		if slices.Contains(Available(), isa) {
			continue
		}
		if _, err := New(isa, Caches{}); err == nil || !strings.Contains(err.Error(), `"`+string(isa)+`"`) {
			t.Errorf("New(%q) gave %v, want an error that names it", isa, err)
		}
	}
}

func TestMismatchedSizesPanic(t *testing.T) {
	eachSet(t, func(t *testing.T, s *Set) {
		var w Workspace
		// The spare capacity would let a careless reslice through.
		f := func(n int) []float32 { return make([]float32, n, 1000) }
		m := func(rows, cols int) Matrix[float32] { return Dense(f(rows*cols), rows, cols) }
		huge := Matrix[float32]{Data: f(4), Rows: 5, Cols: 2, Stride: math.MaxInt/2 + 1}
		type e = Epilogue[float32]
		outside := func(g segment) func() {
			return func() {
				x := tile[float32]{c: f(4), a: f(4), b: f(4), m: 2, n: 2, k: 2,
					cStride: 2, bStride: 2, aStride: 2, aStep: 1, segments: []segment{{}, g}}
				x.run(s, &w)
			}
		}
		for name, call := range map[string]func(){
			"Unary":          func() { Unary(s, Exp, f(9), f(8)) },
			"Binary":         func() { Binary(s, Add, f(9), f(9), f(8)) },
			"Scale":          func() { Scale(s, f(9), make([]uint8, 8), 1) },
			"Dot":            func() { Dot(s, f(9), f(8)) },
			"SumRows":        func() { SumRows(s, &w, f(3), m(2, 2)) },
			"Transpose":      func() { Transpose(s, m(2, 3), m(2, 3)) },
			"Gemm shape":     func() { Gemm(s, &w, m(2, 2), m(2, 3), m(4, 2), e{}) },
			"Gemm short":     func() { Gemm(s, &w, m(2, 2), m(2, 3), Dense(f(5), 3, 2), e{}) },
			"Gemm overflow":  func() { Gemm(s, &w, m(5, 2), huge, m(2, 2), e{}) },
			"Gemm bias":      func() { Gemm(s, &w, m(2, 2), m(2, 2), m(2, 2), e{Bias: f(1)}) },
			"Gemm add":       func() { Gemm(s, &w, m(2, 2), m(2, 2), m(2, 2), e{Add: f(3)}) },
			"Gemm mask":      func() { Gemm(s, &w, m(2, 2), m(2, 2), m(2, 2), e{Mask: f(3)}) },
			"tile past a":    outside(segment{a: 1}),
			"tile past b":    outside(segment{b: 1}),
			"tile before a":  outside(segment{a: -1}),
			"Softmax ragged": func() { Softmax(s, &w, f(9), f(9), 2) },
			"SoftmaxGrad":    func() { SoftmaxGrad(s, &w, f(4), f(4), f(2), 2) },
			"cross-entropy":  func() { _ = SoftmaxCrossEntropy(s, &w, f(2), f(4), []int{0}, 2) },
			"LayerNorm":      func() { LayerNorm(s, &w, f(4), f(4), f(2), f(1), 0) },
			"LayerNormGrad":  func() { LayerNormGrad(s, &w, f(4), f(1), f(2), f(4), f(4), f(2), 0) },
			"Adam":           func() { Adam(s, f(2), f(2), f(1), f(2), f(2), f(2), f(2), AdamParams{}) },
			"SGD":            func() { SGD(s, f(2), nil, f(2), nil, f(2), SGDParams{Momentum: 0.9}) },
		} {
			func() {
				defer func() {
					if message, _ := recover().(string); !strings.HasPrefix(message, "kernels: ") {
						t.Errorf("%s was not refused", name)
					}
				}()
				call()
			}()
		}
	})
}

func TestKernelsDoNotAllocate(t *testing.T) {
	eachKind(t, testAllocations[float32], testAllocations[float64])
}

func testAllocations[T Float](t *testing.T, s *Set) {
	const n = 20
	var w Workspace
	r := seeded()
	x, y, z := randomSlice[T](r, n*n), randomSlice[T](r, n*n), dirty[T](n*n)
	row, labels := randomSlice[T](r, n), make([]int32, n)
	tiled := squareConv(1, 12, 16, 16, 3, 1, 1, 1)
	wide, image, filter := make([]T, 12*12*16), make([]T, 12*12*16), make([]T, 16*16*9)
	allocations := testing.AllocsPerRun(20, func() {
		Gemm(s, &w, Dense(z, n, n), Dense(x, n, n), Dense(y, n, n).T(), Epilogue[T]{Bias: row, Relu: true})
		for _, c := range []ConvShape{squareConv(1, 5, 16, 16, 1, 1, 0, 1), squareConv(1, 5, 16, 16, 5, 1, 2, 16)} {
			Conv(s, &w, z, x, y[:c.Filters*c.Channels/c.Groups*c.taps()], c, Epilogue[T]{})
		}
		ConvPart(s, &w, wide, image, filter, tiled, Epilogue[T]{}, Part{})
		ConvFilterGradPart(s, &w, filter, wide, image, tiled, Part{})
		Unary(s, Sin, z, x)
		Binary(s, Mul, z, x, y[:1])
		SumRows(s, &w, z[:n], Dense(x, n, n))
		Softmax(s, &w, z, x, n)
		_ = SoftmaxCrossEntropy(s, &w, z[:n], x, labels, n)
		LayerNormGrad(s, &w, z, nil, nil, y, x, row, 1e-5)
		SGD(s, z, nil, x, nil, y, SGDParams{Rate: 0.1})
	})
	if allocations != 0 {
		t.Errorf("%v allocations", allocations)
	}
}
