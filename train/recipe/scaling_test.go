package recipe

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/testing/expect"
	"github.com/pdev/pdev/parallel"
	"github.com/pdev/pdev/train"
	"github.com/pdev/pdev/train/nn"
)

func trainedValues(run *Run) (all []float32) {
	for _, v := range expect.Must(nn.Trainable(run.Network)) {
		all = append(all, expect.Must(eager.ToSlice[float32](eager.NewContext().Read(v)))...)
	}
	return all
}

func TestScalingMeasuresAndProjectsAndTrainsNothing(t *testing.T) {
	t.Setenv("PDEV_WORKERS", "3")
	dev := expect.Must(parallel.New(parallel.Config{}))
	defer dev.Close()
	rows := "text,label\n"
	for i := range 50 {
		rows += fmt.Sprintf("a text of %sso many words,%d\n", strings.Repeat("just ", i%7), i%2)
	}
	table := filepath.Join(t.TempDir(), "rows.csv")
	expect.Must(0, os.WriteFile(table, []byte(rows), 0o600))
	const tiny = "../../pretrained/testdata/zoo/"
	for name, cfg := range map[string]Config{
		"digits":    {Hidden: []int{8}, Rate: new(1e30)},
		"op by op":  {Hidden: []int{8}, Eager: true},
		"in pieces": {Hidden: []int{8}, Accumulate: 2},
		"a table":   {Data: []string{table}, Hidden: []int{8}, Model: "tabular"},
		"adapters":  {Data: []string{table}, Model: tiny + "bert-embedder", LoRA: 2, Merge: true},
	} {
		t.Run(name, func(t *testing.T) {
			if testing.Short() && name != "digits" {
				t.Skip("each case compiles a dozen plans")
			}
			dir := t.TempDir()
			cfg.Out, cfg.Checkpoint, cfg.TensorBoard = dir+"/out", dir+"/state", dir+"/curves"
			cfg.Batch = 32
			run := expect.Must(NewTrial(t.Context(), cfg))
			before := trainedValues(run)
			var got []string
			expect.Must(0, run.scaling(t.Context(), dev, 100*time.Microsecond, func(s Speed) error {
				if s.Gigabits == 0 || s.Gigabits == 10 {
					got = append(got, fmt.Sprint(s.Workers, "/", s.Machines, map[bool]string{true: "?"}[s.Projected]))
				}
				checkSpeed(t, s, len(before))
				return nil
			}))
			if want := "1/1 2/1 3/1 4/1? 8/1? 16/1? 32/1? 64/1? 6/2? 12/4? 48/16?"; strings.Join(got, " ") != want {
				t.Errorf("got the workers and machines %v, want %s", got, want)
			}
			if files := expect.Must(os.ReadDir(dir)); len(files) > 0 || !slices.Equal(trainedValues(run), before) {
				t.Errorf("it has trained, or written %v", files)
			}
		})
	}
}

func checkSpeed(t *testing.T, s Speed, weights int) {
	t.Helper()
	var ops, wantOps, wantNetwork float64
	for _, share := range s.Ops {
		ops += share
	}
	if s.Workers == 3 {
		wantOps = 1
	}
	if s.Machines > 1 { // each sends all but its own part twice, as sums and as results
		wantNetwork = 2 * float64(weights*(s.Machines-1)) / float64(s.Machines) * 32 / s.Gigabits
	}
	expect.Near(t, "the rows, the ops' shares and the network's nanoseconds",
		[]float64{s.SamplesPerSecond * s.Time.Seconds(), ops, 1e9 * s.Time.Network},
		[]float64{32, wantOps, wantNetwork}, 1e-6)
	if !(s.Time.Computing+s.Time.Serial > 0) {
		t.Errorf("%+v", s)
	}
}

func TestScalingStopsOnRequest(t *testing.T) {
	dev, stop := expect.Must(parallel.New(parallel.Config{Devices: 1})), make(chan struct{})
	defer dev.Close()
	run := expect.Must(NewTrial(t.Context(), Config{Hidden: []int{}, Stop: stop}))
	err := run.scaling(t.Context(), dev, time.Microsecond, func(Speed) error {
		close(stop) // a second report would panic
		return nil
	})
	if !errors.Is(err, train.ErrStopped) {
		t.Errorf("got %v", err)
	}
}
