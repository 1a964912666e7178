package optim

import (
	"cmp"
	"fmt"

	"github.com/pdev/pdev/eager"
)

const defaultAdaptiveRate = 0.01

// RMSprop divides the gradient by the root of a moving average of its square.
type RMSprop struct {
	Rate        float64 // 0: 0.01
	Alpha       float64 // the average's decay; 0: 0.99
	Eps         float64 // 0: 1e-8
	Momentum    float64
	Centered    bool    // divide by the gradient's standard deviation instead
	WeightDecay float64 // times the weight is added to the gradient
}

func (p RMSprop) withDefaults() RMSprop {
	p.Rate, p.Alpha, p.Eps = cmp.Or(p.Rate, defaultAdaptiveRate), cmp.Or(p.Alpha, 0.99), cmp.Or(p.Eps, 1e-8)
	return p
}

// String implements [Algorithm].
func (p RMSprop) String() string {
	p = p.withDefaults()
	return fmt.Sprintf("rmsprop(rate %v, alpha %v, eps %v, momentum %v, centered %v, weight decay %v)",
		p.Rate, p.Alpha, p.Eps, p.Momentum, p.Centered, p.WeightDecay)
}

func (p RMSprop) rule() (rule, error) {
	p = p.withDefaults()
	if !(p.Alpha > 0 && p.Alpha < 1) {
		return rule{}, fmt.Errorf("optim: %w: alpha lies between 0 and 1, and %v does not", eager.ErrValue, p.Alpha)
	}
	r := rule{rate: p.Rate, moments: []string{"square_avg"}, update: p.update}
	if p.Centered {
		r.moments = append(r.moments, "grad_avg")
	}
	if p.Momentum != 0 {
		r.moments = append(r.moments, momentum)
	}
	return r, cmp.Or(check("learning rate", p.Rate), check("eps", p.Eps), check("momentum", p.Momentum),
		check("weight decay", p.WeightDecay))
}

func (p RMSprop) update(
	c *eager.Context, w, grad, rate, _ *eager.Tensor, moments byName,
) *eager.Tensor {
	average := func(name string, x *eager.Tensor) *eager.Tensor {
		moments[name] = c.Add(c.Scale(moments[name], p.Alpha), c.Scale(x, 1-p.Alpha))
		return moments[name]
	}
	grad = decayed(c, w, grad, p.WeightDecay)
	variance := average("square_avg", c.Square(grad))
	if p.Centered { // rounding can take the difference below 0
		variance = c.Relu(c.Sub(variance, c.Square(average("grad_avg", grad))))
	}
	grad = c.Div(grad, c.AddScalar(c.Sqrt(variance), p.Eps))
	w, velocity := c.SGDStep(w, moments[momentum], grad, rate, eager.SGDOptions{Momentum: p.Momentum})
	if p.Momentum != 0 {
		moments[momentum] = velocity
	}
	return w
}

// decayed adds an L2 penalty's gradient.
func decayed(c *eager.Context, w, grad *eager.Tensor, decay float64) *eager.Tensor {
	if decay == 0 {
		return grad
	}
	return c.Add(grad, c.Scale(w, decay))
}

// Adagrad divides the gradient by the root of the sum of its squares so far. Without weight
// decay it changes only those rows of an embedding that a batch uses.
type Adagrad struct {
	Rate        float64 // 0: 0.01
	RateDecay   float64 // divides the rate of step s, from 0, by 1 + s·RateDecay
	InitialSum  float64 // of the squares
	Eps         float64 // 0: 1e-10
	WeightDecay float64 // times the weight is added to the gradient
}

func (a Adagrad) withDefaults() Adagrad {
	a.Rate, a.Eps = cmp.Or(a.Rate, defaultAdaptiveRate), cmp.Or(a.Eps, 1e-10)
	return a
}

// String implements [Algorithm].
func (a Adagrad) String() string {
	a = a.withDefaults()
	return fmt.Sprintf("adagrad(rate %v, rate decay %v, initial sum %v, eps %v, weight decay %v)",
		a.Rate, a.RateDecay, a.InitialSum, a.Eps, a.WeightDecay)
}

func (a Adagrad) rule() (rule, error) {
	a = a.withDefaults()
	r := rule{rate: a.Rate, counted: a.RateDecay != 0, moments: []string{"sum"}}
	if a.InitialSum != 0 {
		r.start = func(c *eager.Context, w *eager.Tensor) byName {
			return byName{"sum": c.AddScalar(c.ZerosLike(w), a.InitialSum)}
		}
	}
	r.update = func(c *eager.Context, w, grad, rate, step *eager.Tensor, moments byName) *eager.Tensor {
		if a.RateDecay != 0 {
			rate = c.Div(rate, c.AddScalar(c.Scale(c.AddScalar(c.Cast(step, eager.Float64), -1), a.RateDecay), 1))
		}
		w, moments["sum"] = c.AdagradStep(w, moments["sum"], decayed(c, w, grad, a.WeightDecay), rate, a.Eps)
		return w
	}
	return r, cmp.Or(check("learning rate", a.Rate), check("rate's decay", a.RateDecay),
		check("initial sum", a.InitialSum),
		check("eps", a.Eps), check("weight decay", a.WeightDecay))
}
