package acceptance

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"runtime"
	"slices"
	"sync"
	"testing"
	"testing/fstest"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/tape"
	"github.com/pdev/pdev/train"
	"github.com/pdev/pdev/train/checkpoint"
	"github.com/pdev/pdev/train/data"
	"github.com/pdev/pdev/train/nn"
	"github.com/pdev/pdev/train/onnx"
	"github.com/pdev/pdev/train/optim"
)

// twins is a model whose parameters start equal and get equal gradients, so they differ only
// if they are of different steps. Its output is a row with each of them.
type twins struct{ Weights []*nn.Parameter }

func newTwins() *twins {
	m := new(twins)
	for range 24 {
		m.Weights = append(m.Weights, nn.NewParameter("w", eager.FromSlice([]float32{0}, 1, 1)))
	}
	return m
}

func (m *twins) Forward(p *nn.Pass, x *tensor) *tensor {
	var all []*tensor
	for _, w := range m.Weights {
		all = append(all, p.Mul(x, w.Value(p)))
		runtime.Gosched() // so that a step comes between, even on one core
	}
	return p.Concat(1, all...)
}

func one() *tensor { return eager.FromSlice([]float32{1}, 1, 1) }

// stored is a checkpoint.Store in memory.
type stored struct{ bytes.Buffer }

func (s *stored) Replace(write func(io.Writer) error) error { return write(&s.Buffer) }
func (s *stored) Open() (io.ReadCloser, error)              { return io.NopCloser(&s.Buffer), nil }

func runONNX(file *bytes.Buffer) *tensor {
	model, err := onnx.LoadFS(fstest.MapFS{"m": {Data: file.Bytes()}}, "m")
	if err != nil {
		return eager.Fail(err)
	}
	return model.Forward(nn.Evaluation(eager.NewContext()), one())
}

// readersOf returns each way to read a model's variables. Each gives them as one tensor.
func readersOf(m nn.Module) map[string]func(c *eager.Context) *tensor {
	forward := func(c *eager.Context, in []*tensor) *tensor { return m.Forward(nn.Evaluation(c), in[0]) }
	function := eager.NewFunction("model", func(c *eager.Context, in []*tensor) ([]*tensor, error) {
		return list(forward(c, in)), nil
	})
	predict := func(eagerly bool) func(*eager.Context) *tensor {
		return func(c *eager.Context) (outputs *tensor) {
			trainer, err := train.New(nil, m, train.Config{Eager: eagerly})
			rows, _ := data.FromTensors(one(), one())
			err = errors.Join(err, trainer.Predict(context.Background(), rows, 1, func(_ int, y *tensor) error {
				outputs = c.Neg(y)
				return nil
			}))
			return first(list(outputs), err)
		}
	}
	return map[string]func(c *eager.Context) *tensor{
		"Transaction":     func(c *eager.Context) *tensor { return mode(eagerly).of(c, forward, one()) },
		"Call":            func(c *eager.Context) *tensor { return first(c.Call(function, one())) },
		"Predict":         predict(false),
		"Predict eagerly": predict(true),
		"Gradient": func(c *eager.Context) *tensor {
			vars, _ := nn.Trainable(m)
			_, grads, err := tape.Gradient(c, vars, func(c *eager.Context) *tensor {
				return c.Sum(c.Square(forward(c, list(one()))))
			})
			return first(list(c.Concat(0, grads...)), err)
		},
		"JVP": func(c *eager.Context) *tensor {
			x := one()
			_, slopes, err := tape.JVP(c, list[tape.Source](x), list(one()), func(c *eager.Context) []*tensor {
				return list(forward(c, list(x)))
			})
			return first(slopes, err)
		},
		"Partial": func(c *eager.Context) *tensor {
			run, err := c.Partial(function, one())
			err = errors.Join(err, run.Feed(0, one()))
			if err != nil {
				return eager.Fail(err)
			}
			return first(run.Finish())
		},
		"Function.Save": func(c *eager.Context) *tensor {
			var file bytes.Buffer
			err := function.Save(&file, one())
			loaded, _, failure := eager.LoadFunction(&file)
			err = errors.Join(err, failure)
			if err != nil {
				return eager.Fail(err)
			}
			return first(c.Call(loaded, one()))
		},
		"SaveModel": func(c *eager.Context) *tensor {
			store, loaded := new(stored), newTwins()
			err := checkpoint.SaveModel(store, m, checkpoint.About{})
			file, failure := checkpoint.Open(store)
			err = errors.Join(err, failure, file.LoadModel(loaded))
			return first(list(loaded.Forward(nn.Evaluation(c), one())), err)
		},
		"ExportModel": func(*eager.Context) *tensor {
			var file bytes.Buffer
			if err := onnx.ExportModel(&file, m, onnx.ExportOptions{}, one()); err != nil {
				return eager.Fail(err)
			}
			return runONNX(&file)
		},
	}
}

// whileTraining reads until it has seen many steps go by, and demands one step each time.
func whileTraining(t *testing.T, m nn.Module, eagerly bool, read func(c *eager.Context) *tensor) {
	trainer, err := train.New(nil, m, train.Config{Eager: eagerly, Optimizer: optim.SGD{Rate: 1},
		Objective: func(p *nn.Pass, in []*tensor) *tensor { return p.Sum(m.Forward(p, in[0])) }})
	if err != nil {
		t.Fatal(err)
	}
	ctx, stop := context.WithCancel(t.Context())
	var training sync.WaitGroup
	defer training.Wait()
	defer stop()
	training.Go(func() {
		defer stop()
		for ; ctx.Err() == nil; runtime.Gosched() {
			if _, err := trainer.Step(one()); err != nil {
				t.Error(err)
				return
			}
		}
	})
	for seen := map[float64]bool{}; len(seen) < 30 && ctx.Err() == nil; runtime.Gosched() {
		c := eager.NewContext()
		values, err := floats(c, read(c))
		if err == nil && slices.Min(values) != slices.Max(values) {
			err = fmt.Errorf("the variables are of several steps: %v", values)
		}
		if err != nil {
			t.Fatal(err)
		}
		seen[values[0]] = true
	}
}

func TestEveryReaderSeesOneStepWhileAnotherGoroutineTrains(t *testing.T) {
	for mode, eagerly := range map[string]bool{"eager": true, "traced": false} {
		for name := range readersOf(nil) {
			t.Run(mode+"/"+name, func(t *testing.T) {
				m := newTwins()
				whileTraining(t, m, eagerly, readersOf(m)[name])
			})
		}
		t.Run(mode+"/an ONNX model's Save", func(t *testing.T) {
			var file bytes.Buffer
			err := onnx.ExportModel(&file, newTwins(), onnx.ExportOptions{}, one())
			m, failure := onnx.LoadFS(fstest.MapFS{"m": {Data: file.Bytes()}}, "m",
				onnx.WithParameters(func(string, bool) bool { return true }))
			err = errors.Join(err, failure)
			if err != nil {
				t.Fatal(err)
			}
			whileTraining(t, m, eagerly, func(*eager.Context) *tensor {
				file.Reset()
				if m.Save(&file) != nil {
					return nil
				}
				return runONNX(&file)
			})
		})
	}
}
