package main

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/pdev/pdev/train"
	"github.com/pdev/pdev/train/checkpoint"
	"github.com/pdev/pdev/train/data"
	"github.com/pdev/pdev/train/models"
	"github.com/pdev/pdev/train/optim"
)

// This file has the defaults that make a table's run good with no flag but --label.

func (o *trainOptions) addColumnFlags(cmd *cobra.Command) {
	for _, f := range []struct {
		names       *[]string
		name, usage string
	}{
		{&o.data.Ignore, "ignore", "to leave out, separated by commas"},
		{&o.data.Categorical, "categorical", "to read as categories, even if they hold numbers, and with letter case kept"},
		{&o.data.Numeric, "numeric", "to read as amounts, even if they look like identifiers"},
		{&o.data.Dates, "dates", "to read as dates or times"},
		{&o.data.Text, "text", "to read as words"},
	} {
		cmd.Flags().StringSliceVar(f.names, f.name, nil, "`NAMES` of columns "+f.usage)
		completeWith(cmd, f.name)
	}
	spellingFlags(cmd, &o.data)
}

// spellingFlags settle what a table leaves in doubt.
func spellingFlags(cmd *cobra.Command, opts *data.Options) {
	decimalFlag(cmd, &opts.Decimal)
	choiceFlag(cmd, &opts.DateOrder, "date-order", "whether a table's 01/02/2024 has the day or the month first, if no date shows it", "dmy", "mdy")
}

// listedColumns counts the columns that flags say how to read.
func (o *trainOptions) listedColumns() int {
	return len(o.data.Ignore) + len(o.data.Categorical) + len(o.data.Numeric) + len(o.data.Dates) + len(o.data.Text)
}

// earlierRun is what a checkpoint settles of the defaults, since it can be continued
// only as it began: perhaps by the first release, or with a length given.
type earlierRun struct {
	Exists       bool
	Kind         string
	PlainColumns bool
	StopsEarly   bool
}

// readEarlierRun leaves it to the trainer to report a checkpoint that cannot be read.
func readEarlierRun(path string) earlierRun {
	if path == "" {
		return earlierRun{}
	}
	s, err := checkpoint.Inspect(checkpoint.Path(path))
	if err != nil || s.Encoding == nil || s.Encoding.Table == nil {
		return earlierRun{}
	}
	was, _ := models.Parse(s.Description)
	keepsBest := func(t checkpoint.TensorInfo) bool { return t.State && strings.HasPrefix(t.Name, "pdev/best/") }
	return earlierRun{true, was.Kind, hasPlainColumns(s.Encoding), slices.ContainsFunc(s.Tensors, keepsBest)}
}

func hasPlainColumns(e *data.Encoding) bool { return e.Table.Inputs[0].Kind == "" }

// wantsFeatures reports whether to encode a table's columns by what they hold. Another
// program's weights, and a model of images, need one input for each number.
func (t *training) wantsFeatures() bool {
	return !t.earlier.PlainColumns && !t.hasInit && slices.Contains([]string{"", models.MLP, models.Tabular}, t.model.Kind)
}

// defaultKind is the mlp for flags that were chosen for one.
func (t *training) defaultKind() string {
	e := t.bundle.Encoding
	switch {
	case e.Images != nil && !t.given("hidden"):
		return models.ResNet
	case e.Table == nil:
		return models.MLP
	case t.earlier.Exists && t.earlier.Kind == models.Tabular:
		return models.Tabular
	case hasPlainColumns(e) || t.given("hidden") || t.given("optimizer"):
		return models.MLP
	}
	return models.Tabular
}

// stopsEarly reports whether the run finds its own length.
func (t *training) stopsEarly() bool {
	const fewestRows = 20 // with fewer, those held out would tell nothing
	switch {
	case t.bundle.Encoding.Table == nil:
		return false
	case t.fit.Patience > 0: // an mlp with both flags keeps the length that the first release gave it
		return t.model.Kind == models.Tabular || t.validation == 0
	case t.earlier.Exists:
		return t.earlier.StopsEarly
	}
	return t.fit.Epochs == 0 && t.fit.Steps == 0 && (t.bundle.Train.Len() >= fewestRows || t.validation > 0)
}

// tuneTable fills in what the flags leave open of a table's run, before rows are held out.
// The values were chosen on some sixty tables of 30 to 20,000 rows; docs/tables.md has them.
func (t *training) tuneTable() {
	rows := t.bundle.Train.Len()
	if t.model.Kind == models.Tabular {
		if !t.given("lr") {
			t.sgd.Rate = 0.002
		}
		if !t.given("weight-decay") {
			t.sgd.WeightDecay = 3 / float64(rows) // a prior, which more rows outweigh
		}
		if t.optimizer == "adam" {
			// The linear model gets there first, which leaves the MLP only what is not linear.
			// The bias has the farthest to go, to the odds of a rare class.
			t.trainer.Groups = []train.Group{
				{Names: []string{"*linear.weight"}, Optimizer: optim.Adam{Rate: 4 * t.sgd.Rate, WeightDecay: t.sgd.WeightDecay}},
				{Names: []string{"*linear.bias"}, Optimizer: optim.Adam{Rate: 12 * t.sgd.Rate}},
			}
		}
	}
	if !t.stopsEarly() {
		return
	}
	const mostHeldOut = 20_000
	t.validation = cmp.Or(t.validation, min(0.125, mostHeldOut/float64(rows)))
	t.fit.Batch = cmp.Or(t.fit.Batch, t.defaultBatch(rows))
	// The patience is some 400 steps.
	steps := float64((rows-1)/t.fit.Batch + 1)
	patience := min(max(int(math.Ceil(400/steps)), 4), 50)
	t.fit.Patience = cmp.Or(t.fit.Patience, patience)
	if t.model.Kind == models.Tabular { // the rate never falls, so an average takes out the steps' noise
		t.trainer.EMA = 1 - 1/max(steps, 50)
	}
	if t.fit.Epochs == 0 && t.fit.Steps == 0 {
		t.fit.Epochs = 10 * max(t.fit.Patience, patience)
	}
}
