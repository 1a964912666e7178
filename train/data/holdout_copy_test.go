package data_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/testing/expect"
	"github.com/pdev/pdev/train/data"
)

// openHalves opens a table whose rows have these inputs, and as labels their halves.
func openHalves(inputs []int, opts data.Options) (*data.Bundle, error) {
	var text strings.Builder
	text.WriteString("x,y\n")
	for _, x := range inputs {
		fmt.Fprintf(&text, "%d,%v\n", x, float64(x)/2)
	}
	return data.Open(fstest.MapFS{"t.csv": {Data: []byte(text.String())}}, "t.csv", opts)
}

// inputsOfHalves tells the rows of a split by their labels.
func inputsOfHalves(d data.Dataset, e *data.Encoding) (inputs []int) {
	for row := range d.Len() {
		fields := []eager.Buffer{
			expect.Must(eager.BufferOf([]float32{0}, 1, 1)), expect.Must(eager.BufferOf([]float32{0}, 1, 1)),
		}
		expect.Must(0, d.Read([]int{row}, fields))
		inputs = append(inputs, int(2*e.Value(eager.Data[float32](fields[1])[0])+0.5))
	}
	return inputs
}

func TestNoChangedCopyOfATableIsScoredOnTrainedRows(t *testing.T) {
	all := rand.New(rand.NewPCG(1, 2)).Perm(6000)
	own, fresh := all[:5000], all[5000:]
	first := expect.Must(openHalves(own, data.Options{}))
	e := first.Encoding
	trained := slices.Sorted(slices.Values(inputsOfHalves(first.Train, e)))
	wasTrainedOn := func(x int) bool {
		_, found := slices.BinarySearch(trained, x)
		return found
	}
	for name, rows := range map[string][]int{
		"extended":   all,
		"one longer": all[:5001],
		"a window":   all[3000:],
		"sorted":     slices.Sorted(slices.Values(own)),
		"a part":     own[:100],
		"mostly new": all[4900:],
	} {
		b := expect.Must(openHalves(rows, data.Options{Purpose: data.Scoring, Encoding: e}))
		scored, fair := inputsOfHalves(b.Test, e), slices.DeleteFunc(slices.Clone(rows), wasTrainedOn)
		if b.AllRows || slices.ContainsFunc(scored, wasTrainedOn) || len(scored) < len(fair)*3/4 {
			t.Errorf("%s: %d rows are scored, and %d were not trained on", name, len(scored), len(fair))
		}
		b = expect.Must(openHalves(rows, data.Options{Purpose: data.Scoring, Encoding: e, Test: data.TestNone}))
		if b.Test.Len() != len(rows) {
			t.Errorf("%s: %d rows of %d are scored on request", name, b.Test.Len(), len(rows))
		}
		_, err := openHalves(rows, data.Options{Encoding: e})
		expect.Error(t, err, "may have been trained", "--test")
	}
	if b := expect.Must(openHalves(fresh, data.Options{Purpose: data.Scoring, Encoding: e})); !b.AllRows {
		t.Errorf("%d of %d new rows are scored", b.Test.Len(), len(fresh))
	}
	// A model that has gone on to other rows still knows its first ones.
	next := expect.Must(openHalves(fresh, data.Options{Encoding: e})).Encoding
	b := expect.Must(openHalves(own, data.Options{Purpose: data.Scoring, Encoding: next}))
	if slices.ContainsFunc(inputsOfHalves(b.Test, e), wasTrainedOn) {
		t.Error("the rows of the first run are scored")
	}
}
