package pretrained

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/generate"
	"github.com/pdev/pdev/internal/message"
	"github.com/pdev/pdev/pretrained/tokenizer"
	"github.com/pdev/pdev/train/nn"
)

type (
	// Sampling says how each token is chosen and when a text ends, with RepetitionPenalty, Temperature, TopK, TopP,
	// MinP, Seed, MinTokens, MaxTokens and Stop. The zero value takes the likeliest token until the model ends the
	// text. [Generator.Sampling] has the model's own settings.
	Sampling = generate.Sampling
	// A Generation is one text in the making. Its method Text yields that in pieces, and All returns it whole.
	// It then has the new Tokens, and the Reason for its end.
	Generation = generate.Generation
)

// The reasons for which a [Generation] ends.
const (
	Ended        = generate.Ended        // the model chose a token that ends a text
	Stopped      = generate.Stopped      // a stop string came
	OutOfTokens  = generate.OutOfTokens  // it has MaxTokens
	OutOfContext = generate.OutOfContext // the model has no more positions
)

// A Generator continues texts and answers in chats. Any number of goroutines may call it. Their generations take
// their steps together, and each gives the text that it would alone.
type Generator struct {
	model    *Model
	engine   *generate.Engine
	defaults generationConfig
	chat     tokenizer.ChatOptions
	release  func() error
}

// NewGenerator serves a model whose task is [LanguageModelling].
func NewGenerator(m *Model, o ServeOptions) (*Generator, error) {
	if m.Task != LanguageModelling || !m.Causal {
		return nil, fmt.Errorf("%w: this %s is no language model that continues texts", eager.ErrValue, m.Type)
	}
	defaults, err := parseGenerationConfig(m.Generation)
	if err != nil {
		return nil, err
	}
	dev, release, err := o.start()
	if err != nil {
		return nil, err
	}
	next := func(p *nn.Pass, ids *eager.Tensor, s nn.Sequences) *eager.Tensor {
		return m.NextLogits(p, Batch{Sequences: s, IDs: ids})
	}
	engine, err := generate.New(dev, generate.Model{Next: next, Vocabulary: m.Vocabulary, NewCache: m.NewCache,
		Context: m.Positions, Ends: defaults.Ends, Never: defaults.Never},
		generate.Limits{Running: o.Generations, Waiting: o.waiting()})
	if err != nil {
		return nil, errors.Join(err, release())
	}
	return &Generator{
		m, engine, defaults, tokenizer.ChatOptions{Prompt: true, Variables: o.ChatVariables}, release,
	}, nil
}

// Sampling returns the settings of the model's generation_config.json, with transformers' defaults for the rest.
// The temperature is 0 unless the file asks for sampling.
func (g *Generator) Sampling() Sampling { return g.defaults.sampling() }

// MaxLength returns the max_length of generation_config.json, or 0. It counts the prompt's tokens too, and ends a
// text whose sampling has no MaxTokens.
func (g *Generator) MaxLength() int { return g.defaults.MaxLength }

var errNoTokenizer = fmt.Errorf("%w: the model has no tokenizer; give ids to Continue", eager.ErrValue)

// Generate continues a prompt. The generation's text is what follows that, with no special tokens.
func (g *Generator) Generate(ctx context.Context, prompt string, s Sampling) *Generation {
	if g.model.Tokenizer == nil {
		return generate.Failed(errNoTokenizer)
	}
	e, err := g.model.Tokenizer.Encode(prompt, tokenizer.Options{})
	if err != nil {
		return generate.Failed(err)
	}
	return g.Continue(ctx, e.IDs, s)
}

// Continue is Generate for a prompt's tokens.
func (g *Generator) Continue(ctx context.Context, ids []int32, s Sampling) *Generation {
	r := generate.Request{Prompt: slices.Clone(ids), Sampling: s, Decoder: noText{}}
	if g.model.Tokenizer != nil {
		r.Decoder = g.model.Tokenizer.NewDecoder(tokenizer.DecodeOptions{Continues: true})
	}
	return g.start(ctx, r)
}

// Chat gives the assistant's next message, by the model's chat template. A [Conversation] is quicker over many turns.
func (g *Generator) Chat(ctx context.Context, messages []tokenizer.Message, s Sampling) *Generation {
	return g.answer(ctx, messages, generate.Request{Sampling: s})
}

func (g *Generator) answer(ctx context.Context, messages []tokenizer.Message, r generate.Request) *Generation {
	if g.model.Tokenizer == nil {
		return generate.Failed(errNoTokenizer)
	}
	ids, err := g.model.Tokenizer.EncodeChat(messages, g.chat)
	if err != nil {
		return generate.Failed(err)
	}
	r.Prompt, r.Decoder = ids, g.model.Tokenizer.NewDecoder(tokenizer.DecodeOptions{})
	return g.start(ctx, r)
}

func (g *Generator) start(ctx context.Context, r generate.Request) *Generation {
	err := g.defaults.bound(&r.Sampling, len(r.Prompt))
	if err == nil && g.model.Tokenizer != nil {
		r.StopTokens, err = g.specialStops(r.Sampling.Stop)
	}
	if err != nil {
		return generate.Failed(err)
	}
	return g.engine.Start(ctx, r)
}

// specialStops returns the special tokens among some stop strings. The text leaves those out, so they would never be
// found in it.
func (g *Generator) specialStops(stops []string) (ids []int32, err error) {
	t := g.model.Tokenizer
	for _, stop := range stops {
		if id, ok := t.ID(stop); ok && t.IsSpecial(id) {
			ids = append(ids, id)
			continue
		}
		e, _ := t.Encode(stop, tokenizer.Options{Bare: true}) // what has no tokens has no special ones
		for _, id := range e.IDs {
			token, _ := t.Token(id)
			if t.IsSpecial(id) && strings.Contains(stop, token) && !slices.Contains(g.defaults.Ends, id) {
				return nil, fmt.Errorf("%w: the stop string %s has the special token %s and more; give the token alone",
					eager.ErrValue, message.Quote(stop), message.Quote(token))
			}
		}
	}
	return ids, nil
}

// Close ends the generations that are under way with [ErrClosed], and waits for the work to stop.
func (g *Generator) Close() error {
	g.engine.Close()
	return g.release()
}

// noText is the decoder of a model that has no tokenizer.
type noText struct{}

func (noText) Append(text []byte, _ ...int32) ([]byte, error) { return text, nil }
func (noText) Finish(text []byte) ([]byte, error)             { return text, nil }
