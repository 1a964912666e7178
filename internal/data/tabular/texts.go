package tabular

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/pdev/pdev/internal/format/source"
	"github.com/pdev/pdev/internal/format/spill"
	"github.com/pdev/pdev/internal/format/table"
	"github.com/pdev/pdev/internal/message"
)

// Texts is the rows of a table for a model that takes text as it is: one column or two, and perhaps a label.
type Texts struct {
	Names []string
	// Columns has the rows that this task has read, which are all unless the store is shared. First is the number
	// of the first of them.
	Columns []*spill.Texts
	First   int
	// Scheme has the label's name, and its classes or its scale. It is nil if there is no label.
	Scheme *Scheme
	// Labels has each row's class, or its amount in the file's units.
	Labels *spill.Array[float64]
	// Order is 1 if the rows are sorted by a date, and -1 if the newest come first.
	Order   int
	Dropped int // rows with no label
	Notes   []string
	Parts   []Part
}

// ReadTexts reads the columns that [Options.Text] names, or else the table's one column of text. The label is
// that of the options, or else the last column, unless that holds sentences. [Options.Known] has the names that a
// model was trained with, which stand in for those that are not given.
func ReadTexts(files []source.Entry, opts Options, budget *source.Budget, store *spill.Store) (*Texts, error) {
	opts.asTexts = true
	s, name, err := parseAll(files, opts, budget, store)
	if err != nil {
		return nil, err
	}
	texts, err := s.readTexts(opts, budget)
	return texts, source.InFile(name, err)
}

// parseTexts is [table.Parse], but for a file that has only texts, in which commas and spaces separate nothing.
func parseTexts(
	name string, contents *table.Contents, hints table.Hints, names []string, budget *source.Budget, store *spill.Store,
) (*table.Table, error) {
	if len(names) > 0 {
		hints.Inputs = names
	}
	first, _, _ := strings.Cut(strings.TrimLeft(contents.Head(), "\r\n"), "\n")
	first = strings.Trim(first, "\" \r")
	switch {
	case !hints.EveryRow || len(hints.Inputs) > 1 || strings.ContainsAny(first, "\t{"):
	case len(hints.Inputs) == 1 && table.Key(first) == table.Key(hints.Inputs[0]):
	case source.Ending(name) == ".txt":
		return parseLines(contents, table.NewGrid("line", budget, store))
	case !strings.ContainsAny(first, ",;| "):
		hints.Inputs = []string{first}
	case !strings.ContainsAny(first, ",;|"):
		return nil, fmt.Errorf("its first line, %s, may be a text or a header; "+
			"name the column with the text option, or give a file of lines a name that ends in .txt",
			message.Quote(first))
	}
	return table.Parse(contents, hints, budget)
}

// parseLines makes a row of each line.
func parseLines(contents *table.Contents, grid *table.Grid) (*table.Table, error) {
	column, err := grid.AddColumn("text")
	if err != nil {
		return nil, err
	}
	number := 0
	err = contents.Lines(func(line string) error {
		number++
		grid.Set(column, line, true)
		grid.EndRow(number)
		return nil
	})
	if err != nil {
		return nil, err
	}
	return grid.Table()
}

func (s *Sheet) readTexts(opts Options, budget *source.Budget) (*Texts, error) {
	if err := s.chooseTexts(opts); err != nil {
		return nil, err
	}
	plan := make([]table.As, len(s.Names))
	switch {
	case s.label < 0:
	case opts.Regression:
		plan[s.label] = table.Numbers
	default:
		plan[s.label] = table.Detect
	}
	var err error
	s.lines, s.columns, err = s.Read(plan, (opts.Decimal + "\x00")[0], budget)
	if err != nil {
		return nil, err
	}
	if s.label >= 0 && s.columns[s.label].MayMeanNA() {
		s.keepNA(s.label)
	}
	rows, dropped, err := s.Labelled()
	if err != nil {
		return nil, err
	}
	texts := &Texts{Dropped: dropped, Parts: s.Parts}
	texts.Columns, err = s.Texts(s.inputs, rows)
	if err != nil {
		return nil, err
	}
	texts.First, _ = s.Store.Held(texts.Columns[0].Len()).Mine()
	for _, j := range s.inputs {
		texts.Names = append(texts.Names, s.Names[j])
	}
	if dates, newestFirst := s.SortedByDate(); newestFirst {
		texts.Order = -1
	} else if dates != "" {
		texts.Order = 1
	}
	if s.label >= 0 {
		err = s.readLabels(texts, rows, opts)
	}
	texts.Notes = s.Notes
	return texts, err
}

