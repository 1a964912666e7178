package data

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/data/order"
	"github.com/pdev/pdev/internal/format/spill"
	"github.com/pdev/pdev/internal/runtime/array"
)

// cursor reads one batch after another.
type cursor struct {
	ctx      context.Context
	data     Dataset
	views    [][]eager.Buffer // each batch, if they are lent and not read
	fields   []eager.Spec
	length   int
	cfg      LoaderConfig
	perEpoch int
	parts    [2]part // of a full batch, and of an epoch's last

	at      Position
	order   []int
	copy    *dealt // in place of the order, for rows on disk
	ordered int    // the epoch that those are for

	varied   Dataset // the rows of one epoch; see [Varying]
	variedAt int     // that epoch
}

// part is this task's rows of a batch.
type part struct {
	total, lo, hi int
	spans         [][2]int // those that are read, counted from lo
}

func newPart(total int, cfg LoaderConfig) (part, error) {
	p := part{total: total, hi: total}
	if cfg.Rows != nil {
		p.lo, p.hi = cfg.Rows(total)
	}
	if p.lo < 0 || p.lo > p.hi || p.hi > total {
		return p, fmt.Errorf("data: rows [%d, %d) are not part of a batch of %d", p.lo, p.hi, total)
	}
	p.spans = [][2]int{{0, p.hi - p.lo}}
	if cfg.Spans != nil {
		p.spans = slices.Clone(cfg.Spans(p.hi - p.lo))
	}
	for _, span := range p.spans {
		if span[0] < 0 || span[0] > span[1] || span[1] > p.hi-p.lo {
			return p, fmt.Errorf("data: rows [%d, %d) are not part of a batch of %d", span[0], span[1], p.hi-p.lo)
		}
	}
	p.spans = slices.DeleteFunc(p.spans, func(span [2]int) bool { return span[0] == span[1] })
	return p, nil
}

// slot is a batch with the memory behind it.
type slot struct {
	Batch
	buffers [2][]eager.Buffer   // for each part, made on first use
	spans   [2][][]eager.Buffer // on those, for each of its spans
}

func (s *slot) allocate(which int, p *part, fields []eager.Spec) (err error) {
	if s.buffers[which], err = newBuffers(fields, p.hi-p.lo); err != nil {
		return err
	}
	whole := &memory{fields: fields}
	for _, b := range s.buffers[which] {
		whole.columns = append(whole.columns, elementsOf(b))
	}
	for _, span := range p.spans {
		views, err := whole.lend(span[0], span[1]-span[0])
		if err != nil {
			return err
		}
		s.spans[which] = append(s.spans[which], views)
	}
	return nil
}

func newCursor(ctx context.Context, d Dataset, cfg LoaderConfig) (*cursor, error) {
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
		ordered: -1, ctx: ctx,
	}
	if c.at.Epoch < 0 || c.at.Batch < 0 || c.at.Batch >= c.perEpoch {
		return nil, fmt.Errorf("data: cannot start at batch %d of epoch %d: an epoch has %d batches",
			c.at.Batch, c.at.Epoch, c.perEpoch)
	}
	for i, total := range []int{cfg.Batch, length - (c.perEpoch-1)*cfg.Batch} {
		if i > 0 && total == cfg.Batch {
			c.parts[i] = c.parts[0]
		} else if c.parts[i], err = newPart(total, cfg); err != nil {
			return nil, err
		}
	}
	s, together := onDisk(d), cfg.Rows != nil || cfg.Spans != nil
	if s != nil && (cfg.Shuffle || together && s.cluster() != nil) {
		c.copy = &dealt{from: s, store: spill.NewStore(0)}
		if together {
			c.copy.cluster = s.cluster()
		}
		if err := c.deal(c.at); err != nil { // now, so that a disk which is too small stops a run before its first step
			c.close()
			return nil, err
		}
		return c, nil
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

func (c *cursor) close() {
	if c.copy != nil {
		c.copy.store.Close()
	}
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
	p := &c.parts[which]
	n, first := p.hi-p.lo, at.Batch*c.cfg.Batch+p.lo
	if c.views != nil {
		s.buffers[which] = c.views[at.Batch]
	} else if s.buffers[which] == nil {
		if err := s.allocate(which, p, c.fields); err != nil {
			return err
		}
	}
	rows := slices.Grow(s.Rows[:0], n)[:n]
	s.Batch = Batch{Position: at, Last: which == 1, Total: p.total, Offset: p.lo, Rows: rows, Fields: s.buffers[which]}
	switch {
	case c.copy != nil:
		if c.ordered != at.Epoch {
			if err := c.deal(at); err != nil {
				return err
			}
		}
		return c.copy.read(first, rows, s.Fields)
	case !c.cfg.Shuffle:
		order.Sequence(rows, first)
	default:
		if c.ordered != at.Epoch {
			order.Permute(c.order, c.cfg.Seed, uint64(at.Epoch))
			c.ordered = at.Epoch
		}
		copy(rows, c.order[first:])
	}
	if len(p.spans) == 0 || c.views != nil {
		return nil
	}
	if c.cfg.Plain {
		c.varied = c.data
	} else if c.varied == nil || c.variedAt != at.Epoch {
		c.variedAt = at.Epoch
		c.varied, err = forEpoch(c.data, c.cfg.Seed, at.Epoch)
	}
	for i := 0; err == nil && i < len(p.spans); i++ {
		err = read(c.varied, rows[p.spans[i][0]:p.spans[i][1]], s.spans[which][i])
	}
	return err
}
