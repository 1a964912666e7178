package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/pdev/pdev/cmd/pdev/internal/terminal"
	"github.com/pdev/pdev/internal/message"
	"github.com/pdev/pdev/parallel"
	"github.com/pdev/pdev/train/data"
	"github.com/pdev/pdev/train/models"
	"github.com/pdev/pdev/train/recipe"
)

func newPredictCommand(a *app) *cobra.Command {
	return applyCommand(a, &cobra.Command{
		Use:   "predict MODEL --data PATH",
		Short: "Print a prediction for each row",
		Long: `Print one prediction a line, in order: for every row of a table, for one image or every
image in a folder, and otherwise for the rows that eval scores. Columns are matched by name,
and the label need not be there. For a folder, a tab and the image's path follow the class.`,
		Example: `  pdev predict penguins.safetensors --data new.csv --json
  pdev predict flowers.safetensors --data photo.jpg`,
	}, data.Predicting, predict)
}

func predict(ctx context.Context, a *app, in *recipe.Inference, dev *parallel.Device) error {
	out := terminal.NewLines(a.out)
	files := in.Rows.Files
	err := in.Predict(ctx, dev, func(result models.Prediction) error {
		var value any = result
		line := message.Printable(result.String())
		if len(files) > 0 {
			value, line = filePrediction{result, files[0]}, line+"\t"+message.Printable(files[0])
			files = files[1:]
		}
		if a.json {
			return writeJSON(out, value)
		}
		_, err := fmt.Fprintln(out, line)
		return err
	})
	return cmp.Or(err, out.Flush())
}

// filePrediction is a prediction's JSON object with one more field.
type filePrediction struct {
	result models.Prediction
	file   string
}

func (p filePrediction) MarshalJSON() ([]byte, error) {
	object, err := json.Marshal(p.result)
	if err != nil {
		return nil, err
	}
	file, err := json.Marshal(p.file)
	return fmt.Appendf(object[:len(object)-1], `,"file":%s}`, file), err
}
