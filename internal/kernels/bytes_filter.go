package kernels

import (
	"encoding/binary"
	"slices"
)

// ByteFilter describes the weights of [ConvBytes]: [Filters, Channels, rows, columns] bytes, with the
// channels of one group. A matrix is a filter with a window of 1 × 1.
//
// Packed, each group is panels of 16 filters. A panel has the int32 sum of each filter, and then lines of
// 64 bytes, with four weights less 128 for each filter. The weights come in runs whose pixels lie side by
// side in an image, each padded with zeros to whole lines. Depthwise filters share their panels, as if they
// were one group. The layout is the same for every set.
type ByteFilter struct {
	Filters, Channels, Groups int
	Window, Dilation          [2]int
	Transposed                bool // the filters are the last axis of the weights, and not the first
}

// runs returns how many runs a filter has, and the taps in each.
func (f *ByteFilter) runs() (count, taps int) {
	if f.Groups == 1 && f.Dilation[1] == 1 {
		return f.Window[0], f.Window[1]
	}
	return f.Window[0] * f.Window[1], 1
}

// steps returns the lines in a run.
func (f *ByteFilter) steps() int {
	_, taps := f.runs()
	return ceilDiv(taps*f.Channels, 4)
}

func (f *ByteFilter) panelBytes() int {
	runs, _ := f.runs()
	return (1 + runs*f.steps()) * cacheLine
}

// depthwise reports that each of several channels has one filter of its own.
func (f *ByteFilter) depthwise() bool {
	return f.Groups > 1 && f.Groups == f.Filters && f.Channels == 1
}

// groupFilters returns how many filters lie between two places at which a panel must start.
func (f *ByteFilter) groupFilters() int {
	if f.depthwise() {
		return f.Filters
	}
	return f.Filters / f.Groups
}

func (f *ByteFilter) groupPanels() int { return ceilDiv(f.groupFilters(), PanelRows) }

// Depth returns how many weights a filter has.
func (f ByteFilter) Depth() int { return f.Channels * f.Window[0] * f.Window[1] }

// Panels returns how many panels the packed weights have.
func (f ByteFilter) Panels() int { return f.Filters / f.groupFilters() * f.groupPanels() }

// WeightBytes returns the size of the weights before they are packed.
func (f ByteFilter) WeightBytes() int { return f.Filters * f.Depth() }

// PackedBytes returns the size of the packed weights.
func (f ByteFilter) PackedBytes() int { return f.Panels() * f.panelBytes() }

// Valid reports whether every size is positive and in range, and the groups divide the filters.
func (f ByteFilter) Valid() bool {
	depth := 1
	for _, n := range [...]int{f.Channels, f.Window[0], f.Window[1]} {
		if n < 1 || n > longestSide/depth {
			return false
		}
		depth *= n
	}
	return min(f.Filters, f.Groups, f.Dilation[0], f.Dilation[1]) >= 1 && f.Filters%f.Groups == 0 &&
		max(f.Filters, f.Dilation[0], f.Dilation[1]) <= longestSide
}

// filters returns those that a panel holds.
func (f *ByteFilter) filters(panel int) interval {
	size := f.groupFilters()
	group, first := panel/f.groupPanels(), panel%f.groupPanels()*PanelRows
	return interval{group*size + first, group*size + min(first+PanelRows, size)}
}

// eachWeight gives, for each weight of a filter, its place among those and that of the first filter's in a panel.
func (f *ByteFilter) eachWeight(visit func(k, at int)) {
	runs, taps := f.runs()
	for run := range runs {
		first, i := (1+run*f.steps())*cacheLine, 0
		for tap := run * taps; tap < (run+1)*taps; tap++ {
			for channel := range f.Channels {
				visit(channel*runs*taps+tap, first+i/4*cacheLine+i%4)
				i++
			}
		}
	}
}

// strides returns the distances, in the weights, to the next filter and to a filter's next weight.
func (f *ByteFilter) strides(packed, weights []byte) (filter, weight int) {
	require(f.Valid() && len(packed) == f.PackedBytes() && len(weights) == f.WeightBytes(),
		"a filter of bytes does not fit its slice")
	if f.Transposed {
		return 1, f.Filters
	}
	return f.Depth(), 1
}

