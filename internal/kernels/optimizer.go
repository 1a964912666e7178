package kernels

import "math"

// AdamParams holds the numbers of step t of [Adam], counted from 1.
type AdamParams struct {
	Beta1, Beta2, Eps float64
	StepSize          float64 // rate / (1 - Beta1^t)
	Correction2       float64 // 1 - Beta2^t
	L2                float64 // weight decay that is added to the gradient
	Decay             float64 // decoupled weight decay, as in AdamW, times the rate
}

// Adam takes one step from the weights w, moments m and v, and gradient g:
//
//	g    = g + L2·w
//	mOut = Beta1·m + (1-Beta1)·g
//	vOut = Beta2·v + (1-Beta2)·g²
//	wOut = (1-Decay)·w - StepSize·mOut / (sqrt(vOut/Correction2) + Eps)
//
// All lengths must be equal, and each output may be its input. Moments that
// would be subnormal become zero, since processors are slow on those.
func Adam[T Float](s *Set, wOut, mOut, vOut, w, m, v, g []T, p AdamParams) {
	n := len(g)
	require(len(wOut) == n && len(mOut) == n && len(vOut) == n && len(w) == n && len(m) == n && len(v) == n,
		"Adam: the lengths differ")
	c := adamFactors[T]{
		beta1: T(p.Beta1), rest1: T(1 - p.Beta1), beta2: T(p.Beta2), rest2: T(1 - p.Beta2), eps: T(p.Eps),
		step: T(p.StepSize), correction: T(1 / math.Sqrt(p.Correction2)), l2: T(p.L2), keep: T(1 - p.Decay),
	}
	f := tableOf[T](s).adam
	for i := 0; i < n; i += span {
		j := min(i+span, n)
		f(wOut[i:j], mOut[i:j], vOut[i:j], w[i:j], m[i:j], v[i:j], g[i:j], c)
	}
}

// SGDParams holds the numbers of a step of [SGD].
type SGDParams struct {
	Rate, Momentum float64
	L2             float64 // weight decay that is added to the gradient
	Nesterov       bool
}

// SGD takes one step from the weights w, momentum m and gradient g:
//
//	g    = g + L2·w
//	mOut = Momentum·m + g
//	wOut = w - Rate·mOut, or w - Rate·(g + Momentum·mOut) with Nesterov
//
// All lengths must be equal, but m and mOut may both be nil if Momentum is 0.
// Each output may be its input. A subnormal momentum becomes zero.
func SGD[T Float](s *Set, wOut, mOut, w, m, g []T, p SGDParams) {
	n := len(g)
	if m == nil && mOut == nil && p.Momentum == 0 {
		m, mOut = g, wOut // the routine stores the weights last, over the unwanted momentum
	}
	require(len(wOut) == n && len(mOut) == n && len(w) == n && len(m) == n, "SGD: the lengths differ")
	c := sgdFactors[T]{rate: T(p.Rate), momentum: T(p.Momentum), l2: T(p.L2), ofMomentum: 1}
	if p.Nesterov {
		c.ofGradient, c.ofMomentum = 1, c.momentum
	}
	f := tableOf[T](s).sgd
	for i := 0; i < n; i += span {
		j := min(i+span, n)
		f(wOut[i:j], mOut[i:j], w[i:j], m[i:j], g[i:j], c)
	}
}

// flushed rounds x to T, or to zero if it would be subnormal there.
func flushed[T Float](x float64) T {
	if math.Abs(x) < 0x1p-1022 || sizeOf[T]() == 4 && math.Abs(x) < 0x1p-126 {
		return 0
	}
	return T(x)
}

func adamGo[T Float](wOut, mOut, vOut, w, m, v, g []T, c adamFactors[T]) {
	for i := range g {
		grad := float64(g[i] + c.l2*w[i])
		first := flushed[T](float64(c.beta1)*float64(m[i]) + float64(c.rest1)*grad)
		second := flushed[T](float64(c.beta2)*float64(v[i]) + float64(c.rest2)*grad*grad)
		step := first / (T(math.Sqrt(float64(second)))*c.correction + c.eps)
		mOut[i], vOut[i], wOut[i] = first, second, c.keep*w[i]-c.step*step
	}
}

func sgdGo[T Float](wOut, mOut, w, m, g []T, c sgdFactors[T]) {
	for i := range g {
		grad := g[i] + c.l2*w[i]
		momentum := flushed[T](float64(c.momentum)*float64(m[i]) + float64(grad))
		weight := w[i] - c.rate*(c.ofGradient*grad+c.ofMomentum*momentum)
		mOut[i] = momentum
		wOut[i] = weight
	}
}
