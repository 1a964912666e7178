// Package metric has scores of a model's predictions, and lets you add your own:
//
//	trainer, err := train.New(dev, model, train.Config{Metrics: []metric.Metric{metric.AUC()}})
//	...
//	m, err := trainer.Evaluate(ctx, test, 0)
//	fmt.Println(m.Scores["auc"])
//
// A metric sees every prediction once, in the order of the rows, on every task. So its value
// depends on neither the batches nor the devices. Those of this package are scikit-learn's.
package metric
