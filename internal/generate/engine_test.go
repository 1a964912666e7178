package generate

import (
	"context"
	"errors"
	"iter"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/testing/expect"
	"github.com/pdev/pdev/parallel"
	"github.com/pdev/pdev/train/nn"
)

const letterCount = 26

// toy is one layer of attention over letters and their positions.
func toy(context int) Model {
	const width, heads = 16, 2
	c, key := eager.NewContext(), int64(0)
	random := func(shape ...int) *eager.Tensor {
		key++
		return c.RandomNormal(eager.FromSlice([]int64{key, 0}), eager.Float32, shape...)
	}
	letters, places, qkv, head := random(letterCount, width), random(context, width),
		c.Scale(random(width, 3*width), 0.4), c.Scale(random(width, letterCount), 0.3)
	return Model{
		Vocabulary: letterCount, Context: context,
		NewCache: func() (*eager.KVCache, error) { return eager.NewKVCache(1, heads, width/heads) },
		Next: func(p *nn.Pass, ids *eager.Tensor, s nn.Sequences) *eager.Tensor {
			x := p.Add(p.Gather(letters, ids, 0), p.Gather(places, s.Positions, 0))
			parts := p.Chunk(p.Reshape(p.MatMul(x, qkv), 1, -1, 3*heads, width/heads), 2, 3)
			seen := s.Attend(p, 0, parts[0], parts[1], parts[2], eager.AttentionOptions{Causal: true})
			return p.MatMul(s.Last(p, p.Add(x, p.Flatten(seen, 2))), head)
		},
	}
}

type letters struct{}

func (letters) Finish(text []byte) ([]byte, error) { return text, nil }
func (letters) Append(text []byte, ids ...int32) ([]byte, error) {
	return append(text, 'a'+byte(ids[0])), nil
}

func newEngine(t *testing.T, m Model, l Limits) *Engine {
	dev := expect.Must(parallel.New(parallel.Config{}))
	t.Cleanup(func() { _ = dev.Close() })
	return expect.Must(New(dev, m, l))
}

func request(seed uint64, prompt, tokens int) Request {
	random := rand.New(rand.NewPCG(seed, 2))
	r := Request{Decoder: letters{}, Sampling: Sampling{MaxTokens: tokens, Seed: seed, Temperature: float64(seed % 2)}}
	for range prompt {
		r.Prompt = append(r.Prompt, random.Int32N(letterCount))
	}
	return r
}

func finish(t *testing.T, e *Engine, r Request) (*Generation, string) {
	t.Helper()
	g := e.Start(t.Context(), r)
	text, err := g.All()
	if err != nil {
		t.Error(err)
	}
	return g, text
}

// greedy runs the whole text eagerly for each token, with no cache.
func greedy(m Model, prompt []int32, tokens int) []int32 {
	c, ids := eager.NewContext(), slices.Clone(prompt)
	for range tokens {
		seen := ids[max(0, len(ids)-m.Context):]
		k := nn.NewPacking([]int{len(seen)}, 1)
		logits := m.Next(nn.Evaluation(c), nn.PerToken(k, func(_, i int) int32 { return seen[i] }), k.Sequences())
		ids = append(ids, int32(expect.Must(c.ArgMax(logits, -1).Item())))
	}
	return ids[len(prompt):]
}

func TestStepsGiveTheTokensOfWholePasses(t *testing.T) {
	long, sliding := toy(700), toy(20)
	sliding.Slides = true
	uncached := sliding
	uncached.NewCache = nil
	for name, m := range map[string]Model{"long": long, "sliding": sliding, "uncached": uncached} {
		e := newEngine(t, m, Limits{})
		for _, prompt := range []int{1, 5, 19, chunk, chunk + 1, 600} {
			r := request(uint64(2*prompt), prompt, 12)
			g, _ := finish(t, e, r)
			if want := greedy(m, r.Prompt, 12); !slices.Equal(g.Tokens, want) || g.Reason != OutOfTokens {
				t.Errorf("%s, a prompt of %d: got %v (%s), want %v", name, prompt, g.Tokens, g.Reason, want)
			}
		}
	}
}

