package main

import (
	"bufio"
	"cmp"
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/pdev/pdev/internal/message"
	"github.com/pdev/pdev/train/data"
	"github.com/pdev/pdev/train/models"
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
	err := p.model.PredictEach(ctx, p.dev, p.bundle.Test, p.batch, func(result models.Prediction) error {
		if a.json {
			return writeJSON(out, result)
		}
		_, err := fmt.Fprintln(out, message.Printable(result.String()))
		return err
	})
	return cmp.Or(err, out.Flush())
}
