package acceptance

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"sync"
	"testing"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/parallel"
	"github.com/pdev/pdev/tape"
	"github.com/pdev/pdev/train"
	"github.com/pdev/pdev/train/data"
	"github.com/pdev/pdev/train/models"
	"github.com/pdev/pdev/train/nn"
	"github.com/pdev/pdev/train/onnx"
)

// measuring is a model that asks for the width of its layer's output, without checking for an error.
type measuring struct{ Layer, Head nn.Module }

func (m measuring) Forward(p *nn.Pass, x *tensor) *tensor {
	h := m.Layer.Forward(p, x)
	return m.Head.Forward(p, p.Scale(h, 1/float64(h.Shape()[1])))
}

func TestAWrongLayerIsReportedThoughTheModelThenIndexesAShape(t *testing.T) {
	init, x := nn.NewInitializer(1), noise(1, eager.Float32, 1, 6, 4)
	rows, _ := data.FromTensors(x, x)
	built, _ := models.Build(models.Description{Kind: models.MLP, Input: list(5), Outputs: 4}, 1)
	for word, layer := range map[string]nn.Module{
		"MatMul": nn.NewLinear(init, 5, 4), "BatchNorm": nn.NewBatchNorm(init, 5),
		"GroupNorm": nn.NewGroupNorm(init, 1, 5),
		"Attention": nn.NewMultiheadAttention(init, 4, 2), "Conv1D": nn.NewConv1D(init, 4, 4, 1, nn.Conv1DOptions{}),
		"recurrent": nn.NewLSTM(init, 4, 4, nn.RecurrentOptions{}), "Upsample": nn.Upsample{Scale: 2},
		"FlattenNCHW": nn.FlattenNCHW{},
		"rows of 5":   built,
	} {
		model := measuring{layer, nn.NewLinear(init, 4, 4)}
		for _, cfg := range list(train.Config{}, train.Config{Eager: true}, train.Config{Accumulate: 2},
			train.Config{Eager: true, Accumulate: 2}) {
			trainer, err := train.New(newDevice(t, 2), model, cfg)
			if err != nil {
				t.Fatal(err)
			}
			_, fitErr := trainer.Fit(t.Context(), rows, train.FitConfig{})
			_, scoreErr := trainer.Evaluate(t.Context(), rows, 0)
			for _, err := range list(fitErr, scoreErr,
				trainer.Predict(t.Context(), rows, 0, func(int, *tensor) error { return nil })) {
				expectError(t, err, eager.ErrShape, word)
			}
		}
		expectError(t, onnx.ExportModel(io.Discard, model, onnx.ExportOptions{}, x), eager.ErrShape, word)
	}
}

func TestEveryClosureReportsTheFailureBehindAPanic(t *testing.T) {
	x := vector(1, 2)
	wrong := func(c *eager.Context) []*tensor {
		return list(c.Fill(eager.Float64, 0, c.MatMul(x, vector(1)).Shape()[0]))
	}
	for name, try := range map[string]func(c *eager.Context) error{
		"Scope": func(c *eager.Context) error { return c.Scope(func() error { return wrong(c)[0].Err() }) },
		"Gradient": func(c *eager.Context) error {
			_, _, err := tape.Gradient(c, list(weight(1)), func(c *eager.Context) *tensor { return wrong(c)[0] })
			return err
		},
		"JVP": func(c *eager.Context) error {
			_, _, err := tape.JVP(c, list[tape.Source](x), list(x), wrong)
			return err
		},
		"Check": func(c *eager.Context) error {
			return tape.Check(c, list[tape.Source](weight(1)), func(c *eager.Context) *tensor { return wrong(c)[0] },
				tape.CheckOptions{})
		},
		"Scan": func(c *eager.Context) error {
			_, _, err := c.Scan(nil, list(x), eager.ScanOptions{},
				func(c *eager.Context, _, _ []*tensor) (_, _ []*tensor) { return nil, wrong(c) })
			return err
		},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := safely(eager.NewContext(),
				func(c *eager.Context, _ []*tensor) ([]*tensor, error) { return nil, try(c) })
			expectError(t, err, eager.ErrShape, "MatMul")
		})
	}
}

func TestAPanicOfAModelsOwnStaysAPanic(t *testing.T) {
	inBothModes(t, func(t *testing.T, run mode) {
		c := eager.NewContext()
		c.MatMul(vector(1, 2), vector(1)) // an earlier failure is not its cause
		for _, step := range list[body](
			func(_ *eager.Context, in []*tensor) ([]*tensor, error) { return list(in[3]), nil },
			func(c *eager.Context, _ []*tensor) ([]*tensor, error) { panic(c.Neg(nil).Err()) },
		) {
			_, err := safely(c, run(step))
			expectError(t, err, eager.ErrPanic)
		}
	})
}

func TestAParallelTensorCannotBeSharedOrPlaced(t *testing.T) {
	inBothModes(t, func(t *testing.T, run mode) {
		c := newDevice(t, 2).Context()
		for _, move := range list(parallel.Share, func(c *eager.Context, x *tensor) *tensor {
			return parallel.CopyTo(c, x, "CPU:1")
		}) {
			y := run.of(c, func(c *eager.Context, in []*tensor) *tensor { return move(c, in[0]) },
				parallel.Shard(c, vector(1, 2, 3)))
			expectError(t, y.Err(), eager.ErrPlacement, "parallel")
			if errors.Is(y.Err(), eager.ErrPanic) {
				t.Error(y.Err())
			}
		}
	})
}

