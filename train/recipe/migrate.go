package recipe

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"

	"github.com/pdev/pdev/train/checkpoint"
	"github.com/pdev/pdev/train/models"
)

// This file has all that lets the checkpoint of an earlier release continue as that release would have.

// defaultsVersion numbers the defaults. A checkpoint's description records those that its run began
// with, and the releases up to 322bf27 recorded none.
const defaultsVersion = 2

// earlierRun is what a checkpoint settles of the defaults, since it can be continued only as it began.
type earlierRun struct {
	checkpoint.About
	Exists bool
	// Old is set if the run began with the defaults of an earlier release.
	Old        bool
	StopsEarly bool
}

// readEarlierRun leaves it to the trainer to report a checkpoint that cannot be read.
func (r *Run) readEarlierRun() {
	if r.Checkpoint == "" {
		return
	}
	store := checkpoint.Path(r.Checkpoint)
	r.store = store
	s, err := checkpoint.Inspect(store)
	if err != nil || s.Kind != checkpoint.KindCheckpoint {
		return
	}
	var recorded struct{ Defaults int }
	_ = json.Unmarshal(s.Description, &recorded) // the trainer refuses a description of another form
	r.start.Earlier = earlierRun{About: s.About, Exists: true, Old: recorded.Defaults == 0, StopsEarly: keepsBest(s)}
	if r.start.Earlier.model().Flatten != models.FlattenNHWC {
		return
	}
	r.store = migratingStore{store}
	if file, err := checkpoint.Open(r.store); err == nil {
		r.start.Earlier.About = file.About
	}
}

// model is zero unless the run was of one of package models' kinds.
func (e earlierRun) model() models.Description {
	d, _ := models.Parse(e.Description)
	return d
}

// checkpointAbout returns what the checkpoint records: the run's About, with the version of its defaults.
func (r *Run) checkpointAbout() checkpoint.About {
	about := r.About
	var fields map[string]any
	decoder := json.NewDecoder(bytes.NewReader(about.Description))
	decoder.UseNumber()
	if r.start.Earlier.Old || len(about.Description) > 0 && decoder.Decode(&fields) != nil {
		return about
	}
	if fields == nil {
		fields = map[string]any{}
	}
	fields["defaults"] = defaultsVersion
	about.Description, _ = json.Marshal(fields) // it was JSON before
	return about
}

// keepOldSettings states what an earlier release assumed, where today's default is another.
func (r *Run) keepOldSettings() {
	earlier := r.start.Earlier
	if earlier.Old && r.Optimizer == "adamw" && r.WeightDecay == nil && earlier.model().Kind != models.Tabular {
		r.WeightDecay = new(0.0)
	}
}

// keepOldEncoding reads the rows as an earlier release did: its columns, its pixels and its test rows.
func (r *Run) keepOldEncoding(source *Source) {
	if e := r.start.Earlier.Encoding; r.start.Earlier.Old && e != nil && (e.Table != nil || e.Images != nil) {
		source.Encoding = e
	}
}

// keepsOldLength reports a table's run to which an earlier release gave the length of any other data.
func (r *Run) keepsOldLength() bool {
	return r.start.Earlier.Old && r.Kind != models.Tabular && r.Patience > 0 && r.Validation > 0
}

// migratingStore is a checkpoint's path, whose file is migrated as it is read.
type migratingStore struct{ checkpoint.Store }

func (s migratingStore) Open() (io.ReadCloser, error) {
	file, err := checkpoint.Open(s.Store)
	if err != nil {
		return nil, err
	}
	_, content, err := models.Migrate(file)
	switch {
	case err != nil:
		return nil, err
	case content == nil:
		return s.Store.Open()
	}
	return io.NopCloser(bytes.NewReader(content)), nil
}

func (s migratingStore) Check() error          { return checkpoint.Check(s.Store) }
func (s migratingStore) Lock() (func(), error) { return checkpoint.Lock(s.Store) }
func (s migratingStore) String() string        { return fmt.Sprint(s.Store) }
