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
	var found struct { // by the first task
		Init    *checkpoint.About
		Earlier earlierRun
	}
	var err error
	if t.first() {
		if err := t.checkOutputs(); err != nil {
			return err
		}
		if t.init != "" {
			if weights, err = checkpoint.Open(checkpoint.Path(t.init)); err != nil {
				return fmt.Errorf("--init: %w", advise(err))
			}
			found.Init = &weights.About
		}
		found.Earlier = readEarlierRun(t.checkpoint)
	}
	all, err := gather(t.app, found)
	if err != nil {
		return err
	}
	if err := t.openGraph(); err != nil {
		return err
	}
	if t.earlier, t.hasInit = all[0].Earlier, all[0].Init != nil; t.hasInit {
		t.inherit(*all[0].Init)
	}
	if err := t.loadData(); err != nil {
		return err
	}
	if err := t.describeImageModel(all[0].Init); err != nil {
		return err
	}
	if err := t.build(); err != nil {
		return err
	}
	if t.fit.About, err = t.about(); err != nil {
		return err
	}
	if err := t.freezeWeights(); err != nil || weights == nil {
		return err
	}
	if err := weights.LoadModel(t.network); err != nil {
		return fmt.Errorf("--init: %w; check --model, --hidden and --data", err)
	}
	return nil
}

// inherit takes from the file of --init what the flags leave open. Its weights mean
// something only with its table's columns and scales, or its images' size, and its
// classes, so those come too.
func (t *training) inherit(about checkpoint.About) {
	if was, err := models.Parse(about.Description); err == nil && cmp.Or(t.model.Kind, was.Kind) == was.Kind {
		if t.model.Hidden != nil {
			was.Hidden = t.model.Hidden
		}
		t.model = was
	}
	if about.Encoding != nil && about.Encoding.Images != nil {
		t.data.Encoding = about.Encoding
	}
	if about.Encoding != nil && about.Encoding.Table != nil {
		t.data.Encoding = about.Encoding
		if t.listedColumns() > 0 {
			t.log.Warn("the model of --init settles the columns, so the flags that list columns change nothing")
		}
	}
}

func (t *training) loadData() (err error) {
	t.data.Seed, t.data.Tokens = t.trainer.Seed, t.model.Kind == models.GPT
	t.data.Features = t.wantsFeatures()
	if t.bundle, err = t.openRows(); err != nil {
		if e := t.data.Encoding; e != nil && e.Table != nil {
			return fmt.Errorf("%w (the model that the run starts from settles the columns, and its label is %q)", err, e.Table.Label.Name)
		} else if e != nil && e.Images != nil {
			return fmt.Errorf("%w (the model of --init settles the classes)", err)
		}
		return err
	}
	t.model.Kind = cmp.Or(t.model.Kind, t.defaultKind())
	t.tuneTable()
	if t.fit.Validation = t.bundle.Validation; t.validation > 0 {
		if t.bundle.Train, t.fit.Validation, err = data.Split(t.bundle.Train, t.validation, t.trainer.Seed); err != nil {
			return fmt.Errorf("--validation: %w", err)
		}
	}
	if t.fit.Patience > 0 && t.fit.Validation == nil {
		return usagef(patienceNeedsRows)
	}
	t.sizeRun(t.bundle.Train.Len())
	return t.augmentImages()
}

// build makes the model, unless it is too large to train.
func (t *training) build() error {
	if t.graph != nil {
		return t.buildFromGraph()
	}
	t.model = t.model.For(t.bundle.Encoding)
	weights, err := t.model.Weights()
	if err != nil {
		return fmt.Errorf("%w (--model, --hidden)", err)
	}
	if err := t.checkMemory(weights); err != nil {
		return err
	}
	t.parameters = int(weights)
	t.network, err = models.Build(t.model, t.trainer.Seed)
	return adviseOnMemory(err, t.smallerModel())
}
