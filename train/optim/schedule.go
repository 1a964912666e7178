package optim

import (
	"cmp"
	"math"
)

// Schedule changes the learning rate over a run. It is a pure function, so that a
// resumed run needs only the step.
type Schedule interface {
	// Factor returns what the rate is multiplied by for a step, counted from 0, of a
	// run of total steps. The total is 0 if it is not known.
	Factor(step, total int) float64
}

// Warmup raises the rate in equal increments, to the full rate at step Steps-1.
// Then follows, as if the run began after the warm-up; nil keeps the full rate.
type Warmup struct {
	Steps int
	Then  Schedule
}

// Factor implements [Schedule].
func (w Warmup) Factor(step, total int) float64 {
	switch {
	case w.Steps < 0:
		return math.NaN()
	case step < w.Steps:
		return float64(step+1) / float64(w.Steps)
	case w.Then == nil:
		return 1
	}
	return w.Then.Factor(step-w.Steps, max(total-w.Steps, 0))
}

// Cosine lowers the rate along half a cosine to Floor times the rate, and stays there.
type Cosine struct {
	Steps int // 0: the whole run, whose length must then be known
	Floor float64
}

// Factor implements [Schedule].
func (s Cosine) Factor(step, total int) float64 {
	steps := cmp.Or(s.Steps, total)
	if steps < 1 {
		return math.NaN()
	}
	wave := (1 + math.Cos(math.Pi*float64(min(step, steps))/float64(steps))) / 2
	return s.Floor + (1-s.Floor)*wave
}

// Linear lowers the rate in equal decrements, to reach 0 after the run's last step.
type Linear struct {
	Warmup float64 // the share of the run in which the rate first rises, as under [Warmup]
}

// Factor implements [Schedule].
func (s Linear) Factor(step, total int) float64 {
	rise := int(s.Warmup * float64(total))
	switch {
	case total < 1 || !(s.Warmup >= 0 && s.Warmup < 1):
		return math.NaN()
	case step < rise:
		return Warmup{Steps: rise}.Factor(step, total)
	}
	return float64(max(total-step, 0)) / float64(total-rise)
}

// StepDecay multiplies the rate by Gamma after each Every steps.
type StepDecay struct {
	Every int
	Gamma float64 // 0: 0.1
}

// Factor implements [Schedule].
func (s StepDecay) Factor(step, _ int) float64 {
	if s.Every < 1 {
		return math.NaN()
	}
	return math.Pow(cmp.Or(s.Gamma, 0.1), float64(step/s.Every))
}

// ScheduleFunc makes a [Schedule] of a function.
type ScheduleFunc func(step, total int) float64

// Factor implements [Schedule].
func (f ScheduleFunc) Factor(step, total int) float64 {
	if f == nil {
		return math.NaN()
	}
	return f(step, total)
}
