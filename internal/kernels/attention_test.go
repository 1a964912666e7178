package kernels

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"
)

// naiveAttention returns the result and the three gradients, densely, from the definition.
func naiveAttention[T Float](h Head[T], g Matrix[T]) (out, dq, dk, dv []float64) {
	at := func(m Matrix[T], i, j int) float64 { return float64(m.Data[i*m.Stride+j]) }
	dot := func(a Matrix[T], i int, b Matrix[T], j int) (sum float64) {
		for d := range a.Cols {
			sum += at(a, i, d) * at(b, j, d)
		}
		return sum
	}
	keys, depth, width := h.K.Rows, h.Q.Cols, h.V.Cols
	scale := 1 / math.Sqrt(float64(max(depth, 1)))
	out, dq = make([]float64, g.Rows*width), make([]float64, g.Rows*depth)
	dk, dv = make([]float64, keys*depth), make([]float64, keys*width)
	for i := range h.Q.Rows {
		p, total, mean := make([]float64, keys), 0.0, 0.0
		for j := range p {
			if (!h.Causal || j <= i) && (h.Mask == nil || h.Mask[i*h.MaskSteps[0]+j*h.MaskSteps[1]]) {
				p[j] = math.Exp(scale * dot(h.Q, i, h.K, j))
				total += p[j]
			}
		}
		if total == 0 {
			continue
		}
		for j := range p {
			p[j] /= total
			mean += p[j] * dot(g, i, h.V, j)
		}
		for j := range p {
			slope := scale * p[j] * (dot(g, i, h.V, j) - mean)
			for d := range width {
				out[i*width+d] += p[j] * at(h.V, j, d)
				dv[j*width+d] += p[j] * at(g, i, d)
			}
			for d := range depth {
				dq[i*depth+d] += slope * at(h.K, j, d)
				dk[j*depth+d] += slope * at(h.Q, i, d)
			}
		}
	}
	return out, dq, dk, dv
}

func randomHead[T Float](r *rand.Rand, queries, keys, depth, width int) Head[T] {
	matrix := func(rows, cols int) Matrix[T] { return randomMatrix[T](r, rows, cols, r.IntN(3), false) }
	h := Head[T]{Q: matrix(queries, depth), K: matrix(keys, depth), V: matrix(keys, width), Causal: r.IntN(2) == 0}
	if r.IntN(2) == 0 {
		h.Mask, h.MaskSteps = make([]bool, queries*keys), [][2]int{{keys, 1}, {0, 1}, {1, 0}}[r.IntN(3)]
		for i := range h.Mask {
			h.Mask[i] = r.IntN(3) > 0
		}
	}
	return h
}

// gappy returns an output with a gap after each row, and a function that checks the
// gaps and returns the rows.
func gappy[T Float](t *testing.T, rows, cols int) (Matrix[T], func() []T) {
	data, check := guarded[T](t, rows*(cols+1))
	return view(data, rows, cols, cols+1), func() (dense []T) {
		check()
		for i := range rows {
			row := data[i*(cols+1):]
			dense = append(dense, row[:cols]...)
			if !math.IsNaN(float64(row[cols])) {
				t.Fatalf("the gap after row %d was overwritten", i)
			}
		}
		return dense
	}
}

func TestAttention(t *testing.T) { eachKind(t, testAttention[float32], testAttention[float64]) }

func testAttention[T Float](t *testing.T, s *Set) {
	var w Workspace
	r := seeded()
	shapes := [][4]int{
		{0, 3, 2, 2}, {3, 0, 2, 2}, {3, 3, 0, 2}, {3, 3, 2, 0}, {128, 128, 32, 32}, {390, 300, 2, 3},
		{300, 390, 2, 3}, {390, 300, 3, 2}, {530, 530, 1, 1}, {2, span + 5, 2, 2}, {3, 4, 300, 270},
	}
	for len(shapes) < rounds(80) {
		shapes = append(shapes, [4]int{1 + r.IntN(70), 1 + r.IntN(90), 1 + r.IntN(40), 1 + r.IntN(70)})
	}
	for _, shape := range shapes {
		queries, keys, depth, width := shape[0], shape[1], shape[2], shape[3]
		h, g := randomHead[T](r, queries, keys, depth, width), randomMatrix[T](r, queries, width, 2, false)
		out, gotOut := gappy[T](t, queries, width)
		dq, gotQ := gappy[T](t, queries, depth)
		dk, gotK := gappy[T](t, keys, depth)
		dv, gotV := gappy[T](t, keys, width)
		Attention(s, &w, out, h)
		AttentionGrad(s, &w, dq, dk, dv, g, h)
		wantOut, wantQ, wantK, wantV := naiveAttention(h, g)
		name := fmt.Sprint(shape, " causal ", h.Causal, " mask ", h.MaskSteps)
		expectNear(t, "out of "+name, gotOut(), wantOut, 64)
		expectNear(t, "dq of "+name, gotQ(), wantQ, 128)
		expectNear(t, "dk of "+name, gotK(), wantK, 128)
		expectNear(t, "dv of "+name, gotV(), wantV, 64)
	}
}

