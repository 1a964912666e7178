package pretrained

import (
	"cmp"
	"fmt"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/generate"
	"github.com/pdev/pdev/parallel"
)

// The errors of a request that is refused, for [errors.Is].
var (
	// ErrBusy is a request past [ServeOptions.Waiting].
	ErrBusy = generate.ErrBusy
	// ErrTooLong is a prompt with more tokens than the model has positions.
	ErrTooLong = generate.ErrTooLong
	// ErrClosed is a request that was not done before Close.
	ErrClosed = generate.ErrClosed
)

// ServeOptions are those of an [Embedder], a [Classifier], a [Reranker] or a [Generator]. The zero value serves.
// The model must not change while one of those has it.
type ServeOptions struct {
	// Device does the work, and stays open. If it is nil, one with every core is started, which Close ends.
	Device *parallel.Device
	// Waiting is how many calls may wait for their turn; 0 for 10,000. A further one fails with [ErrBusy].
	Waiting int
	// MaxLength is the number of tokens to which an input is cut; 0 for the model's. A generator cuts nothing.
	MaxLength int
	// Generations is how many texts a generator makes at once, each with a cache; 0 for 16.
	Generations int
	// ChatVariables are given to the chat template, such as "enable_thinking".
	ChatVariables map[string]any
}

// waiting has a default that is far above what a program's own goroutines usually ask at once, and yet bounds the
// memory of a server that is asked more than it can answer.
func (o ServeOptions) waiting() int { return cmp.Or(o.Waiting, 10_000) }

// start checks the options, and returns their device with what lets go of it.
func (o ServeOptions) start() (dev *parallel.Device, release func() error, err error) {
	if least := min(o.Waiting, o.MaxLength, o.Generations); least < 0 {
		return nil, nil, fmt.Errorf("%w: a limit of ServeOptions is %d", eager.ErrValue, least)
	}
	if o.Device == nil {
		dev, err = parallel.New(parallel.Config{})
		return dev, func() error { return dev.Close() }, err
	}
	if o.Device.Tasks() > 1 {
		return nil, nil, fmt.Errorf("%w: a model is served by one process, so its device can have no cluster",
			eager.ErrValue)
	}
	return o.Device, func() error { return nil }, nil
}
