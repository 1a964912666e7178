package metric_test

import (
	"context"
	"fmt"
	"log"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/train"
	"github.com/pdev/pdev/train/data"
	"github.com/pdev/pdev/train/metric"
	"github.com/pdev/pdev/train/nn"
)

// A model of no layers gives its inputs as logits. Of the four pairs of a positive row and a negative one,
// it ranks three in the right order.
func ExampleAUC() {
	logits := eager.FromSlice([]float32{0, -2, 0, 1, 0, -1, 0, 2}, 4, 2)
	rows, err := data.FromTensors(logits, eager.FromSlice([]int32{0, 0, 1, 1}))
	if err != nil {
		log.Fatal(err)
	}
	trainer, err := train.New(nil, nn.Sequential{}, train.Config{Metrics: []metric.Metric{metric.AUC()}})
	if err != nil {
		log.Fatal(err)
	}
	m, err := trainer.Evaluate(context.Background(), rows, 0)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(m.Scores["auc"], m.Accuracy)
	// Output: 0.75 0.5
}
