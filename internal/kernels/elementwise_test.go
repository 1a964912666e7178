package kernels

import (
	"math"
	"slices"
	"testing"
)

func exactGelu(x float64) float64 {
	return x / 2 * (1 + math.Tanh(math.Sqrt(2/math.Pi)*(x+0.044715*x*x*x)))
}

// unaryCases allow an error of some roundoffs of the result, or of floor if that is more.
var unaryCases = [unaryOps]struct {
	name             string
	exact            func(float64) float64
	roundoffs, floor float64
}{
	Neg:       {"Neg", func(x float64) float64 { return -x }, 0, 0},
	Abs:       {"Abs", math.Abs, 0, 0},
	Square:    {"Square", func(x float64) float64 { return x * x }, 0, 0},
	Sqrt:      {"Sqrt", math.Sqrt, 0, 0},
	Rsqrt:     {"Rsqrt", func(x float64) float64 { return 1 / math.Sqrt(x) }, 1, 0},
	Exp:       {"Exp", math.Exp, 2, 1e-31},
	Log:       {"Log", math.Log, 3, 0},
	Log1p:     {"Log1p", math.Log1p, 3, 0},
	Sin:       {"Sin", math.Sin, 2, 0},
	Cos:       {"Cos", math.Cos, 2, 0},
	Tanh:      {"Tanh", math.Tanh, 3, 0},
	Erf:       {"Erf", math.Erf, 3, 1e-37},
	Sigmoid:   {"Sigmoid", func(x float64) float64 { return 1 / (1 + math.Exp(-x)) }, 3, 1e-31},
	Relu:      {"Relu", func(x float64) float64 { return math.Max(x, 0) }, 0, 0},
	Silu:      {"Silu", func(x float64) float64 { return x / (1 + math.Exp(-x)) }, 3, 1e-29},
	Softplus:  {"Softplus", exactSoftplus, 4, 1e-31},
	Gelu:      {"Gelu", exactGelu, 3, 1},
	GeluExact: {"GeluExact", func(x float64) float64 { return x / 2 * (1 + math.Erf(x/math.Sqrt2)) }, 3, 1},
	Sign:      {"Sign", func(x float64) float64 { return min(max(x*1e300, -1), 1) }, 0, 0},
	Floor:     {"Floor", math.Floor, 0, 0},
	Round:     {"Round", math.RoundToEven, 0, 0},
	Expm1:     {"Expm1", math.Expm1, 3, 1e-37},
	Sinh:      {"Sinh", math.Sinh, 3, 1e-37},
	Cosh:      {"Cosh", math.Cosh, 3, 0},
	Asinh:     {"Asinh", math.Asinh, 3, 1e-37},
	Acosh:     {"Acosh", math.Acosh, 3, 0},
	Atanh:     {"Atanh", math.Atanh, 3, 1e-37},
	Asin:      {"Asin", math.Asin, 3, 0},
	Acos:      {"Acos", math.Acos, 3, 0},
	Atan:      {"Atan", math.Atan, 3, 0},
}

func exactSoftplus(x float64) float64 {
	if x > 40 {
		return x
	}
	return math.Log1p(math.Exp(x))
}

// awkward are the edges of float32, and of the functions' ranges.
var awkward = []float64{
	nan, inf, 0, 1e-45, 1e-40, 1.2e-38, 1e-20, 1e-6, 0.5, 1, math.Pi / 2, math.Pi, 9, 20, 80, 86.9, 87.2,
	88, 88.7, 88.8, 100, 1e4, 65535, 65536, 1e7, 1e20, math.MaxFloat32,
}

func signed[T Float](magnitudes []float64) (x []T) {
	for _, v := range magnitudes {
		x = append(x, T(v), T(-v))
	}
	return x
}

func TestUnary(t *testing.T) { eachKind(t, testUnary[float32], testUnary[float64]) }

func testUnary[T Float](t *testing.T, s *Set) {
	r, magnitudes := seeded(), slices.Clone(awkward)
	for range 1500 {
		magnitudes = append(magnitudes, 4*r.Float64(), 90*r.Float64(), math.Exp2(60*r.Float64()-40))
	}
	x := signed[T](magnitudes) // longer than a span
	for op, c := range unaryCases {
		got := dirty[T](len(x))
		Unary(s, UnaryOp(op), got, x)
		for i, v := range x {
			want := float64(T(c.exact(float64(v))))
			if !near(float64(got[i]), want, c.roundoffs*roundoff[T]()*max(math.Abs(want), c.floor)) {
				t.Errorf("%s(%v) = %v, want %v", c.name, v, got[i], want)
				break
			}
		}
		shifted := slices.Clone(x[3:200])
		Unary(s, UnaryOp(op), shifted, shifted)
		expectSame(t, c.name+" in place at another position", shifted, got[3:200])
	}
}

