package train

import (
	"cmp"
	"errors"

	"go.uber.org/zap"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/message"
	"github.com/pdev/pdev/internal/runtime/placement"
)

type body = func(c *eager.Context, in []*eager.Tensor) ([]*eager.Tensor, error)

// program is work that runs traced or op by op, as one transaction either way.
type program struct {
	body     body
	function *eager.Function
	// userPart is the part of the body that runs the user's Go code, or nil if there is none.
	userPart body
}

func (t *Trainer) newProgram(name string, b, userPart body) *program {
	if !t.watch.userCode {
		userPart = nil
	}
	return &program{body: b, function: t.newFunction(name, b), userPart: userPart}
}

// newFunction returns a function that uses the memory of the trainer's others, since they take turns.
func (t *Trainer) newFunction(name string, b body) *eager.Function {
	f := eager.NewFunction(name, b)
	f.ShareMemory(t.memory)
	return f
}

// newPrograms drops all traces, which hold only for the model and the Go values that they were made with.
func (t *Trainer) newPrograms() {
	t.update = t.newProgram("train", t.updateBody, t.lossBody)
	if t.hasRule() {
		t.update.userPart = t.updateBody
	}
	t.score = t.newProgram("evaluate", t.scoreBody, t.scoreBody)
	t.predict = t.newProgram("predict", t.predictBody, t.predictBody)
	t.trainWeights, t.evalWeights = t.newWeigher(true), t.newWeigher(false)
	t.norms.program = nil
	t.separability.steps, t.separability.next = 0, 0
}

var errOutdated error = message.Kind("train: the model or the loss has changed since it was traced")

// isOutdated reports whether the user's code has changed since it was traced. Then run has dropped
// the traces, and its caller starts again, with afresh.
func isOutdated(err error) bool {
	return (errors.Is(err, errOutdated) || errors.Is(err, errUnweighed)) && !errors.Is(err, errInterrupted)
}

func (t *Trainer) run(p *program, in []*eager.Tensor) (_ []*eager.Tensor, err error) {
	defer func() {
		if isOutdated(err) {
			t.newPrograms()
		}
	}()
	if !t.cfg.Eager && p.userPart != nil {
		outdated, err := t.c.Outdated(p.function, p.userPart, in...)
		if errors.Is(err, eager.ErrImpure) {
			err = t.stopTracing(err)
		} else if err != nil {
			err = t.made.Explain(err, "in the model or loss given at")
		}
		if err == nil && outdated {
			err = errOutdated
		}
		if err != nil {
			return nil, t.together(err) // in place of the call, so that all tasks start again, or none
		}
	}
	for t.cfg.Eager {
		if out, err := runEagerly(t.c, p.body, in); !errors.Is(err, eager.ErrConflict) {
			return out, err
		}
	}
	return t.c.Call(p.function, in...)
}

// stopTracing makes the trainer run op by op from now on, since the user's code is impure.
// In a cluster that is an error, because each task would compute something else.
func (t *Trainer) stopTracing(cause error) error {
	cause = t.made.Explain(cause, "in the model or loss given at")
	if t.cluster != nil {
		return cause
	}
	t.cfg.Eager = true
	t.newPrograms()
	if t.cfg.Logger != nil {
		t.cfg.Logger.Warn("the trainer now runs op by op, which is slower", zap.Error(cause))
	}
	return nil
}

// afresh calls f, and again if it has found a trace outdated. Code that outdates a new trace too is impure.
func afresh[T any](t *Trainer, f func() (T, error)) (T, error) {
	result, err := f()
	if isOutdated(err) {
		result, err = f()
	}
	if !isOutdated(err) || t.cfg.Eager {
		return result, err
	}
	if err := t.stopTracing(eager.ErrImpure); err != nil {
		return result, err
	}
	return afresh(t, f)
}

// runOnce is run for a body that is seldom needed, and whose plan is not worth keeping.
func (t *Trainer) runOnce(b body, in []*eager.Tensor) ([]*eager.Tensor, error) {
	defer placement.Once(t.c)()
	return t.run(t.newProgram("train", b, nil), in)
}

var errUndo = errors.New("undo the assignments")

// undone runs f, and drops what it has assigned or would print.
func undone(c *eager.Context, f func() error) error {
	err := c.Transaction(func() (err error) {
		c.Quietly(func() { err = f() })
		return cmp.Or(err, errUndo)
	})
	if errors.Is(err, errUndo) {
		return nil
	}
	return err
}

func runEagerly(c *eager.Context, b body, in []*eager.Tensor) (out []*eager.Tensor, err error) {
	err = c.Scope(func() error {
		return c.Transaction(func() (err error) {
			if err := firstError(in); err != nil {
				return err
			}
			out, err = b(c, in)
			if err != nil {
				return err
			}
			for _, result := range out {
				c.Keep(result)
			}
			return firstError(out)
		})
	})
	return out, err
}

// scope frees what f makes for piece k and does not keep. A plan does that by itself,
// and the last piece leaves it to the step's scope, which saves the memory for the next.
func (t *Trainer) scope(c *eager.Context, k int, f func() error) error {
	if t.cfg.Eager && k < len(t.pieces)-1 {
		return c.Scope(f)
	}
	return f()
}

func firstError(tensors []*eager.Tensor) error {
	for _, x := range tensors {
		if err := x.Err(); err != nil {
			return err
		}
	}
	return nil
}
