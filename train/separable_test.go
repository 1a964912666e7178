package train_test

import (
	"math"
	"testing"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/testing/expect"
	"github.com/pdev/pdev/train"
	"github.com/pdev/pdev/train/nn"
)

func TestAccumulateGivesTheWholeBatchsLossOrAnError(t *testing.T) {
	type tensor = *eager.Tensor
	perRow := func(p *nn.Pass, y, labels tensor) tensor { return p.SparseSoftmaxCrossEntropy(y, labels) }
	mask := func(p *nn.Pass, labels tensor) tensor { return p.AddScalar(p.Cast(labels, eager.Float32), 1) }
	rowsOf := func(y tensor) float64 { return float64(y.Shape()[0]) }
	separable := map[string]nn.Loss{
		"a sum over the count": func(p *nn.Pass, y, l tensor) tensor {
			return p.Scale(p.Sum(perRow(p, y, l)), 1/rowsOf(y))
		},
		"a weighted mean": func(p *nn.Pass, y, l tensor) tensor {
			return p.WeightedMean(perRow(p, y, l), mask(p, l))
		},
		"a tiny mean, and a term that is only rounding": func(p *nn.Pass, y, l tensor) tensor {
			tiny := p.Scale(p.Sum(p.Abs(y)), 1e-9/rowsOf(y))
			return p.Add(p.Add(nn.CrossEntropy(p, y, l), tiny), p.Mean(p.AddScalar(p.Sum(p.Softmax(y, -1), 1), -1)))
		},
		"a mean of terms, some masked or of either sign": func(p *nn.Pass, y, l tensor) tensor {
			masked := p.WeightedMean(p.Sum(p.Square(y), 1), p.Cast(p.Equal(l, p.ZerosLike(l)), eager.Float32))
			return p.Mean(p.Stack(0, nn.CrossEntropy(p, y, l), masked, p.Scale(p.Mean(y), 1e-4)))
		},
		"a shift that cancels": func(p *nn.Pass, y, _ tensor) tensor {
			y = p.AddScalar(y, 50)
			top := p.Max(y)
			return p.Mean(p.Sub(p.Add(p.Log(p.Sum(p.Exp(p.Sub(y, top)), 1)), top), p.Select(y, 1, 0)))
		},
		"a shift that cancels after the mean": func(p *nn.Pass, y, _ tensor) tensor {
			top := p.StopGradient(p.Max(y))
			return p.Sub(p.Add(p.Mean(p.Log(p.Sum(p.Exp(p.Sub(y, top)), 1))), top), p.Mean(p.Select(y, 1, 0)))
		},
		"noise": func(p *nn.Pass, y, l tensor) tensor {
			return nn.CrossEntropy(p, p.Add(y, p.Normal(y)), l)
		},
		"noise of a shape": func(p *nn.Pass, y, l tensor) tensor {
			return nn.CrossEntropy(p, p.Add(y, p.RandomUniform(p.Read(p.Random), y.DType(), y.Shape()...)), l)
		},
		"noise by a key": func(p *nn.Pass, y, l tensor) tensor {
			y = p.Transpose(y)
			return nn.CrossEntropy(p, p.Transpose(p.Add(y, p.RandomNormalLike(p.Read(p.Random), y))), l)
		},
	}
	mixing := map[string]nn.Loss{
		"a sum": func(p *nn.Pass, y, l tensor) tensor { return p.Sum(perRow(p, y, l)) },
		"a small summed term": func(p *nn.Pass, y, l tensor) tensor {
			return p.Add(nn.CrossEntropy(p, y, l), p.Scale(p.Sum(p.Abs(y)), 1e-3))
		},
		"a tiny summed term": func(p *nn.Pass, y, l tensor) tensor {
			return p.Add(nn.CrossEntropy(p, y, l), p.Scale(p.Sum(p.Abs(y)), 1e-9))
		},
		"a tiny sum within each row's loss": func(p *nn.Pass, y, l tensor) tensor {
			return p.Mean(p.Add(perRow(p, y, l), p.Sum(p.Scale(p.Abs(y), 1e-7))))
		},
		"a small term of a variance": func(p *nn.Pass, y, l tensor) tensor {
			return p.Add(nn.CrossEntropy(p, y, l), p.Scale(p.Mean(p.Square(p.Sub(y, p.Mean(y, 0)))), 1e-4))
		},
		"a sum over a fixed count": func(p *nn.Pass, y, l tensor) tensor {
			return p.Scale(p.Sum(perRow(p, y, l)), 1.0/14)
		},
		"the root of a mean": func(p *nn.Pass, y, _ tensor) tensor { return p.Sqrt(p.Mean(p.Square(y))) },
		"the worst row":      func(p *nn.Pass, y, l tensor) tensor { return p.Max(perRow(p, y, l)) },
		"a variance": func(p *nn.Pass, y, _ tensor) tensor {
			return p.Mean(p.Square(p.Sub(y, p.Mean(y, 0))))
		},
		"a quotient of sums": func(p *nn.Pass, y, l tensor) tensor {
			return p.Div(p.Sum(p.Mul(perRow(p, y, l), mask(p, l))), p.Sum(mask(p, l)))
		},
		"a contrast": func(p *nn.Pass, y, _ tensor) tensor {
			return nn.CrossEntropy(p, p.MatMulT(y, y, false, true), p.Range(eager.Int64, 0, rowsOf(y), 1))
		},
	}
	expect.BothModes(t, func(t *testing.T, eagerly bool) {
		run := func(devices []int, loss nn.Loss, pieces int, middle ...nn.Module) []*job {
			return launch(t, devices, func(j *job) {
				j.model, j.cfg.Eager, j.cfg.Accumulate, j.cfg.Loss = classifier(1, middle...), eagerly, pieces, loss
				j.run = train.FitConfig{Steps: 2, Batch: 14}
			})
		}
		norm := func() nn.Module { return nn.NewBatchNorm(nn.NewInitializer(1), 8) }
		for _, pieces := range []int{3, 14} {
			for _, devices := range [][]int{{2}, {1, 1}} {
				for name, loss := range separable {
					got := run(devices, loss, pieces, nn.Dropout{Rate: 0.2})[0]
					check(t, got.err)
					expect.Near(t, name, got.losses, run([]int{1}, loss, 1, nn.Dropout{Rate: 0.2})[0].losses, 1e-5)
				}
				for name, loss := range mixing {
					for _, j := range run(devices, loss, pieces) {
						t.Run(name, func(t *testing.T) { expect.Error(t, j.err, "step 1", "Accumulate would change") })
					}
				}
			}
		}
		check(t, run([]int{2}, separable["noise"], 2, norm())[0].err)
		expect.Error(t, run([]int{2}, mixing["a sum"], 2, norm())[0].err, "Accumulate would change")
	})
}

