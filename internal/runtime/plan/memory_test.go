package plan

import (
	"testing"

	"pgregory.net/rapid"

	"github.com/pdev/pdev/internal/runtime/array"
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

// relay returns tasks that each read the last one's 64 bytes, on the given threads
// and in the given phases.
func relay(flat bool, threads, phases []int) []*task {
	spec := array.Spec{DType: array.Float32, Shape: []int{16}}
	var tasks []*task
	var in []ref
	for i := range threads {
		t := &task{in: in, out: []ref{newRef(spec)}, thread: threads[i], phase: phases[i], parts: 1, flat: flat}
		t.out[0].store.writer = t
		tasks, in = append(tasks, t), t.out
	}
	return tasks
}

func TestMemoryIsReusedOnlyWhenNoThreadCanNeedIt(t *testing.T) {
	for _, c := range []struct {
		name            string
		flat            bool
		threads, phases []int
		blocks          int
	}{
		{"one thread alternates two blocks", false, []int{0, 0, 0, 0, 0}, []int{0, 0, 0, 0, 0}, 2},
		{"elementwise tasks work in place", true, []int{0, 0, 0, 0, 0}, []int{0, 0, 0, 0, 0}, 1},
		{"threads do not share a region", true, []int{0, 1}, []int{0, 1}, 2},
	} {
		if got := assignMemory(relay(c.flat, c.threads, c.phases), 2); got != 64*c.blocks {
			t.Errorf("%s: %d bytes, want %d", c.name, got, 64*c.blocks)
		}
	}

	// Thread 0 must not reuse a block while thread 1 may still be reading it.
	tasks := relay(false, []int{0, 1}, []int{0, 1})
	tasks = append(tasks, relay(false, []int{0}, []int{1})...)
	assignMemory(tasks, 2)
	if read, written := tasks[0].out[0].store, tasks[2].out[0].store; read.offset == written.offset {
		t.Errorf("both are at %d", read.offset)
	}
}
