package main

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strconv"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/pdev/pdev/cmd/pdev/internal/terminal"
	"github.com/pdev/pdev/parallel"
	"github.com/pdev/pdev/train/data"
	"github.com/pdev/pdev/train/recipe"
)

func newEvalCommand(a *app) *cobra.Command {
	return applyCommand(a, &cobra.Command{
		Use:   "eval MODEL --data PATH",
		Short: "Score a model, with a confusion matrix",
		Long: `Score a model or checkpoint on the data's test split, or on all rows if it has none.
Of the model's own data, or a changed copy of it, it scores the rows that were not trained on.`,
		Example: "  pdev eval penguins.safetensors --data penguins.csv",
	}, data.Scoring, evaluate)
}

func evaluate(ctx context.Context, a *app, in *recipe.Inference, dev *parallel.Device) error {
	encoding := in.Encoding
	m, err := in.Evaluate(ctx, dev)
	if err != nil {
		return err
	}
	report := struct {
		score
		AUC       *figure  `json:"auc,omitempty"`
		Examples  int      `json:"examples"`
		Rows      string   `json:"rows"`
		Classes   []string `json:"classes,omitempty"`
		Confusion [][]int  `json:"confusion,omitempty"`
	}{score: scoreOf(m, encoding), Examples: m.Examples, Rows: "test"}
	if value, ok := m.Scores["auc"]; ok {
		report.AUC = new(figure(value))
	}
	if in.Rows.AllRows {
		report.Rows = "all"
	}
	if encoding.Task == data.Classification {
		report.Confusion = m.Confusion
		for class := range m.Confusion {
			report.Classes = append(report.Classes, encoding.ClassName(class))
		}
	}
	if a.json {
		return a.emit(report)
	}
	a.field("Examples", "%s (%s rows)", terminal.Count(m.Examples), report.Rows)
	a.field("Loss", "%v", report.Loss)
	switch {
	case report.Accuracy == nil && report.RMSE == nil:
		a.field("Perplexity", "%v", figure(math.Exp(m.Loss)))
		return nil
	case report.Accuracy == nil:
		a.field("RMSE", "%v", report.RMSE)
		a.field("MAE", "%v", report.MAE)
		a.field("R²", "%v", report.R2)
		return nil
	}
	a.field("Accuracy", "%s", report.Accuracy.percent())
	if report.AUC != nil && !math.IsNaN(float64(*report.AUC)) { // as it is if the rows are of one class
		a.field("AUC", "%v", report.AUC)
	}
	const mostClasses = 30
	if len(report.Classes) > mostClasses {
		a.log.Info("the confusion matrix is too large for a screen; --json has it")
	} else if len(report.Classes) > 0 {
		printConfusion(a.out, report.Classes, report.Confusion)
	}
	return nil
}

// printConfusion heads the columns with the classes' names, or their numbers if the names are too wide.
func printConfusion(out *terminal.Stream, classes []string, counts [][]int) {
	const lineWidth, longestName = 80, 32
	var names []string
	var nameWidth, cellWidth int
	for i, class := range classes {
		names = append(names, shorten(class, longestName))
		nameWidth = max(nameWidth, utf8.RuneCountInString(names[i]))
		cellWidth = max(cellWidth, len(strconv.Itoa(max(slices.Max(counts[i]), len(classes)))))
	}
	heads := slices.Clone(names)
	if nameWidth <= cellWidth || (nameWidth+2)*(len(names)+1) <= lineWidth {
		cellWidth = max(cellWidth, nameWidth)
	} else {
		for i := range names {
			heads[i], names[i] = strconv.Itoa(i+1), fmt.Sprintf("%2d %s", i+1, names[i])
		}
		nameWidth += 3
	}
	out.Printf("\nConfusion: a row for each true class, a column for each predicted one\n%*s", nameWidth, "")
	for _, head := range heads {
		out.Printf("  %s", out.Paint(terminal.Bold, fmt.Sprintf("%*s", cellWidth, head)))
	}
	for i, row := range counts {
		out.Printf("\n%s", out.Paint(terminal.Bold, fmt.Sprintf("%-*s", nameWidth, names[i])))
		for j, count := range row {
			style := terminal.Red
			if count == 0 {
				style = terminal.Faint
			} else if i == j {
				style = terminal.Green
			}
			out.Printf("  %s", out.Paint(style, fmt.Sprintf("%*d", cellWidth, count)))
		}
	}
	out.Printf("\n")
}
