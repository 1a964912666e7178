package train_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/runtime/layout"
	"github.com/pdev/pdev/internal/testing/expect"
	"github.com/pdev/pdev/train"
	"github.com/pdev/pdev/train/data"
	"github.com/pdev/pdev/train/nn"
	"github.com/pdev/pdev/train/optim"
)

const longest = 9

// series returns rows of up to 9 numbers with zeros after them, their count, and a target.
func series(rows int, seed uint64) data.Dataset {
	random := rand.New(rand.NewPCG(seed, 2))
	x, lengths, y := make([]float32, rows*longest), make([]int32, rows), make([]float32, rows)
	for i := range rows {
		lengths[i], y[i] = 1+random.Int32N(longest), float32(random.NormFloat64())
		for j := range int(lengths[i]) {
			x[i*longest+j] = float32(random.NormFloat64())
		}
	}
	return dataOf(eager.FromSlice(x, rows, longest), eager.FromSlice(lengths), eager.FromSlice(y, rows, 1))
}

func packSeries(rows []*eager.Tensor, packs int) ([]*eager.Tensor, error) {
	x, y := expect.Must(eager.ToSlice[float32](rows[0])), expect.Must(eager.ToSlice[float32](rows[2]))
	var lengths []int
	for _, n := range expect.Must(eager.ToSlice[int32](rows[1])) {
		lengths = append(lengths, int(n))
	}
	k := nn.NewPacking(lengths, packs)
	s := k.Sequences()
	return []*eager.Tensor{
		s.Offsets, s.Places, nn.PerToken(k, func(row, at int) float32 { return x[row*longest+at] }),
		nn.PerSequence(k, func(row int) float32 { return y[row] }),
	}, nil
}

// onSeries makes a job regress on the sum of a layer's outputs for each number, from padded or packed rows.
func onSeries(j *job, packed bool, dropout float64) {
	init := nn.NewInitializer(3)
	each, head := &nn.Linear{Weight: nn.NewParameter("w", init.Normal(1, 4, 1))}, nn.NewLinear(init, 4, 1)
	j.model, j.data, j.run.Test = nn.Sequential{each, head}, series(15, 1), series(9, 2)
	j.cfg.Optimizer = optim.SGD{Rate: 0.01}
	j.cfg.Objective = func(p *nn.Pass, in []*eager.Tensor) *eager.Tensor {
		output := head.Forward(p, p.Sum(p.Tanh(each.Forward(p, p.ExpandDims(in[0], -1))), 1))
		p.Report(nn.Prediction{Output: output, Target: in[2]})
		return nn.MeanSquaredError(p, output, in[2])
	}
	if !packed {
		return
	}
	j.cfg.Collate = packSeries
	j.cfg.Objective = func(p *nn.Pass, in []*eager.Tensor) *eager.Tensor {
		s, target := nn.Sequences{Offsets: in[0], Places: in[1]}, p.ExpandDims(in[3], -1)
		output := head.Forward(p, s.Sum(p, s.Dropout(p, p.Tanh(each.Forward(p, p.ExpandDims(in[2], -1))), dropout)))
		used := p.ExpandDims(p.Greater(s.Lengths(p), eager.Scalar[int32](0)), -1)
		p.Report(nn.Prediction{Output: output, Target: p.Where(used, target, eager.Scalar(float32(math.NaN())))})
		return p.WeightedMean(p.Square(p.Sub(output, target)), p.Cast(used, eager.Float32))
	}
}

func TestPacksTrainAndScoreAsPaddedRowsDoHoweverTheyAreDivided(t *testing.T) {
	figures := func(j *job) []float64 {
		check(t, j.err)
		m := j.result.Test
		return append(j.losses, m.Loss, m.RMSE, m.R2, float64(m.Examples))
	}
	for _, dropout := range []float64{0, 0.3} {
		want := figures(launch(t, []int{1}, func(j *job) { onSeries(j, dropout > 0, dropout) })[0])
		for _, devices := range [][]int{{3}, {2, 2}, {1, 3, 2}} {
			for _, pieces := range []int{1, 3} {
				for _, j := range launch(t, devices, func(j *job) {
					onSeries(j, true, dropout)
					j.cfg.Accumulate = pieces
				}) {
					expect.Near(t, fmt.Sprint(dropout, devices, pieces), figures(j), want, 1e-4)
				}
			}
		}
	}
}

func TestEachTaskGetsOnePack(t *testing.T) {
	for _, j := range launch(t, []int{2, 3, 1}, func(j *job) {
		onSeries(j, true, 0)
		objective := j.cfg.Objective
		j.cfg.Objective = func(p *nn.Pass, in []*eager.Tensor) *eager.Tensor {
			for _, part := range new(layout.ValueOf(in[2]).Stored()).Arrays() {
				if part.Shape[0] != 1 {
					t.Errorf("a task has %d packs", part.Shape[0])
				}
			}
			return objective(p, in)
		}
	}) {
		check(t, j.err)
	}
}

func TestCollateMustMakeThePacksThatAreAskedFor(t *testing.T) {
	unchanged := func(rows []*eager.Tensor, _ int) ([]*eager.Tensor, error) { return rows, nil }
	_, _, err := fit(t, nil, classifier(1), train.Config{Collate: unchanged}, blobs(8, 1), train.FitConfig{})
	if err == nil || !strings.Contains(err.Error(), "asked for 1 packs, and made 8") {
		t.Error(err)
	}
}
