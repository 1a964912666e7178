package plan

import (
	"cmp"
	"slices"

	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/op"
)

// Within a phase a lane takes its rows through one job after another. If they are larger than
// its cache, each job reads from memory what the last has written. So the lane takes a few rows
// through all the jobs, and then the next few. No job computes anything differently.

const (
	// defaultTileBytes is the size of a tile's largest tensor. Three of them fit in most L2 caches.
	defaultTileBytes = 256 << 10
	// tileWindow is how many jobs are interleaved, which keeps the pass linear.
	tileWindow = 24
	mostTiles  = 32 // of one share
)

// step is a share as it stands in its lane, or a tile of one.
type step struct {
	share
	job   *job
	item  int     // its instruction
	due   float64 // the fraction of the lane's rows after which it runs
	spans []span
	// Steps that can fail keep their order, so that the first failure is the one that is reported.
	fallible bool
}

// span is memory that a step touches: a piece of the arena, or of a port.
type span struct {
	piece
	port   int // -1 in the arena
	writes bool
}

// interleave returns a lane's steps of one phase, cut into tiles and reordered.
func interleave(steps []*step, tileBytes int) (list []*step) {
	for window := range slices.Chunk(steps, tileWindow) {
		if slices.ContainsFunc(window, func(s *step) bool { return s.tiles(tileBytes) > 1 }) {
			window = orderTiles(window, tileBytes)
		}
		for _, s := range window {
			if last := len(list) - 1; last >= 0 && list[last].item == s.item && list[last].hi == s.lo {
				list[last].hi = s.hi
			} else {
				list = append(list, s)
			}
		}
	}
	return list
}

// tiles returns into how many runs of whole rows to cut a share.
func (s *step) tiles(tileBytes int) int {
	// A product packs its weights again for each tile.
	const leastRowsPerWeights = 16
	j := s.job
	if j.claim.Rows < 2 {
		return 1
	}
	units := j.work.Units / j.claim.Rows
	if s.lo%units != 0 || s.hi%units != 0 {
		return 1
	}
	largest, cut, whole := 0, 0, 1
	for i, r := range slices.Concat(s.in, j.out) {
		if p := j.touches(s.share, i, r); r.store != nil && j.claim.Cuts(i) {
			largest, cut = max(largest, p.hi-p.lo), cut+p.hi-p.lo
		} else if r.store != nil && i < len(j.in) {
			whole += array.ByteSize(r.spec)
		}
	}
	tiles := 1
	for 2*tiles <= min((s.hi-s.lo)/units, mostTiles, 2*largest/tileBytes, cut/whole/leastRowsPerWeights) {
		tiles *= 2
	}
	return tiles
}

// orderTiles makes each tile due when its rows are, or after the last earlier one that it must follow.
func orderTiles(steps []*step, tileBytes int) []*step {
	tiles := make([][]*step, len(steps))
	for i, s := range steps {
		traits, _ := op.TraitsOf(s.job.Op)
		s.fallible = traits.Fallible
		s.findSpans()
		tiles[i] = s.cut(s.tiles(tileBytes))
		for k, earlier := range steps[:i] {
			if earlier.conflicts(s) {
				follow(tiles[i], tiles[k])
			}
		}
	}
	all := slices.Concat(tiles...)
	slices.SortStableFunc(all, func(a, b *step) int { return cmp.Compare(a.due, b.due) })
	return all
}

// follow delays each tile until the earlier ones that it conflicts with are due.
func follow(tiles, earlier []*step) {
	for _, tile := range tiles {
		for _, other := range earlier {
			if other.due > tile.due && other.conflicts(tile) {
				tile.due = other.due
			}
		}
	}
}

func (s *step) cut(count int) []*step {
	if count == 1 {
		if s.job.claim.Blocks > 0 && s.job.work.Cost > op.WorthACore { // small work is best out of the way
			s.due = 1
		}
		return []*step{s}
	}
	tiles, units := make([]*step, count), s.job.work.Units/s.job.claim.Rows
	rows := (s.hi - s.lo) / units
	for k := range tiles {
		t := *s
		first, end := k*rows/count, (k+1)*rows/count
		t.lo, t.hi, t.due = s.lo+first*units, s.lo+end*units, float64(end)/float64(rows)
		t.findSpans()
		tiles[k] = &t
	}
	return tiles
}

func (s *step) findSpans() {
	s.spans = make([]span, 0, len(s.in)+len(s.job.out))
	for i, r := range slices.Concat(s.in, s.job.out) {
		if r.store == nil {
			continue
		}
		root, offset := r.store.root()
		at := span{s.job.touches(s.share, i, r), -1, i >= len(s.in)}
		at.lo, at.hi = at.lo+root.offset+offset, at.hi+root.offset+offset
		if root.place == inPort {
			at.port = root.port
		}
		if root.place != inConstant {
			s.spans = append(s.spans, at)
		}
	}
}

// conflicts reports whether two steps must keep their order.
func (s *step) conflicts(other *step) bool {
	if s.fallible && other.fallible {
		return true
	}
	for _, a := range s.spans {
		for _, b := range other.spans {
			if (a.writes || b.writes) && a.port == b.port && a.overlaps(b.piece) {
				return true
			}
		}
	}
	return false
}
