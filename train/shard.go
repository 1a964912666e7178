package train

import (
	"cmp"
	"fmt"
	"runtime/debug"
	"slices"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/runtime/layout"
	"github.com/pdev/pdev/internal/runtime/placement"
	"github.com/pdev/pdev/parallel"
	"github.com/pdev/pdev/train/optim"
)

// Sharding says what the tasks of a cluster divide among them. It changes their memory and their
// traffic, and results only by rounding. A checkpoint resumes under any. One task has nothing to divide.
type Sharding int

const (
	// ShardState has each task update its own rows of each weight, and keep only their moments and averages.
	ShardState Sharding = iota
	// ShardWeights divides the trained weights too. A compiled step gathers each just before its use, and
	// then drops it. They stay divided afterwards; see [eager.Variable.Divide].
	ShardWeights
	// ShardNone has every task keep and update everything.
	ShardNone
)

// String returns "state", "weights" or "none".
func (s Sharding) String() string {
	if s < ShardState || s > ShardNone {
		return fmt.Sprintf("Sharding(%d)", int(s))
	}
	return [...]string{"state", "weights", "none"}[s]
}

// leastDivided is the number of elements from which a weight repays the latency of two collectives.
const leastDivided = 32 << 10

// divides reports whether the tasks should share the work on a variable. All give the same answer.
func (t *Trainer) divides(v *eager.Variable) bool {
	shape := v.Shape()
	if t.cluster == nil || t.cfg.Shard == ShardNone || (eager.Spec{Shape: shape}).Size() < leastDivided {
		return false
	}
	now := eager.NewSnapshot(v)
	defer now.Close()
	return shape[0] >= t.cluster.Tasks() && layout.ValueOf(now.Local(v)).Plain()
}

// divideWeights leaves each task its rows of these weights, if that was asked for.
func (t *Trainer) divideWeights(vars []*eager.Variable) error {
	const worthReturning = 4 << 20 // elements
	dropped := 0
	for _, v := range vars {
		if t.cfg.Shard != ShardWeights || !t.divides(v) {
			continue
		}
		if !v.Divided() {
			dropped += eager.Spec{Shape: v.Shape()}.Size()
		}
		if err := v.Divide(t.cluster); err != nil {
			return err
		}
	}
	if dropped >= worthReturning { // the gaps that they leave are too narrow for a step's arena
		debug.FreeOSMemory()
	}
	return nil
}

// optimize adds a variable to the optimizer, and reports whether its update is divided.
func (t *Trainer) optimize(v *eager.Variable, algorithm optim.Algorithm) (divided bool, err error) {
	if !t.divides(v) {
		return false, t.optimizer.Add(t.c, algorithm, []*eager.Variable{v})
	}
	why, err := t.optimizer.AddDivided(t.c, algorithm, v)
	if why != "" && t.cfg.Logger != nil && !t.toldOfWhole {
		t.toldOfWhole = true
		t.cfg.Logger.Warn(fmt.Sprintf("the optimizer %v cannot be divided over the tasks, because %s; "+
			"every task keeps all of its state", algorithm, why))
	}
	return why == "", err
}

// copyOf returns a variable with the present value of v.
func (t *Trainer) copyOf(name string, v *eager.Variable, divided bool) *eager.Variable {
	if divided {
		return eager.NewDividedVariable(t.c, name, t.c.ReadSplit(v))
	}
	return eager.NewVariable(name, t.c.Read(v))
}

// read returns the member's weight, or its average, in the form in which it is updated.
func (m member) read(c *eager.Context, v *eager.Variable) *eager.Tensor {
	if m.divided {
		return c.ReadSplit(v)
	}
	return c.Read(v)
}

// scatter leaves each task its own rows of the gradients whose update is divided.
// A plan then never sends it the others.
func (t *Trainer) scatter(c *eager.Context, grads []*eager.Tensor) []*eager.Tensor {
	members := t.byVariable()
	for i, grad := range grads {
		if grad != nil && members[t.vars[i]].divided {
			grads[i] = parallel.SplitByTask(c, grad)
		}
	}
	return grads
}

// keepTablesWhole undoes the division of the embeddings of which a batch only looks up a few rows. Tasks
// exchange the gradients of just those, where a divided update would send the whole table twice.
func (t *Trainer) keepTablesWhole(in []*eager.Tensor) error {
	divided := func(m member) bool { return m.divided }
	if t.sawTables || t.cfg.Shard != ShardState || t.cfg.Eager || !slices.ContainsFunc(t.members, divided) {
		return nil
	}
	lookups, dense := map[*eager.Variable]int{}, map[*eager.Variable]bool{}
	err := placement.Inspect(t.c, in, func(in []*eager.Tensor) error {
		_, err := t.lossBody(t.c, in)
		return err
	}, func(o eager.Op, in, out []*eager.Tensor, from []*eager.Variable) {
		for i, v := range from {
			switch {
			case v == nil:
			case i == 0 && o.Name() == "Gather" && len(v.Shape()) > 0 &&
				slices.Equal(out[0].Shape(), slices.Concat(in[1].Shape(), v.Shape()[1:])):
				lookups[v] += eager.Spec{Shape: in[1].Shape()}.Size()
			default:
				dense[v] = true
			}
		}
	})
	if err != nil {
		return nil //nolint:nilerr // the step reports it
	}
	for i := range t.members {
		m := &t.members[i]
		if v := m.variable; !m.divided || dense[v] || lookups[v] == 0 || 2*lookups[v] > v.Shape()[0] {
			continue
		}
		if m.average != nil {
			whole := t.copyOf(m.average.Name(), m.average, false)
			if err := whole.Err(); err != nil {
				return err
			}
			m.average = whole
		}
		if err := t.optimizer.Undivide(m.variable); err != nil {
			return err
		}
		m.divided = false
		t.newPrograms()
	}
	t.sawTables = true
	return nil
}

// move is an assignment of one variable's value to another. If one of them is the trainer's and is divided,
// all tasks make it together.
type move struct {
	to, from *eager.Variable
	divided  bool
}

// move makes assignments that all read the values from before. Nothing cancels it. Whole variables share their
// memory, and change in one transaction, so that another goroutine never sees half of that.
func (t *Trainer) move(moves []move) error {
	assign := func(c *eager.Context, divided bool) (err error) {
		values := make([]*eager.Tensor, len(moves))
		for i, m := range moves {
			if m.divided == divided {
				values[i] = member{divided: divided}.read(c, m.from)
			}
		}
		for i, m := range moves {
			if m.divided == divided {
				err = cmp.Or(err, c.Assign(m.to, values[i]))
			}
		}
		return err
	}
	if slices.ContainsFunc(moves, func(m move) bool { return m.divided }) {
		f := t.newFunction("move", func(c *eager.Context, _ []*eager.Tensor) ([]*eager.Tensor, error) {
			return nil, assign(c, true)
		})
		if _, err := t.dev.Context().Call(f); err != nil {
			return err
		}
	}
	c := eager.NewContext()
	return c.Transaction(func() error { return assign(c, false) })
}
