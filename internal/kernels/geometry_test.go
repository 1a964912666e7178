package kernels

import (
	"math"
	"strings"
	"testing"
)

func TestMismatchedWindowsAndHeadsPanic(t *testing.T) {
	s, w, e := mustSet(t, Available()[0], Caches{}), new(Workspace), Epilogue[float32]{}
	f := func(n int) []float32 { return make([]float32, n, 1000) }
	m := func(rows, cols int) Matrix[float32] { return Dense(f(rows*cols), rows, cols) }
	c, h := squareConv(1, 3, 2, 2, 2, 1, 0, 1), Head[float32]{Q: m(2, 3), K: m(4, 3), V: m(4, 5)}
	for name, call := range map[string]func(){
		"short images": func() { Conv(s, w, f(8), f(17), f(16), c, e) },
		"short bias":   func() { Conv(s, w, f(8), f(18), f(16), c, Epilogue[float32]{Bias: f(1)}) },
		"short filter": func() { ConvInputGrad(s, w, f(18), f(8), f(15), c, e) },
		"no stride":    func() { Conv(s, w, f(8), f(18), f(16), squareConv(1, 3, 2, 2, 2, 0, 0, 1), e) },
		"groups":       func() { Conv(s, w, f(8), f(18), nil, squareConv(1, 3, 2, 2, 2, 1, 0, 3), e) },
		"wide window":  func() { Conv(s, w, nil, f(18), f(64), squareConv(1, 3, 2, 2, 4, 1, 0, 1), e) },
		"huge padding": func() {
			Conv(s, w, f(9), f(1), f(1), squareConv(1, 1, 1, 1, 1, math.MaxInt32, math.MaxInt32, 1), e)
		},
		"filter range":    func() { ConvFilterGrad(s, w, f(16), f(8), f(18), c, 1, 3) },
		"short pool":      func() { MaxPool(s, w, f(7), f(18), c.Geometry) },
		"short pool mask": func() { MaxPoolGrad(s, w, f(18), f(8), f(18), f(17), c.Geometry) },
		"short tangent":   func() { MaxPoolTangent(s, w, f(8), f(17), f(18), c.Geometry) },
		"empty window":    func() { AvgPool(s, w, f(9), f(1), squareConv(1, 1, 1, 1, 1, 1, 1, 1).Geometry) },
		"result":          func() { Attention(s, w, m(2, 3), h) },
		"transposed":      func() { Attention(s, w, m(5, 2).T(), h) },
		"depths":          func() { Attention(s, w, m(2, 5), Head[float32]{Q: h.Q, K: m(4, 2), V: h.V}) },
		"gradient":        func() { AttentionGrad(s, w, m(2, 3), m(3, 3), m(4, 5), m(2, 5), h) },
		"short mask": func() {
			Attention(s, w, m(2, 5), Head[float32]{
				Q: h.Q, K: h.K, V: h.V, Mask: make([]bool, 7), MaskSteps: [2]int{4, 1},
			})
		},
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
}
