package tokenizer

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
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
type chatTemplate func() (*jinja.Template, error)

func newChatTemplates(sources namedTemplates) map[string]chatTemplate {
	templates := map[string]chatTemplate{}
	for name, source := range sources {
		templates[name] = sync.OnceValues(func() (*jinja.Template, error) { return jinja.Parse(source) })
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
	parsed, err := template()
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
