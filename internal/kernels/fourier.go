package kernels

import (
	"math"
	"math/bits"
)

// Signals are transformed in blocks. A block's real and imaginary parts lie in two planes, with a row for each
// sample and a column for each signal, so that a vector holds one sample of several signals. Stockham's
// passes then need no shuffles, and a signal's bits do not depend on its neighbours.

// Transform is a discrete Fourier transform. Complex numbers are pairs, with the real part first.
type Transform struct {
	Length int
	// Real says that the signals are real, and that their spectra hold only the first Length/2 + 1 bins.
	Real bool
	// Inverse goes from spectra to signals. It is the transpose of the transform that has the other settings.
	Inverse bool
	// Mean divides by Length, and counts twice each bin that stands for its mirror image too.
	Mean bool
}

// Bins returns how many complex numbers a spectrum has.
func (t Transform) Bins() int {
	if t.Real {
		return t.Length/2 + 1
	}
	return t.Length
}

// Sizes returns how many floats the transform of one signal reads and writes.
func (t Transform) Sizes() (in, out int) {
	in, out = 2*t.Length, 2*t.Bins()
	if t.Real {
		in = t.Length
	}
	if t.Inverse {
		return out, in
	}
	return in, out
}

// Scratch bounds the number of floats that a long transform keeps in a Workspace.
func (t Transform) Scratch() int { return 12 * paddedLength(t.Length) }

// Fourier transforms each signal of x, in time n log n for any length.
func Fourier[T Float](s *Set, w *Workspace, dst, x []T, t Transform) {
	require(t.Length > 0, "Fourier: the length is not positive")
	in, out := t.Sizes()
	count := rowCount(len(x), in)
	require(len(dst) == count*out, "Fourier: the lengths differ")
	if count == 0 {
		return
	}
	f := &scratchOf[T](w).fourier
	plan := f.planFor(s, t.Length)
	// Short signals fill the first cache, and long ones take a vector's worth unless that is too much memory.
	const short, long = 2 << 10, 512 << 10
	most := max(min(max(short/plan.padded&-maxLanes, maxLanes), long/plan.padded), 1)
	for first := 0; first < count; first += most {
		n := min(most, count-first)
		f.begin(s, plan.padded, n)
		f.transform(plan, t, Dense(dst[first*out:][:n*out], n, out), Dense(x[first*in:][:n*in], n, in))
	}
}

// largestRadix is the prime beyond which a convolution is quicker than a pass.
const largestRadix = 47

// radixOf returns the radix of the next pass over so many samples, or 0 if their prime factors are too large.
func radixOf(length int) int {
	if length%4 == 0 {
		return 4
	}
	for radix := 2; radix <= largestRadix; radix++ {
		if length%radix == 0 {
			return radix
		}
	}
	return 0
}

// paddedLength returns the length itself if passes can transform it, and otherwise that of Bluestein's convolution.
func paddedLength(length int) int {
	rest := length
	for rest > 1 && radixOf(rest) != 0 {
		rest /= radixOf(rest)
	}
	if rest == 1 {
		return length
	}
	padded := 1 << bits.Len(uint(2*length-2))
	if padded/4*3 >= 2*length-1 {
		return padded / 4 * 3
	}
	return padded
}

// fourierPlan holds the tables for a length.
type fourierPlan[T Float] struct {
	set            *Set
	length, padded int
	passes         []fourierPass[T]
	chirp, filter  []T // of a convolution, or nil
}

type fourierPass[T Float] struct {
	radix        int
	roots, turns []T // as in butterflies
}

// appendRoot appends e^(-2πi·k/n).
func appendRoot[T Float](list []T, k, n int) []T {
	if k %= n; 4*k%n == 0 { // exactly, so that a constant signal has no other bins
		return append(list, [...]T{1, 0, -1, 0}[4*k/n], [...]T{0, -1, 0, 1}[4*k/n])
	}
	sin, cos := math.Sincos(-2 * math.Pi * float64(k) / float64(n))
	return append(list, T(cos), T(sin))
}

// fourierScratch is the state of one block, and the plans that were last used.
type fourierScratch[T Float] struct {
	plans     [4]*fourierPlan[T]
	memory    buffer[T]
	arguments butterflies[T]
	one       [2]T // as a complex number
	scale     [1]T

	set         *Set
	signals     int
	now, unused signalBlock[T]
}

// signalBlock holds the planes of a block. With pairs set, a row of each is followed by one of the other.
type signalBlock[T Float] struct {
	memory, re, im []T
	pairs          bool
}

// swapped exchanges the parts. Doing that before and after a transform inverts it.
func (p signalBlock[T]) swapped(swap bool) signalBlock[T] {
	if swap {
		p.re, p.im = p.im, p.re
	}
	return p
}

func (p signalBlock[T]) paired(signals int) signalBlock[T] {
	return signalBlock[T]{p.memory, p.memory, p.memory[signals:], true}
}

