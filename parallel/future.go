package parallel

import (
	"errors"
	"fmt"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/runtime/op"
)

// Future is work that has been started on a device.
type Future struct {
	done chan struct{}
	out  []*eager.Tensor
	err  error
}

// Start runs f in the background, on a new context with the given options.
func (d *Device) Start(f func(c *eager.Context) ([]*eager.Tensor, error), opts ...eager.Option) *Future {
	c := d.Context(opts...)
	future := &Future{done: make(chan struct{}), err: errors.New("the work ended its goroutine without returning")}
	go func() {
		defer close(future.done)
		defer op.Recover(&future.err)
		if f == nil || !d.made() {
			future.err = fmt.Errorf("%w: Start needs a closure, and a device from New", eager.ErrValue)
			return
		}
		future.out, future.err = f(c)
	}()
	return future
}

// Done is closed when the work has ended.
func (f *Future) Done() <-chan struct{} { return f.orFailed().done }

// orFailed stands in for a future that Start did not make, which would never end.
func (f *Future) orFailed() *Future {
	if f.done == nil {
		f = &Future{done: make(chan struct{}), err: fmt.Errorf("%w: the future was not made by Start", eager.ErrValue)}
		close(f.done)
	}
	return f
}

// Join waits for the work and returns its results, or its error or panic, or the
// first error that a result carries.
func (f *Future) Join() ([]*eager.Tensor, error) {
	f = f.orFailed()
	<-f.done
	if f.err != nil {
		return nil, f.err
	}
	for _, t := range f.out {
		if err := t.Err(); err != nil {
			return nil, err
		}
	}
	return f.out, nil
}
