package train

import (
	"encoding/json"
	"fmt"

	"github.com/pdev/pdev/collective"
	"github.com/pdev/pdev/internal/message"
)

// leads reports whether this is the task that reads and writes files.
func (t *Trainer) leads() bool { return t.cluster == nil || t.cluster.Task() == 0 }

// together returns an error on every task if any has one. All tasks call it.
func (t *Trainer) together(err error) error {
	if t.cluster == nil {
		return err
	}
	if batch := t.checkBatch(); batch != nil {
		_ = t.cluster.Agree(batch) // every task has this error already
		return batch
	}
	return t.cluster.Agree(err)
}

// interruption is an error that a task passes to together in place of a step. The others learn of it at their
// step's first collective. A round of its own before each step would wait for the weights that are on their way.
type interruption struct{ error }

func (i interruption) Unwrap() []error { return []error{i.error, errInterrupted} }

var (
	errInterrupted   error = message.Kind("a task has not taken the step")
	errStopRequested error = message.Kind("a stop was requested")
)

// agreeOn reports the first task whose settings differ from task 0's.
func (t *Trainer) agreeOn(s settings) error {
	mine, _ := json.Marshal(s) // strings cannot fail
	all, err := t.cluster.AllGather(mine)
	if err != nil {
		return err
	}
	each := make([]settings, len(all))
	for task, text := range all {
		if err := json.Unmarshal(text, &each[task]); err != nil {
			return disagreement{fmt.Errorf("task:%d is not at the same point of the program as the others", task)}
		}
		if name, first, other := each[0].difference(each[task]); name != "" {
			return disagreement{fmt.Errorf("the tasks disagree on the %s: task:0 has %s, and task:%d has %s",
				name, first, task, other)}
		}
	}
	return nil
}

// disagreement is an error that every task has found for itself.
type disagreement struct{ error }

func (disagreement) Is(target error) bool { return target == collective.ErrPeer }

// fromLeader gives every task what task 0's produce returns.
func (t *Trainer) fromLeader(produce func() ([]byte, error), consume func([]byte) error) error {
	var mine []byte
	if t.leads() {
		var err error
		mine, err = produce()
		if err != nil {
			return t.cluster.Fail(err)
		}
	}
	all, err := t.cluster.AllGather(mine)
	if err != nil {
		return err
	}
	if !t.leads() {
		err = consume(all[0])
	}
	return t.together(err)
}

// shareJSON sets what v points to from task 0's.
func (t *Trainer) shareJSON(v any) error {
	if t.cluster == nil {
		return nil
	}
	return t.fromLeader(
		func() ([]byte, error) { return json.Marshal(v) },
		func(text []byte) error { return json.Unmarshal(text, v) })
}
