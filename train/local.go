package train

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"slices"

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

// agreeOnBatch checks that all tasks were given one batch, since each uses only its part of it.
// The caller passes an error to together.
func (t *Trainer) agreeOnBatch(fields []*eager.Tensor) error {
	if _, err := countRows(fields); err != nil {
		return err
	}
	var mine []byte
	for _, field := range fields {
		mine = binary.LittleEndian.AppendUint64(mine, uint64(field.Shape()[0]))
		if v := layout.ValueOf(field); v.Plain() { // any other is one tensor across the tasks already
			checksum := crc32.Checksum(array.Bytes(v.Array), crc32.MakeTable(crc32.Castagnoli))
			mine = binary.LittleEndian.AppendUint32(mine, checksum)
		}
	}
	all, err := t.cluster.AllGather(mine)
	for task := range all {
		if !slices.Equal(all[task], all[0]) {
			return disagreement{fmt.Errorf("the tasks disagree on the batch: task:%d has other rows than task:0; "+
				"give Step the whole batch on every task, or StepLocal each task's own rows", task)}
		}
	}
	return err
}
