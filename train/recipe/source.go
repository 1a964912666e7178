package recipe

import (
	"errors"
	"fmt"
	"io/fs"
	"syscall"

	"go.uber.org/zap"

	"github.com/pdev/pdev/train/checkpoint"
	"github.com/pdev/pdev/train/data"
	"github.com/pdev/pdev/train/data/parquet"
)

// Source is where a recipe's rows are, and how the settings say to read them.
type Source struct {
	// Paths is empty for the embedded digits.
	Paths []string
	// Normalize is [Config.Normalize]. It is empty unless the user has stated it, and "none" is a statement.
	Normalize     string
	Test, Charset string
	Crop          float64
	data.Options
	Logger *zap.Logger
}

// Open reads the rows, and logs what was assumed about them.
func (s Source) Open() (*data.Bundle, error) {
	b, err := s.read()
	if err != nil {
		return nil, err
	}
	s.report(b)
	return b, nil
}

// read is Open with nothing logged.
func (s Source) read() (*data.Bundle, error) {
	if len(s.Paths) == 0 {
		return data.Digits()
	}
	if len(s.Paths) > 1 || s.Normalize+s.Test+s.Charset != "" || s.Crop != 0 {
		return nil, configErrorf("several --data, --test, --encoding, --normalize and --crop cannot be applied yet")
	}
	s.Parquet = parquet.Read
	b, err := data.OpenPath(s.Paths[0], s.Options)
	return b, Advise(err)
}

func (s Source) report(b *data.Bundle) {
	for _, note := range b.Notes {
		s.Logger.Warn(note)
	}
	if b.Imputed > 0 {
		s.Logger.Warn("imputed " + plural(b.Imputed, "missing cell"))
	}
	if b.Dropped > 0 {
		s.Logger.Warn("dropped " + plural(b.Dropped, "row") + " with no label")
	}
	if b.Unseen > 0 {
		s.Logger.Warn("ignored " + plural(b.Unseen, "cell") + " with a text that no training row has")
	}
}

func plural(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// blameEncoding adds to an error in reading the rows that a model has settled how they are read.
func (s Source) blameEncoding(err error) error {
	switch e := s.Encoding; {
	case err == nil || e == nil:
	case e.Table != nil:
		return fmt.Errorf("%w (the model that the run starts from settles the columns, and its label is %q)",
			err, e.Table.Label.Name)
	case e.Images != nil:
		return fmt.Errorf("%w (the model of --init settles the classes)", err)
	}
	return err
}

// Advise adds the remedy to an error in reading or writing a file, if it does not state one.
func Advise(err error) error {
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("%w; check the path", err)
	case errors.Is(err, fs.ErrPermission):
		return fmt.Errorf("%w; check its permissions", err)
	case errors.Is(err, syscall.ENOSPC):
		return fmt.Errorf("%w; %s", err, diskFullAdvice)
	case errors.Is(err, checkpoint.ErrDamaged):
		return fmt.Errorf("%w; give a whole safetensors file, such as pdev train --out writes", err)
	}
	return adviseOnMemory(err, moreMemory)
}
