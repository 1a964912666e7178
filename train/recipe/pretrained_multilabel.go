package recipe

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/data/tabular"
	"github.com/pdev/pdev/internal/format/source"
	"github.com/pdev/pdev/internal/format/spill"
	"github.com/pdev/pdev/internal/message"
	"github.com/pdev/pdev/pretrained"
	"github.com/pdev/pdev/train/data"
	"github.com/pdev/pdev/train/nn"
)

// MultiLabel is the task of texts that may each be in any number of classes.
const MultiLabel data.Task = "multi-label"

const multiLabelNeedsText = "--task multi-label needs a published model of text"

// isMultiLabel reports whether a source's rows are read for that task.
func (p *published) isMultiLabel(s Source) bool {
	if s.Task != "" {
		return s.Task == MultiLabel
	}
	return strings.Contains(s.Label, ",") || s.Label == "" && p.model.Task == pretrained.MultiLabel
}

// labelSets has the distinct targets of a multi-label table, each with a number from 0 to 1 for every output. A row
// has only the number of its set.
type labelSets struct {
	targets [][]float32
	numbers map[string]int // by a row's cells
}

// readMultiLabel is readTexts for labels in a column for each class, or in one column that lists a row's classes.
// It loads the model for them, if that has not happened.
func (p *published) readMultiLabel(
	ctx context.Context, s Source, files []source.Entry, known notes, store *spill.Store,
) (*tabular.Texts, error) {
	label := cmp.Or(s.Label, p.origin.Notes.Label)
	if label == "" && p.model.Task == pretrained.MultiLabel {
		label = strings.Join(p.model.Labels, ",")
	} else if label == "" {
		return nil, configErrorf("--task multi-label needs --label: a column that lists classes, or A,B of 0 and 1")
	}
	// The labels are read as if they were texts to predict, which keeps the rows that are in no class.
	s.Purpose, s.Task, s.Label = data.Predicting, "", ""
	ofLabels := s
	ofLabels.Text, ofLabels.Ignore = strings.Split(label, ","), nil
	cells, err := ofLabels.readTexts(files, notes{}, store)
	if err != nil {
		return nil, fmt.Errorf("reading several labels for each row (see --label and --task): %w", err)
	}
	s.Ignore = slices.Concat(s.Ignore, cells.Names)
	texts, err := s.readTexts(files, known, store)
	switch {
	case err != nil:
		return nil, err
	case slices.ContainsFunc(texts.Names, func(name string) bool { return slices.Contains(cells.Names, name) }):
		return nil, configErrorf("a column is both a text and a label: check --text and --label")
	case texts.Columns[0].Len() != cells.Columns[0].Len():
		return nil, errors.New("the table has changed while it was read")
	}
	if p.sets.numbers == nil {
		classes, err := classesOf(cells, store)
		if err == nil {
			err = p.load(ctx, pretrained.MultiLabel, classes)
		}
		if err != nil {
			return nil, err
		}
		p.sets.numbers = map[string]int{}
	}
	// The numbers of the sets pass through unchanged, as amounts with no scale do.
	texts.Scheme = &tabular.Scheme{Regression: true, Table: &tabular.Encoding{Label: tabular.Column{Name: label}}}
	store.Even(store.Tasks()).InTurn(func(int) {
		texts.Labels, err = p.sets.number(cells, p.model.Labels, store)
	}, &p.sets.numbers, &p.sets.targets)
	if err == nil {
		texts.Labels.Join()
	}
	return texts, err
}

// classesOf returns the names of several columns, or the sorted names that one column lists.
func classesOf(cells *tabular.Texts, store *spill.Store) ([]string, error) {
	const mostClasses = 1 << 14 // more are no classes, but a column of text
	if len(cells.Names) > 1 {
		return cells.Names, nil
	}
	seen := map[string]bool{}
	for cell := range cells.Columns[0].All() {
		for _, name := range listed(cell) {
			seen[strings.Clone(name)] = true
		}
		if len(seen) > mostClasses {
			break
		}
	}
	for _, theirs := range spill.Gather(store, seen) {
		maps.Copy(seen, theirs)
	}
	if len(seen) == 0 || len(seen) > mostClasses {
		return nil, fmt.Errorf("the column %s must list from 1 to %d classes; check --label",
			message.Quote(cells.Names[0]), mostClasses)
	}
	return slices.Sorted(maps.Keys(seen)), nil
}

