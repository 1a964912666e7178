package kernels

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
)

// guarded returns an output full of NaN, and a check that its surroundings are intact.
func guarded[T Float](t *testing.T, n int) (x []T, check func()) {
	const margin, guard = 19, 12345
	all := slices.Concat(slices.Repeat([]T{guard}, margin), dirty[T](n), slices.Repeat([]T{guard}, margin))
	return all[margin : margin+n], func() {
		t.Helper()
		margins := slices.Concat(all[:margin], all[margin+n:])
		if i := slices.IndexFunc(margins, func(v T) bool { return v != guard }); i >= 0 {
			t.Fatalf("guard value %d around %d elements was overwritten", i, n)
		}
	}
}

// written returns the n elements that a kernel stores between guard values.
func written[T Float](t *testing.T, n int, kernel func(dst []T)) []T {
	t.Helper()
	dst, check := guarded[T](t, n)
	kernel(dst)
	check()
	return dst
}

// rounds is how many random cases a test takes.
func rounds(n int) int {
	if testing.Short() {
		return n / 4
	}
	return n
}

func (c *ConvShape) sizes() (y, x, filter int) {
	out := c.places(c.Dilation)
	return c.Images * out[0] * out[1] * c.Filters, c.Images * c.Size[0] * c.Size[1] * c.Channels,
		c.Filters * c.Channels / c.Groups * c.Window[0] * c.Window[1]
}

// naiveConv returns the convolution and both of its gradients, from the definition.
func naiveConv[T Float](c ConvShape, x, filter, g []T) (y, dx, df []float64) {
	dx, df = make([]float64, len(x)), make([]float64, len(filter))
	depth := c.Channels / c.Groups
	starts := func(axis int) (list []int) {
		reach := (c.Window[axis] - 1) * c.Dilation[axis]
		for p := -c.Padding[axis]; p+reach < c.Size[axis]+c.Padding[axis]; p += c.Stride[axis] {
			list = append(list, p)
		}
		return list
	}
	for image := range c.Images {
		for _, top := range starts(0) {
			for _, left := range starts(1) {
				for o := range c.Filters {
					sum, up := 0.0, float64(g[len(y)])
					for tap := range c.Window[0] * c.Window[1] {
						i, j := top+tap/c.Window[1]*c.Dilation[0], left+tap%c.Window[1]*c.Dilation[1]
						for d := 0; d < depth && i >= 0 && i < c.Size[0] && j >= 0 && j < c.Size[1]; d++ {
							xi := ((image*c.Size[0]+i)*c.Size[1]+j)*c.Channels + o/(c.Filters/c.Groups)*depth + d
							fi := (o*depth+d)*c.Window[0]*c.Window[1] + tap
							sum += float64(x[xi]) * float64(filter[fi])
							dx[xi] += up * float64(filter[fi])
							df[fi] += up * float64(x[xi])
						}
					}
					y = append(y, sum)
				}
			}
		}
	}
	return y, dx, df
}

func squareConv(images, side, channels, filters, window, stride, padding, groups int) ConvShape {
	g := Geometry{
		images, channels, [2]int{side, side}, [2]int{window, window}, [2]int{stride, stride}, [2]int{padding, padding},
	}
	return ConvShape{g, [2]int{1, 1}, filters, groups}
}

func pick(r *rand.Rand, choices ...int) int { return choices[r.IntN(len(choices))] }

func randomConv(r *rand.Rand) ConvShape {
	c := ConvShape{Groups: pick(r, 1, 1, 1, 2, 3)}
	c.Images = pick(r, 1, 2, 3)
	c.Channels, c.Filters = c.Groups*pick(r, 1, 2, 3, 8, 17, 35), c.Groups*pick(r, 1, 2, 5, 16, 21, 67)
	if r.IntN(5) == 0 { // depthwise
		c.Groups = pick(r, 2, 7, 16, 37, 85)
		c.Channels, c.Filters = c.Groups, c.Groups*pick(r, 1, 1, 1, 2)
	}
	for axis := range 2 {
		c.Window[axis], c.Stride[axis] = pick(r, 1, 2, 3, 3, 5), pick(r, 1, 1, 1, 2, 3)
		c.Padding[axis], c.Dilation[axis] = pick(r, 0, 0, 1, 1, 2, 4), pick(r, 1, 1, 1, 2, 3)
		c.Size[axis] = max((c.Window[axis]-1)*c.Dilation[axis]+1-2*c.Padding[axis], 0) + r.IntN(9)
	}
	return c
}

