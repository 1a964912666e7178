package optim_test

import (
	"encoding/json"
	"os"
	"slices"
	"testing"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/testing/expect"
	"github.com/pdev/pdev/train/optim"
)

// adagrad is the plainest Adagrad, as a rule of one's own.
type adagrad struct{ Eps float64 }

func (adagrad) Start(c *eager.Context, w *eager.Tensor) map[string]*eager.Tensor {
	return map[string]*eager.Tensor{"sum": c.ZerosLike(w)}
}

func (a adagrad) Update(c *eager.Context, u optim.Update) *eager.Tensor {
	u.State["sum"] = c.Add(u.State["sum"], c.Square(u.Gradient))
	return c.Sub(u.Weight, c.Mul(u.Rate, c.Div(u.Gradient, c.AddScalar(c.Sqrt(u.State["sum"]), a.Eps))))
}

// All algorithms run as the groups of one optimizer. The table is repeated, so that the cores share its rows.
func TestStepsArePyTorchs(t *testing.T) {
	var reference struct {
		First     []float64
		Gradients [][]float64
		Weights   map[string][][]float64
	}
	expect.Must(0, json.Unmarshal(expect.Must(os.ReadFile("testdata/steps.json")), &reference))
	cases := []struct {
		name      string
		algorithm optim.Algorithm
	}{
		{"rmsprop", optim.RMSprop{}},
		{"rmsprop with options", optim.RMSprop{Rate: 0.05, Alpha: 0.8, Eps: 1e-3, Momentum: 0.6,
			Centered: true, WeightDecay: 0.1}},
		{"adagrad", optim.Adagrad{}},
		{"adagrad", optim.Custom{Rule: adagrad{1e-10}, Rate: 0.01}},
		{"adagrad with options", optim.Adagrad{Rate: 0.3, RateDecay: 0.2, InitialSum: 0.5,
			Eps: 1e-3, WeightDecay: 0.1}},
		{"lazy adam", optim.LazyAdam{}},
		{"lazy adam with options", optim.LazyAdam{Rate: 0.1, Betas: [2]float64{0.7, 0.9}, Eps: 1e-2}},
	}
	const copies = 501
	expect.BothModes(t, func(t *testing.T, eagerly bool) {
		for dtype, tolerance := range map[eager.DType]float64{eager.Float32: 2e-6, eager.Float64: 1e-12} {
			c, _ := stepper(t, eagerly)
			table := func(values []float64) *eager.Tensor {
				return c.Cast(eager.FromSlice(slices.Repeat(values, copies), 5*copies, 3), dtype)
			}
			opt := expect.Must(optim.New(c, optim.SGD{Rate: 0.25}, nil))
			var vars []*eager.Variable
			for i, k := range cases {
				vars = append(vars, eager.NewVariable(k.name, table(reference.First)))
				expect.Must(0, opt.Add(c, k.algorithm, vars[i:]))
			}
			step := expect.Prepare(eagerly, func(c *eager.Context, in []*eager.Tensor) ([]*eager.Tensor, error) {
				return nil, opt.Step(c, slices.Repeat(in, len(vars)))
			})
			for s, gradient := range reference.Gradients {
				expect.Must(step(c, table(gradient)))
				for i, k := range cases {
					got := expect.Must(eager.ToSlice[float64](c.Cast(c.Read(vars[i]), eager.Float64)))
					expect.Near(t, k.algorithm.String(), got,
						slices.Repeat(reference.Weights[k.name][s], copies), tolerance)
				}
			}
		}
	})
}

// ruleFunc is a rule whose state is one scalar.
type ruleFunc func(c *eager.Context, u optim.Update) *eager.Tensor

func (ruleFunc) Start(*eager.Context, *eager.Tensor) map[string]*eager.Tensor {
	return map[string]*eager.Tensor{"last": eager.Scalar[int64](0)}
}

func (f ruleFunc) Update(c *eager.Context, u optim.Update) *eager.Tensor { return f(c, u) }

func TestARuleSeesItsStepAndItsMistakesChangeNothing(t *testing.T) {
	expect.BothModes(t, func(t *testing.T, eagerly bool) {
		for want, rule := range map[string]ruleFunc{
			"": func(c *eager.Context, u optim.Update) *eager.Tensor {
				u.State["last"] = u.Step
				return u.Weight
			},
			"tensor is nil": func(*eager.Context, optim.Update) *eager.Tensor { return nil },
			`"lats"`: func(c *eager.Context, u optim.Update) *eager.Tensor {
				u.State["lats"] = u.Step
				return c.Neg(u.Weight)
			},
			`"0.last"`: func(c *eager.Context, u optim.Update) *eager.Tensor {
				u.State["last"] = u.Weight
				return c.Neg(u.Weight)
			},
		} {
			c, w := eager.NewContext(), eager.NewVariable("w", eager.Scalar(1.0))
			opt := expect.Must(optim.New(c, optim.Custom{Rule: rule}, []*eager.Variable{w}))
			step := expect.Prepare(eagerly, func(c *eager.Context, in []*eager.Tensor) ([]*eager.Tensor, error) {
				return nil, opt.Step(c, in)
			})
			if _, err := step(c, eager.Scalar(1.0)); want != "" {
				expect.Error(t, err, want)
			} else {
				expect.Must(step(c, eager.Scalar(1.0)))
				wantNear(t, c.Cast(c.Read(opt.State()["0.last"]), eager.Float64), 2)
			}
			wantNear(t, c.Read(w), 1)
		}
	})
}

func TestBadAdaptiveSettingsAreRefused(t *testing.T) {
	for want, a := range map[string]optim.Algorithm{
		"alpha": optim.RMSprop{Alpha: 1}, "momentum": optim.RMSprop{Momentum: -1},
		"initial sum": optim.Adagrad{InitialSum: -1},
		"beta":        optim.LazyAdam{Betas: [2]float64{1, 0}}, "no Rule": optim.Custom{},
		"rate": optim.Custom{Rule: adagrad{}, Rate: -1},
	} {
		_, err := optim.New(eager.NewContext(), a, nil)
		expect.ErrorIs(t, err, eager.ErrValue, want)
	}
}
