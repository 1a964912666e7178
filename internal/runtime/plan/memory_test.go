package plan

import (
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/op"
)

func TestRegionNeverOverlapsLiveBlocksAndCoalesces(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var r region
		var live []*store
		for range rapid.IntRange(1, 200).Draw(t, "steps") {
			if len(live) > 0 && rapid.Bool().Draw(t, "release") {
				i := rapid.IntRange(0, len(live)-1).Draw(t, "which")
				r.release(live[i])
				live = append(live[:i], live[i+1:]...)
				continue
			}
			s := &store{bytes: rapid.IntRange(0, 1000).Draw(t, "bytes")}
			s.offset = r.reserve(array.AlignUp(s.bytes))
			if s.offset%array.CacheLine != 0 || s.offset+s.bytes > r.size {
				t.Fatalf("%d bytes at %d in a region of %d", s.bytes, s.offset, r.size)
			}
			for _, other := range live {
				if max(s.offset, other.offset) < min(s.offset+s.bytes, other.offset+other.bytes) {
					t.Fatalf("%d+%d overlaps %d+%d", s.offset, s.bytes, other.offset, other.bytes)
				}
			}
			live = append(live, s)
		}
		for _, s := range live {
			r.release(s)
		}
		if r.size > 0 && (len(r.gaps) != 1 || r.gaps[0] != gap{0, r.size}) {
			t.Fatalf("an empty region of %d has the gaps %v", r.size, r.gaps)
		}
	})
}

// relay returns jobs that each read the last one's output of so many floats, in one phase. The
// units of each are divided among the lanes listed for it.
func relay(flat bool, sizes []int, lanes ...int) []*job {
	var jobs []*job
	var in []ref
	for _, size := range sizes {
		j := &job{in: in, out: []ref{newRef(array.Spec{DType: array.Float32, Shape: []int{size}})}, flat: flat}
		j.work.Units = len(lanes)
		rows := []array.Spec{{Shape: []int{len(lanes)}}}
		j.claim = op.ClaimOf(copyOp{}, rows, rows, op.Work{Units: len(lanes), InOrder: true})
		for part, lane := range lanes {
			j.shares = append(j.shares, share{lane, part, part + 1, in})
		}
		j.out[0].store.writer = j
		jobs, in = append(jobs, j), j.out
	}
	return jobs
}

func TestMemoryIsReusedOnlyWhenNoLaneCanNeedIt(t *testing.T) {
	equal := []int{32, 32, 32, 32, 32}
	for name, c := range map[string]struct {
		jobs   []*job
		floats int
	}{
		"one lane alternates two blocks": {relay(false, equal, 0), 64},
		"elementwise jobs work in place": {relay(true, equal, 0), 32},
		"lanes that keep to their rows do both": {slices.Concat(relay(false, equal, 0, 1),
			relay(true, equal, 0, 1)), 64},
		"lanes do not share a region": {slices.Concat(relay(true, equal, 0), relay(true, equal, 1)), 64},
		"nor take over each other's rows": {slices.Concat(relay(true, equal, 0, 1),
			relay(true, equal, 1, 0)), 64},
		"nor memory that is cut elsewhere": {relay(false, []int{128, 32, 64}, 0, 1), 224},
	} {
		if got := assignMemory(c.jobs, 2); got != 4*c.floats {
			t.Errorf("%s: %d bytes, want %d", name, got, 4*c.floats)
		}
	}
}

func TestAPhaseEndsEarlyToSaveMuchMemory(t *testing.T) {
	const large = 1 << 20
	var sizes []int
	for i := range 40 {
		sizes = append(sizes, large+32*i) // no two alike
	}
	jobs := relay(false, sizes, 0, 1)
	if got := assignMemory(jobs, 2); got > 5*4*large || jobs[len(jobs)-1].phase == 0 {
		t.Errorf("%d bytes, in %d phases", got, jobs[len(jobs)-1].phase+1)
	}
}