func TestAVariableReadOnAnotherContextIsNeverAConstant(t *testing.T) {
	inBothModes(t, func(t *testing.T, run mode) {
		dev, w := newDevice(t, 2), weight(3)
		read := func(c *eager.Context, _ []*tensor) *tensor { return c.Square(c.Read(w)) }
		for name, term := range map[string]func(other *eager.Context) *tensor{
			"read":        func(other *eager.Context) *tensor { return other.Read(w) },
			"op":          func(other *eager.Context) *tensor { return read(other, nil) },
			"transaction": func(other *eager.Context) *tensor { return mode(eagerly).of(other, read) },
			"call":        func(other *eager.Context) *tensor { return mode(traced).of(other, read) },
			"two calls":   func(other *eager.Context) *tensor { return mode(traced).of(other, squared, other.Read(w)) },
			"future": func(*eager.Context) *tensor {
				return first(dev.Start(func(c *eager.Context) ([]*tensor, error) {
					return list(read(c, nil)), nil
				}).Join())
			},
		} {
			loss := func(c *eager.Context) *tensor { return c.Add(term(dev.Context()), c.Read(w)) }
			if err := run.lossAndSlope(dev.Context(), w, loss).Err(); !errors.Is(err, eager.ErrPlacement) {
				t.Errorf("%s: got %v", name, err)
			}
			_, _, err := tape.JVP(dev.Context(), list[tape.Source](w), list(scalar(1)),
				func(c *eager.Context) []*tensor { return list(loss(c)) })
			if !errors.Is(err, eager.ErrPlacement) {
				t.Errorf("%s in forward mode: got %v", name, err)
			}
		}
		// A constant may be asked for, as of a target network.
		expectSlope(t, dev.Context(), run, w, func(c *eager.Context) *tensor {
			return c.Mul(c.StopGradient(read(dev.Context(), nil)), c.Read(w))
		}, 27, 9)
	})
}

func TestWhatIsKeptHoldsNoBorrowedMemory(t *testing.T) {
	c := newDevice(t, 2).Context()
	for name, view := range map[string]unaryFunc{
		"itself": func(_ *eager.Context, x *tensor) *tensor { return x }, "StopGradient": (*eager.Context).StopGradient,
		"Cast":    func(c *eager.Context, x *tensor) *tensor { return c.Cast(x, eager.Float64) },
		"Reshape": func(c *eager.Context, x *tensor) *tensor { return c.Reshape(c.Slice(x, 0, 0, 2), 2, 1) },
		"CopyTo":  func(c *eager.Context, x *tensor) *tensor { return parallel.CopyTo(c, x, "CPU:1") },
		"Shard":   parallel.Shard, "Split": parallel.Split,
	} {
		t.Run(name, func(t *testing.T) {
			memory := []float64{1, 2}
			b, _ := eager.BufferOf(memory)
			lent := func() *tensor { return view(c, eager.Borrow(b)) }
			kept := c.Keep(lent())
			called := mode(traced).of(c, func(_ *eager.Context, in []*tensor) *tensor { return in[0] }, lent())
			made, assigned := eager.NewVariable("made", lent()), eager.NewVariable("assigned", c.Neg(lent()))
			if err := c.Assign(assigned, lent()); err != nil {
				t.Fatal(err)
			}
			clear(memory)
			for _, x := range list(kept, called, c.Read(made), c.Read(assigned)) {
				expect(t, c, x, 1, 2)
			}
		})
	}
}

// Perfetto cannot show events of one track that overlap.
func TestConcurrentContextsHaveTracksOfTheirOwn(t *testing.T) {
	inBothModes(t, func(t *testing.T, run mode) {
		var profile eager.Profile
		var contexts sync.WaitGroup
		dev, x := newDevice(t, 2), noise(1, eager.Float64, 1, 128, 128)
		step := run(func(c *eager.Context, in []*tensor) ([]*tensor, error) {
			return list(c.Sum(c.Tanh(c.MatMul(parallel.Split(c, in[0]), in[0])))), nil
		})
		for _, c := range list(dev.Context(), dev.Context(), eager.NewContext(), eager.NewContext()) {
			eager.WithProfile(&profile)(c)
			contexts.Go(func() {
				for range 20 {
					if _, err := step(c, list(x)); err != nil {
						t.Error(err)
					}
				}
			})
		}
		contexts.Wait()
		var text bytes.Buffer
		var trace struct {
			TraceEvents []struct {
				Ph      string
				Tid     int
				Ts, Dur float64
			}
		}
		if err := errors.Join(profile.WriteTrace(&text), json.Unmarshal(text.Bytes(), &trace)); err != nil {
			t.Fatal(err)
		}
		ends := map[int]float64{}
		for _, e := range trace.TraceEvents {
			if e.Ph == "X" && e.Ts < ends[e.Tid]-0.002 {
				t.Fatalf("on track %d an event starts at %v, and the one before ends at %v", e.Tid, e.Ts, ends[e.Tid])
			}
			ends[e.Tid] = max(ends[e.Tid], e.Ts+e.Dur)
		}
		if len(ends) < 4 {
			t.Errorf("%d tracks for 4 contexts", len(ends))
		}
	})
}
