package tokenizer

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/pdev/pdev/pretrained/internal/jinja"
)

// ChatOptions change how a conversation is written.
type ChatOptions struct {
	// Prompt ends the text with the start of the assistant's turn, for the model to go on from.
	Prompt bool
	// Variables are given to the template as their JSON, such as "tools" or "enable_thinking". A map's keys are
	// sorted, so use a struct or a [json.RawMessage] where their order matters.
	Variables map[string]any
	// Now is the time for a template that tells the date. If it is zero, it is the present.
	Now time.Time
}

// ErrNoChatTemplate is the error of a tokenizer that is asked to write a conversation and has no template.
var ErrNoChatTemplate = errors.New("the model has no chat template; choose one that is tuned for chat, " +
	"or put a chat_template.jinja in its folder")

// A chatTemplate is parsed on first use, so that one which cannot be leaves the rest of the tokenizer of use.
type chatTemplate struct {
	parsed func() (*jinja.Template, error)
}

func newChatTemplates(sources namedTemplates) map[string]*chatTemplate {
	templates := map[string]*chatTemplate{}
	for name, source := range sources {
		templates[name] = &chatTemplate{sync.OnceValues(func() (*jinja.Template, error) { return jinja.Parse(source) })}
	}
	return templates
}

// HasChatTemplate reports whether the tokenizer can write a conversation.
func (t *Tokenizer) HasChatTemplate() bool { return t.templates["default"] != nil }

// ChatText returns a conversation as the model's template writes it. The text has its special tokens in it, so it is
// to be encoded with [Options.Bare].
func (t *Tokenizer) ChatText(messages []Message, o ChatOptions) (string, error) {
	result, err := t.render(messages, o)
	return result.Text, err
}

// EncodeChat returns the ids of a conversation.
func (t *Tokenizer) EncodeChat(messages []Message, o ChatOptions) ([]int32, error) {
	text, err := t.ChatText(messages, o)
	if err != nil {
		return nil, err
	}
	e, err := t.Encode(text, Options{Bare: true})
	return e.IDs, err
}

func (t *Tokenizer) render(messages []Message, o ChatOptions) (result jinja.Result, err error) {
	template := t.templates["default"]
	if forTools := t.templates["tool_use"]; forTools != nil && o.Variables["tools"] != nil {
		template = forTools
	}
	if template == nil {
		return result, ErrNoChatTemplate
	}
	variables, err := t.chatVariables(messages, o)
	if err != nil {
		return result, err
	}
	if o.Now.IsZero() {
		o.Now = time.Now()
	}
	parsed, err := template.parsed()
	if err == nil {
		result, err = parsed.Render(variables, o.Now)
	}
	if err != nil {
		return result, fmt.Errorf("the chat template: %w", err)
	}
	return result, nil
}

func (t *Tokenizer) chatVariables(messages []Message, o ChatOptions) ([]byte, error) {
	if len(messages) == 0 {
		return nil, errors.New("the conversation has no messages")
	}
	written := make([]json.RawMessage, len(messages))
	for i, m := range messages {
		data, err := m.MarshalJSON()
		if err != nil {
			return nil, err
		}
		written[i] = data
	}
	variables := map[string]any{"tools": nil, "documents": nil}
	for role, token := range t.named {
		variables[role] = token
	}
	maps.Copy(variables, o.Variables)
	variables["messages"], variables["add_generation_prompt"] = written, o.Prompt
	return json.Marshal(variables)
}

// EncodeAnswers returns the ids of a conversation, and for each whether it is in one of the assistant's answers.
// Those are the tokens that a model should learn to generate.
//
// A template may mark its answers with {% generation %}. For one that does not, an answer is what the assistant's
// message adds to the prompt for it, with the token that ends the turn.
func (t *Tokenizer) EncodeAnswers(messages []Message, o ChatOptions) (ids []int32, answer []bool, err error) {
	if o.Now.IsZero() {
		o.Now = time.Now()
	}
	whole, err := t.render(messages, o)
	if err != nil {
		return nil, nil, err
	}
	answers := whole.Generated
	if answers == nil {
		answers, err = t.findAnswers(messages, o, whole.Text)
		if err != nil {
			return nil, nil, err
		}
	}
	// A token of nothing but space would have no place if the offsets were trimmed.
	untrimmed := &frame{}
	e, err := t.encode(untrimmed, []slot{textSlot(0, 0)}, Options{Offsets: true}, whole.Text)
	if err != nil {
		return nil, nil, err
	}
	answers = slices.DeleteFunc(answers, func(s jinja.Span) bool { return s.Start >= s.End })
	slices.SortFunc(answers, func(a, b jinja.Span) int { return a.Start - b.Start })
	answer = make([]bool, len(e.IDs))
	for i, token := range e.Offsets {
		for len(answers) > 0 && answers[0].End <= token.Start {
			answers = answers[1:]
		}
		answer[i] = len(answers) > 0 && answers[0].Start < token.End
	}
	return e.IDs, answer, nil
}
