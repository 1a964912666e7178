package recipe

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/htmlindex"

	"github.com/pdev/pdev/internal/data/tabular"
	"github.com/pdev/pdev/internal/format/source"
	"github.com/pdev/pdev/internal/format/table"
	"github.com/pdev/pdev/internal/message"
	"github.com/pdev/pdev/pretrained"
	"github.com/pdev/pdev/train/data"
	"github.com/pdev/pdev/train/data/parquet"
)

// hostFS takes any path, where os.DirFS takes only those below its root.
type hostFS struct{}

func (hostFS) Open(name string) (fs.File, error) { return os.Open(name) }

// textFiles returns the files of some paths. A folder stands for the parts of a Parquet table.
func (s Source) textFiles(paths []string, budget *source.Budget) (files []source.Entry, err error) {
	for i, path := range paths {
		if slices.ContainsFunc(paths[:i], func(other string) bool { return sameFile(path, other) }) ||
			path != s.Test && sameExisting(path, testPath(s.Test)) {
			return nil, fmt.Errorf("%s is given twice; give each file once", message.Quote(path))
		}
		names := []string{path}
		if info, err := os.Stat(path); err == nil && info.IsDir() {
			names, _ = fs.Glob(os.DirFS(path), "*.parquet") // the pattern is sound
			for k, name := range names {
				names[k] = filepath.Join(path, name)
			}
		}
		if len(names) == 0 {
			return nil, fmt.Errorf("%s is a folder, and the model takes text; give a file", message.Quote(path))
		}
		for _, name := range names {
			open := func() (*source.File, error) { return source.Open(hostFS{}, name, budget) }
			files = append(files, source.Entry{Name: name, Open: open})
		}
	}
	return files, nil
}

func (s Source) charset() (encoding.Encoding, error) {
	if s.Charset == "" {
		return nil, nil
	}
	charset, err := htmlindex.Get(s.Charset)
	if err != nil {
		return nil, configErrorf("--encoding %s: use a name such as utf-16le, windows-1251, shift_jis or gbk",
			message.Quote(s.Charset))
	}
	return charset, nil
}

// readTexts reads a table's columns of text. Those of the notes stand in for any that the source does not name.
func (s Source) readTexts(paths []string, known notes) (*tabular.Texts, error) {
	budget := source.ProcessBudget()
	files, errFiles := s.textFiles(paths, budget)
	charset, err := s.charset()
	if err := cmp.Or(errFiles, err); err != nil {
		return nil, err
	}
	o := tabular.Options{
		Predicting: s.Purpose == data.Predicting, Label: s.Label, Text: s.Text, Ignore: s.Ignore,
		Regression: s.Task == data.Regression, Classification: s.Task == data.Classification,
		Decimal: s.Decimal, Charset: charset, Parquet: parquet.Read,
	}
	if len(known.Text) > 0 {
		o.Known = &tabular.Scheme{Table: &tabular.Encoding{Label: tabular.Column{Name: known.Label}}}
		for _, name := range known.Text {
			o.Known.Table.Inputs = append(o.Known.Table.Inputs, tabular.Column{Name: name})
		}
	}
	return tabular.ReadTexts(files, o, budget)
}

// readTable reads texts with labels, or pairs with none.
func (p *published) readTable(ctx context.Context, s Source) (*data.Bundle, error) {
	known := p.origin.Notes
	if s.Purpose == data.Training {
		known = notes{} // the model may be tuned on anything
	} else if p.model.Task.HasLabels() {
		s.Task = cmp.Or(s.Task, p.encoding().Task)
	}
	texts, err := s.readTexts(s.Paths, known)
	if err != nil {
		return nil, err
	}
	if err := p.loadFor(ctx, texts); err != nil {
		return nil, err
	}
	n := &p.origin.Notes
	n.Version, n.Text, n.Label, n.Numeric = notesVersion, texts.Names, "", false
	if texts.Scheme != nil {
		n.Label, n.Numeric = texts.Scheme.Table.Label.Name, texts.Scheme.Table.NumericClasses
	}
	b := &data.Bundle{Encoding: p.encoding(), Columns: []string{"text: " + message.QuoteList(texts.Names)}}
	rows, err := p.encodeTable(ctx, b, texts)
	if err != nil {
		return nil, err
	}
	usual := data.Holdout{Rows: data.TestNone, Fingerprint: fingerprintOf(texts.Columns...), Seed: s.Seed}
	if texts.Scheme != nil {
		usual.Rows = []string{testFirst, data.TestRandom, data.TestLast}[texts.Order+1]
	}
	if err := p.holdOut(b, rows, s, usual); err != nil || testPath(s.Test) == "" {
		return b, err
	}
	s.Task = b.Encoding.Task
	texts, err = s.readTexts([]string{s.Test}, *n)
	if err == nil {
		rows, err = p.encodeTable(ctx, b, texts)
	}
	if err == nil {
		b.Test, err = p.examples.add(rows, b.Encoding.Task)
	}
	return b, err
}

