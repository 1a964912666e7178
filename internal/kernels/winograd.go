package kernels

// Winograd's method F(4×4, 3×3) computes a tile of 4 × 4 results from a patch of 6 × 6 pixels
// with 36 multiplications for each pair of channels, where a direct sum takes 144:
//
//	tile = collect(spread(patch) ⊙ spread(filter))
//
// Spreading evaluates a polynomial at 36 points, and collecting interpolates. Both are cheap
// linear maps, taken one axis at a time. The sum over channels is then a matrix product at
// each point, with a row per tile.
const (
	tileSide       = 4
	patchSide      = 6
	winogradPoints = patchSide * patchSide
)

// winogradWidth is the most channels that are transformed or multiplied at a time.
const winogradWidth = 64

func (c *ConvShape) suitsWinograd() bool {
	return c.Groups == 1 && c.Window == [2]int{3, 3} && c.Stride == [2]int{1, 1} &&
		c.Dilation == [2]int{1, 1} && min(c.Channels, c.Filters) >= 8
}

// winogradPays compares the costs of the two methods, in multiply-adds of a vector.
func winogradPays(c *ConvShape, images int, packed bool) bool {
	// Measured on Zen 4, for a vector of channels. A packed filter is four times as large, and comes from memory.
	const perPatch, perFilter, perPackedFilter = 250, 200, 400
	out := c.places(c.Dilation)
	pixels := float64(images) * float64(out[0]) * float64(out[1])
	tiles := float64(images) * float64(ceilDiv(out[0], tileSide)) * float64(ceilDiv(out[1], tileSide))
	in, filters := float64(ceilDiv(c.Channels, maxLanes)), float64(ceilDiv(c.Filters, maxLanes))
	pairs, filter := min(in*float64(c.Filters), filters*float64(c.Channels)), float64(perFilter)
	if packed {
		// Beyond this, the filters of a deep network would take more memory than all its weights.
		const mostPairs = 128 * 256
		filter = perPackedFilter
		if c.Channels*c.Filters > mostPairs {
			return false
		}
	}
	return tiles*(winogradPoints*pairs+perPatch*(in+filters))+filter*pairs < 0.8*9*pixels*pairs
}

// tiling is a batch of images that are cut into tiles. Tiles count through the batch, row by row.
type tiling[T Float] struct {
	images[T]
	tiles  [2]int // in an image
	side   int    // of what a tile reads: tileSide or patchSide
	before [2]int // how far that starts before the tile
}

func tilesOf(size [2]int) [2]int {
	return [2]int{ceilDiv(size[0], tileSide), ceilDiv(size[1], tileSide)}
}

// planes is a matrix for each of Winograd's points, with a row per tile.
type planes[T Float] = filterBlock[T]

// planesFor lays out rows of n elements.
func planesFor[T Float](rows, n int) (p planes[T], size int) {
	p.stride = roundUp(n, 16)
	p.gap = planeSize(rows * p.stride)
	return p, winogradPoints * p.gap
}

// strip returns the place of the first of some tiles, and how many beside it to transform
// together. Their pixels, half transformed, stay in the L1 cache.
func (x *tiling[T]) strip(tiles interval, stride int) (image, top, left, count int) {
	const vectors = 16
	row, col := tiles.lo/x.tiles[1], tiles.lo%x.tiles[1]
	return row / x.tiles[0], row%x.tiles[0]*tileSide - x.before[0], col*tileSide - x.before[1],
		min(tiles.size(), x.tiles[1]-col, max(vectors*16/stride, 1))
}

