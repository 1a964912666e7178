package kernels

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"testing"
)

// rowShapes reach several blocks, every loop of a row, and rows longer than a span.
var rowShapes = [][2]int{{0, 5}, {3, 1}, {300, 3}, {70, 10}, {5, 16}, {30, 83}, {6, 512}, {2, 2*span + 9}}

func TestSoftmaxFamily(t *testing.T) { eachKind(t, testSoftmax[float32], testSoftmax[float64]) }

func testSoftmax[T Float](t *testing.T, s *Set) {
	var w Workspace
	r := seeded()
	for _, shape := range rowShapes {
		rows, cols := shape[0], shape[1]
		n := rows * cols
		x, g := randomSlice[T](r, n), randomSlice[T](r, n)
		upstream, labels := randomSlice[T](r, rows), make([]int32, rows)
		var p, logP, dSoftmax, loss, dLoss []float64
		for i := range rows {
			labels[i] = r.Int32N(int32(cols))
			var sum, mean float64
			for j := i * cols; j < (i+1)*cols; j++ {
				sum += math.Exp(float64(x[j]))
				mean += math.Exp(float64(x[j])) * float64(g[j])
			}
			for j := i * cols; j < (i+1)*cols; j++ {
				q := math.Exp(float64(x[j])) / sum
				p, logP = append(p, q), append(logP, math.Log(q))
				dSoftmax = append(dSoftmax, q*(float64(g[j])-mean/sum))
				if j == i*cols+int(labels[i]) {
					loss = append(loss, -math.Log(q))
					q--
				}
				dLoss = append(dLoss, float64(upstream[i])*q)
			}
		}
		check := func(name string, input []T, want []float64, kernel func(dst, input []T)) {
			got, inPlace := dirty[T](len(want)), slices.Clone(input)
			kernel(got, input)
			expectNear(t, fmt.Sprint(name, shape), got, want, 16)
			if len(want) == n {
				kernel(inPlace, inPlace)
				expectSame(t, fmt.Sprint(name, shape, " in place"), inPlace, got)
			}
		}
		succeed := func(err error) {
			if err != nil {
				t.Fatal(err)
			}
		}
		check("Softmax", x, p, func(dst, x []T) { Softmax(s, &w, dst, x, cols) })
		check("LogSoftmax", x, logP, func(dst, x []T) { LogSoftmax(s, &w, dst, x, cols) })
		check("SoftmaxGrad", g, dSoftmax, func(dst, g []T) { SoftmaxGrad(s, &w, dst, g, convert[T](p), cols) })
		check("loss", x, loss, func(dst, x []T) { succeed(SoftmaxCrossEntropy(s, &w, dst, x, labels, cols)) })
		check("loss gradient", x, dLoss, func(dst, x []T) {
			succeed(SoftmaxCrossEntropyGrad(s, &w, dst, upstream, x, labels, cols))
		})
	}
}

func TestSoftmaxOfExtremeLogits(t *testing.T) {
	eachKind(t, testExtremeLogits[float32], testExtremeLogits[float64])
}

func testExtremeLogits[T Float](t *testing.T, s *Set) {
	var w Workspace
	x, got := convert[T]([]float64{1000, 0, -1000, -inf, 1, 2, -1e9, -1e9, -1e9}), dirty[T](9)
	p, third, labels := 1/(1+math.E), 1./3, []int{2, 1, 0}
	Softmax(s, &w, got, x, 3)
	expectNear(t, "Softmax", got, []float64{1, 0, 0, 0, p, 1 - p, third, third, third}, 2)
	expectNear(t, "an impossible class", got[3:4], []float64{0}, 0)
	LogSoftmax(s, &w, got, x, 3)
	expectNear(t, "LogSoftmax", got[:7], []float64{
		0, -1000, -2000, -inf, math.Log(p), math.Log(1 - p), math.Log(third),
	}, 1)
	if err := SoftmaxCrossEntropy(s, &w, got[:3], x, labels, 3); err != nil {
		t.Fatal(err)
	}
	expectNear(t, "loss", got[:3], []float64{2000, -math.Log(p), math.Log(3)}, 1)
	if err := SoftmaxCrossEntropyGrad(s, &w, got, []T{1}, x, labels, 3); err != nil {
		t.Fatal(err)
	}
	expectNear(t, "gradient", got, []float64{1, 0, -1, 0, p - 1, 1 - p, third - 1, third, third}, 2)
}

func TestBadLabelIsAnErrorAndWritesNothing(t *testing.T) {
	s, w := mustSet(t, Available()[0], Caches{}), new(Workspace)
	for _, label := range []int64{10, 12, -1, 1 << 32} {
		x, dst, labels := make([]float32, 20), dirty[float32](20), []int64{3, label}
		for _, err := range []error{
			SoftmaxCrossEntropy(s, w, dst[:2], x, labels, 10),
			SoftmaxCrossEntropyGrad(s, w, dst, x[:2], x, labels, 10),
		} {
			var bad *LabelError
			if !errors.As(err, &bad) || *bad != (LabelError{Label: label, Row: 1, Classes: 10}) {
				t.Errorf("label %d gave %v", label, err)
			}
		}
		expectSame(t, "output", dst, dirty[float32](20))
	}
}
