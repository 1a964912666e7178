package kernels

import "math"

const (
	// PageKeys is how many tokens a page of a cache holds.
	PageKeys = 64
	// Stripes is into how many parts cores can divide the keys of one query. A stripe is every fourth run
	// of stripeKeys, so the parts are alike at any length, and their number does not depend on it.
	Stripes    = 4
	stripeKeys = 2 * PageKeys
)

// CachedHead is one head's keys and values, in pages of [PageKeys] tokens. In each, from Offset on, lie
// its keys, as Depth rows with a column for each token, and then its values, with a row for each token.
type CachedHead struct {
	Pages         [][]float32
	Offset, Depth int
}

func (h *CachedHead) page(token int) (keys, values []float32) {
	page := h.Pages[token/PageKeys][h.Offset:][:2*h.Depth*PageKeys]
	return page[:h.Depth*PageKeys], page[h.Depth*PageKeys:]
}

// Store writes the keys and values of the tokens from first on, which have a row each.
func (h *CachedHead) Store(s *Set, first int, k, v Matrix[float32]) {
	require(k.is(k.Rows, h.Depth) && v.is(k.Rows, h.Depth), "Store: the keys and values do not match the cache")
	for lo, n := 0, 0; lo < k.Rows; lo += n {
		keys, values := h.page(first + lo)
		at := (first + lo) % PageKeys
		n = min(PageKeys-at, k.Rows-lo)
		Transpose(s, view(keys[at:], h.Depth, n, PageKeys), k.SliceRows(lo, lo+n))
		for i := range n {
			copy(values[(at+i)*h.Depth:][:h.Depth], v.Data[(lo+i)*v.Stride:])
		}
	}
}

// CachedQueries is the queries that consecutive tokens put to one head of a cache.
type CachedQueries struct {
	Q      Matrix[float32] // a row for each token, with Group queries side by side
	Group  int
	First  int // the first token's place. Each sees the keys up to its own.
	Window int // unless it is 0, each sees at most so many
	Scale  float32
}

// PartialSize returns the length of a query's result for one stripe: the weighted sum of its values, then the
// greatest score and the sum of the weights, which are relative to that.
func PartialSize(depth int) int { return depth + 2 }

// AttendStripe stores each query's partial result for one stripe of the keys. Out has a row for each token,
// with the results of its queries side by side. A query gets the same bits whichever others are computed with it.
func AttendStripe(s *Set, w *Workspace, out Matrix[float32], q CachedQueries, h *CachedHead, stripe int) {
	require(q.Q.is(out.Rows, q.Group*h.Depth) && out.is(out.Rows, q.Group*PartialSize(h.Depth)) && h.Depth > 0,
		"AttendStripe: the sizes do not match")
	const rowsAtOnce = 2 * rowQuantum // whose scores stay in the cache
	step := max(1, rowsAtOnce/q.Group)
	for lo := 0; lo < out.Rows; lo += step {
		hi, part := min(lo+step, out.Rows), q
		part.Q, part.First = q.Q.SliceRows(lo, hi), q.First+lo
		attendStripe(s, scratchOf[float32](w), out.SliceRows(lo, hi), &part, h, stripe)
	}
}

// keysBefore returns how many of a stripe's keys come before a token.
func keysBefore(token, stripe int) int {
	const round = Stripes * stripeKeys
	return token/round*stripeKeys + min(max(token%round-stripe*stripeKeys, 0), stripeKeys)
}

// tokenOf returns the place of one of a stripe's keys.
func tokenOf(key, stripe int) int { return (key/stripeKeys*Stripes+stripe)*stripeKeys + key%stripeKeys }

// seenBy returns which of a stripe's keys a token sees.
func (q *CachedQueries) seenBy(token, stripe int) interval {
	seen := interval{0, keysBefore(q.First+token+1, stripe)}
	if q.Window > 0 {
		seen.lo = keysBefore(max(q.First+token+1-q.Window, 0), stripe)
	}
	return seen
}

