package loop

import (
	"fmt"
	"math/bits"

	"github.com/pdev/pdev/internal/kernels"
	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/op"
)

// Indices widens the integers lo to hi-1 of the op's input of this number, and checks that
// they lie in [0, n). The result may be in the op's scratch memory.
func Indices(env *op.Env, indices array.Array, input, lo, hi, n int) ([]int64, error) {
	part := array.Flat(indices, lo, hi)
	wide := array.Data[int64](part)
	if indices.DType != array.Int64 && lo < hi {
		scratch := array.Run(op.Scratch(env, (hi-lo)*8), array.Int64, hi-lo)
		Cast(env.Kernels, scratch, part)
		wide = elements[int64](scratch)
	}
	for i, index := range wide {
		if index < 0 || index >= int64(n) {
			return nil, fmt.Errorf("%w: index %d at position %d is outside [0, %d)",
				array.ErrValue, index, op.Place(env, input, lo+i), n)
		}
	}
	return wide, nil
}

// Gather copies the slices of x that the indices name along the axis. Its units
// are the slices of dst.
func Gather(env *op.Env, dst, x, indices array.Array, axis int) error {
	outer, n, inner := array.Around(x.Shape, axis)
	first, last := 0, array.Len(indices)
	if outer == 1 { // a range then needs only its own indices
		first, last = op.Range(env)
	}
	places, err := Indices(env, indices, 1, first, last, n)
	if err != nil || array.Len(dst) == 0 {
		return err
	}
	switch x.DType.Size() {
	case 4:
		gather(env, elements[uint32](dst), elements[uint32](x), places, first, n, inner)
	case 8:
		gather(env, elements[uint64](dst), elements[uint64](x), places, first, n, inner)
	default:
		gather(env, array.Bytes(dst), array.Bytes(x), places, first, n, inner)
	}
	return nil
}

const (
	// cachedElements is the size of a table from which its rows are seldom in a cache.
	cachedElements = 1 << 20
	// fetchedRows is about as many rows as a core can wait for at once.
	fetchedRows = 32
	// shortList is the number of indices below which a call for each row costs more than they do.
	shortList = 32
)

// FetchRows reads a byte from each end of some rows of a table. Those reads wait for memory
// together, where copying the rows would wait for one after another. The result means nothing,
// but keeps the compiler from dropping them.
//
//go:noinline
func FetchRows(table []byte, rows []int64, width int) (sum byte) {
	for _, row := range rows {
		sum += table[int(row)*width] + table[int(row)*width+min(width, 2*array.CacheLine)-1]
	}
	return sum
}

// gather is given the indices from the first on.
func gather[T uint8 | uint32 | uint64](env *op.Env, dst, x []T, places []int64, first, n, size int) {
	lo, hi := op.Range(env)
	if lo == hi {
		return
	}
	fetches := len(x) >= cachedElements && len(x) == n*size && size > 1
	for outer, j := (lo-first)/len(places), (lo-first)%len(places); lo < hi; {
		if rows := (hi - lo) / len(places); size == 1 && len(places) < shortList && j == 0 && rows > 0 {
			pickColumns(dst[lo:][:rows*len(places)], x[outer*n:], places, n)
			lo, outer = lo+rows*len(places), outer+rows
			continue
		}
		some := places[j:min(len(places), j+hi-lo)]
		if fetches {
			some = some[:min(len(some), fetchedRows)]
			FetchRows(array.BytesOf(x), some, size*array.SizeOf[T]())
		}
		pickSlices(dst[lo*size:], x[outer*n*size:], some, size)
		lo, j = lo+len(some), j+len(some)
		if j == len(places) {
			outer, j = outer+1, 0
		}
	}
}

// pickColumns fills dst with the places of one row of n elements after another. Inlined, its
// loop would lose its registers.
//
//go:noinline
func pickColumns[T any](dst, x []T, places []int64, n int) {
	for to, from := 0, 0; to < len(dst); to, from = to+len(places), from+n {
		row := dst[to:][:len(places)]
		for i, place := range places {
			row[i] = x[from+int(place)]
		}
	}
}

