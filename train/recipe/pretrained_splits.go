package recipe

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/pdev/pdev/internal/data/digest"
	"github.com/pdev/pdev/internal/data/order"
	"github.com/pdev/pdev/internal/data/trail"
	"github.com/pdev/pdev/internal/format/source"
	"github.com/pdev/pdev/internal/format/spill"
	"github.com/pdev/pdev/train/data"
)

// This file divides the texts of a published model into training, validation and test rows.

// textSplits returns the files of a source: those to train on or to score, and for training any others.
// It sets the test option to none if the test rows have files of their own.
func (s *Source) textSplits() (splits source.Splits, scoresTest bool, err error) {
	if splits, err = listTexts(s.Paths); err != nil {
		return splits, false, err
	}
	training := s.Purpose == data.Training
	splits.Validation, splits.Test = splits.Scored(s.Test != "" && (training || s.Test != data.TestNone))
	if path := testPath(s.Test); path != "" {
		other, err := listTexts([]string{path})
		if err != nil {
			return splits, false, err
		}
		if _, splits.Test = other.Scored(false); splits.Test == nil {
			splits.Test = other.Train
		}
	}
	if scoresTest = !training && splits.Test != nil; scoresTest {
		splits.Train = splits.Test
	}
	if splits.Test != nil {
		s.Test = data.TestNone
	}
	if !training {
		splits.Validation, splits.Test = nil, nil
	}
	if splits.Train == nil {
		return splits, false, source.ErrNoTraining
	}
	return splits, scoresTest, checkDistinct(splits.Train, splits.Validation, splits.Test)
}

// splitReader tokenizes some files, and adds what there is to say of them to the bundle. It returns the
// holdout that they would usually have. It is first given the files that settle the model's task.
type splitReader func(files []source.Entry, b *data.Bundle) (*exampleRun, data.Holdout, error)

func (p *published) readSplits(s Source, read splitReader) (b *data.Bundle, err error) {
	splits, scoresTest, err := s.textSplits()
	if err != nil {
		return nil, err
	}
	all := slices.Concat(splits.Train, splits.Validation, splits.Test)
	readers, err := source.Readers(s.Cluster, all, s.StreamAbove,
		p.length, s.Task, s.Test, s.Seed, s.Charset, s.Decimal, s.Label, s.Ignore, s.Text)
	if err != nil {
		return nil, err
	}
	store := s.newTextStore()
	defer store.End(&err)
	defer spill.Catch(&err)
	b, p.examples = &data.Bundle{Notes: splits.Notes}, newExampleStore(store.Share(readers))
	read = checkingCopies(read, store)
	rows, usual, err := read(splits.Train, b)
	if err == nil {
		usual.Seed = s.Seed
		err = p.holdOut(b, rows, s, usual)
	}
	for i, split := range []*data.Dataset{&b.Validation, &b.Test} {
		if files := [...][]source.Entry{splits.Validation, splits.Test}[i]; files != nil && err == nil {
			parts := b.Parts
			if rows, _, err = read(files, b); err == nil {
				*split, err = rows.dataset(nil, b.Encoding.Task)
			}
			if split == &b.Test { // which may change while a run goes on
				b.Parts = parts
			}
		}
	}
	b.AllRows, b.Streamed = b.AllRows && !scoresTest, store.Spilled() && readers == nil
	return b, err
}

// checkingCopies refuses a file of which each task has tokenized some, if they have not read the same.
func checkingCopies(read splitReader, store *spill.Store) splitReader {
	return func(files []source.Entry, b *data.Bundle) (*exampleRun, data.Holdout, error) {
		rows, usual, err := read(files, b)
		for i := 0; err == nil && rows.byTexts == store && i < len(b.Parts); i++ {
			sums := spill.Gather(store, b.Parts[i].Checksum)
			if other := slices.IndexFunc(sums, func(sum string) bool { return sum != sums[0] }); other > 0 {
				err = source.DifferentCopies(b.Parts[i].Name, other)
			}
		}
		return rows, usual, err
	}
}

// addText adds to a fingerprint, which identifies texts whatever the model and the length.
func addText(sum *digest.Sum, text string) { fmt.Fprint(sum, len(text), ":", text) }

// fingerprintOf is that of all cells of some columns, of which each task of the store has some rows.
func fingerprintOf(store *spill.Store, columns ...*spill.Texts) string {
	sum := digest.New()
	for _, column := range columns {
		var mine digest.Sum
		for text := range column.All() {
			addText(&mine, text)
		}
		sum.Append(spill.Gather(store, mine)...)
	}
	return sum.String()
}

// fingerprintOfChunks is that of one long text.
func fingerprintOfChunks(chunks *spill.Texts) string {
	sum := digest.New()
	fmt.Fprint(sum, chunks.Size(), ":")
	for chunk := range chunks.All() {
		_, _ = io.WriteString(sum, chunk) // a digest takes any bytes
	}
	return sum.String()
}

// holdOut divides rows into a bundle's splits, as package data does those of a table. The usual test rows are
// for data that the model has not seen, where the source names none.
func (p *published) holdOut(b *data.Bundle, rows *exampleRun, s Source, usual data.Holdout) (err error) {
	notes := &p.origin.Notes
	h, known := usual, notes.Holdout
	if s.Purpose != data.Training {
		h.Rows = data.TestNone
	}
	switch seen := known != nil && known.Fingerprint == h.Fingerprint; {
	case s.Test == data.TestNone:
		h.Rows = data.TestNone
	case seen && cmp.Or(s.Test, known.Rows) != known.Rows:
		return fmt.Errorf("the model was trained on this data, and so on rows that --test %s would test on; "+
			"leave that out", s.Test)
	case seen:
		h = *known
	case s.Test != "":
		h.Rows = s.Test
	case h.Rows != data.TestNone && notes.Trained.Overlaps(trail.SampleAt(rows.hashes, nil)):
		return errors.New("the model was trained on some of these rows, so a new split would test on them; " +
			"give --test a path of other rows, or none, or last if the last fifth is new")
	}
	n := rows.hashes.Len()
	test := order.Tested(rows.to.store, h.Rows, n, n/5, h.Seed)
	b.InOrder = h.Rows == data.TestLast || h.Rows == testFirst
	if s.Purpose != data.Training && s.Test == "" && known != nil && known.Fingerprint != h.Fingerprint {
		if untrained, note := notes.Trained.Untrained(rows.hashes); note != "" {
			test, b.Notes = cmp.Or(untrained, test), append(b.Notes, note)
		}
	}
	switch {
	case test.Len() > 0:
		b.Test, err = rows.dataset(test, b.Encoding.Task)
	case s.Purpose != data.Training:
		b.AllRows = true
		b.Test, err = rows.dataset(nil, b.Encoding.Task)
	}
	if err == nil && s.Purpose == data.Training {
		train := test.Others()
		own := known != nil && known.Fingerprint == h.Fingerprint
		b.Untrained = notes.Trained.Unseen(trail.HashesAt(rows.hashes, train), own)
		notes.Holdout, b.Encoding.Holdout = &h, &h
		notes.Trained = notes.Trained.With(trail.SampleAt(rows.hashes, train))
		b.Train, err = rows.dataset(train, b.Encoding.Task)
	}
	return err
}

// testFirst is the [data.Holdout] of a table that has its newest rows first.
const testFirst = "first"
