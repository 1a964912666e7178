package translate

import (
	"fmt"
	"slices"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/format/onnxfile"
	"github.com/pdev/pdev/internal/kernels"
	"github.com/pdev/pdev/internal/quantized"
	"github.com/pdev/pdev/internal/runtime/array"
)

// These ops have quantized weights, and activations in floats.

var (
	_ = defineInteger(microsoft+"MatMulNBits", 1, "xkk?kkw",
		"K:int! N:int! bits:int block_size:int! accuracy_level:int", noZero, matMulNBits)
	_ = limit(microsoft+"MatMulNBits", func(n *node) []string {
		if len(n.Inputs) > 4 && n.Inputs[4] != "" {
			return append(oddBits(n), "input g_idx")
		}
		return oddBits(n)
	})
	_ = defineInteger(microsoft+"GatherBlockQuantized", 1, "kkk?k",
		"gather_axis:int quantize_axis:int block_size:int bits:int", noZero, gatherBlocks)
	_ = limit(microsoft+"GatherBlockQuantized", oddBits)
	_ = defineInteger(microsoft+"MatMulBnb4", 1, "xkk",
		"K:int! N:int! block_size:int! quant_type:int! training_mode:int transB:int", noZero, matMulBnb4)
	_ = limit(microsoft+"MatMulBnb4", func(n *node) []string {
		if kind := n.Int("quant_type", 0); kind < 0 || kind >= int64(len(nibbleValues)) {
			return []string{fmt.Sprint("attribute quant_type=", kind)}
		} else if n.Int("transB", 1) != 1 {
			return []string{"attribute transB"}
		}
		return nil
	})
)

func oddBits(n *node) []string {
	if bits := n.Int("bits", 4); bits != 2 && bits != 4 && bits != 8 {
		return []string{fmt.Sprint("attribute bits=", bits)}
	}
	return nil
}

// denseLayout returns the layout of the weights of a MatMulNBits.
func (n *node) denseLayout() kernels.BlockMatrix {
	return kernels.BlockMatrix{
		Depth: int(n.Int("K", 0)), Cols: int(n.Int("N", 0)), Block: int(n.Int("block_size", 0)),
		Bits: int(n.Int("bits", 4)), ByColumn: true, Dense: true,
	}
}

func matMulNBits(n *call) *value {
	m := n.node.denseLayout()
	if !m.Valid() || n.in[1].size() != m.WeightBytes() {
		failShape("the weights %v are not %d columns of %d, in blocks of %d", n.in[1].shape, m.Cols, m.Depth, m.Block)
	}
	zeros := known(eager.Scalar(uint8(1) << (m.Bits - 1)))
	if given := n.input(3); given != nil && given.dtype().IsFloat() {
		zeros = n.swapped(given.reshaped(m.Cols, m.Blocks()))
	} else if given != nil {
		zeros = n.swapped(n.split(given.reshaped(m.Cols, (m.Blocks()*m.Bits+7)/8), m.Bits, m.Blocks()))
	}
	scales := n.swapped(n.in[2].reshaped(m.Cols, m.Blocks()))
	const inBytes = 4 // the level at which ONNX Runtime rounds the floats, unless the zero points are floats too
	product := quantized.BlockProduct{Matrix: m}
	product.Rounds = n.integer("accuracy_level", 0) == inBytes && !zeros.dtype().IsFloat() && !n.pass.Training
	return n.withBias(n.blockProduct(n.in[0], n.in[1], scales, zeros, product), n.input(5))
}

// nibbleValues has what 4 bits stand for in the types FP4 and NF4 of bitsandbytes.
var nibbleValues = [2][16]float32{
	{
		0, 1. / 192, 2. / 3, 1, 1. / 3, 1. / 2, 1. / 6, 1. / 4,
		0, -1. / 192, -2. / 3, -1, -1. / 3, -1. / 2, -1. / 6, -1. / 4,
	},
	{
		-1, -0.6961928, -0.52507305, -0.3949175, -0.28444138, -0.18477343, -0.091050036, 0,
		0.0795803, 0.1609302, 0.2461123, 0.33791524, 0.44070983, 0.562617, 0.72295684, 1,
	},
}

// matMulBnb4 decodes its weights, which are no integers. They are [N, K], with the first of a byte's two in its upper
// half, and their blocks run on from row to row.
func matMulBnb4(n *call) *value {
	weights, scales := n.in[1], n.in[2]
	depth, cols, block := n.integer("K", 0), n.integer("N", 0), n.integer("block_size", 0)
	if min(depth, cols, block) < 1 || max(depth, cols, block) > longestAxis || block%2 != 0 ||
		weights.dtype() != eager.Uint8 || weights.size() != (depth*cols+1)/2 ||
		scales.size() != (depth*cols-1)/block+1 {
		failShape("the weights %v and scales %v are not %d columns of %d, in blocks of %d", weights.shape, scales.shape,
			cols, depth, block)
	}
	values, pairs := &nibbleValues[n.integer("quant_type", 0)], make([]float32, 0, 2*256)
	for b := range 256 {
		pairs = append(pairs, values[b>>4], values[b&15])
	}
	blocks := n.bordered(weights.reshaped(weights.size()), 0, 0, scales.size()*block/2-weights.size(), nil)
	decoded := newValue(n.Gather(eager.FromSlice(pairs, 256, 2), n.Cast(n.plain(blocks), eager.Int32), 0))
	decoded = n.binary(n.Mul, decoded.reshaped(scales.size(), block), scales.reshaped(scales.size(), 1))
	matrix := n.sliced(decoded.reshaped(decoded.size()), 0, 0, cols*depth).reshaped(cols, depth)
	return matMulOp(n.taking(n.in[0], n.swapped(matrix)))
}