func TestConcurrentGenerationsShareStepsAndGiveTheirOwnTexts(t *testing.T) {
	e, requests, alone := newEngine(t, toy(700), Limits{Running: 7}), []Request{}, []string{}
	for i := range 24 {
		requests = append(requests, request(uint64(i), 1+i*i, 100-3*i))
		_, text := finish(t, e, requests[i])
		alone = append(alone, text)
	}
	// A reader that pauses after its first token stays in the steps that the others take.
	next, stop := iter.Pull2(e.Start(t.Context(), requests[0]).Text())
	defer stop()
	paused, _, _ := next()
	var group sync.WaitGroup
	for i, r := range requests {
		group.Go(func() {
			if _, text := finish(t, e, r); text != alone[i] {
				t.Errorf("request %d: got %s, and alone %s", i, text, alone[i])
			}
		})
	}
	group.Wait()
	if len(e.running) != 0 {
		t.Error("the paused generation took no steps with the others")
	}
	for piece, _, ok := next(); ok; piece, _, ok = next() {
		paused += piece
	}
	if paused != alone[0] {
		t.Errorf("the paused reader got %s, and alone %s", paused, alone[0])
	}
}

func TestATextEndsForEachReason(t *testing.T) {
	m, r := toy(40), request(1, 10, 0)
	full, text := finish(t, newEngine(t, m, Limits{}), r)
	if len(text) != 31 || full.Reason != OutOfContext {
		t.Fatalf("got %d tokens (%s), want one for each of the positions 9 to 39", len(text), full.Reason)
	}
	m.Ends = []int32{full.Tokens[9], full.Tokens[4]}
	first := slices.IndexFunc(full.Tokens, func(id int32) bool { return slices.Contains(m.Ends, id) })
	e := newEngine(t, m, Limits{})
	if g, got := finish(t, e, r); got != text[:first] || len(g.Tokens) != first+1 || g.Reason != Ended {
		t.Errorf("got %s, %v (%s); want %s", got, g.Tokens, g.Reason, text[:first])
	}
	r.Sampling.MinTokens = 20
	if _, got := finish(t, e, r); len(got) < 20 {
		t.Errorf("with at least 20 tokens, got %s", got)
	}
	m.Ends, m.Never = nil, full.Tokens[:3]
	if _, got := finish(t, newEngine(t, m, Limits{}), r); strings.ContainsAny(got, text[:3]) {
		t.Errorf("got %s, which may have none of %s", got, text[:3])
	}
}

func TestNoPartOfAStopStringIsGiven(t *testing.T) {
	e, r := newEngine(t, toy(100), Limits{}), request(1, 3, 40)
	_, text := finish(t, e, r)
	for at := range len(text) - 4 {
		// The other two only begin to come, the last at the very end.
		r.Sampling.Stop = []string{text[2:6] + "!", text[at : at+4], text[38:] + "!"}
		want := text[:strings.Index(text, r.Sampling.Stop[1])]
		if g, got := finish(t, e, r); got != want || g.Reason != Stopped || len(g.Tokens) != len(want)+4 {
			t.Errorf("%v: got %s (%s), want %s", r.Sampling.Stop, got, g.Reason, want)
		}
	}
	r.Sampling.Stop = []string{text[2:6] + "!", text[38:] + "!"}
	if _, got := finish(t, e, r); got != text {
		t.Errorf("got %s, want %s", got, text)
	}
}

func TestACacheServesAsFarAsThePromptAgrees(t *testing.T) {
	e, cache, r := newEngine(t, toy(400), Limits{}), new(Cache), request(1, 70, 10)
	turn := func(prompt []int32, cached int) []int32 {
		t.Helper()
		r.Prompt, r.Cache = prompt, nil
		_, want := finish(t, e, r)
		r.Cache = cache
		g, got := finish(t, e, r)
		if got != want || g.CachedTokens != cached {
			t.Errorf("got %s with %d tokens cached, want %s with %d", got, g.CachedTokens, want, cached)
		}
		return slices.Concat(prompt, g.Tokens)
	}
	ids := turn(r.Prompt, 0)
	ids = turn(append(ids, 1, 2, 3), 79) // the last token was never an input
	turn(ids[:50], 49)
	ids[20] = (ids[20] + 1) % letterCount
	turn(ids, 20)
}

