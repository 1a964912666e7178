package kernels

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

func randomBytes(r *rand.Rand, n int) []byte {
	x, extreme := make([]byte, n), r.IntN(3) == 0 // whose products would saturate a word
	for i := range x {
		if x[i] = byte(r.Uint32()); extreme {
			x[i] = 255 * (x[i] & 1)
		}
	}
	return x
}

// eachByteSet also runs a set as on a processor that has no dot products.
func eachByteSet(t *testing.T, test func(*testing.T, *Set)) {
	eachSet(t, func(t *testing.T, s *Set) {
		test(t, s)
		if plain := *s; s.f32.dots {
			plain.f32.dots = false
			test(t, &plain)
		}
	})
}

func roundedByte(v float32, r Rounding) byte {
	q := math.RoundToEven(float64(v/r.Scale)) + float64(r.Zero)
	if math.IsNaN(q) {
		return 0
	}
	return byte(min(max(q, float64(r.Least)), float64(r.Most)))
}

func TestBytesAreRoundedToEvenAndScaledBack(t *testing.T) {
	eachSet(t, func(t *testing.T, s *Set) {
		x := []float32{float32(nan), float32(math.Inf(1)), float32(math.Inf(-1)), 1e30, -1e30}
		for i := -1200; i < 1200; i++ {
			x = append(x, float32(i)/8)
		}
		for _, r := range []Rounding{{0.5, 127, 0, 255}, {0.3, 0, 0, 255}, {2, 9, 0, 15}, {-1, 200, 3, 250}} {
			got, back := make([]byte, len(x)), dirty[float32](len(x))
			RoundToBytes(s, got, x, r)
			ScaleBytes(s, back, got, r.Scale, r.Zero)
			for i, v := range x {
				if want := roundedByte(v, r); got[i] != want || back[i] != float32(int(want)-int(r.Zero))*r.Scale {
					t.Fatalf("%+v: %v gives %d and then %v, want %d", r, v, got[i], back[i], want)
				}
			}
		}
	})
}

func TestBytesAreAdded(t *testing.T) {
	eachSet(t, func(t *testing.T, s *Set) {
		const n = 1003
		r, got, rounding := seeded(), make([]byte, n), Rounding{0.5, 101, 0, 255}
		a, b := Scaled{randomBytes(r, n), 0.25, 7}, Scaled{randomBytes(r, n), 0.75, 200}
		AddBytes(s, got, a, b, rounding)
		for i, have := range got {
			sum := (float32(a.Bytes[i])-7)/4 + (float32(b.Bytes[i])-200)*3/4
			if want := roundedByte(sum, rounding); have != want {
				t.Fatalf("element %d is %d, want %d", i, have, want)
			}
		}
	})
}

func randomPlacement(r *rand.Rand, channels int, span [2]int) Placement {
	p := Placement{Images: 1 + r.IntN(3), Channels: channels}
	pads := r.IntN(2)
	for axis := range 2 {
		p.Size[axis], p.Stride[axis], p.Before[axis] = span[axis]+r.IntN(5), 1+r.IntN(2), pads*r.IntN(4)
		if axis == 1 && channels < 4 && r.IntN(4) == 0 {
			p.Images, p.Size[1], p.Stride[1] = 1, bandPixels+span[1]+r.IntN(9), 1
		}
		p.Out[axis] = (p.Before[axis]+p.Size[axis]+pads*r.IntN(4)-span[axis])/p.Stride[axis] + 1
	}
	return p
}

// eachTap gives the place in the images of each tap of a pixel's window that is not in the padding.
func (p *Placement) eachTap(pixel int, window, dilation [2]int, visit func(tap, at int)) {
	image, row, col := p.pixel(pixel)
	for tap := range window[0] * window[1] {
		i := row*p.Stride[0] + tap/window[1]*dilation[0] - p.Before[0]
		j := col*p.Stride[1] + tap%window[1]*dilation[1] - p.Before[1]
		if i >= 0 && i < p.Size[0] && j >= 0 && j < p.Size[1] {
			visit(tap, ((image*p.Size[0]+i)*p.Size[1]+j)*p.Channels)
		}
	}
}

func ofFilter[T any](list []T, filter int) T { return list[min(filter, len(list)-1)] }

func directByteSums(b *ByteProduct, weights []byte) (sums []int32) {
	f := b.Filter
	for pixel := range b.pixels() {
		for filter := range f.Filters {
			sum := ofFilter(b.Offsets, filter)
			b.eachTap(pixel, f.Window, f.Dilation, func(tap, at int) {
				for c := range f.Channels {
					k := c*f.Window[0]*f.Window[1] + tap
					w := weights[filter*f.Depth()+k]
					if f.Transposed {
						w = weights[k*f.Filters+filter]
					}
					x := b.X[at+filter/(f.Filters/f.Groups)*f.Channels+c]
					sum += (int32(x) - int32(b.Zero)) * (int32(w) - int32(ofFilter(b.WeightZeros, filter)))
				}
			})
			sums = append(sums, sum)
		}
	}
	return sums
}

