package data

import (
	"context"
	"fmt"

	"github.com/pdev/pdev/eager"
)

// BalancedWeights returns a weight for each class with which all count equally in a loss, as
// scikit-learn's "balanced" does: the labels' number, divided by that of the classes that
// occur and by the class's count. A class that does not occur has 1.
//
// It reads all rows. The labels are their last field, and those out of range are passed over.
func BalancedWeights(ctx context.Context, d Dataset, classes int) ([]float64, error) {
	const batch = 256
	loader, err := NewLoader(ctx, d, LoaderConfig{Batch: batch, Plain: true})
	if err != nil {
		return nil, err
	}
	defer loader.Close()
	if fields := d.Fields(); classes < 1 || !fields[len(fields)-1].DType.IsInteger() {
		return nil, fmt.Errorf("data: balancing needs integer labels and a number of classes, not %v and %d",
			fields[len(fields)-1].DType, classes)
	}
	weights, c := make([]float64, classes), eager.NewContext()
	var total, present float64
	for last := false; !last; {
		b, err := loader.Next()
		if err != nil {
			return nil, err
		}
		labels, err := eager.ToSlice[int64](c.Cast(eager.Borrow(b.Fields[len(b.Fields)-1]), eager.Int64))
		if err != nil {
			return nil, err
		}
		for _, label := range labels {
			if label < 0 || label >= int64(classes) {
				continue
			}
			if weights[label] == 0 {
				present++
			}
			weights[label]++
			total++
		}
		last = b.Last
	}
	for class, count := range weights {
		weights[class] = 1
		if count > 0 {
			weights[class] = total / (present * count)
		}
	}
	return weights, nil
}
