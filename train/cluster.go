package train

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/pdev/pdev/collective"
	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/train/checkpoint"
)

// leads reports whether this is the task that reads and writes files.
func (t *Trainer) leads() bool { return t.cluster == nil || t.cluster.Task() == 0 }

// together returns an error on every task if any has one. All tasks call it.
func (t *Trainer) together(err error) error {
	if t.cluster == nil {
		return err
	}
	return t.cluster.Agree(err)
}

// poll is together that also tells whether any task has raised a flag.
func (t *Trainer) poll(err error, flag bool) (bool, error) {
	switch {
	case t.cluster == nil:
		return flag, err
	case err != nil:
		return false, t.cluster.Fail(err)
	}
	var mine []byte
	if flag {
		mine = []byte{1}
	}
	flags, err := t.cluster.AllGather(mine)
	return slices.ContainsFunc(flags, func(b []byte) bool { return len(b) > 0 }), err
}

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
	return t.fromLeader(
		func() ([]byte, error) { return json.Marshal(v) },
		func(text []byte) error { return json.Unmarshal(text, v) })
}

// shareState sets the model's variables, and the given ones, from task 0's.
func (t *Trainer) shareState(state map[string]*eager.Variable) error {
	return t.fromLeader(func() ([]byte, error) {
		var m parcel
		err := checkpoint.Save(&m, checkpoint.Checkpoint{Model: t.model, State: state})
		return m.Bytes(), err
	}, func(content []byte) error {
		file, err := checkpoint.Read(bytes.NewReader(content), int64(len(content)))
		if err != nil {
			return err
		}
		return file.Restore(t.model, state)
	})
}

// parcel is a store that is only written, for a checkpoint on its way to other tasks.
type parcel struct{ bytes.Buffer }

func (*parcel) Open() (io.ReadCloser, error)                { return nil, errors.ErrUnsupported }
func (m *parcel) Replace(write func(io.Writer) error) error { return write(&m.Buffer) }
