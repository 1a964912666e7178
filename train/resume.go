package train

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"slices"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/train/checkpoint"
	"github.com/pdev/pdev/train/data"
)

// progress is a checkpoint's JSON. The place in the data follows from the step, since
// an epoch's order depends only on the seed.
type progress struct {
	Step      int      `json:"step"`
	EpochLoss float64  `json:"epoch_loss"` // the sum over the epoch's rows so far
	Settings  settings `json:"settings"`

	BestEpoch   int     `json:"best_epoch,omitempty"`
	BestScore   float64 `json:"best_loss,omitempty"` // of whichever metric is monitored
	StaleEpochs int     `json:"stale_epochs,omitempty"`
	Lowerings   int     `json:"lowerings,omitempty"`

	Parameters *selection `json:"parameters,omitempty"`
	Curves     string     `json:"curves,omitempty"` // the run's first file in TensorBoard's folder

	Parts []data.Part `json:"parts,omitempty"`
}

// migrate brings the progress of a file of an earlier version up to date.
func (p *progress) migrate(version int) {
	if version < 3 {
		p.Curves = "." // all runs wrote to the folder itself
	}
}

// variables returns those that a checkpoint has beside the model's, if it omits those tensors.
func (r *run) variables(omitted []string) map[string]*eager.Variable {
	state := map[string]*eager.Variable{"random": r.random}
	for name, v := range r.optimizer.State() {
		state["optimizer/"+name] = v
	}
	for name, v := range r.own {
		state["own/"+name] = v
	}
	for name, pair := range r.best {
		state["best/"+name] = pair.kept
	}
	for _, name := range omitted {
		delete(state, "best/"+name)
	}
	if r.cfg.EMA > 0 {
		state["average_share"] = r.newShare
		for _, m := range r.members {
			state["average/"+m.name] = m.average
		}
	}
	return state
}

// omitted returns the names of the parameters that a checkpoint leaves out.
func (r *run) omitted() (names []string) {
	if !r.OmitFrozen || len(r.own) > 0 { // the model's own optimizer may train what is frozen
		return nil
	}
	joined := r.joined()
	for _, p := range r.all {
		if !joined[p.Variable] {
			names = append(names, p.Name)
		}
	}
	return names
}

// resume leaves every task with task 0's state, which is its checkpoint's if it has one.
func (r *run) resume() (err error) {
	r.saving = r.Checkpoint != nil
	if err := r.shareJSON(&r.saving); err != nil || !r.saving && r.cluster == nil {
		return err
	}
	r.progress.Settings, err = r.runSettings()
	if err := r.together(err); err != nil {
		return err
	}
	if err := r.agreeOnRun(); err != nil {
		return err
	}
	var file *checkpoint.File
	var found *progress
	if r.saving && r.leads() {
		file, found, err = r.openCheckpoint()
	}
	if file != nil {
		defer file.Close()
	}
	if err := r.together(err); err != nil {
		return err
	}
	if err := r.shareJSON(&found); err != nil {
		return err
	}
	if found != nil {
		if err := r.load(file, found); err != nil {
			return fmt.Errorf("cannot resume: %w", err)
		}
	}
	if r.cluster == nil {
		return nil
	}
	return r.shareState(r.variables(nil))
}

// agreeOnRun compares the settings, with those that a resumed run may change.
func (r *run) agreeOnRun() error {
	if r.cluster == nil {
		return nil
	}
	test, err := identify(r.ctx, r.Test)
	validation, errValidation := identify(r.ctx, r.Validation)
	if err := r.together(cmp.Or(err, errValidation)); err != nil {
		return err
	}
	return r.agreeOn(r.progress.Settings.with("test data", test).with("validation data", validation).
		with("number of steps", r.total).with("steps between checkpoints", r.CheckpointEvery))
}

// openCheckpoint returns the store's checkpoint, if it has one, and checks that it can be written.
func (r *run) openCheckpoint() (*checkpoint.File, *progress, error) {
	file, err := checkpoint.OpenLazily(r.Checkpoint)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil, checkpoint.Check(r.Checkpoint)
	}
	if err != nil {
		return nil, nil, fmt.Errorf("cannot resume: %w", err)
	}
	found, err := r.accept(file)
	if err != nil {
		where := "the checkpoint"
		if name, ok := r.Checkpoint.(fmt.Stringer); ok {
			where = name.String()
		}
		return file, nil, fmt.Errorf("cannot resume: %s: %w", where, err)
	}
	return file, &found, checkpoint.Check(r.Checkpoint)
}

