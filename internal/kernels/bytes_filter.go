package kernels

import "encoding/binary"

// ByteFilter describes the weights of [ConvBytes]: [Filters, Channels, rows, columns] bytes, with the
// channels of one group. A matrix is a filter with a window of 1 × 1.
//
// Packed, each group is panels of 16 filters. A panel has the int32 sum of each filter, and then lines of
// 64 bytes, with four weights less 128 for each filter. The weights come in runs whose pixels lie side by
// side in an image, each padded with zeros to whole lines. The layout is the same for every set.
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

func (f *ByteFilter) groupPanels() int { return ceilDiv(f.Filters/f.Groups, PanelRows) }

// Depth returns how many weights a filter has.
func (f ByteFilter) Depth() int { return f.Channels * f.Window[0] * f.Window[1] }

// Panels returns how many panels the packed weights have.
func (f ByteFilter) Panels() int { return f.Groups * f.groupPanels() }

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
	size := f.Filters / f.Groups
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
	var sums [PanelRows]int32
	f.eachWeight(func(k, at int) {
		from := filters.lo*filterStride + k*weightStride
		for j := range filters.size() {
			w := weights[from+j*filterStride] ^ 0x80
			dst[at+4*j], sums[j] = w, sums[j]+int32(int8(w))
		}
	})
	for j, sum := range sums {
		binary.LittleEndian.PutUint32(dst[4*j:], uint32(sum))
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
