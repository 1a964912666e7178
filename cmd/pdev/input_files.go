package main

import (
	"errors"
	"fmt"
	"io/fs"

	"github.com/pdev/pdev/cmd/pdev/internal/terminal"
	"github.com/pdev/pdev/train/checkpoint"
	"github.com/pdev/pdev/train/data"
	"github.com/pdev/pdev/train/data/parquet"
	"github.com/pdev/pdev/train/models"
)

// openModel reads a model or checkpoint that pdev train wrote.
func openModel(path string) (*models.Predictor, error) {
	model, err := models.Open(path)
	if errors.Is(err, models.ErrNoDescription) {
		return nil, fmt.Errorf("%w; add that with 'pdev train --init %s --steps 1 --lr 0 --out FILE' and your --data, --model and --hidden", err, path)
	}
	return model, advise(err)
}

// openData reads a file, or with no path the embedded digits, and tells the user what was assumed.
func openData(a *app, path string, opts data.Options) (*data.Bundle, error) {
	if path == "" {
		return data.Digits()
	}
	opts.Parquet = parquet.Read
	b, err := data.OpenPath(path, opts)
	if err != nil {
		return nil, advise(err)
	}
	reportData(a, b)
	return b, nil
}

func reportData(a *app, b *data.Bundle) {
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
	return adviseOnMemory(err, moreMemory)
}
