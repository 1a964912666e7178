package recipe

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"go.uber.org/zap"

	"github.com/pdev/pdev/internal/format/safetensors"
	"github.com/pdev/pdev/internal/format/source"
	"github.com/pdev/pdev/internal/format/spill"
	"github.com/pdev/pdev/internal/message"
	"github.com/pdev/pdev/train"
	"github.com/pdev/pdev/train/checkpoint"
	"github.com/pdev/pdev/train/data"
	"github.com/pdev/pdev/train/data/parquet"
)

// Source is where a recipe's rows are, and how the settings say to read them.
type Source struct {
	// Paths is empty for the embedded digits.
	Paths []string
	// Normalize is [Config.Normalize]. It is empty unless the user has stated it, and "none" is a statement.
	Normalize string
	data.Options
	Logger *zap.Logger
}

// openRows has the recipe read its rows. For large data that takes minutes, so a request to stop ends it.
func (r *Run) openRows(ctx context.Context) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func() {
		select {
		case <-ctx.Done():
		case <-r.Stop:
			cancel(fmt.Errorf("%w while the data was read", train.ErrStopped))
		}
	}()
	s := r.source()
	s.Context, s.Cluster = ctx, r.Cluster
	if r.Cluster != nil { // whose tasks may all be on this machine
		s.StreamAbove = max(source.ProcessBudget().Left()/3/int64(r.Cluster.Tasks()), 1)
	}
	return r.Recipe.Open(r, s)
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
	opts, err := s.options()
	if err != nil {
		return nil, err
	}
	b, err := data.OpenPath(s.Paths[0], opts)
	return b, Advise(err)
}

// options returns all that package data needs to know, beside the first path.
func (s Source) options() (opts data.Options, err error) {
	opts = s.Options
	opts.More, opts.Parquet = s.Paths[1:], parquet.Read
	opts.Normalization, err = parseNormalization(s.Normalize)
	if s.Encoding != nil && s.Encoding.Mapped {
		return opts, errors.New("the model was trained on images that a Go program changed with data.MapImages, " +
			"which only that program can do again")
	}
	if s.Encoding != nil && s.Normalize == "none" {
		opts.Encoding = new(*s.Encoding)
		opts.Encoding.Normalization = nil
	}
	return opts, cmp.Or(err, s.checkColumns())
}

// check refuses settings that are wrong whatever the files hold.
func (s Source) check() error {
	switch {
	case len(s.Paths) == 0 && (s.Test+s.Charset != "" || s.Crop != 0 || s.Normalize != "" && s.Normalize != "none"):
		return errors.New("--test, --encoding, --normalize and --crop say how to read a file: give --data")
	case !(s.Crop >= 0 && s.Crop <= 1):
		return errors.New("--crop is a share of the shorter side: above 0, and at most 1")
	}
	_, err := parseNormalization(s.Normalize)
	return err
}

// parseNormalization returns nil for "" and "none".
func parseNormalization(text string) (*data.Normalization, error) {
	switch text {
	case "", "none":
		return nil, nil
	case "imagenet":
		return data.ImageNet(), nil
	}
	means, deviations, _ := strings.Cut(text, "/")
	n := &data.Normalization{Mean: parseNumbers(means), Std: parseNumbers(deviations)}
	paired := len(n.Mean) == len(n.Std) || min(len(n.Mean), len(n.Std)) == 1
	if n.Mean == nil || n.Std == nil || !paired || slices.Min(n.Std) <= 0 {
		return nil, fmt.Errorf("--normalize %s: give imagenet, none, or means and positive deviations, "+
			"as in 0.5/0.5 or 0.5,0.4,0.4/0.2,0.2,0.3", message.Quote(text))
	}
	channels := max(len(n.Mean), len(n.Std))
	n.Mean, n.Std = slices.Repeat(n.Mean, channels/len(n.Mean)), slices.Repeat(n.Std, channels/len(n.Std))
	return n, nil
}

// parseNumbers returns nil unless the text is finite numbers with commas between them.
func parseNumbers(text string) (numbers []float32) {
	for word := range strings.SplitSeq(text, ",") {
		v, err := strconv.ParseFloat(strings.TrimSpace(word), 32)
		if err != nil || v-v != 0 {
			return nil
		}
		numbers = append(numbers, float32(v))
	}
	return numbers
}

func (s Source) report(b *data.Bundle) {
	for _, note := range b.Notes {
		s.Logger.Warn(note)
	}
	if b.Streamed {
		s.Logger.Info("the rows are too many for memory, and are streamed through temporary files in " + spill.Folder())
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
	case err == nil || e == nil || errors.Is(err, ErrConfig):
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
	switch _, ofTemporary := errors.AsType[*spill.Error](err); {
	case ofTemporary:
		return err
	case errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("%w; check the path", err)
	case errors.Is(err, fs.ErrPermission):
		return fmt.Errorf("%w; check its permissions", err)
	case errors.Is(err, syscall.ENOSPC):
		return fmt.Errorf("%w; %s", err, diskFullAdvice)
	case errors.Is(err, checkpoint.ErrDamaged) && !errors.As(err, new(safetensors.OtherFormat)):
		return fmt.Errorf("%w; give a whole safetensors file, such as pdev train --out writes", err)
	}
	return adviseOnMemory(err, moreMemory)
}
