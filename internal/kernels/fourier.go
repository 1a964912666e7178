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

// halved reports whether pairs of real samples are transformed as complex ones, which takes half the work.
func (t Transform) halved() bool { return t.Real && t.Length%2 == 0 }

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
	length := t.Length
	if t.halved() {
		length /= 2
	}
	plan := f.planFor(s, length)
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
	mirrorTurns    []T // made when a halved transform first needs them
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

func (p signalBlock[T]) planes() signalBlock[T] {
	return signalBlock[T]{p.memory, p.memory[:len(p.memory)/2], p.memory[len(p.memory)/2:], false}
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
	f.runPasses(p, signalBlock[T].planes)
	for i := range p.padded {
		p.filter[2*i], p.filter[2*i+1] = f.now.re[i]/T(p.padded), f.now.im[i]/T(p.padded)
	}
}

// begin lays out a block, with a row more for the last bin of a halved transform.
func (f *fourierScratch[T]) begin(s *Set, length, signals int) {
	// Without a gap, planes of a power of two would compete for the same sets of the cache.
	size := ((length+1)*signals+maxLanes-1)&-maxLanes + 4*maxLanes
	memory := f.memory.take(4 * size)
	f.set, f.signals, f.one = s, signals, [2]T{1, 0}
	f.now, f.unused = signalBlock[T]{memory: memory[:2*size]}.planes(), signalBlock[T]{memory: memory[2*size:]}.planes()
}

// flip makes the block that was just written the current one.
func (f *fourierScratch[T]) flip() { f.now, f.unused = f.unused, f.now.planes() }

func (f *fourierScratch[T]) transform(p *fourierPlan[T], t Transform, dst, x Matrix[T]) {
	n := f.signals
	f.load(p, t, x)
	pairs := func(b signalBlock[T]) signalBlock[T] { return b.paired(n).swapped(t.Inverse) }
	realResult, mirrors := t.Real && t.Inverse && !t.halved(), t.halved() && !t.Inverse
	switch {
	case p.chirp != nil:
		f.runPasses(p, signalBlock[T].planes)
		f.multiply(f.now, f.now, p.filter, p.padded)
		f.now = f.now.swapped(true)
		f.runPasses(p, signalBlock[T].planes)
		f.now = f.now.swapped(true)
		f.multiply(f.now, f.now, p.chirp, p.length)
	case realResult || mirrors || n == 1: // pairs of single elements would leave the vectors empty
		f.runPasses(p, signalBlock[T].planes)
	default:
		f.runPasses(p, pairs)
	}
	if realResult {
		Transpose(f.set, dst, Dense(f.now.im[:dst.Cols*n], dst.Cols, n))
		return
	}
	if mirrors {
		end := p.length * f.now.stride(n) // the spectrum repeats
		copy(f.now.re[end:], f.now.re[:n])
		copy(f.now.im[end:], f.now.im[:n])
		f.unused = pairs(f.unused)
		f.mirror(p, 0.5, false)
	} else if !f.now.pairs {
		f.multiply(pairs(f.unused), f.now, nil, dst.Cols/2)
		f.flip()
	}
	result := f.now.memory[:dst.Cols*n]
	if t.Mean && !t.Inverse {
		f.average(result, t)
	}
	Transpose(f.set, dst, Dense(result, dst.Cols, n))
}

// load makes the current block what the passes take, which is swapped for an inverse.
func (f *fourierScratch[T]) load(p *fourierPlan[T], t Transform, x Matrix[T]) {
	n, rows, given := f.signals, x.Cols/2, f.now.memory[:x.Cols*f.signals]
	Transpose(f.set, Dense(given, x.Cols, n), x)
	switch {
	case t.halved() && t.Inverse:
		scale := 0.5
		for _, bin := range [...][]T{given[:2*n], given[len(given)-2*n:]} { // these are their own mirror images
			clear(bin[n:])
			if !t.Mean {
				Binary(f.set, Add, bin, bin, bin)
			}
		}
		if t.Mean {
			scale = 1 / float64(t.Length)
		}
		f.now, rows = f.now.paired(n), p.length
		f.mirror(p, T(scale), true)
	case t.Real && !t.halved() && !t.Inverse:
		rows = x.Cols
		clear(f.now.im[:rows*n])
	default:
		if t.Mean && t.Inverse {
			f.average(given, t)
		}
		f.now = f.now.paired(n)
	}
	f.now = f.now.swapped(t.Inverse)
	if rows < p.padded {
		f.multiply(f.unused, f.now, p.chirp, rows)
		f.flip()
		clear(f.now.re[rows*n : p.padded*n])
		clear(f.now.im[rows*n : p.padded*n])
	}
}

