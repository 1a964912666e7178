package tokenizer

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/pdev/pdev/pretrained/internal/jinja"
)

// findAnswers returns where the assistant's messages are in the whole text, for a template that does not mark them.
//
// With most templates, the conversation up to any point is the start of the whole text, and then the prompt before a
// message and the text through it give its ends. Some write the last turn in a way of its own, as Qwen 3 does its
// thoughts. An end that cannot be had so is found by changing the message, and seeing where the text changes.
func (t *Tokenizer) findAnswers(messages []Message, o ChatOptions, whole string) ([]jinja.Span, error) {
	var answers []jinja.Span
	for i, m := range messages {
		if m.Role != "assistant" {
			continue
		}
		start, hasStart := t.prefix(messages[:i], o, true, whole)
		end, hasEnd := t.prefix(messages[:i+1], o, false, whole)
		if !hasStart || !hasEnd || start > end {
			found, err := t.locate(messages, i, o, whole)
			if err != nil {
				return nil, err
			}
			if !hasStart || start > found.Start {
				start = found.Start
			}
			if !hasEnd || end < found.Start {
				end = found.End
			}
		}
		answers = append(answers, jinja.Span{Start: start, End: end})
	}
	return answers, nil
}

// prefix returns the length of the text of some messages, if the whole text starts with it. A template may refuse
// them, as some do a conversation with no user.
func (t *Tokenizer) prefix(messages []Message, o ChatOptions, prompt bool, whole string) (int, bool) {
	o.Prompt = prompt
	text, err := t.ChatText(messages, o)
	return len(text), err == nil && strings.HasPrefix(whole, text)
}

// A marker is a character that Unicode keeps out of texts, for uses such as this.
const marker = "\ufdd0"

// locate returns where message i is in the whole text, with what closes its turn.
func (t *Tokenizer) locate(messages []Message, i int, o ChatOptions, whole string) (jinja.Span, error) {
	marked := slices.Clone(messages)
	marked[i] = Message{Role: "assistant", Content: marker}
	changed, err := t.ChatText(marked, o)
	if err != nil {
		return jinja.Span{}, err
	}
	start := commonPrefix(whole, changed)
	_, after, found := strings.Cut(changed[start:], marker)
	if !found {
		return jinja.Span{}, fmt.Errorf("cannot tell where the chat template writes message %d; "+
			"put {%% generation %%} and {%% endgeneration %%} around the answers in it", i+1)
	}
	end := len(whole) - commonSuffix(whole[start:], after)

	// The turn is closed by what follows the message both in the whole text and where the conversation ends with it.
	o.Prompt = false
	through, err := t.ChatText(marked[:i+1], o)
	if err != nil {
		return jinja.Span{}, err
	}
	closing := through[max(0, strings.LastIndex(through, marker)):]
	closing = strings.TrimPrefix(closing, marker)
	shared := commonPrefix(whole[end:], closing)
	if shared < len(closing) {
		// They may part inside a token, as <|user|> and <|endoftext|> do.
		e, err := t.encode(&frame{}, []slot{textSlot(0, 0)}, Options{Offsets: true}, closing)
		if err != nil {
			return jinja.Span{}, err
		}
		if at := slices.IndexFunc(e.Offsets, func(s Span) bool { return s.End > shared }); at >= 0 {
			shared = min(shared, e.Offsets[at].Start)
		}
	}
	return jinja.Span{Start: start, End: end + shared}, nil
}

// commonPrefix returns how many bytes of whole characters two texts start with alike.
func commonPrefix(a, b string) (n int) {
	for n < min(len(a), len(b)) && a[n] == b[n] {
		n++
	}
	for n < len(a) && !utf8.RuneStart(a[n]) {
		n--
	}
	return n
}

func commonSuffix(a, b string) (n int) {
	for n < min(len(a), len(b)) && a[len(a)-1-n] == b[len(b)-1-n] {
		n++
	}
	return n
}
