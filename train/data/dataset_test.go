package data

import (
	"slices"
	"testing"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/testing/expect"
)

func TestFromTensorsAndSubset(t *testing.T) {
	x := eager.FromSlice([]float32{1, 2, 3, 4, 5, 6}, 3, 2)
	d := expect.Must(FromTensors(x, eager.FromSlice([]int32{7, 8, 9}), x))
	wantEqual(t, "rows", contents(expect.Must(Subset(d, []int{2, 0}))), [][]float32{{5, 6, 1, 2}, {9, 7}, {5, 6, 1, 2}})

	_, err := FromTensors(x, eager.FromSlice([]int32{7}))
	expect.Error(t, err, "field 1 has 1 rows")
	_, err = FromBuffers(eager.Buffer{Spec: eager.Spec{DType: eager.Int32, Shape: []int{3}}})
	expect.Error(t, err, "field 0")
	_, err = Subset(d, []int{3})
	expect.Error(t, err, "row 3 is outside")
	expect.Error(t, d.Read([]int{0}, expect.Must(newBuffers(d.Fields(), 2))), "not 1 rows")
}

func TestSplit(t *testing.T) {
	rest, held, err := Split(counting{length: 100}, 0.1, 1)
	if err != nil || held.Len() != 10 {
		t.Fatal(held, err)
	}
	all := append(contents(rest)[0], contents(held)[0]...)
	slices.Sort(all)
	wantEqual(t, "both parts", all, ramp(100, func(i float32) float32 { return i }))
	if _, other, _ := Split(counting{length: 100}, 0.1, 2); slices.Equal(contents(other)[0], contents(held)[0]) {
		t.Error("the seed changes nothing")
	}
	_, _, err = Split(counting{length: 100}, 1, 1)
	expect.Error(t, err, "between 0 and 1")
}

func TestFingerprintSeesEveryRow(t *testing.T) {
	values := make([]float32, 100_001)
	of := func(shape ...int) string {
		return expect.Must(Fingerprint(expect.Must(FromBuffers(expect.Must(eager.BufferOf(values, shape...))))))
	}
	before := of(len(values))
	wantEqual(t, "again", of(len(values)), before)
	seen := map[string]bool{before: true, of(len(values), 1): true}
	for _, row := range []int{0, 54_321, 100_000} {
		values[row] = 1
		seen[of(len(values))] = true
	}
	wantEqual(t, "distinct fingerprints", len(seen), 5)

	reads := 0
	expect.Must(Fingerprint(counting{1 << 40, func(rows []int) error { reads += len(rows); return nil }}))
	wantEqual(t, "rows read of a user's data set", reads, 64)
}
