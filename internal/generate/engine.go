package generate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/parallel"
	"github.com/pdev/pdev/train/nn"
)

// The errors of a request that is refused, for [errors.Is].
var (
	ErrTooLong = errors.New("the prompt is too long")
	ErrBusy    = errors.New("too many requests are waiting")
	ErrClosed  = errors.New("the model has been closed")
)

// Busy returns the [ErrBusy] of a limit.
func Busy(limit int) error {
	return fmt.Errorf("%w: the limit is %d; try again later, or raise ServeOptions.Waiting", ErrBusy, limit)
}

// Model is a decoder, as an engine sees it.
type Model struct {
	// Next returns the logits [1, rows, Vocabulary] of the token after each sequence's last, for ids [1, tokens].
	Next       func(p *nn.Pass, ids *eager.Tensor, s nn.Sequences) *eager.Tensor
	Vocabulary int
	// NewCache is nil for a model that can keep no keys and values. That is given one whole text at each step.
	NewCache func() (*eager.KVCache, error)
	// Context is the most tokens that the model sees.
	Context int
	// Slides makes a longer text lose its start, where it would otherwise end or be refused.
	Slides bool
	// Ends has the tokens that end a text, and Never those that are never chosen.
	Ends, Never []int32
}

// Limits bound the work that an engine takes on.
type Limits struct {
	Running int // generations that have a cache and take steps; 0 for 16
	Waiting int // those that wait to run; 0 for any number
}

// Engine runs generations. It is safe for concurrent use.
type Engine struct {
	model  Model
	limits Limits
	spare  sync.Pool // of caches, whose pages the next generation uses again

	mutex            sync.Mutex
	running, waiting []*sequence
	closed           bool
	stepping         bool
	read             int // the tokens of prompts since the last step that decoded

	turn    sync.Mutex // held for a step, so that Close can wait for it
	stepper *stepper
}

// New returns an engine that runs a model on a device.
func New(dev *parallel.Device, m Model, l Limits) (*Engine, error) {
	c := dev.Context()
	if err := c.Err(); err != nil {
		return nil, err
	}
	l.Running = cmp.Or(l.Running, 16)
	return &Engine{model: m, limits: l, stepper: newStepper(c, m)}, nil
}

// Close ends all generations with [ErrClosed], and returns once no step is under way.
func (e *Engine) Close() {
	e.mutex.Lock()
	e.closed = true
	for _, s := range slices.Concat(e.running, e.waiting) {
		s.wake()
	}
	e.mutex.Unlock()
	e.turn.Lock()
	defer e.turn.Unlock()
	e.stepper = nil // and with it the plans
}

// Cache has the keys and values of a text, so that a later prompt which begins alike need not compute them again.
// The zero value is empty. It serves one engine, and one generation at a time.
type Cache struct {
	keys *eager.KVCache
	ids  []int32
}

// sequence is the engine's side of a generation. Its fields are under the engine's mutex, except that a step
// has those from start on to itself.
type sequence struct {
	ctx    context.Context
	signal chan struct{}
	ids    []int32 // the prompt, and then the new tokens
	prompt int
	reused int // the tokens of the prompt that its cache had already
	inStep bool
	reason Reason
	err    error

	start, done int // the model sees ids[start:], and the cache has ids[start:done]
	cache       *Cache
	borrowed    bool // the cache goes back to the engine
	sampler     sampler
}

func (s *sequence) ended() bool { return s.reason != "" || s.err != nil }

func (s *sequence) wake() {
	select {
	case s.signal <- struct{}{}:
	default:
	}
}

func (e *Engine) check(prompt []int32) error {
	switch m := e.model; {
	case len(prompt) == 0:
		return fmt.Errorf("%w: the prompt has no tokens", eager.ErrValue)
	case len(prompt) > m.Context && !m.Slides:
		return fmt.Errorf("%w: it has %d tokens, and the model takes %d; shorten it", ErrTooLong,
			len(prompt), m.Context)
	case slices.Min(prompt) < 0 || int(slices.Max(prompt)) >= m.Vocabulary:
		return fmt.Errorf("%w: the prompt has ids from %d to %d, and the model's are from 0 to %d",
			eager.ErrValue, slices.Min(prompt), slices.Max(prompt), m.Vocabulary-1)
	}
	return nil
}

// join queues a generation, which must then leave.
func (e *Engine) join(ctx context.Context, prompt []int32, how Sampling, cache *Cache) (*sequence, error) {
	if err := cmp.Or(ctx.Err(), how.Check(), e.check(prompt)); err != nil {
		return nil, err
	}
	s := &sequence{ctx: ctx, signal: make(chan struct{}, 1), ids: slices.Clone(prompt), prompt: len(prompt),
		cache: cache, sampler: newSampler(how, prompt)}
	e.mutex.Lock()
	defer e.mutex.Unlock()
	switch most := e.limits.Waiting; {
	case e.closed:
		return nil, ErrClosed
	case most > 0 && len(e.running)+len(e.waiting)-e.limits.Running >= most:
		return nil, Busy(most)
	}
	e.waiting = append(e.waiting, s)
	return s, nil
}