func (p signalBlock[T]) stride(signals int) int {
	if p.pairs {
		return 2 * signals
	}
	return signals
}

func (f *fourierScratch[T]) planFor(s *Set, length int) *fourierPlan[T] {
	for _, p := range f.plans {
		if p != nil && p.set == s && p.length == length {
			return p
		}
	}
	p := &fourierPlan[T]{set: s, length: length, padded: paddedLength(length)}
	for n := p.padded; n > 1; n /= radixOf(n) {
		pass := fourierPass[T]{radix: radixOf(n), turns: make([]T, 0, 2*n)}
		for i := range pass.radix * pass.radix {
			pass.roots = appendRoot(pass.roots, i/pass.radix*(i%pass.radix), pass.radix)
		}
		for i := range n {
			pass.turns = appendRoot(pass.turns, i/pass.radix*(i%pass.radix), n)
		}
		p.passes = append(p.passes, pass)
	}
	if p.padded != length {
		f.addConvolution(p)
	}
	copy(f.plans[1:], f.plans[:])
	f.plans[0] = p
	return p
}

// addConvolution makes Bluestein's tables: since 2jk = j² + k² - (k-j)², a transform is a convolution with a
// chirp, between two products with it.
func (f *fourierScratch[T]) addConvolution(p *fourierPlan[T]) {
	f.begin(p.set, p.padded, 1)
	clear(f.now.memory)
	p.chirp, p.filter = make([]T, 0, 2*p.length), make([]T, 2*p.padded)
	for i := range p.length {
		p.chirp = appendRoot(p.chirp, i*i, 2*p.length)
		for _, at := range [...]int{i, (p.padded - i) % p.padded} {
			f.now.re[at], f.now.im[at] = p.chirp[2*i], -p.chirp[2*i+1]
		}
	}
	f.runPasses(p)
	for i := range p.padded {
		p.filter[2*i], p.filter[2*i+1] = f.now.re[i]/T(p.padded), f.now.im[i]/T(p.padded)
	}
}

// begin lays out a block.
func (f *fourierScratch[T]) begin(s *Set, length, signals int) {
	// Without a gap, planes of a power of two would compete for the same sets of the cache.
	size := (length*signals+maxLanes-1)&-maxLanes + 5*maxLanes
	memory := f.memory.take(4 * size)
	f.set, f.signals, f.one = s, signals, [2]T{1, 0}
	f.now = signalBlock[T]{memory: memory[:2*size], re: memory[:size], im: memory[size : 2*size]}
	f.unused = signalBlock[T]{memory: memory[2*size:], re: memory[2*size : 3*size], im: memory[3*size:]}
}

func (f *fourierScratch[T]) transform(p *fourierPlan[T], t Transform, dst, x Matrix[T]) {
	n, rows := f.signals, x.Cols/2
	if t.Real && !t.Inverse {
		rows = x.Cols
		Transpose(f.set, Dense(f.now.re[:rows*n], rows, n), x)
		clear(f.now.im[:rows*n])
		if p.chirp != nil {
			f.multiply(f.now, f.now, p.chirp, rows)
		}
	} else {
		given := f.unused.memory[:x.Cols*n]
		Transpose(f.set, Dense(given, x.Cols, n), x)
		if t.Mean && t.Inverse {
			f.average(given, t)
		}
		f.multiply(f.now, f.unused.paired(n).swapped(t.Inverse), p.chirp, rows)
	}
	clear(f.now.re[rows*n : p.padded*n])
	clear(f.now.im[rows*n : p.padded*n])
	f.runPasses(p)
	if p.chirp != nil {
		f.multiply(f.now, f.now, p.filter, p.padded)
		f.now = f.now.swapped(true)
		f.runPasses(p)
		f.now = f.now.swapped(true)
	}
	result := f.now.im // the real parts of an inverse
	if !t.Real || !t.Inverse {
		f.multiply(f.unused.paired(n).swapped(t.Inverse), f.now, p.chirp, dst.Cols/2)
		result = f.unused.memory[:dst.Cols*n]
		if t.Mean && !t.Inverse {
			f.average(result, t)
		}
	} else if p.chirp != nil {
		f.multiply(f.now, f.now, p.chirp, dst.Cols)
	}
	Transpose(f.set, dst, Dense(result[:dst.Cols*n], dst.Cols, n))
}

// average scales a block's spectra, which are in pairs of rows, for [Transform.Mean].
func (f *fourierScratch[T]) average(spectra []T, t Transform) {
	f.scale[0] = T(1 / float64(t.Length))
	Binary(f.set, Mul, spectra, spectra, f.scale[:])
	if t.Real {
		mirrored := spectra[2*f.signals : (t.Length+1)/2*2*f.signals]
		Binary(f.set, Add, mirrored, mirrored, mirrored)
	}
}

