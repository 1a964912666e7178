package tabular

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/pdev/pdev/internal/format/source"
	"github.com/pdev/pdev/internal/format/spill"
	"github.com/pdev/pdev/internal/format/table"
	"github.com/pdev/pdev/internal/message"
)

// parse also writes the file's content to sum.
func parse(file source.Entry, opts Options, budget *source.Budget, store *spill.Store, sum io.Writer) (
	*table.Table, error,
) {
	f, err := file.Open()
	if err != nil {
		return nil, err
	}
	defer f.Close()
	if IsParquet(f.Peek(8)) {
		if opts.Parquet == nil {
			return nil, errors.New("it is a Parquet file, which needs the Parquet option; or save it as CSV")
		}
		content, err := f.RandomAccess()
		if err != nil {
			return nil, err
		}
		if _, err := io.Copy(sum, content); err != nil {
			return nil, source.Explain(err)
		}
		oldReading := opts.Known != nil && opts.Known.OldReading
		return readWith(opts.Parquet, content, oldReading, table.NewGrid("row", budget, store))
	}
	if source.Ending(file.Name) == ".parquet" {
		return nil, errors.New("the Parquet file is damaged: it does not begin like one; copy or download it again")
	}
	hints := table.Hints{Label: opts.Label, EveryRow: opts.Predicting}
	if e := opts.Known; e != nil {
		hints.Label = cmp.Or(opts.Label, e.Table.Label.Name)
		for _, c := range e.Table.Inputs {
			if !slices.ContainsFunc(file.Keys, func(key source.Key) bool { return key.Name == c.Name }) {
				hints.Inputs = append(hints.Inputs, c.Name)
			}
		}
	}
	contents, err := table.Load(io.TeeReader(f, sum), opts.Charset, store)
	if err != nil {
		return nil, err
	}
	if opts.asTexts {
		return parseTexts(file.Name, contents, hints, opts.Text, budget, store)
	}
	return table.Parse(contents, hints, budget)
}

// readSheet reads the columns of a sheet's table that the options need.
func readSheet(s *Sheet, opts Options, budget *source.Budget) (_ *Sheet, err error) {
	s.Scheme, s.label = opts.Known, -1
	plan := make([]table.As, len(s.Names))
	if opts.Known != nil {
		s.Untyped = s.Untyped || opts.Known.OldReading
		err = s.planKnown(plan, opts)
	} else {
		err = s.planNew(plan, opts)
	}
	if err != nil {
		return nil, err
	}
	s.AnyValues = opts.Features || opts.Known != nil
	if s.lines, s.columns, err = s.Read(plan, (opts.Decimal + "\x00")[0], budget); err != nil {
		if s.Irregular {
			err = fmt.Errorf("it does not look like a table, and plain text is for a language model (gpt): %w", err)
		}
		return nil, err
	}
	// The label is the last column, which with no header is the last that holds anything.
	for s.label < 0 && opts.Known == nil {
		last := s.inputs[len(s.inputs)-1]
		s.inputs = s.inputs[:len(s.inputs)-1]
		if !s.Headerless || !s.columns[last].IsEmpty() || len(s.inputs) == 0 {
			s.label = last
		}
	}
	var plain []int // the spelling of the others follows their kind
	for j, c := range s.columns {
		if c != nil && c.Values != nil && (j == s.label || !opts.Features && opts.Known == nil) {
			plain = append(plain, j)
		}
	}
	_ = s.visit(plain, func(_, j int) error {
		table.RespellDates(s.columns[j].Values)
		if plan[j] == table.Detect {
			s.mergeSpellings(j)
		}
		return nil
	})
	if opts.Known != nil {
		return s, s.prepareKnown(opts)
	}
	if s.columns[s.label].MayMeanNA() {
		s.keepNA(s.label)
	}
	return s, nil
}