// loadFor loads the model with the head that a table asks for.
func (p *published) loadFor(ctx context.Context, texts *tabular.Texts) error {
	scheme := texts.Scheme
	switch {
	case scheme == nil && len(texts.Columns) == 1:
		return errors.New("the table has one column of text and no label; give --label, or a pair as --text A,B")
	case scheme == nil:
		return p.load(ctx, pretrained.Embedding, nil)
	case !scheme.Regression:
		return p.load(ctx, pretrained.Classification, scheme.Classes)
	}
	label := scheme.Table.Label
	names := []string{label.Name}
	if m := p.model; m.Task == pretrained.Regression && len(m.Labels) == 1 && !p.options.Train {
		names = m.Labels
	}
	if err := p.load(ctx, pretrained.Regression, names); err != nil {
		return err
	}
	if p.model.NewHead && p.options.Train { // whose outputs start near 0, and move slowly
		p.origin.Scale = label.Scale
		if p.model.Head.Bias != nil {
			p.origin.Mean = label.Mean
		}
	}
	return nil
}

// encoding says what the outputs of a model of text mean.
func (p *published) encoding() *data.Encoding {
	m, n := p.model, p.origin.Notes
	e := &data.Encoding{Task: data.Classification, Outputs: len(m.Labels), Classes: m.Labels}
	switch m.Task {
	case pretrained.Embedding:
		return &data.Encoding{Task: Similarity}
	case pretrained.LanguageModelling:
		return &data.Encoding{Task: data.NextToken}
	case pretrained.Regression:
		e.Task, e.Classes = data.Regression, nil
	}
	label := data.Column{Name: n.Label, Mean: p.origin.Mean, Scale: cmp.Or(p.origin.Scale, 1)}
	e.Table = &data.TableEncoding{Label: label, NumericClasses: n.Numeric}
	return e
}

// Similarity is the task of pairs of texts that tune an embedder.
const Similarity data.Task = "similarity"

// encodeTable tokenizes a table's rows, and adds what there is to say of them to the bundle.
func (p *published) encodeTable(ctx context.Context, b *data.Bundle, texts *tabular.Texts) (examples, error) {
	m, columns := p.model, texts.Columns
	if (texts.Scheme != nil) != m.Task.HasLabels() || texts.Scheme == nil && len(columns) != 2 {
		return nil, fmt.Errorf("the table's columns are not those of %v; check --text and --label", m.Task)
	}
	var classes []int
	for _, name := range cmp.Or(texts.Scheme, &tabular.Scheme{}).Classes {
		classes = append(classes, classIn(m.Labels, name))
		if slices.Contains(classes, -1) {
			return nil, fmt.Errorf("%s is not one of the model's classes, %s",
				message.Quote(name), message.QuoteList(m.Labels))
		}
	}
	rows, o := make(examples, len(columns[0])), pretrained.TextOptions{MaxLength: p.length}
	err := onAllCores(ctx, len(rows), func(i int) (err error) {
		e := &rows[i]
		if len(columns) == 2 && texts.Scheme != nil {
			e.text, err = m.EncodePair(columns[0][i], columns[1][i], o)
		} else {
			e.text, err = m.Encode(columns[0][i], o)
		}
		switch {
		case err != nil:
		case texts.Scheme == nil:
			e.partner, err = m.Encode(columns[1][i], o)
		case texts.Scheme.Regression:
			e.target = float32((texts.Labels[i] - p.origin.Mean) / cmp.Or(p.origin.Scale, 1))
		default:
			e.target = float32(classes[int(texts.Labels[i])])
		}
		if err == nil && (len(e.text.IDs) == 0 || texts.Scheme == nil && len(e.partner.IDs) == 0) {
			err = errors.New("the text has no tokens; fill in or remove the row")
		}
		if err != nil {
			return fmt.Errorf("row %d: %w", i+1, err)
		}
		return nil
	})
	b.Notes, b.Dropped = append(b.Notes, texts.Notes...), b.Dropped+texts.Dropped
	rows.noteCuts(b, cmp.Or(p.length, m.MaxLength))
	return rows, err
}

// classIn finds a class by its name, or else by a name that differs only in letter case and spaces. It may give -1.
func classIn(labels []string, name string) int {
	if i := slices.Index(labels, name); i >= 0 {
		return i
	}
	return slices.IndexFunc(labels, func(label string) bool { return table.Fold(label) == table.Fold(name) })
}