func (s *Sheet) readLabels(texts *Texts, rows *spill.Set, opts Options) error {
	s.mergeSpellings(s.label)
	s.inputs = nil // no column of numbers tells anything of the label
	s.Scheme = &Scheme{Regression: s.isRegression(rows, opts), Table: &Encoding{}}
	if err := s.fitLabel(rows, rows, opts); err != nil {
		return err
	}
	texts.Scheme = s.Scheme
	texts.Labels = spill.NewArray[float64](s.Store)
	labelOf := s.classFinder()
	for _, v := range s.columns[s.label].Cells.Pick(rows) {
		if !s.Scheme.Regression {
			v = float64(labelOf(v))
		}
		texts.Labels.Append(v)
	}
	return nil
}

// chooseTexts sets the inputs and the label.
func (s *Sheet) chooseTexts(opts Options) error {
	label, names := opts.Label, opts.Text
	// The columns of a table with no header have only places, which say nothing of a table that has one.
	known := opts.Known
	if known != nil && (s.Headerless || !strings.HasPrefix(known.Table.Inputs[0].Name, "column ")) {
		if label == "" {
			label = known.Table.Label.Name
		}
		for _, c := range known.Table.Inputs {
			if len(opts.Text) == 0 && len(s.Names) > 1 {
				names = append(names, c.Name)
			}
		}
	}
	ignored, err := s.findAll(opts.Ignore)
	if err != nil {
		return err
	}
	s.inputs, err = s.findAll(names)
	if err != nil && len(opts.Text) == 0 {
		return fmt.Errorf("the model's columns do not match: %w; name this table's with the text option", err)
	} else if err != nil {
		return err
	}
	if label != "" && !opts.Predicting {
		s.label, err = s.Find(label)
		if err != nil {
			return err
		}
	}
	if slices.Contains(s.inputs, s.label) {
		return fmt.Errorf("column %s is both a text and the label; choose one", message.Quote(label))
	}
	var free []int
	for j := range s.Names {
		if j != s.label && !slices.Contains(s.inputs, j) && !slices.Contains(ignored, j) && (j > 0 || !s.RowNames) {
			free = append(free, j)
		}
	}
	looks := s.lookAt(free)
	for s.Headerless && len(free) > 0 && looks[free[len(free)-1]].filled == 0 {
		free = free[:len(free)-1]
	}
	if last := len(free) - 1; s.label < 0 && !opts.Predicting && last >= 0 && len(free)+len(s.inputs) > 1 &&
		free[last] > slices.Max(append([]int{-1}, s.inputs...)) && !looks[free[last]].isProse() {
		s.label, free = free[last], free[:last]
	}
	if len(s.inputs) > 0 {
		return nil
	}
	return s.guessTexts(free, looks, s.label < 0 && !opts.Predicting)
}

func (s *Sheet) findAll(names []string) (columns []int, err error) {
	for _, name := range names {
		j, err := s.Find(name)
		if err != nil {
			return nil, err
		}
		columns = append(columns, j)
	}
	return columns, nil
}

// guessTexts takes the only column of sentences, or else the one named "text", or the only one of words, or the
// only one.
func (s *Sheet) guessTexts(free []int, looks []look, pair bool) error {
	if j, err := s.Find("text"); err == nil && slices.Contains(free, j) && !pair &&
		!slices.ContainsFunc(free, func(other int) bool { return other != j && looks[other].isProse() }) {
		s.inputs = []int{j}
		return nil
	}
	for _, fits := range []func(look) bool{look.isProse, look.hasWords, func(look) bool { return true }} {
		s.inputs = slices.DeleteFunc(slices.Clone(free), func(j int) bool { return !fits(looks[j]) })
		if len(s.inputs) == 1 || len(s.inputs) == 2 && pair {
			return nil
		}
		if len(s.inputs) > 1 {
			var names []string
			for _, j := range s.inputs {
				names = append(names, s.Names[j])
			}
			return fmt.Errorf("the columns %s may each be the text; name one, or a pair, with the text option",
				message.QuoteList(names))
		}
	}
	return errors.New("it has no column of text beside the label")
}

// look counts a column's cells: those that hold anything, those with a letter, and the distinct ones of
// several words.
type look struct{ filled, lettered, sentences int }

func (l look) hasWords() bool { return 2*l.lettered > l.filled }

// isProse tells sentences from the names of classes, which repeat.
func (l look) isProse() bool { return 2*l.sentences > l.filled }

func (s *Sheet) lookAt(columns []int) []look {
	looks := make([]look, len(s.Names))
	unspaced := []*unicode.RangeTable{unicode.Han, unicode.Hiragana, unicode.Katakana, unicode.Thai}
	parts := func(r rune) bool { return r == ' ' || unicode.In(r, unspaced...) }
	for _, j := range columns[:min(len(columns), 1000)] {
		seen := map[string]bool{}
		for _, cell := range s.Sample(j, 1000) {
			if cell == "" {
				continue
			}
			looks[j].filled++
			if strings.ContainsFunc(cell, unicode.IsLetter) {
				looks[j].lettered++
				if !seen[cell] && strings.ContainsFunc(cell, parts) {
					looks[j].sentences++
				}
				seen[cell] = true
			}
		}
	}
	return looks
}
