package kernels

// Part is a share of a kernel's result, from the fraction Lo/Of of it to Hi/Of. The kernel
// decides which elements those are. Parts that adjoin from 0 to Of store each element once,
// with the bits that one call gives it, so cores can run them at the same time. The zero
// value is the whole.
type Part struct {
	Lo, Hi, Of int
	// InOrder keeps to the order of the result's rows or images, so that a fraction which is
	// a whole number of them has just those. All parts must agree on it. It is slower where a
	// part has few rows to share the reading of a large matrix or filter.
	InOrder bool
}

// interval is the numbers lo to hi-1.
type interval struct{ lo, hi int }

func (v interval) size() int { return v.hi - v.lo }

// block is a rectangle of a result.
type block struct{ rows, cols interval }

// grid orders a result's elements so that a Part is a few blocks of a good shape, for any
// number of cores. The rows are cut into bands. A band is walked one narrow column after
// another, each from the top down:
//
//	1 3 5 7      A few cores get whole bands.
//	2 4 6 8      More get some columns of a band,
//	9 . . .      and many get some rows of a column.
type grid struct {
	rows, cols         int
	rowGrain, colGrain int // cuts lie on multiples of these
	bandRows           int // the most rows in a band
}

// corner is a place in a grid's order.
type corner struct{ band, col, row int }

// share walks the blocks of a Part.
type share struct {
	block   // the current one
	grid    grid
	bands   int
	at, end corner
}

func (g grid) share(p Part) share {
	if p == (Part{}) {
		p = Part{Hi: 1, Of: 1}
	}
	if p.InOrder {
		g.rowGrain, g.colGrain, g.bandRows = 1, g.cols, g.rows
	}
	require(0 <= p.Lo && p.Lo <= p.Hi && p.Hi <= p.Of && p.Of <= longestSide, "the part lies outside the whole")
	s := share{grid: g, bands: 1}
	if g.rows == 0 || g.cols == 0 {
		return s
	}
	// With a power of two, the usual numbers of cores cut between bands.
	for p.Hi-p.Lo < p.Of && s.bands*max(g.bandRows, 2*g.rowGrain) < g.rows {
		s.bands *= 2
	}
	s.at, s.end = s.locate(p.Lo, p.Of), s.locate(p.Hi, p.Of)
	return s
}

// top returns a band's first row.
func (s *share) top(band int) int {
	if band == 0 || band == s.bands {
		return min(band, 1) * s.grid.rows
	}
	return nearest(float64(s.grid.rows)*float64(band)/float64(s.bands), s.grid.rowGrain)
}

func nearest(x float64, grain int) int { return int(x/float64(grain)+0.5) * grain }

// locate returns the corner that is nearest to a fraction of the way.
func (s *share) locate(n, of int) corner {
	if n == 0 || n == of {
		return corner{band: min(n, 1) * s.bands}
	}
	g, scaled := &s.grid, int64(n)*int64(s.bands)
	c := corner{band: int(scaled / int64(of))}
	across := float64(scaled%int64(of)) * float64(g.cols) / float64(of)
	c.col = int(across) / g.colGrain * g.colGrain
	height := s.top(c.band+1) - s.top(c.band)
	down := (across - float64(c.col)) / float64(min(g.colGrain, g.cols-c.col)) * float64(height)
	c.row = nearest(down, g.rowGrain)
	if float64(height)-down < down-float64(c.row) || c.row >= height {
		c = s.nextColumn(c)
	}
	return c
}

func (s *share) nextColumn(c corner) corner {
	if c.col+s.grid.colGrain >= s.grid.cols {
		return corner{band: c.band + 1}
	}
	return corner{band: c.band, col: c.col + s.grid.colGrain}
}

// next moves to the largest block that comes next, and reports whether there is one.
func (s *share) next() bool {
	at, end := s.at, s.end
	if at == end {
		return false
	}
	top, bottom := s.top(at.band), s.top(at.band+1)
	s.block = block{interval{top + at.row, bottom}, interval{at.col, min(at.col+s.grid.colGrain, s.grid.cols)}}
	switch {
	case at.band == end.band && at.col == end.col:
		s.rows.hi, s.at = top+end.row, end
	case at.row > 0:
		s.at = s.nextColumn(at)
	case at.band == end.band:
		s.cols.hi, s.at = end.col, corner{band: end.band, col: end.col}
	case at.col > 0:
		s.cols.hi, s.at = s.grid.cols, corner{band: at.band + 1}
	default:
		s.rows.hi, s.cols.hi, s.at = s.top(end.band), s.grid.cols, corner{band: end.band}
	}
	return true
}