// token waits for a sequence's new token i. There is none once the sequence has a reason to end.
func (e *Engine) token(s *sequence, i int) (id int32, ended Reason, err error) {
	e.mutex.Lock()
	defer e.mutex.Unlock()
	for {
		switch {
		case s.ctx.Err() != nil:
			return 0, "", s.ctx.Err()
		case s.prompt+i < len(s.ids):
			return s.ids[s.prompt+i], "", nil
		case s.ended():
			return 0, s.reason, s.err
		case e.closed:
			return 0, "", ErrClosed
		case e.stepping:
			e.await(s, s.ctx.Done())
		default:
			e.step()
		}
	}
}

func (e *Engine) await(s *sequence, cancel <-chan struct{}) {
	e.mutex.Unlock()
	defer e.mutex.Lock()
	select {
	case <-s.signal:
	case <-cancel:
	}
}

// leave ends a sequence. It waits for a step that is writing to a cache which the caller owns.
func (e *Engine) leave(s *sequence) {
	e.mutex.Lock()
	defer e.mutex.Unlock()
	if !s.ended() {
		s.err = context.Canceled
	}
	if at := slices.Index(e.waiting, s); at >= 0 {
		e.waiting = slices.Delete(e.waiting, at, at+1)
	}
	for s.inStep && !s.borrowed {
		e.await(s, nil)
	}
	e.retire()
}

// retire removes the sequences that have ended, and wakes whoever may now have a token, or a step to take.
func (e *Engine) retire() {
	e.running = slices.DeleteFunc(e.running, func(s *sequence) bool {
		s.wake()
		if s.inStep || !s.ended() {
			return false
		}
		s.cache.ids = s.ids[s.start:s.done]
		if s.borrowed {
			e.spare.Put(s.cache.keys)
		}
		return true
	})
	if len(e.waiting) > 0 { // its reader may be the only one who is not busy with a token
		e.waiting[0].wake()
	}
}

// admit lets the sequences that have waited longest run, as far as there is room.
func (e *Engine) admit() {
	for len(e.waiting) > 0 && len(e.running) < e.limits.Running {
		s := e.waiting[0]
		e.waiting = slices.Delete(e.waiting, 0, 1)
		s.err = e.findCache(s)
		if s.err == nil {
			e.running = append(e.running, s)
		} else {
			s.wake()
		}
	}
}

func (e *Engine) findCache(s *sequence) (err error) {
	if s.cache == nil {
		s.cache, s.borrowed = new(Cache), true
	}
	if s.cache.keys == nil && e.model.NewCache != nil {
		s.cache.keys, _ = e.spare.Get().(*eager.KVCache)
		if s.cache.keys == nil {
			s.cache.keys, err = e.model.NewCache()
		}
	}
	s.start = max(0, len(s.ids)-e.model.Context)
	// The last token is computed in any case, for its logits.
	known, wanted := s.cache.ids, s.ids[s.start:len(s.ids)-1]
	for s.reused < min(len(known), len(wanted)) && known[s.reused] == wanted[s.reused] {
		s.reused++
	}
	s.done = s.start + s.reused
	return err
}

// step advances the sequences. It is called with the mutex held, and lets go of that while the model runs.
func (e *Engine) step() {
	e.turn.Lock()
	e.admit()
	rows := e.choose(e.stepper.rows[:0])
	e.stepping = true
	shared := len(e.running) > 1
	e.mutex.Unlock()
	e.stepper.run(rows)
	e.turn.Unlock()
	e.mutex.Lock()
	for _, r := range rows {
		e.commit(r)
	}
	clear(rows)
	e.retire()
	if shared { // the workers keep every core busy, so the other readers run now or not for a time slice
		e.mutex.Unlock()
		runtime.Gosched()
		e.mutex.Lock()
	}
	e.stepping = false
	e.retire()
}

// choose returns the rows of the next step. Prompts and new tokens take turns, so a long prompt holds up
// the others for one chunk at a time.
func (e *Engine) choose(rows []row) []row {
	var reading *sequence
	for _, s := range e.running {
		s.err = cmp.Or(s.err, s.ctx.Err())
		switch {
		case s.ended():
		case len(s.ids)-s.done == 1 && s.cache.keys != nil:
			rows = append(rows, row{sequence: s, tokens: 1})
		case reading == nil:
			reading = s
		}
	}
	if reading != nil && (len(rows) == 0 || e.read < chunk) {
		tokens := len(reading.ids) - reading.done
		if reading.cache.keys != nil {
			tokens = min(tokens, chunk)
		}
		clear(rows)
		rows, e.read = append(rows[:0], row{sequence: reading, tokens: tokens}), e.read+tokens
	} else {
		e.read = 0
	}
	for _, r := range rows {
		r.inStep = true
	}
	return rows
}

// commit takes in what a step has made of a row.
func (e *Engine) commit(r row) {
	s := r.sequence
	s.inStep, s.err = false, cmp.Or(s.err, r.failure)
	if s.err != nil {
		return
	}
	s.done += r.tokens
	if s.done < len(s.ids) {
		return
	}
	s.ids = append(s.ids, r.next)
	full := len(s.ids)-s.start > e.model.Context
	switch {
	case slices.Contains(e.model.Ends, r.next):
		s.reason = Ended
	case len(s.ids)-s.prompt == s.sampler.MaxTokens:
		s.reason = OutOfTokens
	case full && !e.model.Slides:
		s.reason = OutOfContext
	case full: // every token moves to another position, so all keys change
		s.start++
		s.done = s.start
	}
	if s.cache.keys == nil {
		s.done = s.start
	}
}
