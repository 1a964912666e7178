package train

import "github.com/pdev/pdev/eager"

type body = func(c *eager.Context, in []*eager.Tensor) ([]*eager.Tensor, error)

// program is work that runs traced or op by op, as one transaction either way.
type program struct {
	body     body
	function *eager.Function
}

func newProgram(name string, b body) *program {
	return &program{body: b, function: eager.NewFunction(name, b)}
}

func (t *Trainer) run(p *program, in []*eager.Tensor) ([]*eager.Tensor, error) {
	if t.cfg.Eager {
		return runEagerly(t.c, p.body, in)
	}
	return t.c.Call(p.function, in...)
}

func runEagerly(c *eager.Context, b body, in []*eager.Tensor) (out []*eager.Tensor, err error) {
	err = c.Scope(func() error {
		return c.Transaction(func() (err error) {
			if err := firstError(in); err != nil {
				return err
			}
			if out, err = b(c, in); err != nil {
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