func TestProductsOfBytesAreExact(t *testing.T) {
	eachByteSet(t, func(t *testing.T, s *Set) {
		r, w := seeded(), new(Workspace)
		for trial := range 72 {
			f := ByteFilter{Groups: 1 + r.IntN(3)/2, Channels: []int{1, 3, 4, 8, 13}[r.IntN(5)]}
			f.Filters, f.Transposed = f.Groups*[]int{1, 16, 20, 48, 64, 85}[trial%6], r.IntN(2) == 0
			if trial >= 60 {
				f.Channels = []int{4, 7, 270}[r.IntN(3)] // for a matrix
			} else if trial >= 42 {
				f.Groups, f.Channels = f.Filters, 1
			}
			var span [2]int
			for axis := range span {
				f.Window[axis], f.Dilation[axis] = 1+r.IntN(3), 1+r.IntN(3)/2
				if trial >= 60 {
					f.Window[axis] = 1
				}
				span[axis] = (f.Window[axis]-1)*f.Dilation[axis] + 1
			}
			b := ByteProduct{Placement: randomPlacement(r, f.Channels*f.Groups, span), Filter: f}
			weights, back := randomBytes(r, f.Filters*f.Depth()), make([]byte, f.Filters*f.Depth())
			b.X, b.Weights = randomBytes(r, b.Images*b.Size[0]*b.Size[1]*b.Channels), randomBytes(r, f.PackedBytes())
			for panel := range f.Panels() {
				f.Pack(b.Weights, weights, panel)
				f.Unpack(back, b.Weights, panel)
			}
			b.WeightZeros = [][]byte{{128}, {7}, randomBytes(r, f.Filters)}[r.IntN(3)]
			b.Offsets, b.Zero = []int32{r.Int32N(1000)}, byte(r.Uint32())
			want := directByteSums(&b, weights)
			run := func(b ByteProduct) {
				for part := range 3 {
					ConvBytes(s, w, &b, Part{Lo: part, Hi: part + 1, Of: 3, InOrder: trial%4 == 0})
				}
			}
			sums, floats, bytes := b, b, b
			sums.Sums = make([]int32, len(want))
			floats.Floats, floats.Add = dirty[float32](len(want)), randomSlice[float32](r, len(want))
			floats.Scales, floats.Bias = randomSlice[float32](r, f.Filters), randomSlice[float32](r, f.Filters)
			floats.Relu, bytes.Relu = trial%3 == 0, trial%5 == 0
			bytes.Bytes, bytes.Scales = make([]byte, len(want)), []float32{0.5}
			bytes.Rounding = Rounding{128, 99, 0, 255}
			run(sums)
			run(floats)
			run(bytes)
			if !slices.Equal(sums.Sums, want) || !slices.Equal(back, weights) {
				t.Fatalf("%+v on %+v: the sums or the unpacked weights differ", f, b.Placement)
			}
			for i, sum := range want {
				v := float32(float32(sum)*floats.Scales[i%f.Filters]) + floats.Bias[i%f.Filters] + floats.Add[i]
				if floats.Relu {
					v = max(v, 0)
				}
				if bytes.Relu {
					sum = max(sum, 0)
				}
				if q := roundedByte(float32(sum)/2, bytes.Rounding); floats.Floats[i] != v || bytes.Bytes[i] != q {
					t.Fatalf("%+v: result %d is %v and %d, want %v and %d", f, i,
						floats.Floats[i], bytes.Bytes[i], v, q)
				}
			}
		}
	})
}

func TestMaxPoolOfBytes(t *testing.T) {
	eachSet(t, func(t *testing.T, s *Set) {
		r := seeded()
		for _, channels := range []int{1, 16, 19, 64, 83} {
			window := [2]int{1 + r.IntN(3), 1 + r.IntN(3)}
			p := randomPlacement(r, channels, window)
			x, y := randomBytes(r, p.Images*p.Size[0]*p.Size[1]*channels), randomBytes(r, p.pixels()*channels)
			MaxPoolBytes(s, y, x, p, window, 0, p.Images*p.Out[0])
			for i, got := range y {
				var want byte
				p.eachTap(i/channels, window, [2]int{1, 1}, func(_, at int) { want = max(want, x[at+i%channels]) })
				if got != want {
					t.Fatalf("%+v: element %d is %d, want %d", p, i, got, want)
				}
			}
		}
	})
}

