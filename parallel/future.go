package parallel

import (
	"errors"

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
		future.out, future.err = f(c)
	}()
	return future
}

// Done is closed when the work has ended.
func (f *Future) Done() <-chan struct{} { return f.done }

// Join waits for the work and returns its results, or its error or panic, or the
// first error that a result carries.
func (f *Future) Join() ([]*eager.Tensor, error) {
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
