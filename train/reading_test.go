package train_test

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/testing/expect"
	"github.com/pdev/pdev/train"
	"github.com/pdev/pdev/train/data"
)

func TestFitReadsOneAtATime(t *testing.T) {
	expect.BothModes(t, func(t *testing.T, eagerly bool) {
		var reading atomic.Int32
		slow := watched{blobs(48, 1), func([]int) error {
			defer reading.Add(-1)
			if reading.Add(1) > 1 {
				return errors.New("two reads at once")
			}
			time.Sleep(3 * time.Millisecond) // slow enough to be prefetched
			return nil
		}}
		rest, held, err := data.Split(slow, 0.25, 1)
		check(t, err)
		trainer := expect.Must(train.New(nil, classifier(1), train.Config{Eager: eagerly}))
		ignore := func(int, *eager.Tensor) error { return nil }
		_, err = trainer.Fit(t.Context(), rest, train.FitConfig{
			Epochs: 2, Batch: 6, Validation: held, Test: held,
			OnStep: func(e train.StepEvent) (err error) {
				if e.Step%2 == 0 {
					return trainer.Predict(t.Context(), held, 0, ignore)
				}
				_, err = trainer.Evaluate(t.Context(), held, 0)
				return err
			},
		})
		check(t, err)
		_, err = trainer.Fit(t.Context(), rest, train.FitConfig{Epochs: 3, Batch: 6, Validation: held})
		check(t, err)
		_, err = trainer.Fit(t.Context(), rest,
			train.FitConfig{Epochs: 3, Batch: 6, OnEpoch: func(train.EpochEvent) error {
				return slow.onRead(nil)
			}})
		check(t, err)
	})
}

func TestTheFingerprintEndsWithItsContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	reads := 0
	d := watched{blobs(100, 1), func([]int) error {
		reads++
		cancel()
		return nil
	}}
	_, err := expect.Must(train.New(nil, classifier(1), train.Config{})).Fit(ctx, d,
		train.FitConfig{Checkpoint: new(memoryStore)})
	if expect.ErrorIs(t, err, context.Canceled); reads != 1 {
		t.Errorf("%d reads, though the first ended the context", reads)
	}
}

// varying notes the epoch of each row that is read, with -1 for its own rows.
type varying struct {
	data.Dataset
	note func(seed uint64, epoch, rows int)
}

func (d varying) Read(rows []int, dst []eager.Buffer) error {
	return d.ForEpoch(0, -1).Read(rows, dst)
}

func (d varying) ForEpoch(seed uint64, epoch int) data.Dataset {
	return watched{d.Dataset, func(rows []int) error {
		d.note(seed, epoch, len(rows))
		return nil
	}}
}

func TestTrainingAloneReadsAnEpochsRows(t *testing.T) {
	var mutex sync.Mutex
	counts := make([]int, 8)
	d := varying{blobs(20, 1), func(seed uint64, epoch, rows int) {
		mutex.Lock()
		defer mutex.Unlock()
		if epoch >= 0 && seed == 7 {
			counts[epoch] += rows
		}
	}}
	rest, held, err := data.Split(d, 0.25, 1)
	check(t, err)
	for _, j := range launch(t, []int{1, 2}, func(j *job) { j.data, j.run.Test, j.cfg.Seed = rest, held, 7 }) {
		check(t, j.err)
	}
	if !slices.Equal(counts[:3], []int{15, 15, 15}) {
		t.Errorf("the epochs read %v rows, want 15 each", counts)
	}
}
