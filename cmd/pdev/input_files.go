package main

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/pdev/pdev/cmd/pdev/internal/terminal"
	"github.com/pdev/pdev/train/checkpoint"
	"github.com/pdev/pdev/train/data"
	"github.com/pdev/pdev/train/models"
	"github.com/pdev/pdev/train/nn"
)

// savedModel is a model or checkpoint that pdev train wrote.
type savedModel struct {
	nn.Module
	description models.Description
	encoding    *data.Encoding
}

func openModel(path string) (*savedModel, error) {
	file, err := checkpoint.Open(checkpoint.Path(path))
	if err != nil {
		return nil, advise(err)
	}
	if file.Description == nil || file.Encoding == nil {
		return nil, fmt.Errorf("%s does not describe its model and data; add that with 'pdev train --init %[1]s --steps 1 --lr 0 --out FILE' and your --data, --model and --hidden", path)
	}
	m := &savedModel{encoding: file.Encoding}
	if m.description, err = models.Parse(file.Description); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	m.description = m.description.Complete()
	if d, e := m.description, m.encoding; d.Outputs != e.Outputs || !slices.Equal(d.Input, e.Shape) || (d.Kind == models.GPT) != (e.Task == data.NextToken) {
		return nil, fmt.Errorf("%s: its model does not fit its data's encoding; write the file again with pdev train", path)
	}
	if m.Module, err = models.Build(m.description, 0); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return m, file.LoadModel(m.Module)
}

// openData reads a file, or with no path the embedded digits, and tells the user what was assumed.
func openData(a *app, path string, opts data.Options) (*data.Bundle, error) {
	if path == "" {
		return data.Digits()
	}
	b, err := data.OpenPath(path, opts)
	if err != nil {
		return nil, advise(err)
	}
	for _, note := range b.Notes {
		a.log.Warn(note)
	}
	if b.Imputed > 0 {
		a.log.Warn("imputed " + terminal.Plural(b.Imputed, "missing cell"))
	}
	if b.Dropped > 0 {
		a.log.Warn("dropped " + terminal.Plural(b.Dropped, "row") + " with no label")
	}
	if b.Unseen > 0 {
		a.log.Warn("ignored " + terminal.Plural(b.Unseen, "cell") + " with a text that no training row has")
	}
	return b, nil
}

// advise adds the fix to the errors of an input file that do not state one.
func advise(err error) error {
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("%w; check the path", err)
	case errors.Is(err, fs.ErrPermission):
		return fmt.Errorf("%w; check its permissions", err)
	case errors.Is(err, checkpoint.ErrDamaged):
		return fmt.Errorf("%w; give a whole safetensors file, such as pdev train --out writes", err)
	}
	return err
}
