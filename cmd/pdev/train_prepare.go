package main

import (
	"cmp"
	"fmt"

	"github.com/pdev/pdev/train/checkpoint"
	"github.com/pdev/pdev/train/data"
	"github.com/pdev/pdev/train/models"
)

// prepare does all that can fail before the first step, the quickest checks first.
// Only the first task reads --init: the trainer gives the others its weights.
func (t *training) prepare() error {
	var weights *checkpoint.File
	var about checkpoint.About
	var err error
	if t.first() {
		if err := t.checkOutputs(); err != nil {
			return err
		}
		if t.init != "" {
			if weights, err = checkpoint.Open(checkpoint.Path(t.init)); err != nil {
				return fmt.Errorf("--init: %w", advise(err))
			}
			about = weights.About
		}
	}
	abouts, err := gather(t.app, about)
	if err != nil {
		return err
	}
	t.inherit(abouts[0])
	if err := t.loadData(); err != nil {
		return err
	}
	if err := t.build(); err != nil || weights == nil {
		return err
	}
	if err := weights.LoadModel(t.network); err != nil {
		return fmt.Errorf("--init: %w; check --model, --hidden and --data", err)
	}
	return nil
}

// inherit takes from the file of --init what the flags leave open. Its weights mean
// something only with its table's columns, scales and classes, so those come too.
func (t *training) inherit(about checkpoint.About) {
	if was, err := models.Parse(about.Description); err == nil && cmp.Or(t.model.Kind, was.Kind) == was.Kind {
		if t.model.Hidden != nil {
			was.Hidden = t.model.Hidden
		}
		t.model = was
	}
	t.model.Kind = cmp.Or(t.model.Kind, models.MLP)
	if about.Encoding != nil && about.Encoding.Table != nil {
		t.data.Encoding = about.Encoding
		if len(t.data.Ignore)+len(t.data.Categorical) > 0 {
			t.log.Warn("the model of --init settles the columns, so --ignore and --categorical change nothing")
		}
	}
}

func (t *training) loadData() (err error) {
	t.data.Seed, t.data.Tokens = t.trainer.Seed, t.model.Kind == models.GPT
	if t.bundle, err = openData(t.app, t.dataPath, t.data); err != nil {
		if e := t.data.Encoding; e != nil {
			return fmt.Errorf("%w (the model of --init settles the columns, and its label is %q)", err, e.Table.Label.Name)
		}
		return err
	}
	if t.validation > 0 {
		if t.bundle.Train, t.fit.Validation, err = data.Split(t.bundle.Train, t.validation, t.trainer.Seed); err != nil {
			return fmt.Errorf("--validation: %w", err)
		}
	}
	t.sizeRun(t.bundle.Train.Len())
	return nil
}

// build makes the model, unless there is no room to train it.
func (t *training) build() error {
	t.model.Input, t.model.Outputs = t.bundle.Encoding.Shape, t.bundle.Encoding.Outputs
	weights, err := t.model.Weights()
	if err != nil {
		return fmt.Errorf("%w (--model, --hidden)", err)
	}
	if err := t.checkMemory(weights); err != nil {
		return err
	}
	t.parameters = int(weights)
	t.network, err = models.Build(t.model, t.trainer.Seed)
	return err
}
