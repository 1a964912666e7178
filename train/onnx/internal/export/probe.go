package export

import (
	"fmt"
	"slices"

	"github.com/pdev/pdev/internal/runtime/array"
)

// farthest is the largest size at which a free axis is traced.
const farthest = 1 << 20

// probe is translate at sizes that the function need not take. It gives nil if the function
// refuses them, as one with a table of positions refuses a longer text.
func (r Request) probe(axes []freeAxis, sizes []int) (t *trial, err error) {
	defer func() {
		if recover() != nil { // Go code refuses a size by indexing past a slice's end
			t, err = nil, nil
		}
	}()
	t, err = r.translate(axes, sizes)
	if t == nil {
		return nil, nil
	}
	return t, err
}

// farTrials traces each axis at sizes beyond the first: the next two, for rules that round,
// and the largest that the function takes, for rules that level off.
func (r Request) farTrials(axes []freeAxis, first []int) (trials []*trial, err error) {
	for axis, start := range first {
		var largest *trial
		takes := func(size int) bool {
			t, failure := r.probe(axes, array.WithDim(first, axis, size))
			if failure != nil && err == nil {
				err = fmt.Errorf("with %s: %w", describeSizes(axes, t.sizes), failure)
			}
			if t != nil {
				largest = t
			}
			return t != nil
		}
		// The steps are moderate, since the function may build something of each size before it fails.
		taken, next := start, start+1
		for taken < farthest && takes(next) {
			trials, taken = append(trials, largest), next
			next = taken + 1
			if taken >= start+2 {
				next = min(8*taken+9, farthest)
			}
		}
		for taken < farthest && next-taken > 1 {
			if middle := (taken + next) / 2; takes(middle) {
				taken = middle
			} else {
				next = middle
			}
		}
		if largest != nil && !slices.Contains(trials, largest) {
			trials = append(trials, largest)
		}
	}
	return trials, err
}

// likelySizes returns those that Go code may single out: the small and the round ones. A trace does not show
// a comparison that came out false, so a branch on any other exact size stays unseen.
func likelySizes(example int) []int {
	sizes := append(between(1, 17), 32, 64, 100, 128, 256, 512, 1000, 1024, example/2)
	slices.Sort(sizes)
	return slices.Compact(sizes)
}

// doubtfulTrials traces each axis at the likely sizes, and returns the traces that do not follow the
// trials' rules. They may still compute the same, since an axis of size 1 allows shortcuts.
func (r Request) doubtfulTrials(axes []freeAxis, trials []*trial) (doubtful []*trial) {
	first := trials[0].sizes
	for axis, start := range first {
		for _, size := range likelySizes(start) {
			if size >= start-2 && size <= start+2 { // which is among the trials
				continue
			}
			t, err := r.probe(axes, array.WithDim(first, axis, size))
			if t != nil && (err != nil || compare(axes, append(slices.Clone(trials), t)) != nil) {
				doubtful = append(doubtful, t)
			}
		}
	}
	return doubtful
}
