package recipe

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/htmlindex"

	"github.com/pdev/pdev/internal/data/tabular"
	"github.com/pdev/pdev/internal/format/source"
	"github.com/pdev/pdev/internal/format/spill"
	"github.com/pdev/pdev/internal/format/table"
	"github.com/pdev/pdev/internal/message"
	"github.com/pdev/pdev/pretrained"
	"github.com/pdev/pdev/train/data"
	"github.com/pdev/pdev/train/data/parquet"
)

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
func (s Source) readTexts(files []source.Entry, known notes, store *spill.Store) (*tabular.Texts, error) {
	charset, err := s.charset()
	if err != nil {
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
	return tabular.ReadTexts(files, o, source.ProcessBudget(), store)
}

// readTable reads texts with labels, or pairs with none.
func (p *published) readTable(ctx context.Context, s Source) (*data.Bundle, error) {
	known := p.origin.Notes
	if s.Purpose == data.Training {
		known = notes{} // the model may be tuned on anything
	} else if p.model.Task.HasLabels() {
		s.Task = cmp.Or(s.Task, p.encoding().Task)
	}
	n, multiLabel := &p.origin.Notes, p.isMultiLabel(s)
	return p.readSplits(s, func(files []source.Entry, b *data.Bundle) (_ *exampleRun, usual data.Holdout, err error) {
		rows, store := p.examples.begin(len(files)), s.newTextStore().Until(s.Context)
		defer store.Close()
		defer store.End(&err)
		defer spill.Catch(&err)
		store.Share(rows.byFiles.Cluster())
		var texts *tabular.Texts
		if multiLabel {
			texts, err = p.readMultiLabel(ctx, s, files, known, store)
		} else {
			texts, err = s.readTexts(files, known, store)
		}
		if err != nil {
			return nil, usual, err
		}
		if b.Encoding == nil {
			if err := p.loadFor(ctx, texts); err != nil {
				return nil, usual, err
			}
			n.Version, n.Text, n.Label, n.Numeric = notesVersion, texts.Names, "", false
			usual.Rows, usual.Fingerprint = data.TestNone, fingerprintOf(store, texts.Columns...)
			if texts.Scheme != nil {
				n.Label, n.Numeric = texts.Scheme.Table.Label.Name, texts.Scheme.Table.NumericClasses
				usual.Rows = []string{testFirst, data.TestRandom, data.TestLast}[texts.Order+1]
			}
			b.Encoding, b.Columns = p.encoding(), []string{"text: " + message.QuoteList(texts.Names)}
			known, s.Task = *n, b.Encoding.Task // for the other splits
		}
		return rows, usual, p.encodeTable(cmp.Or(s.Context, ctx), b, texts, rows)
	})
}

// loadFor loads the model with the head that a table asks for.
func (p *published) loadFor(ctx context.Context, texts *tabular.Texts) error {
	scheme := texts.Scheme
	switch {
	case p.sets.numbers != nil: // readMultiLabel has loaded it
		return nil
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
		if p.model.Head.Bias == nil {
			return checkCentred(label)
		}
		p.origin.Mean = label.Mean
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
	case pretrained.MultiLabel:
		e.Task = MultiLabel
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
func (p *published) encodeTable(ctx context.Context, b *data.Bundle, texts *tabular.Texts, rows *exampleRun) error {
	m, columns := p.model, texts.Columns
	if (texts.Scheme != nil) != m.Task.HasLabels() || texts.Scheme == nil && len(columns) != 2 {
		return fmt.Errorf("the table's columns are not those of %v; check --text and --label", m.Task)
	}
	var classes []int
	for _, name := range cmp.Or(texts.Scheme, &tabular.Scheme{}).Classes {
		classes = append(classes, classIn(m.Labels, name))
		if slices.Contains(classes, -1) {
			return fmt.Errorf("%s is not one of the model's classes, %s",
				message.Quote(name), message.QuoteList(m.Labels))
		}
	}
	work := tokenizing{ctx: ctx, among: rows.byTexts, use: func(e example) {
		if rows.add(e); e.text.Cut || e.partner.Cut {
			rows.cut++
		}
	}}
	readFirst, readLast := columns[0].Reader(), columns[len(columns)-1].Reader()
	for i := range columns[0].Len() {
		var target float32
		switch {
		case texts.Scheme == nil:
		case texts.Scheme.Regression:
			target = float32((texts.Labels.At(texts.First+i) - p.origin.Mean) / cmp.Or(p.origin.Scale, 1))
		default:
			target = float32(classes[int(texts.Labels.At(texts.First+i))])
		}
		row := []string{readFirst(i)}
		if len(columns) == 2 {
			row = append(row, readLast(i))
		}
		err := work.add(len(row[0])+len(row[len(row)-1]), func() (example, error) {
			e, err := p.encodeRow(row)
			if e.target = target; err != nil {
				err = fmt.Errorf("row %d: %w", texts.First+i+1, err)
			}
			return e, err
		})
		if err != nil {
			return err
		}
	}
	if err := work.flush(); err != nil {
		return err
	}
	rows.end()
	b.Notes, b.Dropped = append(b.Notes, texts.Notes...), b.Dropped+texts.Dropped
	b.Parts = append(b.Parts, texts.Parts...)
	if rows.cut > 0 {
		b.Notes = append(b.Notes, cutNote(rows.cut, rows.hashes.Len(), cmp.Or(p.length, m.MaxLength)))
	}
	return nil
}

// encodeRow tokenizes a text, or a pair.
func (p *published) encodeRow(texts []string) (e example, err error) {
	m, o := p.model, pretrained.TextOptions{MaxLength: p.length}
	partnered := !m.Task.HasLabels()
	if len(texts) == 2 && !partnered {
		e.text, err = m.EncodePair(texts[0], texts[1], o)
	} else {
		e.text, err = m.Encode(texts[0], o)
	}
	if err == nil && partnered {
		e.partner, err = m.Encode(texts[1], o)
	}
	if err == nil && (len(e.text.IDs) == 0 || partnered && len(e.partner.IDs) == 0) {
		err = errors.New("the text has no tokens; fill in or remove the row")
	}
	return e, err
}

// classIn finds a class by its name, or else by a name that differs only in letter case and spaces. It may give -1.
func classIn(labels []string, name string) int {
	if i := slices.Index(labels, name); i >= 0 {
		return i
	}
	return slices.IndexFunc(labels, func(label string) bool { return table.Fold(label) == table.Fold(name) })
}
