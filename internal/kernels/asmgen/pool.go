package main

import (
	"math"

	"github.com/pdev/pdev/internal/kernels/asmgen/simd"
)

// window is some channels of the current window of a windowRun.
type window struct {
	f      *fn
	r      simd.Value
	run    simd.Run
	y      simd.Int // the channels of its result
	offset simd.Int // those of its first pixel in x and dx, in bytes
	pixel  simd.Int // the bytes to the next pixel
}

// perWindow describes a routine that runs body on each window of a windowRun, for as
// many channels at a time as fit in the registers.
func (g *generator) perWindow(name string, body func(f *fn, w window)) {
	g.routine(name, "(r *windowRun[float32])", func(f *fn) {
		r := f.Deref(f.Arg("r"))
		y, corner, pixel := f.Int(r.Field("y")), f.Number(0), f.Bytes(r.Field("colStride"))
		tail := f.Tail(f.Int(r.Field("channels")))
		f.Repeat(f.Int(r.Field("count")), func() {
			result, offset := f.Copy(y), f.Copy(corner)
			f.Runs(f.Int(r.Field("channels")), tail, func(run simd.Run) {
				body(f, window{f, r, run, result, offset, pixel})
				f.Advance(result, 4*f.Lanes*run.Vectors)
				f.Advance(offset, 4*f.Lanes*run.Vectors)
			})
			f.AdvanceBy(y, f.Bytes(r.Field("channels")))
			f.AdvanceBy(corner, f.Bytes(r.Field("step")))
		})
	})
}

// eachRow runs body on each row of the window in the image x or dx.
func (w window) eachRow(image string, body func(row simd.Int)) {
	f := w.f
	row := f.Sum(f.Int(w.r.Field(image)), w.offset)
	f.Repeat(f.Int(w.r.Field("rows")), func() {
		body(row)
		f.AdvanceBy(row, f.Bytes(w.r.Field("rowStride")))
	})
}

func (w window) along(row simd.Int, body func(at simd.Address)) {
	pixel := w.f.Copy(row)
	w.f.Repeat(w.f.Int(w.r.Field("cols")), func() {
		body(pixel.At(0))
		w.f.AdvanceBy(pixel, w.pixel)
	})
}

func (w window) eachPixel(image string, body func(at simd.Address)) {
	w.eachRow(image, func(row simd.Int) { w.along(row, body) })
}

func (w window) copies(x float64) vec { return w.f.Copies(w.f.Const(x), w.run.Vectors) }

func (w window) scale() vec { return w.f.Broadcast(w.r.Field("scale").Address()) }

// count moves on a number that names a pixel. It starts at 1 and takes the next
// float32 each time, so it never repeats.
func (w window) count(number vec) { w.f.Set(number, w.f.AddBits(number, w.f.Bits(1))) }

// fetchAhead asks for the pixels of later windows. The backward pass finds the image in memory, and a window's
// rows take turns too quickly for the hardware to follow them.
func (w window) fetchAhead(at simd.Address) {
	const ahead = 8 << 10
	for offset := 0; w.f.RichAddresses && offset < 4*w.f.Lanes*w.run.Vectors; offset += 64 {
		w.f.Prefetch(at.Plus(ahead + offset))
	}
}

// winner returns the window's maximum, and the number of the pixel that it came from.
func (w window) winner() (best, winner vec) {
	f := w.f
	best, winner = w.copies(math.Inf(-1)), w.copies(1)
	number := f.Copies(f.Const(1), 1)
	w.eachPixel("x", func(at simd.Address) {
		w.fetchAhead(at)
		for i, v := range f.Load(w.run, at) {
			v, best, winner := vec{v}, best[i:i+1], winner[i:i+1]
			greater, ordinary := f.Less(best, v), f.Equal(v, v)
			f.Set(winner, f.Select(ordinary, f.Select(greater, number, winner), number))
			f.Set(best, f.Select(ordinary, f.AtLeast(best, v), v))
		}
		w.count(number)
	})
	return best, winner
}

// scatter stores a value in each pixel of the window in dx, or adds it.
func (w window) scatter(value func() vec) {
	f := w.f
	f.If(f.Int(w.r.Field("add")).Is(simd.Equal, 0), func() {
		w.eachPixel("dx", func(at simd.Address) { f.Store(w.run, at, value()) })
	})
	f.If(f.Int(w.r.Field("add")).Is(simd.NotEqual, 0), func() {
		w.eachPixel("dx", func(at simd.Address) { f.Store(w.run, at, f.Add(value(), f.Load(w.run, at))) })
	})
}

func pools(g *generator) {
	g.perWindow("poolMax", func(f *fn, w window) {
		best := w.copies(math.Inf(-1))
		w.eachPixel("x", func(at simd.Address) { f.Set(best, f.Max(best, f.Load(w.run, at))) })
		f.Store(w.run, w.y.At(0), best)
	})
	g.perWindow("poolMaxGrad", func(f *fn, w window) {
		best, winner := w.winner()
		up := f.Load(w.run, w.y.At(0))
		f.If(f.Int(w.r.Field("rectified")).Is(simd.NotEqual, 0), func() { f.Set(up, reluGrad(f, up, best)) })
		number := f.Copies(f.Const(1), 1)
		w.scatter(func() vec {
			share := f.Select(f.Equal(winner, number), up, f.Const(0))
			w.count(number)
			return share
		})
	})
	g.perWindow("poolMaxTangent", func(f *fn, w window) {
		_, winner := w.winner()
		chosen, number := f.Zeros(w.run.Vectors), f.Copies(f.Const(1), 1)
		w.eachPixel("dx", func(at simd.Address) {
			f.Set(chosen, f.Select(f.Equal(winner, number), f.Load(w.run, at), chosen))
			w.count(number)
		})
		f.Store(w.run, w.y.At(0), chosen)
	})
	g.perWindow("poolMean", func(f *fn, w window) {
		total := f.Zeros(w.run.Vectors)
		w.eachRow("x", func(row simd.Int) {
			sum := f.Zeros(w.run.Vectors)
			w.along(row, func(at simd.Address) { f.Set(sum, f.Add(sum, f.Load(w.run, at))) })
			f.Set(total, f.Add(total, sum))
		})
		f.Store(w.run, w.y.At(0), f.Mul(total, w.scale()))
	})
	g.perWindow("poolMeanGrad", func(f *fn, w window) {
		share := f.Mul(f.Load(w.run, w.y.At(0)), w.scale())
		w.scatter(func() vec { return share })
	})
}
