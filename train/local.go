package train

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"slices"

	"github.com/pdev/pdev/collective"
	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/layout"
)

// StepLocal is [Trainer.Step] for tasks that each have rows of their own, as under PyTorch's
// DistributedDataParallel. The batch is the rows of all tasks, in the order of the tasks, and their
// numbers may differ. The rows cross the network. Without a cluster it is Step.
func (t *Trainer) StepLocal(fields ...*eager.Tensor) (loss float64, err error) {
	if t.cluster != nil {
		fields, err = t.joinRows(fields)
		if err != nil {
			return 0, t.inStep(t.together(err))
		}
	}
	return t.advance(fields)
}

// joinRows returns the fields with all tasks' rows. The caller passes an error to together.
func (t *Trainer) joinRows(fields []*eager.Tensor) ([]*eager.Tensor, error) {
	rows, err := countRows(fields)
	if err != nil {
		return nil, err
	}
	var kinds []eager.Spec
	mine := binary.LittleEndian.AppendUint64(nil, uint64(rows))
	for i, field := range fields {
		if !layout.ValueOf(field).Plain() {
			return nil, fmt.Errorf("train: %w: field %d is not an ordinary tensor", eager.ErrPlacement, i)
		}
		kinds = append(kinds, eager.Spec{DType: field.DType(), Shape: field.Shape()[1:]})
		mine = append(mine, array.Bytes(layout.ValueOf(field).Array)...)
	}
	if err := t.agreeOn(settings{}.with("fields of a row", kinds)); err != nil {
		return nil, err
	}
	all, err := t.cluster.AllGather(mine)
	if err != nil {
		return nil, err
	}
	counts, total := make([]int, len(all)), 0
	for task := range all {
		counts[task], all[task] = int(binary.LittleEndian.Uint64(all[task])), all[task][8:]
		total += counts[task]
	}
	joined := make([]*eager.Tensor, len(fields))
	for i, kind := range kinds {
		whole, err := eager.NewBuffer(eager.Spec{DType: kind.DType, Shape: slices.Concat([]int{total}, kind.Shape)})
		if err != nil {
			return nil, err
		}
		rest := array.Bytes(whole)
		for task, count := range counts {
			n := copy(rest, all[task][:count*array.ByteSize(kind)])
			rest, all[task] = rest[n:], all[task][n:]
		}
		joined[i] = eager.Borrow(whole)
	}
	return joined, nil
}

// compareBatches begins to check that all tasks were given one batch, since each uses only its part of it.
// The step need not wait for the answer until it is about to commit.
func (t *Trainer) compareBatches(fields []*eager.Tensor) (wait func() error) {
	shapes, elements := crc32.NewIEEE(), crc32.New(crc32.MakeTable(crc32.Castagnoli))
	for _, field := range fields {
		fmt.Fprint(shapes, field.Shape())
		if v := layout.ValueOf(field); v.Plain() { // any other is one tensor across the tasks already
			elements.Write(array.Bytes(v.Array))
		}
	}
	mine, all := make([]int64, t.cluster.Tasks()), make([]int64, t.cluster.Tasks())
	mine[t.cluster.Task()] = int64(shapes.Sum32())<<32 | int64(elements.Sum32())
	arrived := t.cluster.StartAllReduce(all, mine, collective.Sum)
	return func() error {
		if err := arrived(); err != nil {
			return interruption{err}
		}
		task := slices.IndexFunc(all, func(checksum int64) bool { return checksum != all[0] })
		if task < 0 {
			return nil
		}
		return interruption{disagreement{fmt.Errorf("the tasks disagree on the batch: task:%d has other rows "+
			"than task:0; give Step the whole batch on every task, or StepLocal each task's own rows", task)}}
	}
}

func (t *Trainer) checkBatch() error {
	if t.sameBatch == nil {
		return nil
	}
	return t.sameBatch()
}