// prepareKnown brings the columns of a file to the form that fitting left its own in.
func (s *Sheet) prepareKnown(opts Options) error {
	return s.visit(s.inputs, func(i, j int) (err error) {
		switch c, cells := &opts.Known.Table.Inputs[i], s.columns[j]; {
		case c.Kind == kindDate:
			how := table.DateOrder{Forced: opts.DateOrder, Usual: c.DateOrder, Alone: s.independent}
			_, err = s.ReadDates(cells, j, s.lines, how)
		case c.Numeric:
			cells.AsText()
		case len(c.Values) > 0:
			table.RespellDates(cells.Values)
		}
		return err
	})
}

// planNew says how to read each column of a table that has no encoding yet.
func (s *Sheet) planNew(plan []table.As, opts Options) (err error) {
	for j := range plan {
		plan[j] = table.Detect
	}
	if s.RowNames {
		plan[0] = table.Skip
		s.Notes = append(s.Notes, "the first column has no name, so it is taken for the rows' numbers and left out")
	}
	s.forced = map[int]string{}
	for _, option := range []struct {
		names []string
		as    table.As
		kind  string
	}{
		{opts.Categorical, table.Text, kindCategory}, {opts.Numeric, table.Numbers, kindNumber},
		{opts.Dates, table.Text, kindDate}, {opts.Text, table.Text, kindWords}, {opts.Ignore, table.Skip, ""},
	} {
		for _, name := range option.names {
			j, err := s.Find(name)
			if err != nil {
				return err
			}
			if was := s.forced[j]; was != "" && option.kind != "" && was != option.kind {
				return fmt.Errorf("column %s is listed both as a %s and as another kind; choose one",
					message.Quote(s.Names[j]), was)
			}
			plan[j], s.forced[j] = option.as, option.kind
		}
	}
	if opts.Label != "" {
		if s.label, err = s.Find(opts.Label); err != nil {
			return err
		}
		plan[s.label] = max(plan[s.label], table.Detect)
	}
	used := 0
	for j, as := range plan {
		if as == table.Skip {
			continue
		}
		if _, err := s.Find(s.Names[j]); err != nil { // a name must find its column again
			return err
		}
		used++
		if j != s.label {
			s.inputs = append(s.inputs, j)
		}
	}
	switch {
	case used < 2:
		return errors.New("a table needs a label and another column, separated by commas, semicolons or tabs; " +
			"plain text is for a language model (gpt)")
	case opts.Regression && s.label >= 0:
		plan[s.label] = table.Numbers
	case opts.Regression:
		plan[s.inputs[len(s.inputs)-1]] = table.Numbers
	}
	return nil
}

// planKnown finds the columns of an encoding.
func (s *Sheet) planKnown(plan []table.As, opts Options) error {
	e := opts.Known.Table
	s.Known = map[int][]string{}
	add := func(name string, text bool, values []string) (int, error) {
		j, err := s.Find(name)
		if err != nil {
			return 0, fmt.Errorf("the model's columns do not match: %w", err)
		}
		if plan[j] != table.Skip {
			return 0, fmt.Errorf("column %s matches two of the model's columns; spell its name exactly",
				message.Quote(s.Names[j]))
		}
		plan[j] = table.Numbers
		if text {
			plan[j], s.Known[j] = table.Known, values
		}
		return j, nil
	}
	if s.Headerless && len(s.Names) == len(e.Inputs) && opts.Predicting && strings.HasPrefix(e.Label.Name, "column ") {
		// Trained with no header too, and now the label's column is cut out.
		for j, c := range e.Inputs {
			s.Names[j] = c.Name
		}
		s.Index()
	}
	for _, c := range e.Inputs {
		j, err := add(c.Name, c.isText(), c.Values)
		if err != nil {
			return err
		}
		s.inputs = append(s.inputs, j)
	}
	if opts.Predicting {
		return nil
	}
	var err error
	text := !opts.Known.Regression && !e.NumericClasses
	s.label, err = add(cmp.Or(opts.Label, e.Label.Name), text, opts.Known.Classes)
	return err
}