// randomBlocks returns packed weights, and what they stand for.
func randomBlocks(t *testing.T, r *rand.Rand, m BlockMatrix) (b Blocks, weight func(k, j int) float32) {
	weights, back := randomBytes(r, m.WeightBytes()), make([]byte, m.WeightBytes())
	b = Blocks{BlockMatrix: m, Data: randomBytes(r, m.PackedBytes())}
	b.Scales = randomSlice[float32](r, m.Blocks()*m.Panels()*PanelRows)
	b.Zeros = make([]float32, []int{PanelRows, len(b.Scales)}[m.Cols%2])
	for i := range b.Zeros {
		b.Zeros[i] = float32(r.IntN(2<<m.Bits)) / 2
	}
	for i := 0; i < len(weights) && !m.Dense; i++ {
		weights[i] &= 1<<m.Bits - 1
	}
	for panel := range m.Panels() {
		m.Pack(b.Data, weights, panel)
		m.Unpack(back, b.Data, panel)
	}
	if !slices.Equal(back, weights) {
		t.Fatalf("%+v: the unpacked weights differ", m)
	}
	return b, func(k, j int) float32 {
		var q byte
		switch {
		case m.Dense:
			q = weights[j*m.columnBytes()+k*m.Bits/8] >> (k * m.Bits % 8) & (1<<m.Bits - 1)
		case m.ByColumn:
			q = weights[j*m.Depth+k]
		default:
			q = weights[k*m.Cols+j]
		}
		at := (j/PanelRows*m.Blocks()+k/m.Block)*PanelRows + j%PanelRows
		return b.Scales[at] * (float32(q) - b.Zeros[at%len(b.Zeros)])
	}
}

// roundedRows returns rows in which each run of 32 is a whole multiple of its greatest magnitude over 127.
func roundedRows(a []float32, depth int) (rounded []float32) {
	for row := range slices.Chunk(a, depth) {
		for run := range slices.Chunk(row, 32) {
			most := max(slices.Max(run), -slices.Min(run))
			for _, v := range run {
				rounded = append(rounded, float32(math.RoundToEven(float64(v*(127/most)))*float64(most)/127))
			}
		}
	}
	return rounded
}

func TestProductsWithBlocks(t *testing.T) {
	eachByteSet(t, func(t *testing.T, s *Set) {
		r, w := seeded(), new(Workspace)
		for trial, m := range []BlockMatrix{
			{Depth: 300, Cols: 70, Block: 16, Bits: 2, ByColumn: true}, {Depth: 290, Cols: 3, Block: 24, Bits: 4},
			{Depth: 288, Cols: 81, Block: 32, Bits: 2, ByColumn: true, Dense: true},
			{Depth: 600, Cols: 64, Block: 600, Bits: 8}, {Depth: 336, Cols: 67, Block: 48, Bits: 4},
			// These can be multiplied as integers.
			{Depth: 70, Cols: 19, Block: 32, Bits: 4}, {Depth: 70, Cols: 48, Block: 64, Bits: 8},
			{Depth: 700, Cols: 33, Block: 512, Bits: 4, ByColumn: true, Dense: true},
			{Depth: 96, Cols: 65, Block: 32, Bits: 8, ByColumn: true, Dense: true},
		} {
			const rows = 9
			b, weight := randomBlocks(t, r, m)
			a, bias := randomSlice[float32](r, rows*m.Depth), randomSlice[float32](r, m.Cols)
			e := Epilogue[float32]{Bias: bias, Relu: true}
			for _, b.Rounds = range []bool{false, true} {
				got, left := dirty[float32](rows*m.Cols), a
				for part := range 2 {
					GemmBlocks(s, w, Dense(got, rows, m.Cols), Dense(a, rows, m.Depth), &b, e,
						Part{Lo: part, Hi: part + 1, Of: 2})
				}
				if b.Rounds && trial >= 5 {
					left = roundedRows(a, m.Depth)
				}
				for i, have := range got {
					want, size := float64(bias[i%m.Cols]), 1.0
					for k, v := range left[i/m.Cols*m.Depth:][:m.Depth] {
						term := float64(v) * float64(weight(k, i%m.Cols))
						want, size = want+term, size+math.Abs(term)
					}
					if !(math.Abs(float64(have)-max(want, 0)) <= 1e-6*size) {
						t.Fatalf("%+v, rounding %v: element %d is %v, want %v", m, b.Rounds, i, have, want)
					}
				}
				for few := 1; few < rows; few++ {
					alone := dirty[float32](few * m.Cols)
					GemmBlocks(s, w, Dense(alone, few, m.Cols), Dense(a, few, m.Depth), &b, e, Part{})
					if !slices.Equal(alone, got[:len(alone)]) {
						t.Fatalf("%+v, rounding %v: %d rows alone get other bits", m, b.Rounds, few)
					}
				}
			}
		}
	})
}