func convCases() []ConvShape {
	wide := squareConv(2, 2, 2, 3, 2, 1, 1, 1)
	wide.Size[1] = 2*piecePixels + 7
	words := squareConv(2, 40, 1, 20, 3, 1, 0, 1)
	words.Size[0], words.Window[1] = 70, 40
	cases := []ConvShape{
		squareConv(0, 5, 3, 4, 3, 1, 1, 1), squareConv(2, 5, 0, 4, 3, 1, 1, 1), squareConv(2, 5, 3, 0, 3, 1, 1, 1),
		squareConv(2, 0, 3, 4, 1, 1, 1, 1), squareConv(2, 6, 20, 24, 1, 1, 0, 1), squareConv(1, 20, 3, 32, 5, 1, 2, 1),
		squareConv(1, 3, convDepth/2+3, 5, 3, 1, 1, 1), squareConv(1, 2, 3, convDepth+9, 2, 1, 1, 1), // chained sums
		squareConv(30, 4, 2, 3, 3, 1, 1, 1), squareConv(chainPieces+3, 15, 1, 2, 2, 1, 0, 1), wide, // many pieces
		squareConv(chainPieces+3, 15, 2, 2, 2, 1, 0, 2), squareConv(2, 40, 1, 9, 3, 1, 1, 1),
		squareConv(1, 70, 19, 1, 2, 1, 1, 1), squareConv(2, 9, 1, 37, 3, 2, 1, 1), // few outputs
		squareConv(2, 5, 40, 2, 3, 1, 1, 2),
		squareConv(3, 5, 4, 30, 5, 1, 0, 1), squareConv(2, 11, 2, 40, 7, 2, 1, 2), // scattered gradients
		squareConv(1, 300, 1, 4, 9, 9, 0, 1), words,
	}
	for r := seeded(); len(cases) < rounds(120); {
		cases = append(cases, randomConv(r))
	}
	return cases
}

// randomEpilogue returns an epilogue for a result, and applies it to want.
func randomEpilogue[T Float](r *rand.Rand, want []float64, channels int) (e Epilogue[T]) {
	maybe := func(n int) []T {
		if r.IntN(3) > 0 {
			return nil
		}
		return randomSlice[T](r, n)
	}
	e = Epilogue[T]{Bias: maybe(channels), Add: maybe(len(want)), Relu: r.IntN(3) == 0, Mask: maybe(len(want))}
	for i := range want {
		if e.Bias != nil {
			want[i] += float64(e.Bias[i%channels])
		}
		if e.Add != nil {
			want[i] += float64(e.Add[i])
		}
		if e.Relu && want[i] < 0 || e.Mask != nil && e.Mask[i] <= 0 {
			want[i] = 0
		}
	}
	// Errors are measured against the greatest result, so the ceiling stays near it.
	if e.Relu && len(want) > 0 && r.IntN(2) == 0 {
		e.Ceiling = T(0.9 * slices.Max(want))
		for i := range want {
			want[i] = min(want[i], float64(e.Ceiling))
		}
	}
	return e
}

func TestConv(t *testing.T) { eachKind(t, testConv[float32], testConv[float64]) }

func testConv[T Float](t *testing.T, s *Set) {
	var w Workspace
	r := seeded()
	for _, c := range convCases() {
		ny, nx, nf := c.sizes()
		x, filter, g := randomSlice[T](r, nx), randomSlice[T](r, nf), randomSlice[T](r, ny)
		y, dx, df := naiveConv(c, x, filter, g)
		e := randomEpilogue[T](r, y, c.Filters)
		expectNear(t, fmt.Sprint("Conv ", c), written(t, ny, func(y []T) { Conv(s, &w, y, x, filter, c, e) }), y, 64)
		e = randomEpilogue[T](r, dx, c.Channels)
		expectNear(t, fmt.Sprint("ConvInputGrad ", c), written(t, nx, func(dx []T) {
			ConvInputGrad(s, &w, dx, g, filter, c, e)
		}), dx, 64)
		expectNear(t, fmt.Sprint("ConvFilterGrad ", c), written(t, nf, func(df []T) {
			ConvFilterGrad(s, &w, df, g, x, c, 0, c.Filters)
		}), df, 64)
	}
}

func TestConvBitsIgnoreSplits(t *testing.T) {
	eachKind(t, testConvSplits[float32], testConvSplits[float64])
}