func pickSlices[T any](dst, x []T, places []int64, size int) {
	switch size {
	case 1:
		dst = dst[:len(places)]
		for i, place := range places {
			dst[i] = x[place]
		}
	case 2:
		for i, place := range places {
			*(*[2]T)(dst[2*i:]) = [2]T(x[2*place:])
		}
	case 3:
		for i, place := range places {
			to, from := (*[3]T)(dst[3*i:]), (*[3]T)(x[3*place:])
			to[0], to[1], to[2] = from[0], from[1], from[2]
		}
	case 4:
		for i, place := range places {
			*(*[4]T)(dst[4*i:]) = [4]T(x[4*place:])
		}
	default:
		for i, place := range places {
			copy(dst[i*size:][:size], x[int(place)*size:])
		}
	}
}

// ScatterAdd adds each slice of updates, in order, to the slice of dst that its
// index names. Its units are the slices of dst, which start as those of base, or
// as zeros if base is empty.
func ScatterAdd(env *op.Env, dst, base, indices, updates array.Array, axis int) error {
	_, n, inner := array.Around(dst.Shape, axis)
	places, err := Indices(env, indices, 1, 0, array.Len(indices), n)
	if err != nil || array.Len(dst) == 0 {
		return err
	}
	lo, hi := op.Range(env)
	if own := array.Bytes(array.Flat(dst, lo*inner, hi*inner)); array.Len(base) == 0 {
		clear(own)
	} else {
		copy(own, array.Bytes(array.Flat(base, lo*inner, hi*inner)))
	}
	run := array.ByNumber(dst.DType, scatter[float32], scatter[float64], scatter[int32], scatter[int64], scatter[uint8])
	run(env, dst, updates, places, n, inner)
	return nil
}

// scatterBlock is how many float32 slices are added to one place before their sum moves to a
// float64 total. One running sum of millions would be wrong in its second digit.
const scatterBlock = 128

func scatter[T array.Number](env *op.Env, to, from array.Array, places []int64, n, inner int) {
	lo, hi := op.Range(env)
	dst, updates := elements[T](to), elements[T](from)
	crowded := to.DType == array.Float32 && isCrowded(env, places, n)
	if to.DType == array.Float32 && !crowded && inner >= shortRun {
		scatterRuns(env, elements[float32](to), elements[float32](from), places, sides{n, len(places), inner})
		return
	}
	for outer := lo / n; outer*n < hi; outer++ {
		first, last := max(lo-outer*n, 0), min(hi-outer*n, n)
		if whole := hi/n - outer; !crowded && inner == 1 && len(places) < shortList && first == 0 && whole > 0 {
			addColumns(dst[outer*n:][:whole*n], updates[outer*len(places):], places, n)
			outer += whole - 1
			continue
		}
		rows := dst[(outer*n+first)*inner : (outer*n+last)*inner]
		if !crowded && inner < shortRun {
			addShortSlices(rows, updates[outer*len(places)*inner:], places, first, inner)
			continue
		}
		var long longSums
		if crowded {
			long = newLongSums(env, last-first, len(places)/scatterBlock, inner)
		}
		for j, place := range places {
			at, source := int(place)-first, (outer*len(places)+j)*inner
			if at < 0 || at >= last-first {
				continue
			}
			row := rows[at*inner:][:inner]
			if inner == 1 {
				row[0] += updates[source]
			} else {
				addSlices(env.Kernels, row, updates[source:][:inner])
			}
			if long.counts != nil {
				long.counts[at]++
				if long.counts[at]%scatterBlock == 0 {
					for i, total := 0, long.total(at); i < inner; i++ {
						total[i], row[i] = total[i]+float64(row[i]), 0
					}
				}
			}
		}
		for _, at := range long.places {
			for i, total := range long.total(int(at)) {
				rows[int(at)*inner+i] = T(total + float64(rows[int(at)*inner+i]))
			}
		}
	}
}

// scatterRuns is scatter for slices that fill a vector, and sums that are short.
func scatterRuns(env *op.Env, dst, updates []float32, places []int64, z sides) {
	eachSpan(env, z.n, z.inner, func(s span) {
		terms := termsOf(env, dst, updates, z.n, z.m, z.inner, s)
		for j, place := range places {
			if at := int(place); at >= s.first && at < s.end {
				terms.Put(at*z.inner, j*z.inner, 1, true)
			}
		}
		terms.Flush()
	})
}

