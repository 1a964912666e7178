package data

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/data/order"
	"github.com/pdev/pdev/internal/runtime/array"
)

// cursor reads one batch after another.
type cursor struct {
	data     Dataset
	views    [][]eager.Buffer // each batch, if they are lent and not read
	fields   []eager.Spec
	length   int
	cfg      LoaderConfig
	perEpoch int
	parts    [2]part // of a full batch, and of an epoch's last

	at      Position
	order   []int
	ordered int // the epoch that order is for

	varied   Dataset // the rows of one epoch; see [Varying]
	variedAt int     // that epoch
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
	c := &cursor{
		data: d, fields: fields, length: length, cfg: cfg, perEpoch: (length-1)/cfg.Batch + 1, at: cfg.Start,
		ordered: -1,
	}
	if c.at.Epoch < 0 || c.at.Batch < 0 || c.at.Batch >= c.perEpoch {
		return nil, fmt.Errorf("data: cannot start at batch %d of epoch %d: an epoch has %d batches",
			c.at.Batch, c.at.Epoch, c.perEpoch)
	}
	for i, total := range []int{cfg.Batch, length - (c.perEpoch-1)*cfg.Batch} {
		p := part{total, 0, total}
		if i > 0 && total == cfg.Batch {
			p = c.parts[0]
		} else if cfg.Rows != nil {
			p.lo, p.hi = cfg.Rows(total)
		}
		c.parts[i] = p
		if p.lo < 0 || p.lo > p.hi || p.hi > total {
			return nil, fmt.Errorf("data: rows [%d, %d) are not part of a batch of %d", p.lo, p.hi, total)
		}
	}
	if !cfg.Shuffle {
		return c, c.borrow()
	}
	if err := array.Reserve(min(length, math.MaxInt/8)*8, "it"); err != nil {
		return nil, fmt.Errorf("data: the order of %d shuffled rows does not fit in memory: %w", length, err)
	}
	c.order = make([]int, length)
	return c, nil
}

// borrow makes a view of every batch of rows that lie in memory in order, unless
// batches are so small that a view would take about as much memory as a copy.
func (c *cursor) borrow() (err error) {
	const minLent = 256 // elements
	m, ok := c.data.(*memory)
	if !ok || (c.parts[0].hi-c.parts[0].lo)*c.fields[0].Size() < minLent {
		return nil
	}
	c.views = make([][]eager.Buffer, c.perEpoch)
	for i := range c.views {
		p := c.parts[(i+1)/c.perEpoch]
		if c.views[i], err = m.lend(i*c.cfg.Batch+p.lo, p.hi-p.lo); err != nil {
			return err
		}
	}
	return nil
}

// fill reads the next batch into s.
func (c *cursor) fill(s *slot) (err error) {
	at, which := c.at, 0
	c.at.Batch++
	if c.at.Batch == c.perEpoch {
		c.at, which = Position{Epoch: at.Epoch + 1}, 1
	}
	p := c.parts[which]
	n, first := p.hi-p.lo, at.Batch*c.cfg.Batch+p.lo
	if c.views != nil {
		s.buffers[which] = c.views[at.Batch]
	} else if s.buffers[which] == nil {
		if s.buffers[which], err = newBuffers(c.fields, n); err != nil {
			return err
		}
	}
	rows := slices.Grow(s.Rows[:0], n)[:n]
	s.Batch = Batch{Position: at, Last: which == 1, Total: p.total, Offset: p.lo, Rows: rows, Fields: s.buffers[which]}
	if !c.cfg.Shuffle {
		order.Sequence(rows, first)
	} else {
		if c.ordered != at.Epoch {
			order.Permute(c.order, c.cfg.Seed, uint64(at.Epoch))
			c.ordered = at.Epoch
		}
		copy(rows, c.order[first:])
	}
	if n == 0 || c.views != nil {
		return nil
	}
	if c.cfg.Plain {
		return read(c.data, rows, s.Fields)
	}
	if c.varied == nil || c.variedAt != at.Epoch {
		if c.varied, err = forEpoch(c.data, c.cfg.Seed, at.Epoch); err != nil {
			return err
		}
		c.variedAt = at.Epoch
	}
	return read(c.varied, rows, s.Fields)
}
