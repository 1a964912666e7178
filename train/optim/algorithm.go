package optim

import (
	"cmp"
	"errors"
	"fmt"
	"math"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/iface"
)

// Algorithm is [SGD], [Adam], [AdamW], [LazyAdam], [RMSprop], [Adagrad], or [Custom] for
// one of your own. Its String gives every setting, with the defaults filled in.
type Algorithm interface {
	fmt.Stringer
	rule() (rule, error)
}

// rule is an algorithm with checked settings.
type rule struct {
	rate    float64
	moments []string // their names in PyTorch
	counted bool     // update needs the step count
	// start, if set, returns the first moments by name, in place of zeros for those above.
	start func(c *eager.Context, w *eager.Tensor) map[string]*eager.Tensor
	// update returns the new weights, and replaces the moments. The rate is a float64.
	update func(c *eager.Context, w, grad, rate, step *eager.Tensor, moments byName) *eager.Tensor
}

// byName holds one parameter's moments.
type byName = map[string]*eager.Tensor

const defaultRate = 1e-3

// The moments have PyTorch's names.
const (
	momentum    = "momentum_buffer"
	mean        = "exp_avg"
	meanSquared = "exp_avg_sq"
)

// SGD is stochastic gradient descent.
type SGD struct {
	Rate        float64 // 0: 0.001
	Momentum    float64
	Nesterov    bool    // needs momentum
	WeightDecay float64 // times the weight is added to the gradient
}

// String implements [Algorithm].
func (s SGD) String() string {
	return fmt.Sprintf("sgd(rate %v, momentum %v, nesterov %v, weight decay %v)",
		cmp.Or(s.Rate, defaultRate), s.Momentum, s.Nesterov, s.WeightDecay)
}

func (s SGD) rule() (rule, error) {
	r := rule{rate: cmp.Or(s.Rate, defaultRate)}
	options := eager.SGDOptions{Momentum: s.Momentum, Nesterov: s.Nesterov, WeightDecay: s.WeightDecay}
	r.update = func(c *eager.Context, w, grad, rate, _ *eager.Tensor, moments byName) *eager.Tensor {
		if len(moments) == 0 {
			w, _ = c.SGDStep(w, nil, grad, rate, options)
		} else {
			w, moments[momentum] = c.SGDStep(w, moments[momentum], grad, rate, options)
		}
		return w
	}
	if s.Momentum != 0 {
		r.moments = []string{momentum}
	} else if s.Nesterov {
		return r, fmt.Errorf("optim: %w: Nesterov needs a momentum", eager.ErrValue)
	}
	return r, cmp.Or(check("learning rate", s.Rate), check("momentum", s.Momentum),
		check("weight decay", s.WeightDecay))
}

// Adam is Kingma and Ba's algorithm.
type Adam struct {
	Rate        float64    // 0: 0.001
	Betas       [2]float64 // both 0: 0.9 and 0.999
	Eps         float64    // 0: 1e-8
	WeightDecay float64    // times the weight is added to the gradient
}

// AdamW is [Adam] whose WeightDecay, times the rate, shrinks the weights directly.
// It has no default, where PyTorch's is 0.01.
type AdamW Adam

// String implements [Algorithm].
func (a Adam) String() string { return "adam" + a.settings() }

// String implements [Algorithm].
func (a AdamW) String() string { return "adamw" + Adam(a).settings() }

func (a Adam) rule() (rule, error)  { return a.ruleWith(false) }
func (a AdamW) rule() (rule, error) { return Adam(a).ruleWith(true) }

func (a Adam) withDefaults() Adam {
	return Adam{
		cmp.Or(a.Rate, defaultRate), cmp.Or(a.Betas, [2]float64{0.9, 0.999}), cmp.Or(a.Eps, 1e-8), a.WeightDecay,
	}
}

func (a Adam) settings() string {
	a = a.withDefaults()
	return fmt.Sprintf("(rate %v, betas %v, eps %v, weight decay %v)", a.Rate, a.Betas, a.Eps, a.WeightDecay)
}

func (a Adam) ruleWith(decoupled bool) (rule, error) {
	a = a.withDefaults()
	for _, beta := range a.Betas {
		if !(beta >= 0 && beta < 1) {
			return rule{}, fmt.Errorf("optim: %w: a beta is at least 0 and less than 1, not %v", eager.ErrValue, beta)
		}
	}
	options := eager.AdamOptions{
		Beta1: a.Betas[0], Beta2: a.Betas[1], Eps: a.Eps, WeightDecay: a.WeightDecay, Decoupled: decoupled,
	}
	r := rule{rate: a.Rate, moments: []string{mean, meanSquared}, counted: true}
	r.update = func(c *eager.Context, w, grad, rate, step *eager.Tensor, moments byName) *eager.Tensor {
		w, moments[mean], moments[meanSquared] = c.AdamStep(w, moments[mean], moments[meanSquared],
			grad, rate, step, options)
		return w
	}
	return r, cmp.Or(check("learning rate", a.Rate), check("eps", a.Eps), check("weight decay", a.WeightDecay))
}

// LazyAdam is PyTorch's SparseAdam: [Adam] for embeddings, in which a row that a batch does
// not use, and whose gradient is therefore all zero, keeps its weights and moments.
type LazyAdam struct {
	Rate  float64    // 0: 0.001
	Betas [2]float64 // both 0: 0.9 and 0.999
	Eps   float64    // 0: 1e-8
}

func (l LazyAdam) adam() Adam { return Adam{Rate: l.Rate, Betas: l.Betas, Eps: l.Eps}.withDefaults() }

// String implements [Algorithm].
func (l LazyAdam) String() string { return "lazy-adam" + l.adam().settings() }

func (l LazyAdam) rule() (rule, error) {
	a := l.adam()
	options := eager.AdamOptions{Beta1: a.Betas[0], Beta2: a.Betas[1], Eps: a.Eps}
	r, err := a.rule()
	r.update = func(c *eager.Context, w, grad, rate, step *eager.Tensor, moments byName) *eager.Tensor {
		w, moments[mean], moments[meanSquared] = c.LazyAdamStep(w, moments[mean],
			moments[meanSquared], grad, rate, step, options)
		return w
	}
	return r, err
}

func ruleOf(a Algorithm) (rule, error) {
	if iface.IsNil(a) {
		return rule{}, errors.New("optim: the algorithm is nil")
	}
	return a.rule()
}

// check reports a setting that is negative or not finite.
func check(name string, v float64) error {
	if v >= 0 && !math.IsInf(v, 1) {
		return nil
	}
	return fmt.Errorf("optim: %w: the %s must be finite and not negative, not %v", eager.ErrValue, name, v)
}
