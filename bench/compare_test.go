package bench

import (
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func figure(name, peer string, value float64, unit string) Line {
	return Line{Name: name, Peer: peer, Value: value, Unit: unit}
}

func TestCompareFindsTheBestMedian(t *testing.T) {
	peers := []Line{
		figure("train/mlp", "torch-eager", 100, "samples/s"),
		figure("train/mlp", "jax-jit", 200, "samples/s"),
		figure("train/mlp", "torch-eager", 900, "samples/s"), // one lucky round
		figure("train/mlp", "torch-eager", 120, "samples/s"),
		figure("train/mlp", "pdev", 5000, "samples/s"),
		figure("allreduce/1KiB", "gloo", 80, "us"),
		figure("allreduce/1KiB", "openmpi", 1, "us"),
		figure("allreduce/1KiB", "openmpi", 2, "us"),
		figure("gemm/nn-64x64x64", "gonum", 5, "GFLOP/s"),
	}
	for _, test := range []struct {
		own          Line
		rival        string
		value, ratio float64
	}{
		{figure("train/mlp", "pdev", 300, "samples/s"), "jax-jit", 200, 1.5},
		{figure("eager/mlp", "pdev", 60, "samples/s"), "torch-eager", 120, 0.5},
		{figure("allreduce/1KiB", "pdev", 0.5, "us"), "openmpi", 1.5, 3},
		{figure("gemm/nn-64x64x64", "pdev", 90, "GFLOP/s"), "", 0, 0},
		{figure("eager/cnn", "pdev", 90, "samples/s"), "", 0, 0},
	} {
		test.own.Rival, test.own.Ratio = "of an earlier comparison", 7
		if got, err := Compare(test.own, peers); err != nil || got.Rival != test.rival ||
			got.RivalValue != test.value || got.Ratio != test.ratio {
			t.Errorf("got %+v, %v; want %s at %v and %vx", got, err, test.rival, test.value, test.ratio)
		}
	}
	if _, err := Compare(figure("allreduce/1KiB", "pdev", 1, "ms"), peers); err == nil ||
		!strings.Contains(err.Error(), `"ms"`) {
		t.Errorf("got %v, want the units", err)
	}
}

func TestMediansMergeEachField(t *testing.T) {
	got, err := Medians([]Line{
		{Name: "a", Value: 10, Spread: 0.01, Allocs: 0, Ceiling: 0.5},
		{Name: "b", Value: 1, Spread: 0.02},
		{Name: "a", Value: 40, Spread: 0.01, Allocs: 9},
		{Name: "a", Value: 20, Spread: 0.01, Allocs: 0},
	})
	if err != nil || len(got) != 2 || got[0] != (Line{Name: "a", Value: 20, Spread: 1.5, Ceiling: 0.5}) ||
		got[1] != (Line{Name: "b", Value: 1, Spread: 0.02}) {
		t.Errorf("got %+v, %v", got, err)
	}
	for _, other := range []Line{{Unit: "us"}, {Devices: 2}, {ISA: "avx2"}} {
		if _, err := Medians([]Line{{}, other}); err == nil {
			t.Errorf("%+v was merged with a line of another kind", other)
		}
	}
}

func TestAMedianHasHalfTheRoundsOnEachSide(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var rounds []Line
		for _, v := range rapid.SliceOfN(rapid.Float64Range(1e-9, 1e9), 1, 9).Draw(t, "values") {
			rounds = append(rounds, Line{Value: v})
		}
		merged, err := Medians(rounds)
		if err != nil || len(merged) != 1 {
			t.Fatalf("got %+v, %v", merged, err)
		}
		below, above := 0, 0
		for _, l := range rounds {
			if l.Value < merged[0].Value {
				below++
			} else if l.Value > merged[0].Value {
				above++
			}
		}
		if 2*max(below, above) > len(rounds) {
			t.Fatalf("%v has %d rounds below it and %d above", merged[0].Value, below, above)
		}
	})
}
