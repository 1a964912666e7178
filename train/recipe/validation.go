package recipe

import (
	"fmt"
	"math"

	"github.com/pdev/pdev/train/data"
)

// This file keeps a run from validating on rows that the model which it starts from was trained on.

// lastValidated returns what the model that the run starts from has noted of its last run, or nil.
func (r *Run) lastValidated() *data.Validated {
	if init := r.start.Init; init != nil && init.Encoding != nil {
		return init.Encoding.Validated
	}
	switch recipe := r.Recipe.(type) {
	case *tuning:
		return recipe.origin.Notes.Validated
	case *graphRecipe:
		if e := recipe.graph.encoding; e != nil {
			return e.Validated
		}
	}
	return nil
}

// findSpareRows comes before the defaults that hold rows out.
func (r *Run) findSpareRows() (err error) {
	b, h, last := r.Rows, r.Rows.Encoding.Holdout, r.lastValidated()
	s := &r.spare
	s.Seed, s.Rows = r.Seed, b.Train.Len()
	if r.start.Earlier.Old { // it can be continued only as it began
		b.Untrained = nil
		return nil
	}
	if h != nil {
		s.Data, s.Seed = fmt.Sprint(h.Fingerprint, " ", h.Rows, " ", h.Seed), h.Seed
	} else if s.Data, err = data.Fingerprint(struct{ data.Dataset }{b.Train}); err != nil { // of a few rows only
		return err
	}
	// Unless the test rows are stated, the only copy that gets this far was edited in place, and kept its split.
	editedInPlace := b.Untrained != nil && r.Test == "" && h != nil && h.Rows != data.TestNone
	switch {
	case last != nil && (last.Data == s.Data || editedInPlace):
		s.Seed, s.Rows, b.Untrained = last.Seed, min(max(last.Rows, 0), s.Rows), nil
	case b.Untrained != nil:
		s.Rows = b.CountUntrained()
	}
	return nil
}

// defaultValidation returns the share of the training rows to hold out, given the usual one. It is 0 if the model
// has been trained on all or nearly all of them.
func (r *Run) defaultValidation(usual float64) float64 {
	const fewestNew = 20 // with fewer, those held out would tell nothing
	spare := float64(r.spare.Rows) / float64(r.Rows.Train.Len())
	switch {
	case r.Rows.Untrained == nil:
		return min(usual, spare)
	case r.spare.Rows < fewestNew:
		return 0
	}
	return usual * spare // most of the new rows are there to be trained on
}

// canValidate reports whether the run has validation rows, asks for some, or can hold some out by default.
func (r *Run) canValidate() bool {
	return r.Rows.Validation != nil || r.Validation > 0 || r.defaultValidation(1) > 0
}

// validatesByDefault is canValidate for a default that would stop early, and tells the user if it cannot.
func (r *Run) validatesByDefault() bool {
	if !r.canValidate() {
		r.Logger.Info("the model may have been trained on these rows, so none is held out for validation, " +
			"and the run does not stop early")
	}
	return r.canValidate()
}

// holdOutValidation takes the validation rows from the training rows, and notes them for the model's next run.
func (r *Run) holdOutValidation() (err error) {
	b, all, note := r.Rows, r.Rows.Train.Len(), r.spare
	wanted := max(int(math.Round(r.Validation*float64(all))), 1)
	if r.Validation > 0 && wanted > note.Rows || r.Patience > 0 && !r.canValidate() {
		return r.tooFewSpare()
	}
	note.Rows = 0
	if r.Validation > 0 {
		if b.Train, b.Validation, err = b.Split(r.Validation, note.Seed); err != nil {
			return fmt.Errorf("--validation: %w", err)
		}
		if b.Untrained == nil { // or else the seed alone would not find them again
			note.Rows = b.Validation.Len()
		}
	}
	if r.Patience > 0 && b.Validation == nil {
		return configErrorf(patienceNeedsRows)
	}
	if r.start.Earlier.Old {
		return nil
	}
	b.Encoding.Validated = &note
	if t, ok := r.Recipe.(*tuning); ok {
		t.origin.Notes.Validated = &note
	}
	return nil
}

func (r *Run) tooFewSpare() error {
	all := r.Rows.Train.Len()
	advice := "leave out --validation and --patience, or add new rows to --data"
	if share := math.Floor(1e4*float64(r.spare.Rows)/float64(all)) / 1e4; share > 0 {
		advice = fmt.Sprintf("give --validation %v or less", share)
	}
	return configErrorf("the model that the run starts from may have been trained on %d of these %d training rows, "+
		"which cannot validate it: %s", all-r.spare.Rows, all, advice)
}