// split returns the first so many integers that the bytes along the last axis hold, as a byte each.
func (n *call) split(v *value, bits, count int) *value {
	places, last := []uint8{1}, resolve(-1, v.rank())
	for len(places) < 8/bits {
		places = append(places, 1<<(bits*len(places)))
	}
	if len(places) > 1 {
		parts := n.Mod(n.Div(n.ExpandDims(n.plain(v), -1), eager.FromSlice(places)), eager.Scalar(uint8(1)<<bits))
		v = newValue(parts).merged(last, last+2)
	}
	return n.sliced(v, last, 0, count)
}

// blockProduct multiplies x by weights whose scales and zero points broadcast to [blocks, columns].
func (n *call) blockProduct(x, weights, scales, zeros *value, product quantized.BlockProduct) *value {
	const width = kernels.PanelRows
	m := product.Matrix
	table := func(v *value) *eager.Tensor {
		byColumn := n.BroadcastTo(n.plain(n.swapped(v.padded(2))), m.Cols, m.Blocks())
		if m.Cols%width != 0 {
			byColumn = n.Pad(byColumn, 0, 0, width-m.Cols%width)
		}
		return n.Cast(n.Transpose(n.Reshape(byColumn, m.Panels(), width, m.Blocks()), 0, 2, 1), eager.Float32)
	}
	var points *eager.Tensor
	if zeros.size() == 1 {
		points = n.BroadcastTo(n.Cast(n.scalar(zeros), eager.Float32), width)
	} else {
		points = table(zeros)
	}
	x.needRank("a factor", 1, array.MaxRank)
	left, perm := n.trailing(x, 1)
	return permuted(n.Apply(product, left, n.packedAs(weights, m), table(scales), points)[0], perm)
}

// blockLayout returns the layout of a dequantized right factor, which is not valid if its blocks lie across the sums.
func blockLayout(shape []int, kind onnxfile.Type, transposed bool, axis, block int) kernels.BlockMatrix {
	const wholeWords = 16
	if len(shape) != 2 {
		return kernels.BlockMatrix{}
	}
	m := kernels.BlockMatrix{Depth: shape[0], Cols: shape[1], Block: block, Bits: kind.Bits(), ByColumn: transposed}
	if transposed {
		m.Depth, m.Cols = m.Cols, m.Depth
	}
	if block == 0 {
		m.Block = (m.Depth + wholeWords - 1) / wholeWords * wholeWords
	} else if (axis == 1 || axis == -1) != transposed {
		m.Block = 0
	}
	return m
}

// weightOnlyProduct multiplies x by stored codes where they lie, or returns nil.
func (n *call) weightOnlyProduct(x *value, w codes, transposed bool) *value {
	m, outputs := blockLayout(w.x.shape, w.kind, transposed, w.axis, w.block), 1
	if transposed {
		outputs = 0
	}
	if !w.areBytes() || !m.Valid() || !w.x.known && w.x.packed == nil || w.block == 0 && !w.byOutput(outputs) {
		return nil
	}
	byBlock := func(v *value) *value {
		if transposed && v.rank() == 2 {
			return n.swapped(v)
		}
		return v
	}
	return n.blockProduct(x, w.x, byBlock(w.scale), byBlock(w.zero), quantized.BlockProduct{Matrix: m})
}

func gatherBlocks(n *call) *value {
	q, at, bits := n.codes(0, 2, 3), n.in[1], n.integer("bits", 4)
	axis := resolve(n.integer("gather_axis", 0), q.x.rank())
	q.axis, q.block = resolve(n.integer("quantize_axis", 1), q.x.rank()), n.integer("block_size", 128)
	if q.block < 1 || q.scale.rank() != q.x.rank() {
		failShape("the scales %v do not fit %v in blocks of %d", q.scale.shape, q.x.shape, q.block)
	}
	rows := func(v *value) *value {
		return n.picked(v, axis, n.Reshape(n.fromStart(n.plain(at), v.shape[axis]), at.size()))
	}
	// The few rows are dequantized, and not the table, unless blocks or bytes lie across the rows.
	last := q.x.rank() - 1
	early := axis != q.axis && (axis != last || q.kind != onnxfile.Uint8)
	if early {
		if q.scale.shape[axis] != q.x.shape[axis] {
			failShape("the scales %v do not fit %v", q.scale.shape, q.x.shape)
		}
		q.x, q.scale = rows(q.x), rows(q.scale)
		if n.input(3) != nil {
			q.zero = rows(q.zero)
		}
	}
	if q.kind == onnxfile.Uint8 { // whose bytes each hold several integers
		q.x = n.split(q.x, bits, q.x.shape[last]*8/bits)
		if n.input(3) == nil {
			q.zero = known(eager.Scalar(uint8(1) << (bits - 1)))
		} else {
			q.zero = n.split(q.zero, bits, q.scale.shape[last])
		}
	}
	y := n.dequantized(q)
	if !early {
		y = rows(y)
	}
	return y.unmerged(axis, slices.Clone(at.shape)...)
}
