package pretrained

import (
	"context"
	"slices"

	"github.com/pdev/pdev/internal/generate"
	"github.com/pdev/pdev/pretrained/tokenizer"
)

// A Conversation is a chat that goes on from its cache of keys and values, so that a turn costs only its new tokens.
// It has one turn at a time. The cache is freed with it.
type Conversation struct {
	// Messages has the turns so far. It may be changed between turns: the cache serves as far as it still agrees.
	Messages []tokenizer.Message

	generator *Generator
	cache     generate.Cache
}

// NewConversation begins a chat with some messages, such as the system's.
func (g *Generator) NewConversation(messages ...tokenizer.Message) *Conversation {
	return &Conversation{Messages: slices.Clone(messages), generator: g}
}

// Say answers a message of the user's. Once the answer has been read, to its end or not, Messages has both.
// After an error it has neither.
func (c *Conversation) Say(ctx context.Context, text string, s Sampling) *Generation {
	messages := append(slices.Clip(c.Messages), tokenizer.Message{Role: "user", Content: text})
	return c.generator.answer(ctx, messages, generate.Request{Sampling: s, Cache: &c.cache, Done: func(answer string) {
		c.Messages = append(messages, tokenizer.Message{Role: "assistant", Content: answer})
	}})
}
