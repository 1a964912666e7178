package train

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/message"
	"github.com/pdev/pdev/train/data"
	"github.com/pdev/pdev/train/optim"
)

// settings describe in words what tasks, or a checkpoint and a run, must have in
// common. Checkpoints store them, so the words are part of that format.
type settings map[string]string

const trainedSetting = "set of trained tensors"

func (s settings) with(name string, value any) settings {
	s = maps.Clone(s)
	s[name] = fmt.Sprint(value)
	return s
}

// difference returns the first setting that differs, with both values, or "".
func (s settings) difference(other settings) (name, mine, theirs string) {
	// A model that differs is the likeliest cause of whatever else does.
	names := slices.Concat([]string{"model"}, slices.Sorted(maps.Keys(s)), slices.Sorted(maps.Keys(other)))
	for _, name := range names {
		if s[name] != other[name] {
			return message.Printable(name), message.Printable(cmp.Or(s[name], "none")),
				message.Printable(cmp.Or(other[name], "none"))
		}
	}
	return "", "", ""
}

func (t *Trainer) settings() settings {
	state := t.state
	trained := map[*eager.Variable]int{}
	for i, v := range t.vars {
		trained[v] = i + 1
	}
	shapes, order, numbers := sha256.New(), sha256.New(), 0
	for _, name := range slices.Sorted(maps.Keys(state)) {
		v := state[name]
		fmt.Fprintf(shapes, "%q %v %v\n", name, v.DType(), v.Shape())
		fmt.Fprintln(order, trained[v])
		numbers += eager.Spec{Shape: v.Shape()}.Size()
	}
	s := settings{
		"model":                 fmt.Sprintf("%d numbers in %d tensors (%x)", numbers, len(state), shapes.Sum(nil)[:6]),
		trainedSetting:          fmt.Sprintf("%d (%x)", len(t.vars), order.Sum(nil)[:6]),
		"optimizer":             t.cfg.Optimizer.String(),
		"schedule":              describeSchedule(t.cfg.Schedule),
		"clipping norm":         fmt.Sprint(t.cfg.Clip),
		"seed":                  fmt.Sprint(t.cfg.Seed),
		"set of ignored labels": fmt.Sprint(slices.Sorted(slices.Values(t.cfg.IgnoreLabels))),
	}
	if len(t.cfg.Groups) > 0 {
		s["list of groups"] = t.describeGroups()
	}
	if t.cfg.EMA > 0 {
		s["EMA"] = fmt.Sprint(t.cfg.EMA)
	}
	if t.cfg.ClassWeights != nil {
		s["list of class weights"] = fmt.Sprint(t.cfg.ClassWeights)
	}
	return s
}

func (r *run) runSettings() (s settings, err error) {
	s = r.settings().with("batch size", r.Batch).with("shuffling", !r.NoShuffle)
	if len(r.About.Description) > 0 {
		var description bytes.Buffer
		if err := json.Compact(&description, r.About.Description); err != nil {
			return nil, invalid("About.Description is not JSON: %v", err)
		}
		s["model description"] = description.String()
	}
	if r.judges() {
		validation, err := identify(r.ctx, r.Validation)
		if err != nil {
			return nil, err
		}
		if r.Patience > 0 {
			s["early stopping"] = fmt.Sprintf("patience %d and delta %v on %s", r.Patience, r.MinDelta, validation)
		}
		if r.LowerAfter > 0 {
			s["lowering of the rate"] = fmt.Sprintf("by %v after %d epochs with delta %v on %s",
				r.LowerBy, r.LowerAfter, r.MinDelta, validation)
		}
		if r.Monitor != lossName {
			s["monitored score"] = r.Monitor
		}
	}
	if r.DataID != "" {
		s["data"] = fmt.Sprintf("%d rows (%+q)", r.data.Len(), r.DataID)
		return s, nil
	}
	s["data"], err = identify(r.ctx, r.data)
	return s, err
}

func identify(ctx context.Context, d data.Dataset) (string, error) {
	if d == nil {
		return "none", nil
	}
	fingerprint, err := data.FingerprintContext(ctx, d)
	return fmt.Sprintf("%d rows (%s)", d.Len(), fingerprint), err
}

// describeSchedule gives a schedule's type and, where JSON can hold them, its fields.
func describeSchedule(s optim.Schedule) string {
	switch s := s.(type) {
	case nil:
		return "constant"
	case optim.Warmup:
		return fmt.Sprintf("%d steps of warm-up, then %s", s.Steps, describeSchedule(s.Then))
	}
	fields, _ := json.Marshal(s)
	return fmt.Sprintf("%T%s", s, fields)
}
