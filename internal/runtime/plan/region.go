package plan

import (
	"slices"

	"github.com/pdev/pdev/internal/runtime/array"
)

// region is a best-fit allocator of offsets.
type region struct {
	base, size int
	gaps       []gap // in order, and never adjacent
}

type gap struct{ start, end int }

func (r *region) reserve(bytes int) (offset int) {
	best := -1
	for i, g := range r.gaps {
		if size := g.end - g.start; size >= bytes && (best < 0 || size < r.gaps[best].end-r.gaps[best].start) {
			best = i
		}
	}
	if best < 0 { // grow, into the gap at the end if there is one
		best = len(r.gaps) - 1
		if best < 0 || r.gaps[best].end != r.size {
			best, r.gaps = best+1, append(r.gaps, gap{r.size, r.size})
		}
		r.size = r.gaps[best].start + bytes
		r.gaps[best].end = r.size
	}
	offset = r.gaps[best].start
	r.gaps[best].start += bytes
	if r.gaps[best].start == r.gaps[best].end {
		r.gaps = slices.Delete(r.gaps, best, best+1)
	}
	return offset
}

func (r *region) release(s *store) {
	g := gap{s.offset, s.offset + array.AlignUp(s.bytes)}
	if g.start == g.end {
		return
	}
	i, _ := slices.BinarySearchFunc(r.gaps, g, func(a, b gap) int { return a.start - b.start })
	j := i
	if j < len(r.gaps) && r.gaps[j].start == g.end {
		g.end, j = r.gaps[j].end, j+1
	}
	if i > 0 && r.gaps[i-1].end == g.start {
		g.start, i = r.gaps[i-1].start, i-1
	}
	r.gaps = slices.Replace(r.gaps, i, j, g)
}

// fits reports whether reserve would find a gap, and not grow the region.
func (r *region) fits(bytes int) bool {
	return slices.ContainsFunc(r.gaps, func(g gap) bool { return g.end-g.start >= bytes })
}
