package recipe

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/pdev/pdev/internal/format/table"
	"github.com/pdev/pdev/train/checkpoint"
	"github.com/pdev/pdev/train/data"
	"github.com/pdev/pdev/train/models"
)

// This file has what a run takes from the model that it starts from.

func (r *Run) openInit() error {
	if r.Init == "" {
		return nil
	}
	file, err := checkpoint.OpenLazily(checkpoint.Path(r.Init))
	if err != nil {
		return err
	}
	r.initFile, _, err = models.Migrate(file)
	if r.initFile != file {
		file.Close()
	}
	if err != nil {
		return err
	}
	r.start.Init = new(r.initFile.About) // a copy, so that the weights can be freed
	return nil
}

// inheritEncoding takes the encoding of Init, if that says more than the data does. The weights mean
// something only with its columns and scales, its form of images, its classes and its held-out rows.
func (r *Run) inheritEncoding(source *Source) {
	if init := r.start.Init; init != nil && init.Encoding != nil {
		e := init.Encoding
		if e.Table != nil || e.Images != nil || e.Normalization != nil || e.Holdout != nil || e.Mapped {
			source.Encoding = e
		}
	}
	r.keepOldEncoding(source)
}

// checkColumns refuses a setting that would read a column in another way than the encoding does.
func (s Source) checkColumns() error {
	if s.Encoding == nil || s.Encoding.Table == nil {
		return nil
	}
	for _, list := range []struct {
		flag         string
		names, kinds []string
	}{
		{"--ignore", s.Ignore, nil},
		{"--categorical", s.Categorical, []string{"category", "code"}},
		{"--numeric", s.Numeric, []string{"number"}},
		{"--dates", s.Dates, []string{"date"}},
		{"--text", s.Text, []string{"words"}},
	} {
		for _, c := range s.Encoding.Table.Inputs {
			isIt := func(name string) bool { return table.Key(name) == table.Key(c.Name) }
			if slices.ContainsFunc(list.names, isIt) && !slices.Contains(list.kinds, c.Kind) {
				return configErrorf("the model that the run starts from takes the column %q as a %s input, "+
					"which %s cannot change: leave it out, or train a new model", c.Name, c.Kind, list.flag)
			}
		}
	}
	return nil
}

// openRetargeted is Open for a model that can be given a new last layer. If the source's encoding
// does not have the data's classes or its target, it settles only the inputs.
func (s Source) openRetargeted() (*data.Bundle, error) {
	e := s.Encoding
	if e == nil || e.Task == data.NextToken {
		return s.Open()
	}
	isLabel := func(c data.Column) bool { return table.Key(c.Name) == table.Key(s.Label) }
	otherLabel := e.Table != nil && s.Label != "" && !isLabel(e.Table.Label)
	if otherLabel && slices.ContainsFunc(e.Table.Inputs, isLabel) {
		return nil, fmt.Errorf("the model of --init takes %q as an input, and so cannot learn to predict it", s.Label)
	}
	// Known classes under another name are the same target. Other amounts need a scale of their own.
	var misfit error
	if !otherLabel || e.Task == data.Classification {
		b, err := s.Open()
		if err == nil || errors.Is(err, ErrConfig) {
			return b, err
		}
		misfit = s.blameEncoding(err)
	}
	alone := s
	alone.Encoding, alone.Features = nil, true
	if e.Table != nil && !otherLabel {
		alone.Label, alone.Task = e.Table.Label.Name, cmp.Or(s.Task, e.Task)
	}
	b, err := alone.read()
	switch {
	case err != nil:
		return nil, cmp.Or(misfit, err)
	case (b.Encoding.Table == nil) != (e.Table == nil):
		return nil, cmp.Or(misfit, errors.New("the model of --init takes a table"))
	}
	s.Encoding = withTarget(*e, b.Encoding)
	return s.Open()
}

// withTarget returns an encoding with the inputs of e and the target of another.
func withTarget(e data.Encoding, other *data.Encoding) *data.Encoding {
	e.Task, e.Outputs, e.Classes = other.Task, other.Outputs, other.Classes
	if e.Table != nil {
		e.Table = new(*e.Table)
		e.Table.Label, e.Table.NumericClasses = other.Table.Label, other.Table.NumericClasses
	}
	return &e
}

// sameTarget reports whether two encodings' outputs mean the same, as far as both name them.
func sameTarget(a, b *data.Encoding) bool {
	return a.Task == b.Task && a.Outputs == b.Outputs &&
		(len(a.Classes) == 0 || len(b.Classes) == 0 || slices.Equal(a.Classes, b.Classes)) &&
		(a.Table == nil || b.Table == nil || table.Key(a.Table.Label.Name) == table.Key(b.Table.Label.Name))
}