// mirror turns the spectrum of the pairs of a real signal into that of the signal, or back. Bin k comes from the
// bins k and length - k, whose sum and difference give the spectra of the even and the odd samples.
func (f *fourierScratch[T]) mirror(p *fourierPlan[T], scale T, back bool) {
	if p.mirrorTurns == nil {
		p.mirrorTurns = make([]T, 0, 2*p.length+2)
		for k := range p.length + 1 {
			p.mirrorTurns = appendRoot(p.mirrorTurns, 2*k+p.length, 4*p.length) // a quarter turn further on
		}
	}
	b, step, rows := &f.arguments, f.now.stride(f.signals), p.length+1
	f.scale[0] = scale
	*b = butterflies[T]{
		re: f.now.re, im: f.now.im, toRe: f.unused.re, toIm: f.unused.im, roots: f.scale[:], turns: p.mirrorTurns,
		run: f.signals, step: step, toStep: f.unused.stride(f.signals), turnStep: 2, leg: p.length * step,
	}
	if back { // in reverse order the turns are their own conjugates
		rows, b.turn, b.turnStep = p.length, 2*p.length, -2
	}
	for most := max(span/max(f.signals, maxLanes), 1); rows > 0; rows -= most {
		b.count = min(most, rows)
		tableOf[T](f.set).mirror(b)
	}
	f.flip()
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
	case f.signals == 1 && dst.pairs && rows >= maxLanes:
		x = x.swapped(&dst.re[0] != &dst.memory[0]) // as dst is
		for i := 0; i < rows; i += span {
			lo, hi := min(i, rows-maxLanes), min(i+span, rows)
			for _, v := range wholeVectorsOver(hi - lo) {
				from, to := lo+v.lo, lo+v.hi
				tableOf[T](f.set).zip(dst.memory[2*from:2*to], x.re[from:to], x.im[from:to])
			}
		}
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
// The first may read pairs of rows, and the last writes in the layout that result gives, which saves two copies.
func (f *fourierScratch[T]) runPasses(p *fourierPlan[T], result func(signalBlock[T]) signalBlock[T]) {
	count, run := p.padded, f.signals
	for _, pass := range p.passes {
		count /= pass.radix
		step := f.now.stride(run)
		b := butterflies[T]{
			roots: pass.roots, turns: pass.turns, radix: pass.radix, count: count, run: run,
			step: step, leg: count * step, toStep: pass.radix * run, toLeg: run, turnStep: 2 * pass.radix,
		}
		if count == 1 {
			f.unused = result(f.unused)
		}
		if f.unused.pairs { // the one long run is cut into its rows
			b.count, b.run, b.turnStep = run/f.signals, f.signals, 0
			b.step, b.toStep, b.toLeg = f.now.stride(f.signals), 2*f.signals, 2*run
		}
		f.run(f.unused, f.now, b)
		f.flip()
		run *= pass.radix
	}
}

// run computes the butterflies in pieces that are short enough for assembly.
func (f *fourierScratch[T]) run(dst, x signalBlock[T], all butterflies[T]) {
	routine, b := tableOf[T](f.set).butterflies, &f.arguments
	switch all.radix {
	case 2:
		routine = tableOf[T](f.set).butterflies2
	case 4:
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

// mirrorGo takes a from its place and b from leg less that place. It stores roots[0]·(a + b* + turn·(a - b*)).
func mirrorGo[T Float](b *butterflies[T]) {
	for range b.count {
		cos, sin := b.turns[b.turn], b.turns[b.turn+1]
		for i := range b.run {
			at, other := b.from+i, b.leg-b.from+i
			re, im := b.re[at]-b.re[other], b.im[at]+b.im[other]
			b.toRe[b.to+i] = b.roots[0] * (b.re[at] + b.re[other] + re*cos - im*sin)
			b.toIm[b.to+i] = b.roots[0] * (b.im[at] - b.im[other] + re*sin + im*cos)
		}
		b.next()
	}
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
