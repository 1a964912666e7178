package kernels

// table holds the routines that differ between instruction sets. They check
// nothing and cannot be preempted, so callers check sizes and bound the work.
// Each one's contract is its portable twin.
type table[T Float] struct {
	unary     [unaryOps]func(dst, x []T)
	binary    [binaryOps]binaryForms[T]
	fill      func(dst []T, v T)
	fromBytes func(dst []T, x []uint8, scale T)

	sum, product, max, min     func(x []T) T
	dot                        func(x, y []T) T
	sumColumns, productColumns func(dst, x []T, rows, stride int)

	rowMax, rowSum, rowDot, rowExp, rowScale, rowShift, rowSoftmaxGrad func(*rowBlock[T])
	rowMoments, rowNormalize, rowNormSums, rowNormGrad                 func(*rowBlock[T])

	adam func(wOut, mOut, vOut, w, m, v, g []T, c adamFactors[T])
	sgd  func(wOut, mOut, w, m, g []T, c sgdFactors[T])

	// lanes is the number of elements in a vector, and panels[i] the
	// micro-kernel for a panel whose columns take i+1 vectors.
	lanes  int
	panels []panelForms[T]
	// packingPanel is the micro-kernel for packingRows rows, the full width and one
	// segment, which also packs b as it reads it. Only assembly sets have one.
	packingPanel func(*panel[T])
	lanewise     func(*panel[T]) // for runLanewise, of any width
	// One row has too few sums in a panel to hide their latency, so assembly sets have two more micro-kernels for it.
	// wideRow takes rowVectors whole vectors and one segment. addRuns takes up to a vector, and adds
	// to c in turn the sums of runsAtOnce runs of k, which follow each other.
	wideRow, addRuns func(*panel[T])
	// depth is the longest run of k that Gemm sums in registers. It decides the
	// rounding, so it belongs to the set and not to the caches.
	depth int
	// aheadBytes is what a micro-kernel prefetches from each address of its list, or 0.
	aheadBytes int

	// rounds says that products are in bfloat16. Only then are the next routines called.
	rounds      bool
	pairPanels  []panelForms[T]
	pairColumns func(dst, x []T, rows, cols, pairs, dstStride, xStride int)
	pairRows    func(dst, x, y []T, rows, cols, dstStride, xStride int)
	roundRows   func(dst, x []T, rows, cols, dstStride, xStride int)

	mix    [transforms]func(*mixing[T])
	rotate func(u, v, a, b, cos, sin []T, heads int)

	butterflies, butterflies2, butterflies4, mirror func(*butterflies[T])

	copyRows     func(dst, x []T, rows, cols, dstStride, xStride int)
	prefetchRows func(x []T, rows, cols, stride int)
	transposers  []transposer[T] // the tallest first
	// These take whole vectors of even and odd.
	zip   func(dst, even, odd []T)
	unzip func(even, odd, x []T)

	poolMax, poolMaxGrad, poolMaxTangent, poolMean, poolMeanGrad func(*windowRun[T])

	columnTriangle, columnMax, columnExp, columnNormalize, columnDot, columnSoftmaxGrad func(*columnBlock[T])

	selectRoutines[T]
	sliceRoutines[T]
	convertRoutines[T]
	channelRoutines[T]
	cellRoutines[T]
	storedRoutines[T]
	byteRoutines

	burn func(rounds int) (flops int)
}

// binaryForms is a binary op for each way to broadcast.
type binaryForms[T Float] struct {
	vectors     func(dst, a, b []T)
	scalarLeft  func(dst []T, a T, b []T)
	scalarRight func(dst, a []T, b T)
}

// panelForms is a micro-kernel for panels whose last vector is whole, and one
// for those where it is not.
type panelForms[T Float] struct{ whole, partial func(*panel[T]) }

// transposer is transposeGo for a multiple of height rows and of 4 columns.
type transposer[T Float] struct {
	height int
	run    func(dst, x []T, rows, cols, dstStride, xStride int)
}

// packingRows is the height of the widest tile in every assembly set.
const packingRows = 6

// span is the most elements that one call of a streaming routine covers. The
// slowest takes about 20 µs on it, so the garbage collector never waits long.
const span = 8192

func portableTable[T Float]() table[T] {
	return table[T]{
		unary: portableUnary[T](), binary: portableBinary[T](), fill: fillGo[T], fromBytes: fromBytesGo[T],
		sum: sumGo[T], max: maxGo[T], min: minGo[T], dot: dotGo[T], sumColumns: sumColumnsGo[T],
		product: productGo[T], productColumns: productColumnsGo[T],
		sliceRoutines: sliceRoutines[T]{putTerms: putTermsGo[T]},
		rowMax:        rowMaxGo[T], rowSum: rowSumGo[T], rowDot: rowDotGo[T], rowExp: rowExpGo[T],
		rowScale: rowScaleGo[T], rowShift: rowShiftGo[T], rowSoftmaxGrad: rowSoftmaxGradGo[T],
		rowMoments: rowMomentsGo[T], rowNormalize: rowNormalizeGo[T],
		rowNormSums: rowNormSumsGo[T], rowNormGrad: rowNormGradGo[T],
		adam: adamGo[T], sgd: sgdGo[T],
		lanes: 32, panels: []panelForms[T]{{panelGo[T], panelGo[T]}}, depth: 128,
		lanewise: lanewiseGo[T], mix: portableMix[T](), rotate: rotateGo[T],
		butterflies: butterfliesGo[T], butterflies2: butterfliesGo[T], butterflies4: butterflies4Go[T],
		mirror:      mirrorGo[T],
		pairPanels:  []panelForms[T]{{pairPanelGo[T], pairPanelGo[T]}},
		pairColumns: pairColumnsGo[T], pairRows: pairRowsGo[T], roundRows: roundRowsGo[T],
		copyRows: copyRowsGo[T], transposers: []transposer[T]{{8, transposeGo[T]}}, zip: zipGo[T], unzip: unzipGo[T],
		poolMax: poolMaxGo[T], poolMaxGrad: poolMaxGradGo[T], poolMaxTangent: poolMaxTangentGo[T],
		poolMean: poolMeanGo[T], poolMeanGrad: poolMeanGradGo[T],
		columnTriangle: columnTriangleGo[T], columnMax: columnMaxGo[T], columnExp: columnExpGo[T],
		columnNormalize: columnNormalizeGo[T], columnDot: columnDotGo[T], columnSoftmaxGrad: columnSoftmaxGradGo[T],
		prefetchRows: prefetchRowsGo[T], burn: burnGo[T],
		convertRoutines: convertRoutines[T]{truncateGo[T], convertGo[float64, T], addWideGo[T], convertGo[T, float64]},
		selectRoutines:  portableSelect[T](), channelRoutines: portableChannels[T](), cellRoutines: portableCells[T](),
		storedRoutines: portableStored[T](), byteRoutines: portableBytes(),
	}
}