// multiply stores the first rows of x times a factor for each, or as they are if there are no factors.
func (f *fourierScratch[T]) multiply(dst, x signalBlock[T], factors []T, rows int) {
	step, toStep := x.stride(f.signals), dst.stride(f.signals)
	switch {
	case factors != nil:
		f.run(dst, x, butterflies[T]{
			roots: f.one[:], turns: factors, radix: 1, count: rows, run: f.signals,
			step: step, toStep: toStep, turnStep: 2,
		})
	case f.signals == 1:
		for i := range rows {
			dst.re[i*toStep], dst.im[i*toStep] = x.re[i*step], x.im[i*step]
		}
	default:
		tableOf[T](f.set).copyMatrix(dst.re, x.re, rows, f.signals, toStep, step)
		tableOf[T](f.set).copyMatrix(dst.im, x.im, rows, f.signals, toStep, step)
	}
}

// runPasses transforms the block. Each pass leaves radix times as many transforms, interleaved, of fewer samples.
func (f *fourierScratch[T]) runPasses(p *fourierPlan[T]) {
	count, run := p.padded, f.signals
	for _, pass := range p.passes {
		count /= pass.radix
		f.run(f.unused, f.now, butterflies[T]{
			roots: pass.roots, turns: pass.turns, radix: pass.radix, count: count, run: run,
			step: run, leg: count * run, toStep: pass.radix * run, toLeg: run, turnStep: 2 * pass.radix,
		})
		f.now, f.unused, run = f.unused, f.now, pass.radix*run
	}
}

// run computes the butterflies in pieces that are short enough for assembly.
func (f *fourierScratch[T]) run(dst, x signalBlock[T], all butterflies[T]) {
	routine, b := tableOf[T](f.set).butterflies, &f.arguments
	if all.radix == 4 {
		routine = tableOf[T](f.set).butterflies4
	}
	*b = all
	b.re, b.im, b.toRe, b.toIm = x.re, x.im, dst.re, dst.im
	longest := max(span/(all.radix*all.radix)&-maxLanes, maxLanes)
	most := max(longest/max(all.run, maxLanes), 1)
	for first := 0; first < all.count; first += most {
		for at := 0; at < all.run; at += longest {
			b.count, b.run = min(most, all.count-first), min(longest, all.run-at)
			b.from, b.to, b.turn = first*b.step+at, first*b.toStep+at, first*b.turnStep
			routine(b)
		}
	}
}

// next moves on to the following butterfly.
func (b *butterflies[T]) next() {
	b.from, b.to, b.turn = b.from+b.step, b.to+b.toStep, b.turn+b.turnStep
}

func butterfliesGo[T Float](b *butterflies[T]) {
	for range b.count {
		for k := range b.radix {
			roots, cos, sin := b.roots[2*k*b.radix:][:2*b.radix], b.turns[b.turn+2*k], b.turns[b.turn+2*k+1]
			toRe, toIm := b.toRe[b.to+k*b.toLeg:][:b.run], b.toIm[b.to+k*b.toLeg:][:b.run]
			for i := range toRe {
				var re, im T
				for j, at := 0, b.from+i; j+1 < len(roots); j, at = j+2, at+b.leg {
					re += b.re[at]*roots[j] - b.im[at]*roots[j+1]
					im += b.re[at]*roots[j+1] + b.im[at]*roots[j]
				}
				toRe[i], toIm[i] = re*cos-im*sin, re*sin+im*cos
			}
		}
		b.next()
	}
}

func butterflies4Go[T Float](b *butterflies[T]) {
	re, im, toRe, toIm, leg, toLeg := b.re, b.im, b.toRe, b.toIm, b.leg, b.toLeg
	for range b.count {
		turns := (*[8]T)(b.turns[b.turn:])
		store := func(to, k int, x, y T) {
			toRe[to+k*toLeg], toIm[to+k*toLeg] = x*turns[2*k]-y*turns[2*k+1], x*turns[2*k+1]+y*turns[2*k]
		}
		for i := range b.run {
			at, to := b.from+i, b.to+i
			evenRe, evenIm := re[at]+re[at+2*leg], im[at]+im[at+2*leg]
			oddRe, oddIm := re[at+leg]+re[at+3*leg], im[at+leg]+im[at+3*leg]
			toRe[to], toIm[to] = evenRe+oddRe, evenIm+oddIm
			store(to, 2, evenRe-oddRe, evenIm-oddIm)
			evenRe, evenIm = re[at]-re[at+2*leg], im[at]-im[at+2*leg]
			oddRe, oddIm = re[at+leg]-re[at+3*leg], im[at+leg]-im[at+3*leg]
			store(to, 1, evenRe+oddIm, evenIm-oddRe)
			store(to, 3, evenRe-oddIm, evenIm+oddRe)
		}
		b.next()
	}
}
