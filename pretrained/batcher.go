package pretrained

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/generate"
	"github.com/pdev/pdev/parallel"
	"github.com/pdev/pdev/pretrained/tokenizer"
	"github.com/pdev/pdev/train/nn"
)

// batchTokens is the size of a full batch. It is enough to hide the reading of the weights behind their products,
// and few enough for a small encoder's intermediates to stay in a core's cache.
const batchTokens = 512

// batcher gives each input of its callers a row of a model's output.
//
// Calls wait in a queue. Runners take inputs from them in turn, tokenize those, and run a batch when it is full or
// nothing more waits: no call is held back for others to come. There is at most one runner for each worker. The device
// divides its cores among them, so a lone query has them all, and under load each core has a batch of its own.
type batcher struct {
	model    *Model
	function *eager.Function
	options  ServeOptions
	device   *parallel.Device
	release  func() error
	life     context.Context
	end      context.CancelFunc
	group    sync.WaitGroup

	mutex   sync.Mutex
	queue   []*job // those with inputs that no runner has taken
	runners int
	idle    []*eager.Context // of runners that have ended, with their scratch memory
}

// job is one call. Its fields from taken on are under the batcher's mutex.
type job struct {
	encode func(input int) (tokenizer.Encoding, error)
	done   chan struct{}

	taken, left int
	results     []result
	err         error
}

type result struct {
	values []float32
	tokens int
	cut    bool
}

// piece is one input of a job.
type piece struct {
	*job
	input    int
	encoding tokenizer.Encoding
}

func (p piece) size() int { return max(1, len(p.encoding.IDs)) }

// An InputError is the failure of one of a call's inputs.
type InputError struct {
	Index int // among the call's inputs, from 0
	Err   error
}

func (e *InputError) Error() string { return fmt.Sprintf("input %d: %v", e.Index, e.Err) }
func (e *InputError) Unwrap() error { return e.Err }

func newBatcher(m *Model, o ServeOptions, output func(*nn.Pass, Batch) *eager.Tensor) (*batcher, error) {
	if m.Tokenizer == nil {
		return nil, fmt.Errorf("%w: the model has no tokenizer, and so takes no texts", eager.ErrValue)
	}
	if _, err := m.Encode("", TextOptions{MaxLength: o.MaxLength}); err != nil {
		return nil, err
	}
	dev, release, err := o.start()
	if err != nil {
		return nil, err
	}
	b := &batcher{model: m, options: o, device: dev, release: release}
	b.life, b.end = context.WithCancel(context.Background())
	b.function = eager.NewFunction(m.Type, func(c *eager.Context, in []*eager.Tensor) ([]*eager.Tensor, error) {
		rows := output(nn.Evaluation(c), BatchOf(in))
		return []*eager.Tensor{rows}, rows.Err()
	})
	return b, nil
}

func (b *batcher) close() error {
	b.mutex.Lock()
	b.end()
	b.mutex.Unlock()
	b.group.Wait()
	return b.release()
}

// run returns the results of so many inputs. Once it has failed, encode may still be called for a moment.
func (b *batcher) run(ctx context.Context, inputs int, encode func(int) (tokenizer.Encoding, error)) ([]result, error) {
	if err := ctx.Err(); err != nil || inputs == 0 {
		return nil, err
	}
	j := &job{encode: encode, done: make(chan struct{}), left: inputs, results: make([]result, inputs)}
	if err := b.submit(j); err != nil {
		return nil, err
	}
	select {
	case <-j.done:
	case <-ctx.Done():
		b.fail(j, ctx.Err())
	case <-b.life.Done():
		b.fail(j, ErrClosed)
	}
	if j.err != nil {
		return nil, j.err
	}
	return j.results, nil
}

func (b *batcher) submit(j *job) error {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	switch most := b.options.waiting(); {
	case b.life.Err() != nil:
		return ErrClosed
	case len(b.queue) >= most:
		return generate.Busy(most)
	}
	b.queue = append(b.queue, j)
	b.recruit()
	return nil
}

// fail ends a job, unless it has ended.
func (b *batcher) fail(j *job, err error) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	if j.left == 0 {
		return
	}
	if at := slices.Index(b.queue, j); at >= 0 {
		b.queue = slices.Delete(b.queue, at, at+1)
	}
	j.left, j.err = 0, err
	close(j.done)
}

// recruit starts a runner, if there is work and a worker for one. The caller holds the mutex.
func (b *batcher) recruit() {
	if len(b.queue) == 0 || b.runners == b.device.Workers() || b.life.Err() != nil {
		return
	}
	if len(b.idle) == 0 {
		b.idle = append(b.idle, b.device.Context(eager.WithCancel(b.life)))
	}
	c := b.idle[len(b.idle)-1]
	b.idle, b.runners = b.idle[:len(b.idle)-1], b.runners+1
	b.group.Go(func() { b.serve(c) })
}

