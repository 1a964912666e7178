package kernels

// pieceTiles is the tiles that a filter's gradient sums in registers.
const pieceTiles = 64

// runWinograd is the transpose of the forward pass for the filter:
//
//	filter = collect(Σ over tiles of spread(patch of x) ⊙ spread(tile of g))
//
// The sums of a piece of tiles are collected at once, since the result is a quarter of their size.
func (a *filterGrad[T]) runWinograd(filters, depth interval) {
	t, w := tableOf[T](a.set), scratchOf[T](a.work)
	g := tiling[T]{images: a.g, tiles: tilesOf(a.g.size), side: tileSide}
	x := tiling[T]{images: a.x, tiles: g.tiles, side: patchSide, before: a.Padding}
	count := a.Images * g.tiles[0] * g.tiles[1]
	piece, chunk := evenPart(count, pieceTiles, 1), evenPart(depth.size(), 48, 16)
	width := min(filters.size(), winogradWidth)
	patches, size := planesFor[T](piece, chunk)
	tiles, tilesSize := planesFor[T](piece, width)
	products, productsSize := planesFor[T](chunk, width)
	all := w.conv.image.take(ceilDiv(depth.size(), chunk) * size)
	tiles.data, products.data = w.conv.gradient.take(tilesSize), w.conv.filter.take(productsSize)

	// The sums have a block for each width and chunk. With one piece, each is stored as soon
	// as it is made, and all can use the same memory.
	blockSize, blocks := chunk*9*products.stride, ceilDiv(filters.size(), width)*ceilDiv(depth.size(), chunk)
	if piece == count {
		blocks = 1
	}
	sums := longSum[T]{chain: w.conv.sums.take(blocks * blockSize)}
	store := func(number int, b block) {
		df := a.part(b.cols, b.rows)
		Transpose(a.set, df, view(sums.chain[number%blocks*blockSize:], df.Cols, df.Rows, products.stride))
	}
	eachBlock := func(visit func(number int, b block)) {
		number := 0
		for j := filters.lo; j < filters.hi; j += width {
			for p := depth.lo; p < depth.hi; p += chunk {
				visit(number, block{interval{p, min(p+chunk, depth.hi)}, interval{j, min(j+width, filters.hi)}})
				number++
			}
		}
	}
	for first := 0; first < count; first += piece {
		some, add := interval{first, min(first+piece, count)}, sums.next(t, w)
		eachBlock(func(number int, b block) {
			patches.data = all[(b.rows.lo-depth.lo)/chunk*size:]
			if b.cols.lo == filters.lo {
				x.spread(t, &w.conv, &patches, some, b.rows)
			}
			if b.rows.lo == depth.lo {
				g.spread(t, &w.conv, &tiles, some, b.cols)
			}
			product := tile[T]{m: b.rows.size(), n: b.cols.size(), k: some.size(), aStride: 1, aStep: patches.stride}
			product.runPoints(t, w, &products, &patches, &tiles, false)
			at := number % blocks * blockSize
			collectFilter(t, &w.conv, sums.chain[at:], from(add, at), &products, product.m, product.n)
			if piece == count {
				store(number, b)
			}
		})
	}
	if piece < count {
		sums.finish(t)
		eachBlock(store)
	}
}

// collectFilter is the transpose of spreadFilter. It adds add, which is laid out as dst or is nil.
func collectFilter[T Float](t *table[T], w *convScratch[T], dst, add []T, src *planes[T], depth, n int) {
	mix, m, stride := t.mix[collectTaps], &w.mixing, src.stride
	_ = dst[(depth*9-1)*stride+n-1]
	const deep = 4
	half := w.strip.take(deep * patchSide * 3 * stride)
	*m = mixing[T]{cols: n, last: 3}
	for d := 0; d < depth; d += deep {
		m.x, m.xSteps = src.data[d*stride:], mixSteps{point: src.gap, inner: stride, outer: patchSide * src.gap}
		m.dst, m.dstSteps = half, mixSteps{point: stride, inner: patchSide * 3 * stride, outer: 3 * stride}
		m.outer, m.inner, m.add = patchSide, min(deep, depth-d), nil
		mix(m)
		m.x, m.xSteps = half, mixSteps{point: 3 * stride, inner: stride, outer: patchSide * 3 * stride}
		m.dst, m.dstSteps = dst[d*9*stride:], mixSteps{point: 3 * stride, inner: stride, outer: 9 * stride}
		m.outer, m.inner, m.add = m.inner, 3, from(add, d*9*stride)
		mix(m)
	}
}
