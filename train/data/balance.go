package data

import (
	"context"
	"fmt"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/format/spill"
)

// BalancedWeights returns a weight for each class with which all count equally in a loss, as
// scikit-learn's "balanced" does: the labels' number, divided by that of the classes that
// occur and by the class's count. A class that does not occur has 1.
//
// It reads all rows. The labels are their last field, and those out of range are passed over.
func BalancedWeights(ctx context.Context, d Dataset, classes int) (_ []float64, err error) {
	_, fields, err := describe(d)
	if err != nil {
		return nil, err
	}
	if classes < 1 || !fields[len(fields)-1].DType.IsInteger() {
		return nil, fmt.Errorf("data: balancing needs integer labels and a number of classes, not %v and %d",
			fields[len(fields)-1].DType, classes)
	}
	weights := make([]float64, classes)
	if s := onDisk(d); s == nil {
		err = countLabels(ctx, d, weights)
	} else {
		err = s.countLabels(ctx, weights)
	}
	if err != nil {
		return nil, err
	}
	var total, present float64
	for _, count := range weights {
		total, present = total+count, present+min(count, 1)
	}
	for class, count := range weights {
		weights[class] = 1
		if count > 0 {
			weights[class] = total / (present * count)
		}
	}
	return weights, nil
}

func countLabels(ctx context.Context, d Dataset, counts []float64) error {
	const batch = 256
	loader, err := NewLoader(ctx, d, LoaderConfig{Batch: batch, Plain: true})
	if err != nil {
		return err
	}
	defer loader.Close()
	for c := eager.NewContext(); ; {
		b, err := loader.Next()
		if err != nil {
			return err
		}
		labels, err := eager.ToSlice[int64](c.Cast(eager.Borrow(b.Fields[len(b.Fields)-1]), eager.Int64))
		for _, label := range labels {
			if label >= 0 && label < int64(len(counts)) {
				counts[label]++
			}
		}
		if err != nil || b.Last {
			return err
		}
	}
}

// countLabels has each task count those of its own rows.
func (s *stored) countLabels(ctx context.Context, counts []float64) (err error) {
	defer spill.Catch(&err)
	s.rows.Store().Insist("the number of classes", len(counts))
	mine := make([]float64, len(counts))
	if s.own.length > 0 {
		if err := countLabels(ctx, s.own, mine); err != nil {
			return err
		}
	}
	for _, theirs := range spill.Gather(s.rows.Store(), mine) {
		for class, count := range theirs {
			counts[class] += count
		}
	}
	return nil
}
