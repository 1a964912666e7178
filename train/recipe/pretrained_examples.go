package recipe

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/pdev/pdev/device"
	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/data/digest"
	"github.com/pdev/pdev/internal/data/order"
	"github.com/pdev/pdev/internal/data/trail"
	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/pretrained/tokenizer"
	"github.com/pdev/pdev/train/data"
)

// example is one row of text, as tokens.
type example struct {
	text    tokenizer.Encoding
	partner tokenizer.Encoding // the second of a pair that tunes an embedder
	counted []bool             // which tokens a decoder learns; nil for all
	target  float32            // a class, or an amount
}

// examples has those of all splits. A row of a data set is the number of one, so that rows have a fixed size.
type examples []example

func (all examples) meanLength() int {
	total := 0
	for _, e := range all {
		total += len(e.text.IDs)
	}
	return max(total/len(all), 1)
}

func (e example) checksum() int32 {
	sum := crc32.NewIEEE()
	for _, ids := range [][]int32{e.text.IDs, e.text.Types, e.partner.IDs} {
		sum.Write(array.BytesOf(ids))
	}
	sum.Write(array.BytesOf(e.counted))
	return int32(sum.Sum32())
}

// add returns more examples as a data set. Its fields are an example's number; a checksum of its tokens, by which
// checkpoints and tasks know the data; and its target.
func (all *examples) add(more examples, task data.Task) (data.Dataset, error) {
	numbers, sums, targets := make([]int32, len(more)), make([]int32, len(more)), make([]float32, len(more))
	for i, e := range more {
		numbers[i], sums[i], targets[i] = int32(len(*all)+i), e.checksum(), e.target
	}
	*all = append(*all, more...)
	target := eager.FromSlice(targets)
	if task != data.Regression {
		target = eager.NewContext().Cast(target, eager.Int32)
	}
	return data.FromTensors(eager.FromSlice(numbers), eager.FromSlice(sums), target)
}

// onAllCores calls each for every number below count, and returns the error of the lowest that fails.
func onAllCores(ctx context.Context, count int, each func(i int) error) error {
	var next atomic.Int64
	failures := make([]error, count)
	group, running := errgroup.WithContext(ctx)
	for range min(device.Cores(), count) {
		group.Go(func() error {
			for running.Err() == nil {
				i := int(next.Add(1) - 1)
				if i >= count {
					break
				}
				failures[i] = each(i)
				if failures[i] != nil {
					return failures[i]
				}
			}
			return nil
		})
	}
	_ = group.Wait() // its error is the first in time
	return cmp.Or(cmp.Or(failures...), context.Cause(ctx))
}

func cutNote(cut, rows, length int) string {
	return fmt.Sprintf("cut %d of %s to %d tokens (--length)", cut, plural(rows, "text"), length)
}

func (all examples) noteCuts(b *data.Bundle, length int) {
	cut := 0
	for _, e := range all {
		if e.text.Cut || e.partner.Cut {
			cut++
		}
	}
	if cut > 0 {
		b.Notes = append(b.Notes, cutNote(cut, len(all), length))
	}
}

// fingerprintOf identifies texts, whatever the model and the length.
func fingerprintOf(columns ...[]string) string {
	sum := digest.New()
	for _, text := range slices.Concat(columns...) {
		fmt.Fprint(sum, len(text), ":", text)
	}
	return sum.String()
}

// holdOut divides rows into a bundle's splits, as package data does those of a table. The usual test rows are
// for data that the model has not seen, where the source names none.
func (p *published) holdOut(b *data.Bundle, rows examples, s Source, usual data.Holdout) (err error) {
	h, known := usual, p.origin.Notes.Holdout
	if s.Purpose != data.Training || testPath(s.Test) != "" {
		h.Rows = data.TestNone
	}
	switch seen := known != nil && known.Fingerprint == h.Fingerprint; {
	case testPath(s.Test) != "" || s.Test == data.TestNone:
		h.Rows = data.TestNone
	case seen && cmp.Or(s.Test, known.Rows) != known.Rows:
		return fmt.Errorf("the model was trained on this data, and so on rows that --test %s would test on; "+
			"leave that out", s.Test)
	case seen:
		h = *known
	case s.Test != "":
		h.Rows = s.Test
	case h.Rows != data.TestNone && p.origin.Notes.Trained.Overlaps(trail.SampleOf(rows.hashes())):
		return errors.New("the model was trained on some of these rows, so a new split would test on them; " +
			"give --test a path of other rows, or none, or last if the last fifth is new")
	}
	if s.Purpose == data.Training {
		p.origin.Notes.Holdout, b.Encoding.Holdout = &h, &h
	}
	n := len(rows)
	train, test := order.Sequence(make([]int, n), 0), []int(nil)
	switch h.Rows {
	case data.TestRandom:
		train, test = order.Choose(n, n/5, h.Seed, order.TestStream)
	case data.TestLast:
		train, test, b.InOrder = train[:n-n/5], train[n-n/5:], true
	case testFirst:
		train, test, b.InOrder = train[n/5:], train[:n/5], true
	}
	if s.Purpose != data.Training && s.Test == "" && known != nil && known.Fingerprint != h.Fingerprint {
		if untrained, note := p.origin.Notes.Trained.Untrained(rows.hashes()); note != "" {
			test, b.Notes = untrained, append(b.Notes, note)
		}
	}
	all, err := p.examples.add(rows, b.Encoding.Task)
	switch {
	case err != nil:
		return err
	case len(test) > 0:
		b.Test, err = data.Subset(all, test)
	case s.Purpose != data.Training:
		b.Test, b.AllRows = all, true
	}
	if err == nil && s.Purpose == data.Training {
		p.origin.Notes.noteTrained(rows, train)
		b.Train, err = data.Subset(all, train)
	}
	return err
}

func (all examples) hashes() []uint32 {
	hashes := make([]uint32, len(all))
	for i, e := range all {
		hashes[i] = uint32(e.checksum())
	}
	return hashes
}

func (n *notes) noteTrained(rows examples, trained []int) {
	var sample trail.Sample
	for _, row := range trained {
		sample.Add(uint32(rows[row].checksum()))
	}
	n.Trained = n.Trained.With(&sample)
}

// testFirst is the [data.Holdout] of a table that has its newest rows first.
const testFirst = "first"