func TestAttentionWithExtremeScores(t *testing.T) {
	eachSet(t, func(t *testing.T, s *Set) {
		column := func(x ...float32) Matrix[float32] { return Dense(x, len(x), 1) }
		for name, c := range map[string]struct {
			head Head[float32]
			want []float64
		}{
			"huge": {Head[float32]{Q: column(1e4, -1e4, 0), K: column(1, 2, 3), V: column(3, 6, 12)},
				[]float64{12, 3, 7}},
			"NaN in future": {Head[float32]{Q: column(0, 0, 0), K: column(1, 1, float32(nan)),
				V: column(2, 4, 9), Causal: true}, []float64{2, 3, nan}},
			"NaN hidden": {Head[float32]{Q: column(1), K: column(float32(nan), 1), V: column(2, 4),
				Mask: []bool{false, true}, MaskSteps: [2]int{0, 1}}, []float64{4}},
			"NaN alone": {Head[float32]{Q: column(1), K: column(float32(nan), 1), V: column(2, 4), Causal: true},
				[]float64{nan}},
		} {
			out := dirty[float32](len(c.want))
			Attention(s, new(Workspace), column(out...), c.head)
			expectNear(t, name, out, c.want, 4)
		}
	})
}

func TestAttentionMemoryIsLinear(t *testing.T) {
	const time = 1024
	var w Workspace
	x := Dense(randomSlice[float32](seeded(), time), time, 1)
	dst := func() Matrix[float32] { return Dense(dirty[float32](time), time, 1) }
	AttentionGrad(mustSet(t, Available()[0], Caches{}), &w, dst(), dst(), dst(), x, Head[float32]{Q: x, K: x, V: x})
	if held := len(w.f32.attention.weights.data) + len(w.f32.attention.slopes.data); held > 256*time {
		t.Errorf("the workspace holds %d scores for %d keys", held, time)
	}
}

// BenchmarkAttention reads its heads from a packed projection, as a transformer does.
func BenchmarkAttention(b *testing.B) {
	benchmarkSets(b, func(b *testing.B, s *Set) {
		var w Workspace
		for _, p := range []struct {
			batch, heads, time, depth int
			causal                    bool
		}{
			{8, 4, 128, 32, true}, {8, 4, 128, 32, false}, {8, 6, 100, 24, true},
			{2, 4, 256, 64, true}, {1, 1, 2048, 64, true},
		} {
			width := p.heads * p.depth
			qkv := randomSlice[float32](seeded(), p.batch*p.time*3*width)
			g := randomSlice[float32](seeded(), p.batch*p.time*width)
			dst := make([]float32, len(qkv))
			part := func(x []float32, parts, part, n int) Matrix[float32] {
				return view(x[(n/p.heads*p.time*parts+part)*width+n%p.heads*p.depth:], p.time, p.depth, parts*width)
			}
			run := func(pass string, call func(n int, h Head[float32])) {
				b.Run(fmt.Sprintf("%dx%dx%dx%d-causal-%v/%s", p.batch, p.heads, p.time, p.depth, p.causal, pass),
					func(b *testing.B) {
						b.ReportMetric(1e6*fastest(b, func() {
							for n := range p.batch * p.heads {
								call(n, Head[float32]{
									Q: part(qkv, 3, 0, n), K: part(qkv, 3, 1, n),
									V: part(qkv, 3, 2, n), Causal: p.causal,
								})
							}
						}), "us")
					})
			}
			run("forward", func(n int, h Head[float32]) { Attention(s, &w, part(dst, 1, 0, n), h) })
			run("backward", func(n int, h Head[float32]) {
				AttentionGrad(s, &w, part(dst, 3, 0, n), part(dst, 3, 1, n), part(dst, 3, 2, n), part(g, 1, 0, n), h)
			})
		}
	})
}
