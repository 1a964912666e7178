package data

import (
	"errors"
	"fmt"
	"slices"

	"github.com/pdev/pdev/device"
	"github.com/pdev/pdev/eager"
)

// cursor reads one batch after another.
type cursor struct {
	data     Dataset
	lender   *memory // the data set, if batches are views of it
	fields   []eager.Spec
	length   int
	cfg      LoaderConfig
	perEpoch int
	parts    [2]part // of a full batch, and of an epoch's last

	at      Position
	order   []int
	ordered int // the epoch that order is for
}

// part is this task's rows of a batch.
type part struct{ total, lo, hi int }

// slot is a batch with the memory behind it.
type slot struct {
	Batch
	buffers [2][]eager.Buffer // for each part, made on first use
}

func newCursor(d Dataset, cfg LoaderConfig) (*cursor, error) {
	length, fields, err := describe(d)
	switch {
	case err != nil:
		return nil, err
	case length == 0:
		return nil, errors.New("data: the data set has no rows")
	case cfg.Batch < 1:
		return nil, fmt.Errorf("data: a batch needs at least one row, not %d", cfg.Batch)
	}
	cfg.Batch = min(cfg.Batch, length)
	c := &cursor{data: d, fields: fields, length: length, cfg: cfg, perEpoch: (length-1)/cfg.Batch + 1, at: cfg.Start, ordered: -1}
	if c.at.Epoch < 0 || c.at.Batch < 0 || c.at.Batch >= c.perEpoch {
		return nil, fmt.Errorf("data: cannot start at batch %d of epoch %d: an epoch has %d batches", c.at.Batch, c.at.Epoch, c.perEpoch)
	}
	for i, total := range []int{cfg.Batch, length - (c.perEpoch-1)*cfg.Batch} {
		p := part{total, 0, total}
		if i > 0 && total == cfg.Batch {
			p = c.parts[0]
		} else if cfg.Rows != nil {
			p.lo, p.hi = cfg.Rows(total)
		}
		if c.parts[i] = p; p.lo < 0 || p.lo > p.hi || p.hi > total {
			return nil, fmt.Errorf("data: rows [%d, %d) are not part of a batch of %d", p.lo, p.hi, total)
		}
	}
	if !cfg.Shuffle {
		c.lender, _ = d.(*memory)
	} else if int64(length) > device.Memory()/8 {
		return nil, fmt.Errorf("data: the order of %d shuffled rows does not fit in memory", length)
	} else {
		c.order = make([]int, length)
	}
	return c, nil
}

// fill reads the next batch into s.
func (c *cursor) fill(s *slot) (err error) {
	at, which := c.at, 0
	if c.at.Batch++; c.at.Batch == c.perEpoch {
		c.at, which = Position{Epoch: at.Epoch + 1}, 1
	}
	p := c.parts[which]
	n, first := p.hi-p.lo, at.Batch*c.cfg.Batch+p.lo
	if s.buffers[which] == nil {
		if s.buffers[which], err = newBuffers(c.fields, n); err != nil {
			return err
		}
	}
	rows := slices.Grow(s.Rows[:0], n)[:n]
	s.Batch = Batch{Position: at, Last: which == 1, Total: p.total, Offset: p.lo, Rows: rows, Fields: s.buffers[which]}
	if !c.cfg.Shuffle {
		sequence(rows, first)
	} else {
		if c.ordered != at.Epoch {
			permute(c.order, c.cfg.Seed, uint64(at.Epoch))
			c.ordered = at.Epoch
		}
		copy(rows, c.order[first:])
	}
	switch {
	case n == 0:
		return nil
	case c.lender != nil:
		return c.lender.lend(first, s.Fields)
	}
	return read(c.data, rows, s.Fields)
}
