package data

import (
	"context"
	"errors"
	"time"

	"github.com/pdev/pdev/eager"
)

// Position is the place of a batch. Both numbers count from 0.
type Position struct {
	Epoch int `json:"epoch"`
	Batch int `json:"batch"`
}

// LoaderConfig says how to cut a data set into batches.
type LoaderConfig struct {
	// Batch is the number of rows in a batch, over all tasks. The last batch of
	// an epoch may be short.
	Batch int
	// Shuffle gives each epoch a new order, which depends only on Seed, the
	// epoch and the number of rows, in every version of this package.
	Shuffle bool
	Seed    uint64
	// Plain reads a [Varying] data set's own rows, as for scoring, and not an epoch's.
	Plain bool
	// Start is the first batch to return.
	Start Position
	// Rows, if set, returns the rows [lo, hi) that this task reads of a batch of
	// total rows, possibly none. NewLoader calls it once for each size of batch.
	Rows func(total int) (lo, hi int)
	// Spans, if set, returns the runs [lo, hi) that are needed of so many rows. A batch's other rows, and their
	// numbers, may then hold anything. NewLoader calls it once for each size of batch.
	Spans func(rows int) [][2]int
}

// Batch is one batch, or this task's part of it. It and its buffers are valid
// until the next call of Next or Close, and must not be written to: they may be
// the data set's own memory. [eager.Borrow] makes tensors of them.
type Batch struct {
	Position
	Last   bool           // it ends its epoch
	Total  int            // its rows over all tasks
	Offset int            // of this task's rows among them
	Rows   []int          // this task's rows, by their index in the data set
	Fields []eager.Buffer // each with len(Rows) rows
}

// Loader returns the batches of a data set, epoch after epoch without end. It
// belongs to one goroutine at a time, and allocates nothing in the steady state.
//
// While reading is quick, Next does it itself, because every core is busy
// training and a handoff would cost more. Once reading proves slow, a goroutine
// does it ahead of Next. Rows that are streamed have the same order as in memory: for each epoch
// the loader deals those that it will need into a temporary file.
type Loader struct {
	ctx     context.Context
	batches *cursor
	slot    slot
	timed   bool          // the data set may turn out slow
	lag     time.Duration // how much longer than quickRead recent reads took
	ahead   *prefetcher
	err     error
}

const (
	// quickRead is about what waking a goroutine costs the busy cores.
	quickRead = 200 * time.Microsecond
	// maxLag starts prefetching. One read adds at most half, since the system
	// can stall any of them.
	maxLag = 4 * time.Millisecond
)

var (
	errClosed    = errors.New("data: the loader is closed")
	errNoContext = errors.New("data: the context is nil")
)

// NewLoader returns a loader, which stops when ctx ends. The caller closes it.
func NewLoader(ctx context.Context, d Dataset, cfg LoaderConfig) (*Loader, error) {
	if ctx == nil {
		return nil, errNoContext
	}
	batches, err := newCursor(ctx, d, cfg)
	if err != nil {
		return nil, err
	}
	return &Loader{ctx: ctx, batches: batches, timed: !inMemory(d) && onDisk(d) == nil}, nil
}

// Batches returns the number of batches in an epoch.
func (l *Loader) Batches() int {
	return l.batches.perEpoch
}

// Next returns the next batch. After an error it returns that error again.
func (l *Loader) Next() (*Batch, error) {
	if l.err != nil {
		return nil, l.err
	}
	batch, err := l.next()
	l.err = err
	if err != nil {
		return nil, err
	}
	return batch, nil
}

func (l *Loader) next() (*Batch, error) {
	switch {
	case l.ctx.Err() != nil:
		return nil, context.Cause(l.ctx)
	case l.ahead != nil:
		return l.ahead.next()
	case !l.timed:
		return &l.slot.Batch, l.batches.fill(&l.slot)
	}
	start := time.Now()
	err := l.batches.fill(&l.slot)
	l.lag = max(l.lag+min(time.Since(start)-quickRead, maxLag/2), 0)
	if l.lag >= maxLag && err == nil {
		l.ahead = prefetch(l.ctx, l.batches, &l.slot)
	}
	return &l.slot.Batch, err
}

// Pause waits for a Read that is under way, and begins no other until Next is called.
// Meanwhile the caller may read the data set itself.
func (l *Loader) Pause() {
	if l.ahead != nil {
		l.ahead.pause()
	}
}

// Close stops the loader, and waits for a Read that is under way.
func (l *Loader) Close() {
	if l.ahead != nil {
		l.ahead.stop()
	}
	l.batches.close()
	l.err = errClosed
}