func TestBadPromptsAreRefused(t *testing.T) {
	e := newEngine(t, toy(10), Limits{})
	for word, prompt := range map[string][]int32{"no tokens": nil, "11 tokens": make([]int32, 11), "to 26": {0, 26}} {
		_, err := e.Start(t.Context(), Request{Prompt: prompt, Decoder: letters{}}).All()
		expect.Error(t, err, word)
	}
	g, _ := finish(t, e, request(0, 10, 5))
	_, err := g.All()
	expect.Error(t, err, "read already")
}

func TestAGenerationEndsWhenCancelledLeftOrClosed(t *testing.T) {
	e := newEngine(t, toy(100), Limits{})
	for range e.Start(t.Context(), request(0, 3, 0)).Text() {
		break
	}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	for _, c := range []struct {
		ctx  context.Context
		end  func()
		want error
	}{{ctx, cancel, context.Canceled}, {t.Context(), e.Close, ErrClosed}} {
		var errs []error
		for _, err := range e.Start(c.ctx, request(0, 3, 0)).Text() {
			errs = append(errs, err)
			c.end()
		}
		if len(errs) != 2 || errs[0] != nil || !errors.Is(errs[1], c.want) || len(e.running) != 0 {
			t.Errorf("got %v with %d running, want a piece and %v", errs, len(e.running), c.want)
		}
	}
	_, err := e.Start(t.Context(), request(0, 3, 0)).All()
	expect.ErrorIs(t, err, ErrClosed)
}

func TestALimitOnWaitingRefusesTheNext(t *testing.T) {
	e, r := newEngine(t, toy(100), Limits{Running: 2, Waiting: 1}), request(0, 3, 0)
	var joined []*sequence
	for range 3 {
		joined = append(joined, expect.Must(e.join(t.Context(), r.Prompt, r.Sampling, nil)))
	}
	_, err := e.Start(t.Context(), r).All()
	expect.ErrorIs(t, err, ErrBusy, "limit is 1")
	e.leave(joined[0])
	finish(t, e, r)
}

func TestAStepAllocatesNothing(t *testing.T) {
	e := newEngine(t, toy(2000), Limits{})
	how := Sampling{Temperature: 1, TopK: 9, TopP: 0.9, RepetitionPenalty: 1.2}
	for rows := 1; rows <= 3; rows++ {
		s, i := expect.Must(e.join(t.Context(), []int32{1, 2}, how, nil)), 0
		step := func() {
			if _, reason, err := e.token(s, i); err != nil || reason != "" {
				t.Fatal(reason, err)
			}
			i++
		}
		for range 30 { // in which the plan is compiled, for all workers and for one
			step()
		}
		if objects := testing.AllocsPerRun(200, step); objects > 0 {
			t.Errorf("a step of %d rows allocates %v objects", rows, objects)
		}
	}
}

func TestManyRequestsLeaveNothingBehind(t *testing.T) {
	e, each := newEngine(t, toy(100), Limits{}), 10
	round := func() (heap uint64) {
		var group sync.WaitGroup
		for client := range 100 {
			group.Go(func() {
				for i := range each {
					patience := time.Hour
					if i%5 == 0 {
						patience = time.Duration(rand.IntN(3000)) * time.Microsecond
					}
					ctx, cancel := context.WithTimeout(t.Context(), patience)
					text, err := e.Start(ctx, request(uint64(client), 1+rand.IntN(60), 1+i%6)).All()
					if err == nil && len(text) != 1+i%6 || err != nil && !errors.Is(err, context.DeadlineExceeded) {
						t.Errorf("got %q, %v", text, err)
					}
					cancel()
				}
			})
		}
		group.Wait()
		runtime.GC()
		runtime.GC() // which empties the pool of caches
		var stats runtime.MemStats
		runtime.ReadMemStats(&stats)
		return stats.HeapAlloc
	}
	before, after := round(), round()
	if after > before+1_000_000 || len(e.running)+len(e.waiting) != 0 {
		t.Errorf("the heap went from %d to %d, with %d running and %d waiting",
			before, after, len(e.running), len(e.waiting))
	}
}
