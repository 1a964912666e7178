package data

import (
	"context"
	"errors"

	"golang.org/x/sync/errgroup"
)

// ringSize is one batch in use, one ready, and one being read.
const ringSize = 3

// prefetcher reads batches on a goroutine, which owns the cursor. A slot goes
// round from free to that goroutine, to ready, to the caller, and back to free.
// Both channels can hold every slot, so no send waits.
type prefetcher struct {
	ctx         context.Context
	cancel      context.CancelFunc
	group       errgroup.Group
	free, ready chan *slot
	held        *slot // by the caller

	// reading is a lock that the goroutine holds for each read, and the caller while it is
	// paused. It is a channel, so that the lock is fair and a wait can be cancelled.
	reading chan struct{}
	paused  bool
}

func prefetch(ctx context.Context, batches *cursor, held *slot) *prefetcher {
	p := &prefetcher{
		free: make(chan *slot, ringSize), ready: make(chan *slot, ringSize), held: held,
		reading: make(chan struct{}, 1),
	}
	p.ctx, p.cancel = context.WithCancel(ctx)
	for range ringSize - 1 {
		p.free <- new(slot)
	}
	p.group.Go(func() error {
		defer close(p.ready)
		for p.ctx.Err() == nil {
			select {
			case <-p.ctx.Done():
			case s := <-p.free:
				if err := p.fill(batches, s); err != nil {
					return err
				}
				p.ready <- s
			}
		}
		return context.Cause(p.ctx)
	})
	return p
}

func (p *prefetcher) fill(batches *cursor, s *slot) error {
	select {
	case <-p.ctx.Done():
		return context.Cause(p.ctx)
	case p.reading <- struct{}{}:
	}
	defer func() { <-p.reading }()
	return batches.fill(s)
}

func (p *prefetcher) pause() {
	if !p.paused {
		p.reading <- struct{}{}
		p.paused = true
	}
}

// next returns the batches that were read, and then the error that ended that.
func (p *prefetcher) next() (*Batch, error) {
	if p.paused {
		<-p.reading
		p.paused = false
	}
	p.free <- p.held
	select {
	case <-p.ctx.Done():
		return nil, context.Cause(p.ctx)
	case p.held = <-p.ready:
	}
	if p.held != nil {
		return &p.held.Batch, nil
	}
	if err := p.group.Wait(); err != nil {
		return nil, err
	}
	return nil, errors.New("data: the data set's Read ended its goroutine")
}

func (p *prefetcher) stop() {
	p.cancel()
	_ = p.group.Wait() // nobody asked for the batch that failed
}
