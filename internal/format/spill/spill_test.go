package spill

import (
	"errors"
	"os"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"

	"pgregory.net/rapid"

	"github.com/pdev/pdev/internal/testing/expect"
)

// anyStore has small pages, of which none, some or all stay in memory.
func anyStore(t *rapid.T) *Store {
	s := NewStore(rapid.SampledFrom([]int64{0, 1500, 1 << 30}).Draw(t, "memory"))
	s.Expect(1 << 30)
	t.Cleanup(s.Close)
	return s
}

func TestAnArrayIsASlice(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		store := anyStore(t)
		a, texts := NewArray[int](store), NewTexts(store)
		var want []int
		var wantTexts []string
		for i, n := range rapid.SliceOfN(rapid.IntRange(0, 150), 1, 12).Draw(t, "runs") {
			run, other := make([]int, n), NewArray[int](store)
			for k := range run {
				run[k] = 3 * (len(want) + k)
				other.Append(run[k])
			}
			if other.Flush(); i%2 == 0 {
				copy(a.Grow(n), run)
			} else {
				a.Extend(other)
			}
			want, wantTexts = append(want, run...), append(wantTexts, strings.Repeat(string(rune('a'+i)), 5*n))
			texts.Append(wantTexts[i])
		}
		first := rapid.IntRange(0, len(want)).Draw(t, "first")
		got := make([]int, len(want)-first)
		if a.Read(got, first); !slices.Equal(got, want[first:]) {
			t.Fatalf("read %v", got)
		}
		set := Every(store, len(want)).Filter(func(_, i int) bool { return i%3 != 1 }).Others()
		var picked []int
		for i, v := range a.Pick(set) {
			if picked = append(picked, i); v != want[i] || a.At(i) != v || i%3 != 1 {
				t.Fatalf("element %d is %d", i, v)
			}
		}
		if n := (len(want) + 1) / 3; len(picked) != n || set.Len() != n {
			t.Fatalf("picked %v of %d", picked, len(want))
		}
		if texts.Flush(); !slices.Equal(slices.Collect(texts.All()), wantTexts) {
			t.Fatal("the texts differ")
		}
	})
}

func TestSortingAndCounting(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		store, values := anyStore(t), rapid.SliceOfN(rapid.Uint64Range(0, 200), 1, 300).Draw(t, "values")
		sorter, scatter := NewSorter(store), NewScatter(store, 201, 1, rapid.IntRange(1, 2000).Draw(t, "memory"))
		sorter.runSize = rapid.IntRange(1, 100).Draw(t, "run")
		for _, v := range values {
			sorter.Add(float64(v))
		}
		next, sorted := sorter.Sorted(), slices.Sorted(slices.Values(values))
		for _, want := range sorted {
			if got, ok := next(); !ok || got != float64(want) {
				t.Fatalf("got %v, want %v", got, want)
			}
		}
		distinct := slices.Compact(sorted)
		if _, more := next(); more || CountDistinct(store, 1<<20, slices.Values(values)) != len(distinct) {
			t.Fatal("the counts differ")
		}
		for _, v := range slices.Backward(distinct) {
			scatter.Put(int(v))[0] = byte(v)
		}
		for place := range 201 {
			got := scatter.Get(place)
			if slices.Contains(distinct, uint64(place)) != (got != nil) || got != nil && int(got[0]) != place {
				t.Fatalf("place %d has %v", place, got)
			}
		}
	})
}

func fill(s *Store) (err error) {
	defer Catch(&err)
	a := NewArray[byte](s)
	a.Append(1)
	a.Flush()
	return nil
}

func TestTheFileHasNoNameAndItsFailuresAreExplained(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("it needs /dev/full")
	}
	folder, s := t.TempDir(), NewStore(0)
	t.Setenv("TMPDIR", folder)
	expect.Must(0, fill(s))
	if left := expect.Must(os.ReadDir(folder)); !s.Spilled() || len(left) > 0 {
		t.Errorf("a kill would leave %v", left)
	}
	s.Close()

	s.file = expect.Must(os.OpenFile("/dev/full", os.O_RDWR, 0))
	defer s.Close()
	err := fill(s)
	if expect.Error(t, err, folder, "no space left", "TMPDIR"); !errors.Is(err, syscall.ENOSPC) {
		t.Errorf("%v does not match its cause", err)
	}
	t.Setenv("TMPDIR", folder+"/absent")
	expect.Error(t, fill(NewStore(0)), "absent", "TMPDIR")
}
