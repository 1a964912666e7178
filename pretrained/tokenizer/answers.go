package tokenizer

import (
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/pdev/pdev/pretrained/internal/jinja"
)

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
	e, err := t.encodeUntrimmed(whole.Text)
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

// encodeUntrimmed keeps the space in the offsets, without which a token of nothing else would have no place.
func (t *Tokenizer) encodeUntrimmed(text string) (Encoding, error) {
	return t.encode(&frame{}, []slot{textSlot(0, 0)}, Options{Offsets: true}, text)
}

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
		answers = append(answers, jinja.Span{Start: start, End: start + t.untilStop(whole[start:end])})
	}
	return answers, nil
}

// untilStop returns the length of an answer without what follows its last eos_token, unless that is only space. Some
// templates end every text with the prompt for another answer.
func (t *Tokenizer) untilStop(answer string) int {
	stop := t.named["eos_token"]
	at := strings.LastIndex(answer, stop)
	if at < 0 || strings.TrimSpace(answer[at+len(stop):]) == "" {
		return len(answer)
	}
	return at + len(stop)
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
	_, last, _ := strings.Cut(through, marker)
	closing, err := t.closing(whole[end:], last)
	return jinja.Span{Start: start, End: end + closing}, err
}

// closing returns how much of the text after a message closes its turn, given what follows it when it is the last.
func (t *Tokenizer) closing(after, last string) (int, error) {
	shared := commonPrefix(after, last)
	if shared == len(last) {
		return shared, nil
	}
	e, err := t.encodeUntrimmed(after)
	// The two may part inside a token, as <|user|> and <|endoftext|> do.
	whole := slices.IndexFunc(e.Offsets, func(s Span) bool { return s.End > shared })
	if whole < 0 {
		return shared, err
	}
	// If they have no token in common, the last turn has an end of its own, and this one has the other.
	if _, added := t.added.byID[e.IDs[0]]; whole == 0 && added {
		return e.Offsets[0].End, nil
	}
	return min(shared, e.Offsets[whole].Start), nil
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
