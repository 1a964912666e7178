package tokenizer

import (
	"errors"
	"unicode/utf8"

	"github.com/pdev/pdev/pretrained/internal/pattern"
)

type span = pattern.Span

// A piece is a part of the text on its way to becoming tokens. It is valid UTF-8.
type piece struct {
	text []byte
	// from has for each byte the part of the original that it came from. It is nil if that is not followed.
	from []span
}

func (p piece) slice(start, end int) piece {
	if p.from == nil {
		return piece{text: p.text[start:end]}
	}
	return piece{p.text[start:end], p.from[start:end]}
}

// A step turns a piece into others, and hands each to the next step with r.pass(depth+1, ...). The normalizers, the
// search for added tokens and the pre-tokenizers are all steps, and the last one is the model.
type step func(r *run, depth int, p piece)

// A run holds the state and the memory for encoding one text, and is used again for later ones.
type run struct {
	steps []step
	// A piece goes through all the steps before the next is made, so each step needs only one set of buffers.
	buffers []buffers
	clock   pattern.Clock
	// growth is how many more bytes the steps may write.
	growth int
	// The run stops once it has more than enough tokens.
	enough int
	err    error

	ids     []int32
	offsets bool
	places  []place

	words wordCache
	work  workspace
}

type buffers struct {
	writer  writer
	from    []span
	matches []span
}

// A place is where a token is in the original, and how many spaces the token has on each side.
type place struct {
	span
	leading, trailing int32
}

// NFKC makes a text at most 11 times as long, and a few steps each copy it.
const (
	maxGrowth     = 128
	maxPieceBytes = 1 << 30
)

var errGrowth = errors.New("the tokenizer's normalizers and pre-tokenizers make the text grow too much")

func newRun(steps []step) *run {
	return &run{steps: steps, buffers: make([]buffers, len(steps)+1)}
}

// start passes a text through the steps.
func (r *run) start(text string, follow bool, enough int) {
	r.ids, r.places, r.err = r.ids[:0], r.places[:0], nil
	r.growth, r.enough = maxGrowth*len(text)+1<<16, enough
	b := &r.buffers[len(r.steps)]
	b.writer.text = append(b.writer.text[:0], text...)
	p := piece{text: b.writer.text}
	if follow {
		b.from = b.from[:0]
		for i, c := range text {
			b.from = appendSpan(b.from, span{Start: int32(i), End: int32(i + utf8.RuneLen(c))}, utf8.RuneLen(c))
		}
		p.from = b.from
	}
	r.pass(0, p)
}

func (r *run) stopped() bool { return r.err != nil || len(r.ids) > r.enough }

func (r *run) pass(depth int, p piece) {
	if len(p.text) > 0 && !r.stopped() {
		r.steps[depth](r, depth, p)
	}
}

// find returns the matches of a pattern, which last until the step gets its next piece.
func (r *run) find(depth int, find pattern.Pattern, text []byte) []span {
	b := &r.buffers[depth]
	b.matches, r.err = find(b.matches[:0], text, &r.clock)
	return b.matches
}

// write returns the step's writer, for a new text in the place of p.
func (r *run) write(depth int, p piece) *writer {
	w := &r.buffers[depth].writer
	w.text, w.edits, w.follow = w.text[:0], w.edits[:0], p.from != nil
	return w
}

// passWritten hands on what the step wrote in the place of p.
func (r *run) passWritten(depth int, p piece) {
	b := &r.buffers[depth]
	if !r.mayGrow(len(b.writer.text)) {
		return
	}
	r.growth -= len(b.writer.text)
	written := piece{text: b.writer.text}
	if p.from != nil && len(written.text) > 0 {
		b.from = b.writer.align(b.from[:0], p)
		written.from = b.from
	}
	r.pass(depth+1, written)
}

func (r *run) mayGrow(size int) bool {
	if size > min(r.growth, maxPieceBytes) {
		r.err = errGrowth
	}
	return r.err == nil
}

// rewriting makes a step of a function that writes a new text.
func rewriting(rewrite func(w *writer, text []byte)) step {
	return func(r *run, depth int, p piece) {
		rewrite(r.write(depth, p), p.text)
		r.passWritten(depth, p)
	}
}

// unless lets a piece pass by a step that has nothing to do on it.
func unless(needless func(p piece) bool, s step) step {
	return func(r *run, depth int, p piece) {
		if needless(p) {
			r.pass(depth+1, p)
		} else {
			s(r, depth, p)
		}
	}
}