// load overwrites the variables of all tasks, piece by piece, from the file that task 0 has. Nothing
// changes unless all of the file fits.
func (r *run) load(file *checkpoint.File, found *progress) error {
	undo, err := r.adopt(found.Parameters)
	var readers map[*eager.Variable]io.Reader
	var all []*eager.Variable
	var inFile []int
	if err == nil {
		all = r.inOrder(r.variables(nil))
	}
	if err == nil && r.leads() {
		readers, err = file.Elements(r.model, r.variables(slices.Collect(maps.Keys(file.Omitted))))
		for i, v := range all {
			if readers[v] != nil {
				inFile = append(inFile, i)
			}
		}
	}
	if err := r.together(err); err != nil {
		undo()
		return err
	}
	if err := r.shareJSON(&inFile); err != nil {
		return err
	}
	variables := make([]*eager.Variable, len(inFile))
	for k, i := range inFile {
		variables[k] = all[i]
	}
	err = r.broadcast(variables, func(w io.Writer, v *eager.Variable) error {
		return v.ReadElements(io.TeeReader(readers[v], w))
	})
	if err == nil {
		r.progress, r.saved = *found, found.Step
	}
	return err
}

// accept returns the progress of a checkpoint of this run.
func (r *run) accept(file *checkpoint.File) (found progress, err error) {
	if file.Kind != checkpoint.KindCheckpoint {
		return found, fmt.Errorf("%w: it holds only a model's weights; choose another file for the checkpoint",
			checkpoint.ErrMismatch)
	}
	if json.Unmarshal(file.Progress, &found) != nil || found.Settings == nil || min(found.Step, found.Lowerings) < 0 {
		return found, fmt.Errorf("%w: it was not saved by the trainer", checkpoint.ErrMismatch)
	}
	found.migrate(file.Version)
	if err := checkParts(found.Parts, r.Parts); err != nil {
		return found, err
	}
	mine := r.progress.Settings
	if found.Parameters != nil && slices.Equal(found.Parameters.Trained, r.began) {
		// The model may be frozen as when the run began, or as when it saved.
		mine = mine.with(trainedSetting, found.Settings[trainedSetting])
	}
	if name, was, is := found.Settings.difference(mine); name != "" {
		return found, fmt.Errorf("%w: its %s is %s, and this run's is %s; use the same, or another checkpoint file",
			checkpoint.ErrMismatch, name, was, is)
	}
	if found.Step > r.total {
		return found, fmt.Errorf("%w: it is at step %d, past this run's %d; train for longer, "+
			"or use another checkpoint file", checkpoint.ErrMismatch, found.Step, r.total)
	}
	return found, nil
}

// save writes the checkpoint, if there is a store and it lacks this step.
func (r *run) save() (err error) {
	if !r.saving || r.saved == r.steps {
		return nil
	}
	// The curves go first, since a resumed run does not record the saved steps again.
	r.saved = r.steps
	if err := r.together(cmp.Or(r.checkWeights(), r.board.flush())); err != nil {
		return err
	}
	if r.leads() { // it fetches the others' rows while they wait
		err = r.write()
	}
	return r.together(err)
}

func (r *run) write() error {
	now := r.selection()
	if r.progress.Parameters != nil || !slices.Equal(now.Trained, r.began) || !slices.Equal(now.Optimized, r.began) {
		r.progress.Parameters = &now
	}
	r.progress.Parts = r.Parts
	text, err := json.Marshal(r.progress)
	if err == nil {
		omitted := r.omitted()
		err = checkpoint.Save(r.Checkpoint, checkpoint.Checkpoint{
			Model: r.model, About: r.About, State: r.variables(omitted), Progress: text, Omit: omitted,
		})
	}
	if err != nil {
		return fmt.Errorf("saving step %d: %w", r.steps, err)
	}
	return nil
}