// Pack stores one panel of the packed weights.
func (f ByteFilter) Pack(packed, weights []byte, panel int) {
	filterStride, weightStride := f.strides(packed, weights)
	dst, filters := packed[panel*f.panelBytes():][:f.panelBytes()], f.filters(panel)
	clear(dst)
	weights = weights[filters.lo*filterStride:]
	put := func(k, at int) {
		for j := range filters.size() {
			dst[at+4*j] = weights[k*weightStride+j*filterStride] ^ 0x80
		}
	}
	if f.Window != [2]int{1, 1} {
		f.eachWeight(put)
	} else { // A matrix may be packed for each product, so its whole lines are moved in words.
		k, lines := f.Channels&^3, dst[cacheLine:]
		if f.Transposed {
			interleaveRows(lines, weights, k, filters.size(), weightStride)
		} else {
			interleaveWords(lines, weights, k, filters.size(), filterStride)
		}
		for ; k < f.Channels; k++ {
			put(k, (1+k/4)*cacheLine+k%4)
		}
	}
	sumFilters(dst)
}

const signBits, evenBytes = 0x8080808080808080, 0x00ff00ff00ff00ff

// interleaveWords stores the lines of some filters whose weights lie side by side.
func interleaveWords(lines, weights []byte, depth, filters, stride int) {
	for j := range filters {
		at := 4 * j
		for x := weights[j*stride:][:depth]; len(x) >= 4; x, at = x[4:], at+cacheLine {
			binary.LittleEndian.PutUint32(lines[at:at+4], binary.LittleEndian.Uint32(x)^(signBits>>32))
		}
	}
}

// interleaveRows does so for filters that are the columns of a matrix.
func interleaveRows(lines, weights []byte, depth, filters, stride int) {
	const evenPairs = 0x0000ffff0000ffff
	for k := 0; k < depth; k += 4 {
		line, j := lines[k/4*cacheLine:][:cacheLine], 0
		for ; j+8 <= filters; j += 8 {
			row := func(i int) uint64 { return binary.LittleEndian.Uint64(weights[(k+i)*stride+j:]) ^ signBits }
			a, b, c, d, words := row(0), row(1), row(2), row(3), (*[32]byte)(line[4*j:])
			put := func(at int, upper, lower uint64) { // which have a pair of weights of every other filter
				first, second := upper&evenPairs|lower&evenPairs<<16, upper>>16&evenPairs|lower&^evenPairs
				binary.LittleEndian.PutUint32(words[at:], uint32(first))
				binary.LittleEndian.PutUint32(words[at+8:], uint32(second))
				binary.LittleEndian.PutUint32(words[at+16:], uint32(first>>32))
				binary.LittleEndian.PutUint32(words[at+24:], uint32(second>>32))
			}
			put(0, a&evenBytes|b&evenBytes<<8, c&evenBytes|d&evenBytes<<8)
			put(4, a>>8&evenBytes|b&^evenBytes, c>>8&evenBytes|d&^evenBytes)
		}
		for ; j < filters; j++ {
			for i := range 4 {
				line[4*j+i] = weights[(k+i)*stride+j] ^ 0x80
			}
		}
	}
}

// sumFilters adds each filter's weights to the first line of a panel.
func sumFilters(panel []byte) {
	const most = 64 * cacheLine // whose sums fit in 16 bits
	for lines := range slices.Chunk(panel[cacheLine:], most) {
		for j := 0; j < cacheLine; j += 8 {
			var pairs uint64
			for at := j; at < len(lines); at += cacheLine {
				x := binary.LittleEndian.Uint64(lines[at:at+8]) ^ signBits
				pairs += x&evenBytes + x>>8&evenBytes
			}
			pairs += pairs >> 16
			for at := j; at < j+8; at, pairs = at+4, pairs>>32 {
				sum := uint32(uint16(pairs)) - uint32(128*len(lines)/PanelRows)
				binary.LittleEndian.PutUint32(panel[at:], binary.LittleEndian.Uint32(panel[at:])+sum)
			}
		}
	}
}

// Unpack undoes [ByteFilter.Pack].
func (f ByteFilter) Unpack(weights, packed []byte, panel int) {
	filterStride, weightStride := f.strides(packed, weights)
	src, filters := packed[panel*f.panelBytes():], f.filters(panel)
	f.eachWeight(func(k, at int) {
		for j := range filters.size() {
			weights[(filters.lo+j)*filterStride+k*weightStride] = src[at+4*j] ^ 0x80
		}
	})
}

// ones stores a panel whose first filter is all ones, and so sums a row's bytes.
func (f *ByteFilter) ones(panel []byte) {
	clear(panel)
	binary.LittleEndian.PutUint32(panel, uint32(f.Depth()))
	f.eachWeight(func(_, at int) { panel[at] = 1 })
}