var binaryCases = [binaryOps]struct {
	name      string
	exact     func(a, b float64) float64
	roundoffs float64 // 0 means that awkward values must be exact too
}{
	Add:     {"Add", func(a, b float64) float64 { return a + b }, 0},
	Sub:     {"Sub", func(a, b float64) float64 { return a - b }, 0},
	Mul:     {"Mul", func(a, b float64) float64 { return a * b }, 0},
	Div:     {"Div", func(a, b float64) float64 { return a / b }, 0},
	Maximum: {"Maximum", func(a, b float64) float64 { return max(a, b) }, 0},
	Minimum: {"Minimum", func(a, b float64) float64 { return min(a, b) }, 0},
	Pow:     {"Pow", math.Pow, 0},
	Mod: {"Mod", func(a, b float64) float64 {
		if r := math.Mod(a, b); r != 0 && math.Signbit(r) != math.Signbit(b) {
			return r + b
		}
		return math.Mod(a, b)
	}, 0},
	ReluGrad: {"ReluGrad", func(g, y float64) float64 {
		if y > 0 || math.IsNaN(y) {
			return g
		}
		return 0
	}, 0},
	GeluGrad: {"GeluGrad", func(g, x float64) float64 {
		k := math.Sqrt(2 / math.Pi)
		h := math.Tanh(k * (x + 0.044715*x*x*x))
		return g * ((1+h)/2 + x/2*(1-h*h)*k*(1+3*0.044715*x*x))
	}, 16},
	TanhGrad:    {"TanhGrad", func(g, y float64) float64 { return g - g*y*y }, 4},
	SigmoidGrad: {"SigmoidGrad", func(g, y float64) float64 { return g*y - g*y*y }, 4},
	SiluGrad: {"SiluGrad", func(g, x float64) float64 {
		e := math.Exp(-x)
		return g * (1 + e + x*e) / ((1 + e) * (1 + e))
	}, 4},
	GeluExactGrad: {"GeluExactGrad", func(g, x float64) float64 {
		return g * ((1+math.Erf(x/math.Sqrt2))/2 + x*math.Exp(-x*x/2)/math.Sqrt(2*math.Pi))
	}, 4},
}

func TestBinary(t *testing.T) { eachKind(t, testBinary[float32], testBinary[float64]) }

func testBinary[T Float](t *testing.T, s *Set) {
	const n = span + 77
	r := seeded()
	for op, c := range binaryCases {
		a, b := randomSlice[T](r, n), randomSlice[T](r, n)
		if edges := signed[T](awkward); c.roundoffs == 0 {
			for i := range len(edges) * len(edges) {
				a[i+1], b[i+1] = edges[i/len(edges)], edges[i%len(edges)]
			}
		}
		for _, operands := range [][2][]T{{a, b}, {a[:1], b}, {a, b[:1]}, {a[:1], b[:1]}} {
			a, b, got, want := operands[0], operands[1], dirty[T](n), make([]float64, n)
			for i := range want {
				want[i] = float64(T(c.exact(float64(a[i%len(a)]), float64(b[i%len(b)]))))
			}
			Binary(s, BinaryOp(op), got, a, b)
			expectNear(t, c.name, got, want, c.roundoffs)
			inPlace := slices.Repeat(a, n/len(a))
			Binary(s, BinaryOp(op), inPlace, inPlace[:len(a)], b)
			expectSame(t, c.name+" in place", inPlace, got)
		}
	}
}

func TestGeluGradIsFlatFarOut(t *testing.T) {
	eachSet(t, func(t *testing.T, s *Set) {
		x := signed[float32]([]float64{20, 100, 1e4, 1e30, nan})
		Binary(s, GeluGrad, x, []float32{2}, x)
		expectNear(t, "GeluGrad", x, []float64{2, 0, 2, 0, 2, 0, 2, 0, nan, nan}, 1)
	})
}

func TestNaNInAnyLane(t *testing.T) {
	eachSet(t, func(t *testing.T, s *Set) {
		const n = 5*16 + 3
		ones := slices.Repeat([]float32{1}, n)
		for lane := range n {
			x, got := slices.Clone(ones), make([]float32, n)
			x[lane] = float32(nan)
			Unary(s, Relu, got, x)
			expectSame(t, "Relu", got, x)
			for _, op := range []BinaryOp{Maximum, Minimum} {
				Binary(s, op, got, x, ones)
				expectSame(t, "left operand", got, x)
				Binary(s, op, got, ones, x)
				expectSame(t, "right operand", got, x)
			}
			expectNear(t, "Max, Min and Sum", []float32{Max(s, x), Min(s, x), Sum(s, x)}, []float64{nan, nan, nan}, 0)
			Softmax(s, new(Workspace), got, x, n)
			expectSame(t, "Softmax", got, dirty[float32](n))
		}
	})
}

func TestFillAndScale(t *testing.T) {
	eachKind(t, testFillAndScale[float32], testFillAndScale[float64])
}

func testFillAndScale[T Float](t *testing.T, s *Set) {
	const n = span + 300
	got, pixels, want := dirty[T](n), make([]uint8, n), make([]T, n)
	Fill(s, got, 2.5)
	expectSame(t, "Fill", got, slices.Repeat([]T{2.5}, n))
	for i := range pixels {
		pixels[i], want[i] = uint8(i), T(i%256)/256
	}
	Scale(s, got, pixels, 1./256)
	expectSame(t, "Scale", got, want)
}
