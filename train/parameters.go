package train

import (
	"errors"
	"math"
	"slices"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/train/nn"
	"github.com/pdev/pdev/train/optim"
)

// parameters is what the trainer knows of a model's parameters, as of their last change.
type parameters struct {
	all    []nn.Named
	frozen []bool                     // the flag of each of them
	vars   []*eager.Variable          // those that are trained, in the model's order
	names  map[*eager.Variable]string // the first name of each
	groups map[*eager.Variable]int    // the index in Config.Groups, if it is in one
}

// optimization is the state of training. A parameter joins it at the first step that trains
// it and then stays, so one that is frozen for a while keeps its moments.
type optimization struct {
	optimizer *optim.Optimizer
	members   []member // in the optimizer's order
	complete  bool     // every trained parameter has joined
}

type member struct {
	name     string
	variable *eager.Variable
	average  *eager.Variable // with Config.EMA
}

// findParameters looks at the model anew, and drops what was traced for it.
func (t *Trainer) findParameters() (err error) {
	p := parameters{names: map[*eager.Variable]string{}}
	if p.all, err = nn.Parameters(t.model); err != nil {
		return err
	}
	if p.vars, err = nn.Trainable(t.model); err != nil {
		return err
	}
	if p.groups, err = assignGroups(t.cfg.Groups, t.model, p.all); err != nil {
		return err
	}
	for _, named := range p.all {
		if p.frozen = append(p.frozen, named.Frozen); p.names[named.Variable] == "" {
			p.names[named.Variable] = named.Name
		}
	}
	t.parameters, t.complete = p, false
	t.newPrograms()
	return nil
}

// followFreezing takes in a change of what is frozen. The caller passes an error to together.
func (t *Trainer) followFreezing() error {
	if slices.EqualFunc(t.all, t.frozen, func(p nn.Named, frozen bool) bool { return p.Frozen == frozen }) {
		return nil
	}
	before := t.parameters
	err := t.findParameters()
	if err == nil && t.cluster != nil {
		if err = t.agreeOn(t.settings()); err != nil {
			t.parameters = before // so that the next step asks again
		}
	}
	return err
}

// needOptimizer has the trained parameters join the optimizer, whose moments a trainer that
// only scores never needs.
func (t *Trainer) needOptimizer() error {
	if err := t.followFreezing(); err != nil || t.complete {
		return err
	}
	if len(t.vars) == 0 {
		return errors.New("train: the model has no parameter to train: it has none, or all are frozen")
	}
	err := t.join(t.vars)
	t.complete = err == nil
	return err
}

// join adds variables to the optimizer, unless it has them.
func (t *Trainer) join(vars []*eager.Variable) (err error) {
	if t.optimizer == nil {
		if t.optimizer, err = optim.New(t.c, t.cfg.Optimizer, nil); err != nil {
			return err
		}
	}
	joined := t.joined()
	for _, v := range vars {
		if joined[v] {
			continue
		}
		algorithm := t.cfg.Optimizer
		if group, ok := t.groups[v]; ok {
			algorithm = t.cfg.Groups[group].Optimizer
		}
		m := member{name: t.names[v], variable: v}
		if t.cfg.EMA > 0 {
			m.average = eager.NewVariable("average of "+m.name, t.c.Read(v))
		}
		if err := t.optimizer.Add(t.c, algorithm, []*eager.Variable{v}); err != nil {
			return err
		}
		t.members = append(t.members, m)
	}
	return nil
}

func (t *Trainer) joined() map[*eager.Variable]bool {
	joined := make(map[*eager.Variable]bool, len(t.members))
	for _, m := range t.members {
		joined[m.variable] = true
	}
	return joined
}

// byMember puts the trained parameters' gradients in the optimizer's order, with nil for the frozen.
func (t *Trainer) byMember(grads []*eager.Tensor) []*eager.Tensor {
	of := make(map[*eager.Variable]*eager.Tensor, len(grads))
	for i, v := range t.vars {
		of[v] = grads[i]
	}
	ordered := make([]*eager.Tensor, len(t.members))
	for i, m := range t.members {
		ordered[i] = of[m.variable]
	}
	return ordered
}

// selection names the parameters that are trained, and those in the optimizer. A checkpoint
// has one if either is not what the run began to train.
type selection struct {
	Trained   []string `json:"trained"`
	Optimized []string `json:"optimized"`
}

func (t *Trainer) selection() (s selection) {
	for _, v := range t.vars {
		s.Trained = append(s.Trained, t.names[v])
	}
	for _, m := range t.members {
		s.Optimized = append(s.Optimized, m.name)
	}
	return s
}

// adopt freezes the parameters and lays out the optimizer as a checkpoint has them. With
// no selection, that is the ones that are trained now. undo is for a load that then fails.
func (t *Trainer) adopt(s *selection) (undo func(), err error) {
	now := t.selection()
	if s == nil {
		s = &selection{now.Trained, now.Trained}
	}
	if slices.Equal(s.Trained, now.Trained) && slices.Equal(s.Optimized, now.Optimized) {
		return func() {}, nil
	}
	before, state := t.parameters, t.optimization
	undo = func() {
		for i, p := range before.all {
			p.Frozen = before.frozen[i]
		}
		t.parameters, t.optimization = before, state
		t.newPrograms()
	}
	byName := map[string]*eager.Variable{}
	for _, p := range t.all {
		byName[p.Name], p.Frozen = p.Variable, !slices.Contains(s.Trained, t.names[p.Variable])
	}
	var optimized []*eager.Variable
	for _, name := range s.Optimized {
		optimized = append(optimized, byName[name])
	}
	t.optimization, t.rate = optimization{}, math.NaN()
	if err = t.findParameters(); err == nil {
		err = t.join(optimized)
	}
	return undo, err
}