// spread transforms some channels of some tiles into dst.
func (x *tiling[T]) spread(t *table[T], w *convScratch[T], dst *planes[T], tiles, channels interval) {
	mix, m, stride := t.mix[spreadPatch], &w.mixing, dst.stride
	if x.side == tileSide {
		mix = t.mix[spreadTile]
	}
	_ = dst.data[(winogradPoints-1)*dst.gap+tiles.size()*stride-1]
	column := patchSide * stride // a column of pixels, transformed
	*m = mixing[T]{cols: channels.size()}
	for tile := tiles.lo; tile < tiles.hi; {
		image, top, left, count := x.strip(interval{tile, tiles.hi}, stride)
		width := (count-1)*tileSide + x.side
		rows, cols := overlap(top, x.side, x.size[0]), overlap(left, width, x.size[1])
		strip := w.strip.take(width * column)
		if rows.size() == 0 {
			cols.hi = cols.lo
		}
		clear(strip[:cols.lo*column])
		clear(strip[cols.hi*column:])
		if cols.size() > 0 {
			m.x = x.data[x.offset(image, top+rows.lo, left+cols.lo)+channels.lo:]
			m.xSteps = mixSteps{point: x.offset(0, 1, 0), inner: x.channels}
			m.ahead = x.offset(0, rows.size(), 0)
			if t.rounds {
				rounded := w.slice.take(rows.size() * cols.size() * stride)
				for i := range rows.size() {
					t.copyOperand(rounded[i*cols.size()*stride:], stride,
						view(m.x[i*m.xSteps.point:], cols.size(), m.cols, x.channels))
				}
				m.x, m.xSteps, m.ahead = rounded, mixSteps{point: cols.size() * stride, inner: stride}, 0
			}
			m.dst, m.dstSteps = strip[cols.lo*column:], mixSteps{point: stride, inner: column}
			m.outer, m.inner, m.first, m.last = 1, cols.size(), rows.lo, rows.hi
			mix(m)
		}
		m.x, m.xSteps = strip, mixSteps{point: column, inner: tileSide * column, outer: stride}
		m.dst = dst.data[(tile-tiles.lo)*stride:]
		m.dstSteps = mixSteps{point: dst.gap, inner: stride, outer: patchSide * dst.gap}
		m.outer, m.inner, m.first, m.last, m.ahead = patchSide, count, 0, x.side, 0
		mix(m)
		tile += count
	}
}

// overlap returns which of n places from start on lie in 0 to size-1.
func overlap(start, n, size int) interval {
	lo := min(max(-start, 0), n)
	return interval{lo, max(min(size-start, n), lo)}
}

// collect transforms src into some channels of some tiles, through the epilogue e.
func (x *tiling[T]) collect(t *table[T], w *convScratch[T], src *planes[T], tiles, channels interval, e *Epilogue[T]) {
	mix, m, stride := t.mix[collectTile], &w.mixing, src.stride
	column := patchSide * stride
	for tile := tiles.lo; tile < tiles.hi; {
		image, top, left, count := x.strip(interval{tile, tiles.hi}, stride)
		strip := w.strip.take(count * tileSide * column)
		*m = mixing[T]{
			x:      src.data[(tile-tiles.lo)*stride:],
			xSteps: mixSteps{point: src.gap, inner: stride, outer: patchSide * src.gap},
			dst:    strip, dstSteps: mixSteps{point: column, inner: tileSide * column, outer: stride},
			outer: patchSide, inner: count, cols: channels.size(), last: tileSide,
		}
		mix(m)
		at := x.offset(image, top, left) + channels.lo
		m.x, m.xSteps = strip, mixSteps{point: stride, inner: column}
		m.dst, m.dstSteps = x.data[at:], mixSteps{point: x.offset(0, 1, 0), inner: x.channels}
		m.outer, m.inner, m.last = 1, min(count*tileSide, x.size[1]-left), min(tileSide, x.size[0]-top)
		m.bias, m.add, m.mask = from(e.Bias, channels.lo), from(e.Add, at), from(e.Mask, at)
		m.relu, m.ceiling = e.activation()
		m.ahead = x.offset(0, tileSide, 0) // the next row of tiles
		mix(m)
		tile += count
	}
	*m = mixing[T]{}
}

