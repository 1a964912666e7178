package train

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/pdev/pdev/internal/format/events"
	"github.com/pdev/pdev/train/data"
)

// board writes a run's curves for TensorBoard. The zero value, which all tasks but the first
// have, writes nothing.
type board struct {
	file *events.Writer
	// encoding, if set, says how the targets were scaled, so that errors can be shown in the data's own units.
	encoding *data.Encoding
}

// open is given the name of the run's first file if the run has one, and returns that name.
func (b *board) open(folder, first string, step int) (_ string, err error) {
	b.file, first, err = events.Open(folder, first, step)
	return first, forBoard(err)
}

func (b *board) step(e StepEvent, norms []LayerNorms) error {
	if b.file == nil {
		return nil
	}
	err := cmp.Or(b.file.Scalar("loss", e.Step, e.Loss), b.file.Scalar("lr", e.Step, e.Rate))
	for _, n := range norms {
		err = cmp.Or(err, b.file.Scalar("weight_norm/"+n.Layer, e.Step, n.Weight),
			b.file.Scalar("gradient_norm/"+n.Layer, e.Step, n.Gradient),
			b.file.Scalar("update_norm/"+n.Layer, e.Step, n.Update))
	}
	return forBoard(err)
}

func (b *board) epoch(e EpochEvent) error {
	own := map[string]float64{"loss": e.Loss, "samples_per_second": e.SamplesPerSecond}
	return cmp.Or(b.scalars("epoch/", e.Step, own), b.scores(e.Step, e.Validation, e.Test))
}

func (b *board) scores(step int, validation, test *Metrics) error {
	return cmp.Or(b.scalars("validation/", step, b.inUnits(validation)), b.scalars("test/", step, b.inUnits(test)),
		b.flush())
}

func (b *board) inUnits(m *Metrics) map[string]float64 {
	all := m.All()
	if _, hasErrors := all[maeName]; hasErrors && b.encoding != nil {
		unit := math.Abs(b.encoding.Value(1) - b.encoding.Value(0))
		all[maeName], all[rmseName] = unit*m.MAE, unit*m.RMSE
	}
	return all
}

func (b *board) scalars(prefix string, step int, values map[string]float64) (err error) {
	if b.file == nil {
		return nil
	}
	for _, name := range slices.Sorted(maps.Keys(values)) {
		err = cmp.Or(err, b.file.Scalar(prefix+name, step, values[name]))
	}
	return forBoard(err)
}

func (b *board) flush() error {
	if b.file == nil {
		return nil
	}
	return forBoard(b.file.Flush())
}

func (b *board) close() {
	if b.file != nil {
		_ = b.file.Close() // a run that ends well has flushed, and one that does not has an error already
	}
}

func forBoard(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("writing for TensorBoard: %w", err)
}
