package train

import (
	"cmp"
	"errors"
	"maps"
	"math"
	"slices"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/train/nn"
	"github.com/pdev/pdev/train/optim"
)

// parameters is what the trainer knows of a model's parameters, as of their last change.
type parameters struct {
	watch    watch
	state    map[string]*eager.Variable // buffers too
	all      []nn.NamedParameter
	frozen   []bool                     // the flag of each of them
	vars     []*eager.Variable          // those that are trained, in the model's order
	names    map[*eager.Variable]string // the first name of each
	groups   map[*eager.Variable]int    // the index in Config.Groups, if it is in one
	badGroup error                      // why the groups do not fit, which matters only for training
	version  int                        // rises when the model gains or loses a variable
}

// optimization is the state of training. A parameter joins it at the first step that trains
// it and then stays, so one that is frozen for a while keeps its moments.
type optimization struct {
	optimizer *optim.Optimizer
	members   []member // in the optimizer's order
	complete  bool     // every trained parameter has joined
	sawTables bool     // keepTablesWhole has looked at all members
}

type member struct {
	name     string
	variable *eager.Variable
	average  *eager.Variable // with Config.EMA
	divided  bool            // each task updates its own rows
}

// findParameters looks at the model anew.
func (t *Trainer) findParameters() error {
	state, errState := nn.StateDict(t.model)
	all, errAll := nn.Parameters(t.model)
	vars, errVars := nn.Trainable(t.model)
	if err := cmp.Or(errState, errAll, errVars); err != nil {
		return err
	}
	p := parameters{state: state, all: all, vars: vars, names: map[*eager.Variable]string{}, version: t.version}
	p.watch = newWatch(t.model, t.cfg.Forward, t.cfg.Loss, t.cfg.Objective)
	p.groups, p.badGroup = assignGroups(t.cfg.Groups, t.model, all)
	for _, named := range all {
		p.frozen = append(p.frozen, named.Frozen)
		p.names[named.Variable] = cmp.Or(p.names[named.Variable], named.Name)
	}
	if !maps.Equal(state, t.state) {
		p.version++
	}
	t.parameters, t.complete = p, false
	return nil
}

func (t *Trainer) nameOf(v *eager.Variable) string { return cmp.Or(t.names[v], v.Name()) }

// followModel takes in any change of the model's fields. The caller passes an error to together.
func (t *Trainer) followModel() error {
	if !t.watch.changed() {
		return nil
	}
	before := t.parameters
	if err := t.findParameters(); err != nil {
		return err
	}
	same := t.version == before.version && slices.Equal(t.vars, before.vars)
	// With code of the user's, the next run finds out whether the change matters.
	if !same || !t.watch.userCode || !before.watch.userCode {
		t.newPrograms()
	}
	if same {
		return nil
	}
	var err error
	if t.cluster != nil {
		err = t.agreeOn(t.settings())
		if err == nil && t.version != before.version {
			err = t.shareState(nil) // each task has drawn the new weights for itself
		}
	}
	if err == nil {
		err = t.dropMembers()
	}
	if err != nil {
		t.parameters = before // so that the next step tries again
	}
	return err
}

// dropMembers takes the parameters that have left the model out of the optimizer.
func (t *Trainer) dropMembers() error {
	var kept []member
	var gone []*eager.Variable
	for _, m := range t.members {
		if name, ok := t.names[m.variable]; ok {
			m.name = name
			kept = append(kept, m)
		} else {
			gone = append(gone, m.variable)
		}
	}
	if len(gone) > 0 {
		if err := t.optimizer.Remove(gone); err != nil {
			return err
		}
	}
	t.members = kept
	return nil
}

// hasRule reports whether some optimizer is the user's own code.
func (t *Trainer) hasRule() bool { return newWatch(t.allAlgorithms()...).userCode }

func (t *Trainer) allAlgorithms() []any {
	algorithms := []any{t.cfg.Optimizer}
	for _, group := range t.cfg.Groups {
		algorithms = append(algorithms, group.Optimizer)
	}
	return algorithms
}

// needOptimizer has the trained parameters join the optimizer, whose moments a trainer that
// only scores never needs.
func (t *Trainer) needOptimizer() error {
	if err := t.followModel(); err != nil || t.complete {
		return err
	}
	if t.badGroup != nil {
		return t.badGroup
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
		t.optimizer, err = optim.New(t.c, t.cfg.Optimizer, nil)
		if err != nil {
			return err
		}
	}
	if err := t.divideWeights(vars); err != nil {
		return err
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
		m.divided, err = t.optimize(v, algorithm)
		if err == nil && t.cfg.EMA > 0 {
			m.average = t.copyOf("average of "+m.name, v, m.divided)
			err = m.average.Err()
		}
		if err != nil {
			return cmp.Or(t.optimizer.Remove([]*eager.Variable{v}), err)
		}
		t.members, t.sawTables = append(t.members, m), false
	}
	if t.onJoin != nil {
		return t.onJoin()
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

func (t *Trainer) byVariable() map[*eager.Variable]member {
	members := make(map[*eager.Variable]member, len(t.members))
	for _, m := range t.members {
		members[m.variable] = m
	}
	return members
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
	trained := map[string]bool{}
	for _, name := range s.Trained {
		trained[name] = true
	}
	for _, p := range t.all {
		p.Frozen = !trained[t.names[p.Variable]]
	}
	var optimized []*eager.Variable
	for _, name := range s.Optimized {
		optimized = append(optimized, t.state[name])
	}
	t.optimization, t.rate = optimization{}, math.NaN()
	if err := t.findParameters(); err != nil {
		return undo, err
	}
	t.newPrograms()
	return undo, t.join(optimized)
}