// spreadFilter transforms n columns of a filter with a row for each of depth channels and each
// of its nine taps. The points lie gap apart in dst. An input gradient takes the filter reversed.
func spreadFilter[T Float](
	t *table[T], w *scratch[T], dst []T, gap int, filter []T, depth, n, stride int, reversed bool,
) {
	mix, m := t.mix[spreadTaps], &w.conv.mixing
	if reversed {
		mix = t.mix[spreadTapsReversed]
	}
	_, _ = dst[(winogradPoints-1)*gap+(depth-1)*stride+n-1], filter[(depth*9-1)*stride+n-1]
	const deep = 2
	half := w.conv.strip.take(deep * patchSide * 3 * stride)
	*m = mixing[T]{cols: n, last: 3}
	for d := 0; d < depth; d += deep {
		m.x, m.xSteps = filter[d*9*stride:], mixSteps{point: 3 * stride, inner: stride, outer: 9 * stride}
		m.dst, m.dstSteps = half, mixSteps{point: 3 * stride, inner: stride, outer: patchSide * 3 * stride}
		m.outer, m.inner = min(deep, depth-d), 3
		mix(m)
		m.x, m.xSteps = half, mixSteps{point: stride, inner: 3 * stride, outer: patchSide * 3 * stride}
		m.dst, m.dstSteps = dst[d*stride:], mixSteps{point: gap, inner: patchSide * gap, outer: stride}
		m.inner = patchSide
		mix(m)
	}
}

// bandTiles is enough tiles to repay the transform of a filter.
const bandTiles = 64

func (r *convPass[T]) runWinograd(p Part) {
	dst := tiling[T]{images: r.dst, tiles: tilesOf(r.dst.size), side: tileSide}
	src := tiling[T]{images: r.src, tiles: dst.tiles, side: patchSide, before: r.Padding}
	if r.filter.backward {
		src.before = [2]int{2 - r.Padding[0], 2 - r.Padding[1]}
	}
	layout := grid{
		rows: r.Images * dst.tiles[0] * dst.tiles[1], cols: r.dst.channels, rowGrain: 1,
		colGrain: columnGrain, bandRows: bandTiles,
	}
	for b := layout.share(p); b.next(); {
		// The planes of a few tiles stay in the L2 cache, unless the filter is too large to stay too.
		tileBytes := winogradPoints * sizeOf[T]() * (r.src.channels + min(b.cols.size(), winogradWidth))
		most := max(r.set.caches.L2/3/tileBytes/rowQuantum, 1) * rowQuantum
		r.filter.start(scratchOf[T](r.work), b.cols, b.rows.size() > bandTiles)
		if r.filter.kept == nil && r.src.channels*b.cols.size() > winogradWidth*winogradWidth {
			most = max(most, 3*rowQuantum)
		}
		most = evenPart(b.rows.size(), most, packingRows)
		for tile := b.rows.lo; tile < b.rows.hi; tile += most {
			r.runTiles(&dst, &src, interval{tile, min(tile+most, b.rows.hi)}, b.cols)
			r.filter.rewind()
		}
	}
}

// runTiles computes some columns of some tiles.
func (r *convPass[T]) runTiles(dst, src *tiling[T], tiles, cols interval) {
	t, w, f := tableOf[T](r.set), scratchOf[T](r.work), &r.filter
	patches, size := planesFor[T](tiles.size(), f.chunk)
	all := w.conv.image.take(ceilDiv(f.depth, f.chunk) * size)
	for p := 0; p < f.depth; p += f.chunk {
		patches.data = all[p/f.chunk*size:]
		src.spread(t, &w.conv, &patches, tiles, interval{p, min(p+f.chunk, f.depth)})
	}
	for j, n := cols.lo, 0; j < cols.hi; j += n {
		n = f.panelAt(j, cols.hi)
		sums, length := planesFor[T](tiles.size(), n)
		sums.data = w.conv.sums.take(length)
		for p := 0; p < f.depth; p += f.chunk {
			b := f.block(r.set, w, j, n, p)
			patches.data = all[p/f.chunk*size:]
			x := tile[T]{m: tiles.size(), n: n, k: min(f.chunk, f.depth-p), aStride: patches.stride, aStep: 1}
			x.runPoints(t, w, &sums, &patches, &b, p > 0)
		}
		dst.collect(t, &w.conv, &sums, tiles, interval{j, j + n}, &r.Epilogue)
	}
}

// runPoints runs x at each of Winograd's points, and adds to c or stores in it.
func (x *tile[T]) runPoints(t *table[T], w *scratch[T], c, a, b *planes[T], add bool) {
	x.cStride, x.bStride, x.segments = c.stride, b.stride, w.origin[:]
	for point := range winogradPoints {
		x.c, x.a, x.b = c.data[point*c.gap:], a.data[point*a.gap:], b.data[point*b.gap:]
		if add {
			x.Add = x.c
		}
		x.runUnchecked(t, w)
	}
}
