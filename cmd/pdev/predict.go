package main

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"math"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/pdev/pdev/cmd/pdev/internal/infer"
	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/message"
	"github.com/pdev/pdev/train/data"
)

func newPredictCommand(a *app) *cobra.Command {
	return applyCommand(a, &cobra.Command{
		Use:   "predict MODEL --data PATH",
		Short: "Print a prediction for each row",
		Long: `Print one prediction a line, in order: for every row of a table, and otherwise for the
rows that eval scores. Columns are matched by name, and the label need not be there.`,
		Example: "  pdev predict penguins.safetensors --data new.csv --json",
	}, data.Predicting, predict)
}

func predict(ctx context.Context, a *app, p *application) error {
	out := bufio.NewWriter(a.out)
	err := p.trainer.Predict(ctx, p.bundle.Test, p.batch, func(first int, batch *eager.Tensor) error {
		values, err := eager.ToSlice[float32](batch)
		width := p.encoding.Outputs
		for row := 0; err == nil && row < len(values)/width; row++ {
			outputs := values[row*width:][:width]
			if !infer.Finite(outputs) {
				return fmt.Errorf("the model's output for row %d is not finite; check that row for huge values", first+row+1)
			}
			if guess := newPrediction(p.encoding, outputs); a.json {
				err = writeJSON(out, guess)
			} else {
				_, err = fmt.Fprintln(out, message.Printable(fmt.Sprint(guess.Prediction)))
			}
		}
		return err
	})
	return cmp.Or(err, out.Flush())
}

type prediction struct {
	Prediction  any     `json:"prediction"` // a number, unless the classes are text
	Probability float32 `json:"probability,omitempty"`
}

func newPrediction(e *data.Encoding, outputs []float32) prediction {
	if e.Task == data.Regression {
		return prediction{Prediction: json.Number(formatValue(e, outputs[0]))}
	}
	class, probability := infer.Likeliest(outputs)
	name := e.ClassName(class)
	if numeric := len(e.Classes) == 0 || e.Table != nil && e.Table.NumericClasses; numeric && json.Valid([]byte(name)) {
		return prediction{json.Number(name), float32(probability)}
	}
	return prediction{name, float32(probability)}
}

// formatValue gives a regression's output in the file's units, with the digits that a
// float32 holds, and more where the column's mean is far larger than its spread.
func formatValue(e *data.Encoding, output float32) string {
	value, digits := e.Value(output), 7
	for ratio := math.Abs(e.Value(0) / (e.Value(1) - e.Value(0))); ratio >= 10 && digits < 17; ratio /= 10 {
		digits++
	}
	return strconv.FormatFloat(value, 'g', digits, 64)
}
