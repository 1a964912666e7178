package generate

import (
	"bytes"
	"context"
	"errors"
	"iter"
	"slices"
	"strings"
	"time"
)

// Reason says why a text has ended.
type Reason string

// The reasons.
const (
	Ended        Reason = "end"     // the model chose a token that ends a text
	Stopped      Reason = "stop"    // a stop string came
	OutOfTokens  Reason = "length"  // it has MaxTokens
	OutOfContext Reason = "context" // the model can see no more tokens
)

// Decoder turns the tokens of one text into whole characters.
type Decoder interface {
	// Append appends to text what the ids make certain, and Finish what was held back.
	Append(text []byte, ids ...int32) ([]byte, error)
	Finish(text []byte) ([]byte, error)
}

// Request asks for one text.
type Request struct {
	Prompt   []int32
	Sampling Sampling
	Decoder  Decoder
	// StopTokens end the text as a stop string does. They are for those which the Decoder leaves out.
	StopTokens []int32
	// Cache, if set, saves computing the start that the prompt shares with its last text.
	Cache *Cache
	// Around, if set, is called when the reading begins. It refuses the generation or calls run, which returns once
	// the text has ended or its reader has had enough, with what was read. The Cache is in use only during run.
	Around func(run func() (text string, err error)) error
}

// Generation is one text in the making. Nothing runs until it is read, with Text or All, and it is read once.
// Its fields are up to date after each piece of text, and when the reading has ended.
type Generation struct {
	// Tokens has the new tokens, with the one that ended the text.
	Tokens []int32
	// Reason is "" until the text is complete.
	Reason Reason
	// PromptTokens is the prompt's length. CachedTokens of those were in a conversation's cache.
	PromptTokens, CachedTokens int
	// FirstToken is how long the first token took, and LaterTokens all of the others.
	FirstToken, LaterTokens time.Duration

	engine  *Engine
	ctx     context.Context
	request Request
	err     error
}

// Start returns the generation of a request.
func (e *Engine) Start(ctx context.Context, r Request) *Generation {
	return &Generation{PromptTokens: len(r.Prompt), engine: e, ctx: ctx, request: r}
}

// Failed returns a generation whose reader gets an error.
func Failed(err error) *Generation { return &Generation{err: err} }

var errRead = errors.New("the generation has been read already; start another")

// Text yields the text in pieces as it is made. A piece is never empty, and has whole characters.
// An error, such as that of a cancelled context, comes last. Leaving the loop ends the generation.
func (g *Generation) Text() iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		err := g.err
		g.err = errRead
		run := func() (string, error) { return g.run(func(piece string) bool { return yield(piece, nil) }) }
		switch {
		case err != nil:
		case g.request.Around != nil:
			err = g.request.Around(run)
		default:
			_, err = run()
		}
		if err != nil {
			yield("", err)
		}
	}
}

// All returns the whole text, or what there was of it before an error.
func (g *Generation) All() (string, error) {
	var text strings.Builder
	for piece, err := range g.Text() {
		if err != nil {
			return text.String(), err
		}
		text.WriteString(piece)
	}
	return text.String(), nil
}

func (g *Generation) run(give func(string) bool) (string, error) {
	r, began := g.request, time.Now()
	s, err := g.engine.join(g.ctx, r.Prompt, r.Sampling, r.Cache)
	if err != nil {
		return "", err
	}
	defer g.engine.leave(s)
	var text []byte
	given := 0
	for wanted := true; wanted && g.Reason == ""; {
		text, err = g.extend(s, text, began)
		if err != nil {
			return "", err
		}
		safe, stopped := beforeStop(text[given:], r.Sampling.Stop)
		if stopped {
			g.Reason = Stopped
		} else if g.Reason != "" {
			safe = len(text) - given
		}
		if safe > 0 {
			wanted = give(string(text[given:][:safe]))
			given += safe
		}
	}
	return string(text[:given]), nil
}

// extend appends the next token's text, or at the end what the decoder has held back.
func (g *Generation) extend(s *sequence, text []byte, began time.Time) ([]byte, error) {
	id, reason, err := g.engine.token(s, len(g.Tokens))
	switch {
	case err != nil:
		return nil, err
	case reason != "":
		g.Reason = reason
		return g.request.Decoder.Finish(text)
	case len(g.Tokens) == 0:
		g.FirstToken, g.CachedTokens = time.Since(began), s.reused
	default:
		g.LaterTokens = time.Since(began) - g.FirstToken
	}
	g.Tokens = append(g.Tokens, id)
	if slices.Contains(g.engine.model.Ends, id) {
		return text, nil
	}
	if slices.Contains(g.request.StopTokens, id) {
		g.Reason = Stopped
		return g.request.Decoder.Finish(text)
	}
	return g.request.Decoder.Append(text, g.Tokens[len(g.Tokens)-1:]...)
}

// beforeStop returns how much of a text precedes the first stop string in it. If it has none, that is
// how much precedes an ending which may yet become one.
func beforeStop(text []byte, stops []string) (length int, stopped bool) {
	whole, partial := len(text), len(text)
	for _, stop := range stops {
		if at := bytes.Index(text, []byte(stop)); at >= 0 {
			whole = min(whole, at)
		}
		for at := max(0, len(text)-len(stop)+1); at < partial; at++ {
			if string(text[at:]) == stop[:len(text)-at] {
				partial = at
			}
		}
	}
	if whole < len(text) {
		return whole, true
	}
	return partial, false
}
