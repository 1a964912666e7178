package kernels

import "math"

// The tanh form of GELU is x·sigmoid(geluLinear·x + geluCubic·x³).
const (
	geluLinear = 2 * math.Sqrt2 / math.SqrtPi
	geluCubic  = geluLinear * 0.044715
)

func portableUnary[T Float]() [unaryOps]func(dst, x []T) {
	return [unaryOps]func(dst, x []T){
		Neg:       mapped[T](func(x float64) float64 { return -x }),
		Abs:       mapped[T](math.Abs),
		Square:    mapped[T](func(x float64) float64 { return x * x }),
		Sqrt:      mapped[T](math.Sqrt),
		Rsqrt:     mapped[T](func(x float64) float64 { return 1 / math.Sqrt(x) }),
		Exp:       mapped[T](math.Exp),
		Log:       mapped[T](math.Log),
		Log1p:     mapped[T](math.Log1p),
		Sin:       mapped[T](math.Sin),
		Cos:       mapped[T](math.Cos),
		Tanh:      mapped[T](math.Tanh),
		Erf:       mapped[T](math.Erf),
		Sigmoid:   mapped[T](sigmoid),
		Relu:      reluGo[T],
		Silu:      mapped[T](func(x float64) float64 { return x * sigmoid(x) }),
		Softplus:  mapped[T](func(x float64) float64 { return max(x, 0) + math.Log1p(math.Exp(-math.Abs(x))) }),
		Gelu:      mapped[T](func(x float64) float64 { return x * sigmoid(x*(geluLinear+geluCubic*x*x)) }),
		GeluExact: mapped[T](func(x float64) float64 { return x / 2 * math.Erfc(-x/math.Sqrt2) }),
		Sign:      mapped[T](sign),
		Floor:     mapped[T](math.Floor),
		Round:     mapped[T](math.RoundToEven),
		Expm1:     mapped[T](math.Expm1),
		Sinh:      mapped[T](math.Sinh),
		Cosh:      mapped[T](math.Cosh),
		Asinh:     mapped[T](math.Asinh),
		Acosh:     mapped[T](math.Acosh),
		Atanh:     mapped[T](math.Atanh),
		Asin:      mapped[T](math.Asin),
		Acos:      mapped[T](math.Acos),
		Atan:      mapped[T](math.Atan),
	}
}

func portableBinary[T Float]() [binaryOps]binaryForms[T] {
	forms := [binaryOps]binaryForms[T]{
		Add:           zipped(func(a, b T) T { return a + b }),
		Sub:           zipped(func(a, b T) T { return a - b }),
		Mul:           zipped(func(a, b T) T { return a * b }),
		Div:           zipped(func(a, b T) T { return a / b }),
		Maximum:       zipped(func(a, b T) T { return max(a, b) }),
		Minimum:       zipped(func(a, b T) T { return min(a, b) }),
		Mod:           zipped(mod[T]),
		Pow:           zipped(func(a, b T) T { return T(math.Pow(float64(a), float64(b))) }),
		ReluGrad:      zipped(reluGrad[T]),
		GeluGrad:      zipped(func(g, x T) T { return g * T(geluSlope(float64(x))) }),
		TanhGrad:      zipped(func(g, y T) T { return g * (1 - y*y) }),
		SigmoidGrad:   zipped(func(g, y T) T { return g * (y * (1 - y)) }),
		SiluGrad:      zipped(func(g, x T) T { return g * T(siluSlope(float64(x))) }),
		GeluExactGrad: zipped(func(g, x T) T { return g * T(geluExactSlope(float64(x))) }),
	}
	forms[Add].vectors = addGo[T] // accumulation is too common for a call per element
	return forms
}

func sigmoid(x float64) float64 { return 1 / (1 + math.Exp(-x)) }

func reluGrad[T Float](g, y T) T {
	if y <= 0 {
		return 0
	}
	return g
}

func geluSlope(x float64) float64 {
	x = min(max(x, -100), 100) // the slope is flat beyond, and x³ could overflow
	u := x * (geluLinear + geluCubic*x*x)
	return sigmoid(u) * (1 + x*sigmoid(-u)*(geluLinear+3*geluCubic*x*x))
}

func siluSlope(x float64) float64 {
	s := sigmoid(x)
	return s + x*s*(1-s)
}

func geluExactSlope(x float64) float64 {
	x = min(max(x, -100), 100) // the slope is flat beyond
	return math.Erfc(-x/math.Sqrt2)/2 + x*math.Exp(-x*x/2)/(math.Sqrt2*math.SqrtPi)
}

func sign(x float64) float64 {
	if math.IsNaN(x) {
		return x
	}
	return float64(bit(x > 0)) - float64(bit(x < 0))
}

func mapped[T Float](f func(float64) float64) func(dst, x []T) {
	return func(dst, x []T) {
		for i, v := range x {
			dst[i] = T(f(float64(v)))
		}
	}
}

func zipped[T Float](f func(a, b T) T) binaryForms[T] {
	return binaryForms[T]{
		vectors: func(dst, a, b []T) {
			for i := range dst {
				dst[i] = f(a[i], b[i])
			}
		},
		scalarLeft: func(dst []T, a T, b []T) {
			for i := range dst {
				dst[i] = f(a, b[i])
			}
		},
		scalarRight: func(dst, a []T, b T) {
			for i := range dst {
				dst[i] = f(a[i], b)
			}
		},
	}
}

func addGo[T Float](dst, a, b []T) {
	for i := range dst {
		dst[i] = a[i] + b[i]
	}
}

func reluGo[T Float](dst, x []T) {
	for i, v := range x {
		dst[i] = max(v, 0)
	}
}

func fillGo[T Float](dst []T, v T) {
	for i := range dst {
		dst[i] = v
	}
}

func fromBytesGo[T Float](dst []T, x []uint8, scale T) {
	for i, v := range x {
		dst[i] = T(v) * scale
	}
}
