package pretrained

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/generate"
	"github.com/pdev/pdev/pretrained/tokenizer"
)

// A Conversation is a chat that goes on from its cache of keys and values, so that a turn costs only its new tokens.
// It has one turn at a time. The cache is freed with it.
type Conversation struct {
	// Messages has the turns so far. It may be changed between turns: the cache serves as far as it still agrees.
	Messages []tokenizer.Message

	generator *Generator
	turn      sync.Mutex // held while an answer is read
	turns     int        // that have been answered
	cache     generate.Cache
}

// NewConversation begins a chat with some messages, such as the system's.
func (g *Generator) NewConversation(messages ...tokenizer.Message) *Conversation {
	return &Conversation{Messages: slices.Clone(messages), generator: g}
}

var errOverlap = fmt.Errorf("%w: a conversation has one turn at a time; read an answer before you call Say again",
	eager.ErrValue)

// Say answers a message of the user's. Once the answer has been read, to its end or not, Messages has both.
// After an error it has neither. A turn that overlaps another fails.
func (c *Conversation) Say(ctx context.Context, text string, s Sampling) *Generation {
	if !c.turn.TryLock() {
		return generate.Failed(errOverlap)
	}
	messages, turns := append(slices.Clip(c.Messages), tokenizer.Message{Role: "user", Content: text}), c.turns
	c.turn.Unlock()
	take := func(run func() (string, error)) error {
		if !c.turn.TryLock() { // the two would write over each other's keys
			return errOverlap
		}
		defer c.turn.Unlock()
		if c.turns != turns { // the prompt lacks a turn, which Messages would lose
			return errOverlap
		}
		answer, err := run()
		if err == nil {
			c.Messages, c.turns = append(messages, tokenizer.Message{Role: "assistant", Content: answer}), turns+1
		}
		return err
	}
	return c.generator.answer(ctx, messages, generate.Request{Sampling: s, Cache: &c.cache, Around: take})
}