func testConvSplits[T Float](t *testing.T, s *Set) {
	var w Workspace
	r := seeded()
	for _, c := range convCases()[:rounds(60)] {
		ny, nx, nf := c.sizes()
		x, filter, g := randomSlice[T](r, nx), randomSlice[T](r, nf), randomSlice[T](r, ny)
		results := func(images, filters []int) []T {
			y, dx, df := dirty[T](ny), dirty[T](nx), dirty[T](nf)
			for i := range len(images) - 1 {
				part, n := c, max(c.Images, 1)
				part.Images = images[i+1] - images[i]
				cut := func(a []T) []T { return a[len(a)/n*images[i] : len(a)/n*images[i+1]] }
				Conv(s, &w, cut(y), cut(x), filter, part, Epilogue[T]{})
				ConvInputGrad(s, &w, cut(dx), cut(g), filter, part, Epilogue[T]{})
				ConvFilterGrad(s, &w, df, g, x, c, filters[i], filters[i+1])
			}
			return slices.Concat(y, dx, df)
		}
		split := results([]int{0, r.IntN(c.Images + 1), c.Images}, []int{0, r.IntN(c.Filters + 1), c.Filters})
		expectSame(t, fmt.Sprint(c), split, results([]int{0, c.Images}, []int{0, c.Filters}))
	}
}

// One running sum of a million terms near 1 would be off by thousands of roundoffs.
func TestFilterGradientOfABigBatchIsAccurate(t *testing.T) {
	eachSet(t, func(t *testing.T, s *Set) {
		for _, c := range []ConvShape{squareConv(1000, 32, 1, 1, 1, 1, 0, 1), squareConv(1, 1000, 2, 2, 1, 1, 0, 2)} {
			ny, nx, nf := c.sizes()
			x, g := randomSlice[float32](seeded(), nx), slices.Repeat([]float32{1}, ny)
			df, want := dirty[float32](nf), make([]float64, nf)
			for i := range x {
				x[i] = 1.1 + x[i]/100
				want[i%nf] += float64(x[i])
			}
			ConvFilterGrad(s, new(Workspace), df, g, x, c, 0, c.Filters)
			expectNear(t, fmt.Sprint(c), df, want, 8)
		}
	})
}

func BenchmarkConv(b *testing.B) {
	benchmarkSets(b, func(b *testing.B, s *Set) {
		var w Workspace
		for _, c := range []ConvShape{
			squareConv(64, 28, 1, 32, 3, 1, 1, 1), squareConv(16, 14, 32, 64, 3, 1, 1, 1),
			squareConv(32, 32, 3, 32, 3, 1, 1, 1), squareConv(64, 28, 1, 20, 5, 1, 0, 1),
			squareConv(16, 32, 3, 48, 5, 1, 2, 1),
			squareConv(4, 16, 32, 64, 5, 1, 2, 1), squareConv(16, 15, 24, 48, 3, 1, 1, 1),
			squareConv(16, 16, 64, 128, 3, 2, 1, 1),
			squareConv(8, 7, 256, 256, 3, 1, 1, 1), squareConv(1, 56, 64, 64, 3, 1, 1, 1),
			squareConv(16, 14, 256, 64, 1, 1, 0, 1),
			squareConv(1, 224, 3, 64, 7, 2, 3, 1), squareConv(16, 14, 96, 96, 3, 1, 1, 96),
			squareConv(64, 8, 1, 8, 3, 1, 1, 1),
			squareConv(64, 4, 8, 16, 3, 1, 1, 1), squareConv(16, 14, 16, 32, 3, 1, 1, 1),
			squareConv(4, 56, 64, 128, 1, 2, 0, 1),
		} {
			ny, nx, nf := c.sizes()
			r, e := seeded(), Epilogue[float32]{Bias: make([]float32, c.Filters), Relu: true}
			y, x, filter := randomSlice[float32](r, ny), randomSlice[float32](r, nx), randomSlice[float32](r, nf)
			dst := make([]float32, max(ny, nx, nf, 1<<14))
			run := func(pass string, call func()) {
				name := fmt.Sprintf("%dx%dx%d-to-%d-k%d-s%d-g%d/%s", c.Images, c.Size[0],
					c.Channels, c.Filters, c.Window[0], c.Stride[0], c.Groups, pass)
				b.Run(name, func(b *testing.B) {
					seconds := fastest(b, call)
					b.ReportMetric(1e6*seconds, "us")
					b.ReportMetric(2e-9*float64(ny*nf/c.Filters)/seconds, "GFLOP/s")
				})
			}
			run("forward", func() { Conv(s, &w, dst[:ny], x, filter, c, e) })
			run("input", func() { ConvInputGrad(s, &w, dst[:nx], y, filter, c, Epilogue[float32]{}) })
			run("filter", func() { ConvFilterGrad(s, &w, dst[:nf], y, x, c, 0, c.Filters) })
		}
	})
}