// isCrowded reports whether some place may have a block of updates. Places share their counters.
func isCrowded(env *op.Env, places []int64, n int) bool {
	if len(places) < scatterBlock {
		return false
	}
	env, _ = op.Inner(env, 0) // the op's own scratch memory has the indices
	counts := op.Scratch(env, 1<<bits.Len(uint(min(len(places)/4, n))))
	clear(counts)
	for _, place := range places {
		count := &counts[int(place)&(len(counts)-1)]
		*count++
		if *count == scatterBlock {
			return true
		}
	}
	return false
}

// addColumns adds a row of updates to the places of each row of n elements. It is apart for
// the reason that pickColumns is.
//
//go:noinline
func addColumns[T array.Number](dst, updates []T, places []int64, n int) {
	for to, from := 0, 0; to < len(dst); to, from = to+n, from+len(places) {
		for j, v := range updates[from:][:len(places)] {
			dst[to+int(places[j])] += v
		}
	}
}

// addShortSlices adds each update to its slice, if that is among the rows from the first on.
func addShortSlices[T array.Number](rows, updates []T, places []int64, first, size int) {
	if size == 1 {
		updates = updates[:len(places)]
		for j, place := range places {
			if at := int(place) - first; uint(at) < uint(len(rows)) {
				rows[at] += updates[j]
			}
		}
		return
	}
	for j, place := range places {
		if at := (int(place) - first) * size; uint(at) < uint(len(rows)) {
			row := rows[at:][:size]
			for i, v := range updates[j*size:][:size] {
				row[i] += v
			}
		}
	}
}

func addSlices[T array.Number](s *kernels.Set, dst, x []T) {
	if floats, ok := any(dst).([]float32); ok {
		kernels.Binary(s, kernels.Add, floats, floats, any(x).([]float32))
		return
	}
	for i, v := range x {
		dst[i] += v
	}
}

// longSums holds a float64 total for each place that has had a block of updates.
type longSums struct {
	counts, slots []int64 // by place; a slot counts from 1
	places        []int64 // by slot
	totals        []float64
	width         int
}

func newLongSums(env *op.Env, places, blocks, width int) longSums {
	env, _ = op.Inner(env, 0) // the op's own scratch memory has the indices
	most := min(places, blocks)
	words := op.ScratchOf[int64](env, 2*places+most+most*width)
	clear(words[:2*places])
	return longSums{
		words[:places], words[places : 2*places], words[2*places:][:0],
		array.SliceOf[float64](array.BytesOf(words[2*places+most:])), width,
	}
}

func (s *longSums) total(place int) []float64 {
	if s.slots[place] == 0 {
		s.places = append(s.places, int64(place))
		s.slots[place] = int64(len(s.places))
		clear(s.totals[(len(s.places)-1)*s.width:][:s.width])
	}
	return s.totals[(int(s.slots[place])-1)*s.width:][:s.width]
}

// OneHot stores a row for each index, with 1 at that place and 0 elsewhere. Its
// units are the rows.
func OneHot(env *op.Env, dst, indices array.Array, depth int) error {
	lo, hi := op.Range(env)
	places, err := Indices(env, indices, 0, lo, hi, depth)
	if err != nil {
		return err
	}
	clear(array.Bytes(array.Flat(dst, lo*depth, hi*depth)))
	if lo < hi {
		Set(dst, lo*depth+int(places[0]), 1)
		switch dst.DType.Size() {
		case 4:
			mark(elements[uint32](dst)[lo*depth:], places, depth)
		case 8:
			mark(elements[uint64](dst)[lo*depth:], places, depth)
		default:
			mark(array.Bytes(dst)[lo*depth:], places, depth)
		}
	}
	return nil
}

// mark repeats the first row's mark at each row's place.
func mark[T any](rows []T, places []int64, depth int) {
	one := rows[places[0]]
	for i, place := range places {
		rows[i*depth+int(place)] = one
	}
}
