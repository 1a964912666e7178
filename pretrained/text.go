package pretrained

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/pdev/pdev/internal/message"
	"github.com/pdev/pdev/pretrained/tokenizer"
)

// TextOptions change how a text becomes a model's input.
type TextOptions struct {
	// MaxLength is the number of tokens at which the text is cut. If it is 0, it is [Model.MaxLength].
	MaxLength int
	// Prompt is the name of one of [Model.Prompts]. If it is empty, it is [Model.DefaultPrompt].
	Prompt string
}

// Encode returns a text's tokens as the model takes them: after its prompt, and cut to its length.
func (m *Model) Encode(text string, o TextOptions) (tokenizer.Encoding, error) {
	return m.encode(o, func(prompt string, o tokenizer.Options) (tokenizer.Encoding, error) {
		return m.Tokenizer.Encode(prompt+text, o)
	})
}

// EncodePair is [Model.Encode] for two texts that are one input, such as a query and a passage.
func (m *Model) EncodePair(first, second string, o TextOptions) (tokenizer.Encoding, error) {
	return m.encode(o, func(prompt string, o tokenizer.Options) (tokenizer.Encoding, error) {
		return m.Tokenizer.EncodePair(prompt+first, second, o)
	})
}

func (m *Model) encode(
	o TextOptions, encode func(prompt string, o tokenizer.Options) (tokenizer.Encoding, error),
) (e tokenizer.Encoding, err error) {
	name := cmp.Or(o.Prompt, m.DefaultPrompt)
	prompt, known := m.Prompts[name]
	switch {
	case m.Tokenizer == nil:
		return e, errors.New("the model takes no text, since it has no tokenizer")
	case o.MaxLength < 0 || m.Positions > 0 && o.MaxLength > m.Positions:
		return e, fmt.Errorf("a length of %d tokens is not one from 1 to the model's %d", o.MaxLength, m.Positions)
	case name != "" && len(m.Prompts) == 0:
		return e, fmt.Errorf("the model has no prompts, so none is named %s", message.Quote(name))
	case name != "" && !known:
		return e, fmt.Errorf("the model has no prompt named %s, only %s",
			message.Quote(name), message.QuoteList(slices.Sorted(maps.Keys(m.Prompts))))
	case prompt != "" && m.sentence.skipsPrompt:
		return e, errors.New("the model's pooling has include_prompt false, which pdev does not implement; " +
			"use it with no prompt, or choose another model")
	}
	e, err = encode(prompt, tokenizer.Options{MaxLength: cmp.Or(o.MaxLength, m.MaxLength)})
	if !m.Tokenizer.UsesTypes() {
		clear(e.Types)
	}
	return e, err
}
