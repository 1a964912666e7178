package kernels

// convForm is what the lanes of a vector hold in a convolution.
type convForm uint8

const (
	acrossFilters convForm = iota // the outputs of one group
	acrossGroups                  // depthwise: each group has one input and one output
	acrossDepth                   // the inputs of one of few outputs, which are added up last
)

// packedFilter is a filter in the order in which tiles read it: for each group, and
// each panel of up to width columns, a matrix of taps·depth rows that lie stride apart.
// A column is an output channel, and the depth counts the input channels that it meets.
type packedFilter[T Float] struct {
	data                         []T
	form                         convForm
	groups, taps, depth, columns int
	width, stride                int
}

// packFilter reads an OIHW filter for a convolution, or if backward for its input gradient.
func packFilter[T Float](s *Set, b *buffer[T], filter []T, c *ConvShape, backward bool) packedFilter[T] {
	t := tableOf[T](s)
	p := packedFilter[T]{groups: c.Groups, taps: c.Window[0] * c.Window[1], depth: c.Channels / c.Groups, columns: c.Filters / c.Groups, width: t.width()}
	depthStep, columnStep := p.taps, p.depth*p.taps
	if backward {
		p.depth, p.columns, depthStep, columnStep = p.columns, p.depth, columnStep, depthStep
	}
	switch {
	case c.depthwise():
		p.form, p.groups, p.columns, p.width = acrossGroups, 1, p.groups, p.groups
	case t.lanes <= maxLanes && 4*p.columns <= t.lanes && p.depth >= t.lanes && p.taps*p.depth >= 4*t.lanes:
		p.form, p.width = acrossDepth, 1
	}
	p.stride = alignedStride(min(p.width, p.columns))
	p.data = b.take(p.groups * ceilDiv(p.columns, p.width) * p.panelSize())
	panel := p.data
	for group := range p.groups {
		for j := 0; j < p.columns; j += p.width {
			p.packPanel(s, panel, filter[group*p.taps*p.depth*p.columns+j*columnStep:], min(p.width, p.columns-j), depthStep, columnStep)
			panel = panel[p.panelSize():]
		}
	}
	return p
}

// maxLanes is the widest vector of any processor. The portable tables claim more lanes,
// but have none to fill.
const maxLanes = 16

func (c *ConvShape) depthwise() bool {
	return c.Groups > 1 && c.Channels == c.Groups && c.Filters == c.Groups
}

// packPanel packs n columns of src, whose taps are adjacent.
func (p *packedFilter[T]) packPanel(s *Set, panel, src []T, n, depthStep, columnStep int) {
	switch {
	case p.taps > 1:
		for d := range p.depth {
			Transpose(s, view(panel[d*p.stride:], p.taps, n, p.depth*p.stride), view(src[d*depthStep:], n, p.taps, columnStep))
		}
	case depthStep == 1:
		Transpose(s, view(panel, p.depth, n, p.stride), view(src, n, p.depth, columnStep))
	default:
		copyRowsGo(panel, src, p.depth, n, p.stride, depthStep)
	}
}

func (p *packedFilter[T]) panelSize() int { return p.taps * p.depth * p.stride }

// alignedStride returns a stride for rows of n elements that starts them on cache
// lines, unless most of each line would be wasted.
func alignedStride(n int) int {
	if n <= 8 {
		return n
	}
	return roundUp(n, 16)
}

func view[T Float](data []T, rows, cols, stride int) Matrix[T] {
	return Matrix[T]{Data: data, Rows: rows, Cols: cols, Stride: stride}
}