func attendStripe(s *Set, w *scratch[float32], out Matrix[float32], q *CachedQueries, h *CachedHead, stripe int) {
	t, depth, rows := tableOf[float32](s), h.Depth, out.Rows*q.Group
	first, end := q.seenBy(0, stripe).lo/PageKeys*PageKeys, q.seenBy(out.Rows-1, stripe).hi
	result := func(row int) []float32 {
		return out.Data[row/q.Group*out.Stride+row%q.Group*PartialSize(depth):][:PartialSize(depth)]
	}
	width := planeSize(max(end-first, 0))
	queries, sums := w.attention.queries.take(rows*depth), w.attention.v.take(rows*depth)
	scores := w.attention.weights.take(rows * width)
	for token := 0; token < out.Rows && first < end; token++ {
		row := queries[token*q.Group*depth:][:q.Group*depth]
		t.binary[Mul].scalarRight(row, q.Q.Data[token*q.Q.Stride:][:len(row)], q.Scale)
	}
	x := tile[float32]{m: rows, k: depth, a: queries, aStride: depth, aStep: 1, bStride: PageKeys, cStride: width}
	x.segments = w.origin[:]
	for key := first; key < end; key += PageKeys {
		x.b, _ = h.page(tokenOf(key, stripe))
		x.n, x.c = min(PageKeys, end-key), scores[key-first:]
		if rows <= rowQuantum { // Their arithmetic is too short to hide the wait for memory.
			t.prefetchRows(x.b, depth, x.n, PageKeys)
		}
		x.runUnchecked(t, w)
	}
	for row := range rows {
		seen, partial := q.seenBy(row/q.Group, stripe), result(row)
		all := scores[row*width:][:max(end-first, 0)]
		partial[depth], partial[depth+1] = -math.MaxFloat32, 0
		if seen.size() == 0 {
			clear(all)
			continue
		}
		clear(all[:seen.lo-first])
		clear(all[seen.hi-first:])
		weights, b := all[seen.lo-first:seen.hi-first], &w.block
		b.rows, b.cols = 1, len(weights)
		b.exponentiate(s, weights, weights)
		partial[depth], partial[depth+1] = b.shift[0], b.first[0]
	}
	w.block.release()
	clear(sums)
	x = tile[float32]{m: rows, n: depth, c: sums, aStride: width, aStep: 1, bStride: depth, cStride: depth}
	x.segments, x.Add = w.origin[:], sums
	for key := first; key < end; key += PageKeys {
		_, x.b = h.page(tokenOf(key, stripe))
		x.k, x.a = min(PageKeys, end-key), scores[key-first:]
		x.runUnchecked(t, w)
	}
	for row := range rows {
		copy(result(row), sums[row*depth:][:depth])
	}
}

// MergeStripes stores a query's result, given its partial result for each stripe, which lie a stride apart.
func MergeStripes(s *Set, w *Workspace, dst, partials []float32, stride int) {
	depth := len(dst)
	require(depth > 0 && holds(len(partials), Stripes, PartialSize(depth), stride),
		"MergeStripes: the sizes do not match")
	scratch, greatest := scratchOf[float32](w), float32(-math.MaxFloat32)
	for stripe := range Stripes {
		greatest = max(greatest, partials[stripe*stride+depth])
	}
	factors, total := scratch.row.take(Stripes), float32(0)
	for stripe := range factors {
		factors[stripe] = partials[stripe*stride+depth] - greatest
	}
	Unary(s, Exp, factors, factors)
	for stripe, factor := range factors {
		total += float32(factor * partials[stripe*stride+depth+1])
	}
	for stripe := range factors {
		factors[stripe] /= max(total, 0.5) // the greatest score has a weight of 1, so less is no key at all
	}
	x := tile[float32]{m: 1, n: depth, k: Stripes, c: dst, a: factors, b: partials, aStep: 1, bStride: stride}
	x.segments = scratch.origin[:]
	x.runUnchecked(tableOf[float32](s), scratch)
}