// serve is a runner. It ends when it has nothing to do.
func (b *batcher) serve(c *eager.Context) {
	var held, batch []piece
	for {
		held = b.tokenize(held)
		b.mutex.Lock()
		held = slices.DeleteFunc(held, func(p piece) bool { return p.left == 0 })
		if len(held) == 0 && len(b.queue) == 0 {
			b.idle, b.runners = append(b.idle, c), b.runners-1
			b.mutex.Unlock()
			return
		}
		b.recruit()
		b.mutex.Unlock()
		batch, held = fillBatch(batch[:0], held)
		b.compute(c, batch)
	}
}

// tokenize adds inputs to those held until there are more than a batch takes, so that one can be filled to the brim.
func (b *batcher) tokenize(held []piece) []piece {
	tokens := 0
	for _, p := range held {
		tokens += p.size()
	}
	for tokens < batchTokens*3/2 {
		p, ok := b.take()
		if !ok {
			break
		}
		var err error
		p.encoding, err = p.encode(p.input)
		if ids := p.encoding.IDs; err == nil && len(ids) > 0 && int(slices.Max(ids)) >= b.model.Vocabulary {
			err = fmt.Errorf("%w: the tokenizer gives the id %d, and the model has %d tokens",
				eager.ErrValue, slices.Max(ids), b.model.Vocabulary)
		}
		if err != nil {
			b.fail(p.job, &InputError{p.input, err})
		}
		held, tokens = append(held, p), tokens+p.size()
	}
	return held
}

// take returns an input of the job whose turn it is, so that a query does not wait for the end of a long list.
func (b *batcher) take() (p piece, ok bool) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	if len(b.queue) == 0 {
		return piece{}, false
	}
	j := b.queue[0]
	b.queue[0], b.queue = nil, b.queue[1:]
	j.taken++
	if j.taken < len(j.results) {
		b.queue = append(b.queue, j)
	}
	return piece{job: j, input: j.taken - 1}, true
}

// fillBatch moves the first of the held pieces to a batch, and then each that still fits.
func fillBatch(batch, held []piece) (filled, rest []piece) {
	room, rest := batchTokens, held[:0]
	for _, p := range held {
		if len(batch) == 0 || p.size() <= room {
			batch, room = append(batch, p), room-p.size()
		} else {
			rest = append(rest, p)
		}
	}
	return batch, rest
}

func (b *batcher) compute(c *eager.Context, batch []piece) {
	if len(batch) == 0 {
		return
	}
	encodings := make([]tokenizer.Encoding, len(batch))
	for i, p := range batch {
		encodings[i] = p.encoding
	}
	in, packing := b.model.Pack(encodings, 1)
	var rows []float32
	err := c.Scope(func() error {
		out, err := c.Call(b.function, in.Tensors()...)
		if err == nil {
			rows, err = eager.ToSlice[float32](out[0])
		}
		return err
	})
	switch {
	case b.life.Err() != nil:
		err = ErrClosed
	case err != nil && len(batch) > 1: // so that an input which the model refuses fails only its own call
		for i := range batch {
			b.compute(c, batch[i:i+1])
		}
		return
	case err != nil:
		err = &InputError{batch[0].input, err}
	}
	width := len(rows) / packing.Rows
	for i, p := range batch {
		switch values := rows[packing.Row(i)*width:][:width]; {
		case err != nil:
			b.fail(p.job, err)
		case slices.ContainsFunc(values, func(v float32) bool { return v-v != 0 }):
			b.fail(p.job, &InputError{p.input, generate.ErrNotFinite})
		default: // a copy, so that a result which is kept does not keep its whole batch
			b.deliver(p, slices.Clone(values))
		}
	}
}

func (b *batcher) deliver(p piece, values []float32) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	if p.left == 0 {
		return
	}
	p.results[p.input] = result{values, len(p.encoding.IDs), p.encoding.Cut}
	p.left--
	if p.left == 0 {
		close(p.done)
	}
}

// texts is run for texts, each after the prompt of a name.
func (b *batcher) texts(ctx context.Context, prompt string, texts []string) ([]result, error) {
	texts, o := slices.Clone(texts), TextOptions{MaxLength: b.options.MaxLength, Prompt: prompt}
	return b.run(ctx, len(texts), func(i int) (tokenizer.Encoding, error) { return b.model.Encode(texts[i], o) })
}

// pairs is run for pairs of texts. It keeps the slice.
func (b *batcher) pairs(ctx context.Context, pairs [][2]string) ([]result, error) {
	return b.run(ctx, len(pairs), func(i int) (tokenizer.Encoding, error) {
		return b.model.EncodePair(pairs[i][0], pairs[i][1], TextOptions{MaxLength: b.options.MaxLength})
	})
}
