package tokenizer_test

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/pdev/pdev/internal/testing/expect"
	"github.com/pdev/pdev/pretrained/tokenizer"
)

func withTemplate(template string) *tokenizer.Tokenizer {
	return expect.Must(tokenizer.Open(changed("chat", "chat_template.jinja", template)))
}

func TestAnswers(t *testing.T) {
	const (
		each   = "{% for m in messages %}"
		head   = "<|start|>{{ m.role }}:"
		turn   = head + "{{ m.content | trim }}"
		prompt = "{% if add_generation_prompt %}<|start|>assistant:{% endif %}"
		done   = "{% endfor %}" + prompt
	)
	// The answers are also in the questions, where they must not be found.
	messages := []tokenizer.Message{
		{Role: "user", Content: "龍1 or 龍2"}, {Role: "assistant", Content: " 龍1 "},
		{Role: "user", Content: "龍2"}, {Role: "assistant", Content: "龍2"},
	}
	for name, test := range map[string]struct{ template, want string }{
		"plain": {each + turn + "<|end|>\n" + done, "[龍1<|end|>\n][龍2<|end|>\n]"},
		"marked": {
			each + head + "{% if m.role == 'assistant' %}{% generation %}{{ m.content | trim }}{% endgeneration %}" +
				"{% endif %}<|end|>" + done,
			"[龍1][龍2]",
		},
		"thoughts in the last turn alone": {
			each + head + "{{ 'hm' if loop.last and m.role == 'assistant' }}{{ m.content | trim }}<|end|>" + done,
			"[龍1<|end|>][hm龍2<|end|>]",
		},
		"a prompt that no turn begins with": {
			each + turn + "<|end|>" + done + "{{ 'think' if add_generation_prompt }}", "[龍1<|end|>][龍2<|end|>]",
		},
		"a token after the last turn": {
			each + turn + "<|end|>" + done + "{{ '<|endoftext|>' if not add_generation_prompt }}",
			"[龍1<|end|>][龍2<|end|>]",
		},
		"another end for the last turn": {
			each + turn + "{{ '<|end|>' if loop.last else '<|endoftext|>' }}" + done, "[龍1<|endoftext|>][龍2<|end|>]",
		},
		"always a prompt": {
			each + turn + "<|end|>{% endfor %}<|start|>assistant:", "[龍1<|end|>][龍2<|end|>]",
		},
	} {
		tok := withTemplate(test.template)
		ids, answer, err := tok.EncodeAnswers(messages, tokenizer.ChatOptions{})
		if err != nil || !slices.Equal(ids, expect.Must(tok.EncodeChat(messages, tokenizer.ChatOptions{}))) {
			t.Fatalf("%s: the ids are %v, %v", name, ids, err)
		}
		got := ""
		for start := 0; slices.Contains(answer[start:], true); {
			start += slices.Index(answer[start:], true)
			end := start + slices.Index(append(answer[start:], false), false)
			got += "[" + expect.Must(tok.Decode(ids[start:end], tokenizer.DecodeOptions{Special: true})) + "]"
			start = end
		}
		if got != test.want {
			t.Errorf("%s: the answers are %q; want %q", name, got, test.want)
		}
	}

	_, _, err := withTemplate("{{ messages | length * 9 % 7 }}").EncodeAnswers(messages, tokenizer.ChatOptions{})
	expect.Error(t, err, "cannot tell", "{% generation %}")
}

func TestTemplateSeesMessagesAndVariables(t *testing.T) {
	const written = `[{"role": "user", "content": ""}, {"role": "user", "content": [{"type": "text"}]}, ` +
		`{"role": "assistant", "tool_calls": [{"z": 1.0, "a": "<é>"}]}, {"role": "tool", "content": "4", "name": "f"}]`
	var messages []tokenizer.Message
	if err := json.Unmarshal([]byte(written), &messages); err != nil {
		t.Fatal(err)
	}
	tok := withTemplate("{{ messages | tojson }} " +
		"{{ eos_token, bos_token is defined, tools, x }} {{ strftime_now('%Y') }}")
	got, err := tok.ChatText(messages, tokenizer.ChatOptions{
		Variables: map[string]any{"x": json.RawMessage(`{"b": 1, "a": 2}`)},
		Now:       time.Date(1999, 1, 1, 0, 0, 0, 0, time.UTC),
	})
	if want := written + " ('<|end|>', False, None, {'b': 1, 'a': 2}) 1999"; got != want || err != nil {
		t.Errorf("got\n%s, %v; want\n%s", got, err, want)
	}
}

func TestTemplateForTools(t *testing.T) {
	tok := expect.Must(tokenizer.Open(changed("chat", "additional_chat_templates/tool_use.jinja", "{{ tools }}")))
	o := tokenizer.ChatOptions{Variables: map[string]any{"tools": []int{1}}}
	if got, err := tok.ChatText([]tokenizer.Message{{Role: "user"}}, o); got != "[1]" {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestChatErrors(t *testing.T) {
	hello := []tokenizer.Message{{Role: "user", Content: "Hello"}}
	_, err := open("bert").EncodeChat(hello, tokenizer.ChatOptions{})
	expect.ErrorIs(t, err, tokenizer.ErrNoChatTemplate)
	_, err = withTemplate("\n{% if %}").EncodeChat(hello, tokenizer.ChatOptions{})
	expect.Error(t, err, "chat template", "line 2")
	for word, messages := range map[string][]tokenizer.Message{
		"no messages": nil,
		"not UTF-8":   {{Role: "user", Content: "\xff"}},
		"Rest":        {{Role: "user", Rest: []byte("[]")}},
	} {
		_, err = open("chat").EncodeChat(messages, tokenizer.ChatOptions{})
		expect.Error(t, err, word)
	}
	for text, word := range map[string]string{
		`{"from": "human"}`: "role", `"Hello"`: "role", `{"role": "user"}`: "content",
		`{"role": "user", "text": "Hello"}`: "content", `{"role": "user", "content": null}`: "content",
	} {
		expect.Error(t, json.NewDecoder(strings.NewReader(text)).Decode(new(tokenizer.Message)), word)
	}
}