// number returns the number of each row's set, and adds the sets that are new.
func (l *labelSets) number(cells *tabular.Texts, outputs []string, store *spill.Store) (*spill.Array[float64], error) {
	const mostSets = 1 << 24 // which a float32 counts exactly
	numbers, row := spill.NewArray[float64](store), make([]string, len(cells.Names))
	var readers []func(int) string
	for _, column := range cells.Columns {
		readers = append(readers, column.Reader())
	}
	for i := range cells.Columns[0].Len() {
		for j, read := range readers {
			row[j] = read(i)
		}
		key := strings.Join(row, "\x00")
		if _, known := l.numbers[key]; !known {
			targets, err := targetsOf(row, cells.Names, outputs)
			if err == nil && len(l.targets) == mostSets {
				err = fmt.Errorf("the table has more than the limit of %d sets of labels", mostSets)
			}
			if err != nil {
				return nil, fmt.Errorf("row %d: %w", cells.First+i+1, err)
			}
			l.numbers[strings.Clone(key)], l.targets = len(l.targets), append(l.targets, targets)
		}
		numbers.Append(float64(l.numbers[key]))
	}
	return numbers, nil
}

// targetsOf returns a row's target for each output. One that has no column among several is spare.
func targetsOf(cells, columns, outputs []string) ([]float32, error) {
	names, targets := columns, slices.Repeat([]float32{spare}, len(outputs))
	if len(columns) == 1 {
		names, targets = listed(cells[0]), make([]float32, len(outputs))
		if isMultiHot(names) {
			return nil, fmt.Errorf("%s has a number for each class; list the names of the row's classes, "+
				"or give each class a column and name them as --label A,B,C", message.Quote(cells[0]))
		}
		cells = slices.Repeat([]string{"1"}, len(names))
	}
	for j, name := range names {
		class := classIn(outputs, name)
		if class < 0 {
			return nil, fmt.Errorf("%s is not one of the model's classes, %s",
				message.Quote(name), message.QuoteList(outputs))
		}
		target, ok := parseTarget(cells[j])
		if !ok {
			return nil, fmt.Errorf("the label %s is %s; write a number from 0 to 1, true or false, or yes or no",
				message.Quote(name), message.Quote(cells[j]))
		}
		targets[class] = target
	}
	return targets, nil
}

func parseTarget(cell string) (target float32, ok bool) {
	words := map[string]string{"true": "1", "yes": "1", "false": "0", "no": "0"}
	number, err := strconv.ParseFloat(cmp.Or(words[strings.ToLower(cell)], cell), 32)
	return float32(number), err == nil && number >= 0 && number <= 1
}

// isMultiHot reports a list such as [0, 1, 0], which would be misread as the classes 0 and 1.
func isMultiHot(names []string) bool {
	return !slices.ContainsFunc(names, func(name string) bool { _, ok := parseTarget(name); return !ok }) &&
		len(slices.Compact(slices.Sorted(slices.Values(names)))) < len(names)
}

func (l *labelSets) pack(m *pretrained.Model, rows examples, packs int) (pretrained.Batch, *eager.Tensor) {
	b, k := m.Pack(rows.texts(), packs)
	targets := slices.Repeat([]float32{spare}, k.Packs*k.Rows*len(m.Labels))
	for i, e := range rows {
		copy(targets[k.Row(i)*len(m.Labels):], l.targets[int(e.target)])
	}
	return b, eager.FromSlice(targets, k.Packs, k.Rows, len(m.Labels))
}

// multiLabelLoss is PyTorch's BCEWithLogitsLoss, over the targets that are not spare.
func multiLabelLoss(p *nn.Pass, m *pretrained.Model, b pretrained.Batch, targets *eager.Tensor) *eager.Tensor {
	logits := m.Logits(p, b)
	p.Report(nn.Prediction{Output: logits, Target: targets, Binary: true})
	counts := p.Cast(p.NotEqual(targets, eager.Scalar[float32](spare)), eager.Float32)
	return p.WeightedMean(p.SigmoidCrossEntropy(logits, p.Relu(targets)), counts)
}
