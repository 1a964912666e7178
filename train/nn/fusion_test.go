package nn_test

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/cluster/localcluster"
	"github.com/pdev/pdev/internal/testing/expect"
	"github.com/pdev/pdev/parallel"
	"github.com/pdev/pdev/tape"
	"github.com/pdev/pdev/train/nn"
)

// normNet has each kind of norm before each kind of activation, and then a recurrent layer.
func normNet() nn.Module {
	init := nn.NewInitializer(1)
	init.DType = eager.Float64
	clip := nn.Func(func(c *eager.Context, x *eager.Tensor) *eager.Tensor { return c.Clip(x, -0.5, 1) })
	conv := func(in int) nn.Module { return nn.NewConv2D(init, in, 6, [2]int{1, 1}, eager.ConvOptions{}) }
	residual := func(activation nn.Module) nn.Module {
		body := nn.Sequential{conv(6), nn.NewBatchNorm(init, 6)}
		return custom{body, func(p *nn.Pass, x *eager.Tensor) *eager.Tensor {
			return activation.Forward(p, p.Add(body.Forward(p, x), x))
		}}
	}
	return nn.Sequential{
		conv(3), nn.NewBatchNorm(init, 6), clip, residual(nn.ReLU{}), residual(clip),
		conv(6), nn.NewBatchNorm(init, 6), nn.ReLU{}, conv(6), nn.NewGroupNorm(init, 2, 6), clip,
		nn.Func(func(c *eager.Context, x *eager.Tensor) *eager.Tensor { return c.Mean(x, 1) }),
		nn.NewLSTM(init, 6, 2, nn.RecurrentOptions{}),
	}
}

// normResults returns the gradients of a step, and then the loss in evaluation.
func normResults(
	c *eager.Context, eagerly bool, place func(*eager.Context, *eager.Tensor) *eager.Tensor, rows int,
) ([]float64, error) {
	model, init := normNet(), nn.NewInitializer(2)
	init.DType = eager.Float64
	x := init.Normal(1, rows, 40, 20, 3)
	loss := func(p *nn.Pass) *eager.Tensor {
		return parallel.Sum(p.Context, p.Sin(model.Forward(p, place(p.Context, x))))
	}
	var all []float64
	for _, body := range []expect.Body{
		func(c *eager.Context, _ []*eager.Tensor) ([]*eager.Tensor, error) {
			_, grads, err := tape.Gradient(c, expect.Must(nn.Trainable(model)), func(c *eager.Context) *eager.Tensor {
				return loss(nn.Training(c, nil))
			})
			return grads, err
		},
		func(c *eager.Context, _ []*eager.Tensor) ([]*eager.Tensor, error) {
			return []*eager.Tensor{loss(nn.Evaluation(c))}, nil
		},
	} {
		out, err := expect.Prepare(eagerly, body)(c)
		if err != nil {
			return nil, err
		}
		for _, t := range out {
			all = append(all, expect.Must(eager.ToSlice[float64](t))...)
		}
	}
	return all, nil
}

func TestFusedNormsGiveTheResultsOfTheirOps(t *testing.T) {
	whole := func(_ *eager.Context, x *eager.Tensor) *eager.Tensor { return x }
	for _, rows := range []int{4, 7} {
		want := expect.Must(normResults(eager.NewContext(), true, whole, rows))
		for name, place := range map[string]func(*eager.Context, *eager.Tensor) *eager.Tensor{
			"split": parallel.Split, "sharded": parallel.Shard,
		} {
			for _, tasks := range []int{1, 2} {
				var running sync.WaitGroup
				for _, cluster := range localcluster.New(tasks) {
					running.Go(func() {
						dev := expect.Must(parallel.New(parallel.Config{Devices: 3, Cluster: cluster}))
						defer dev.Close()
						what := fmt.Sprintf("%d rows %s over %d tasks", rows, name, tasks)
						if got, err := normResults(dev.Context(), false, place, rows); err != nil {
							t.Errorf("%s: %v", what, err)
						} else {
							expect.Near(t, what, got, want, 1e-9)
						}
					})
				}
				running.Wait()
			}
		}
	}
}

func TestPlansFuseNormsWithWhatFollows(t *testing.T) {
	var profile eager.Profile
	expect.Must(normResults(eager.NewContext(eager.WithProfile(&profile)), false, parallel.Split, 2))
	var table strings.Builder
	expect.Must(0, profile.WriteTable(&table))
	for _, fused := range []string{"Normalize+Clip", "Normalize+Add+Relu", "CentredSums+Clip", "NormalizeGrad+Clip"} {
		if !strings.Contains(table.String(), fused) {
			t.Errorf("no %s ran:\n%s", fused, &table)
		}
	}
}