// noisy gives its noise as its output, and has a parameter so that it can be trained.
type noisy struct {
	Shift *nn.Parameter
	draw  func(p *nn.Pass, x *eager.Tensor) *eager.Tensor
}

func (n noisy) Forward(p *nn.Pass, x *eager.Tensor) *eager.Tensor {
	return p.Add(p.Sub(n.draw(p, x), n.draw(p, x)), p.Scale(n.Shift.Value(p), 0))
}

func TestEveryDrawIsFreshInTrainingAndScoring(t *testing.T) {
	const rows = 2000
	zeros := eager.FromSlice(make([]float32, rows*2), rows, 2)
	d := dataOf(zeros, zeros)
	expect.BothModes(t, func(t *testing.T, eagerly bool) {
		for _, draw := range []func(p *nn.Pass, x *eager.Tensor) *eager.Tensor{
			(*nn.Pass).Normal,
			func(p *nn.Pass, x *eager.Tensor) *eager.Tensor {
				return p.RandomNormal(p.Read(p.Random), x.DType(), x.Shape()...)
			},
			func(p *nn.Pass, x *eager.Tensor) *eager.Tensor { return p.RandomNormalLike(p.Read(p.Random), x) },
		} {
			model := noisy{nn.NewParameter("shift", eager.Scalar[float32](0)), draw}
			cfg := train.Config{Eager: eagerly}
			losses, result, err := fit(t, newDevice(t, 3), model, cfg, d,
				train.FitConfig{Epochs: 3, Batch: rows, Test: d})
			check(t, err)
			// The difference of two independent draws has a variance of 2, and the estimate a deviation of 0.045.
			expect.Near(t, "variances", append(losses, result.Test.Loss), []float64{2, 2, 2, 2}, 0.2)
			if losses[0] == losses[1] || losses[1] == losses[2] {
				t.Errorf("steps share their noise: %v", losses)
			}
			unscored, _, err := fit(t, nil, model, cfg, d, train.FitConfig{Epochs: 3, Batch: rows})
			check(t, err)
			expect.Near(t, "losses without scoring", unscored, losses, 1e-5)

			trainer := expect.Must(train.New(newDevice(t, 2), model, cfg))
			whole, inBatches := expect.Must(trainer.Evaluate(t.Context(), d, rows)),
				expect.Must(trainer.Evaluate(t.Context(), d, 300))
			if !(math.Abs(whole.Loss-inBatches.Loss) < 1e-5) {
				t.Errorf("one batch gives %v, and several %v", whole.Loss, inBatches.Loss)
			}
			check(t, trainer.Predict(t.Context(), d, 0, func(int, *eager.Tensor) error { return nil }))
		}
	})
}

// No layer may be taken for one that mixes rows, or for code that differs each time it runs.
func TestEveryLayerPassesTheChecksOfAUsersModel(t *testing.T) {
	init, drop := nn.NewInitializer(1), nn.Dropout{Rate: 0.2}
	reshape := func(shape ...int) nn.Func {
		return func(c *eager.Context, x *eager.Tensor) *eager.Tensor { return c.Reshape(x, shape...) }
	}
	timeFirst := nn.Func(func(c *eager.Context, x *eager.Tensor) *eager.Tensor { return c.SwapAxes(x, 0, 1) })
	grouped := nn.NewGroupedQueryAttention(init, 8, 2, 1)
	grouped.Rotary = &nn.Rotary{}
	model := nn.Sequential{
		nn.NewLinear(init, 4, 32), reshape(-1, 4, 4, 2), nn.NewConv2D(init, 2, 4, [2]int{3, 3}, eager.ConvOptions{}),
		nn.NewBatchNorm(init, 4), nn.NewConvTranspose2D(init, 4, 4, [2]int{3, 3}, eager.ConvOptions{}),
		nn.NewGroupNorm(init, 2, 4), drop, nn.Upsample{Scale: 2, Bilinear: true}, nn.MaxPool2D{Window: [2]int{2, 2}},
		nn.AdaptiveAvgPool2D{Size: [2]int{3, 2}}, reshape(-1, 3, 8), nn.NewMultiheadAttention(init, 8, 2), grouped,
		timeFirst, drop, timeFirst, nn.NewLSTM(init, 8, 4, nn.RecurrentOptions{Layers: 2, Bidirectional: true}),
		nn.NewGRU(init, 8, 4, nn.RecurrentOptions{}), nn.NewRMSNorm(init, 4), nn.Flatten{}, nn.NewLinear(init, 12, 3),
	}
	_, _, err := fit(t, newDevice(t, 2), model, train.Config{Accumulate: 3}, blobs(10, 1),
		train.FitConfig{Epochs: 9, Test: blobs(5, 2)})
	check(t, err)
}
