package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"time"

	"github.com/pdev/pdev/pretrained"
	"github.com/pdev/pdev/pretrained/tokenizer"
)

type chatRequest struct {
	Model         string    `json:"model"`
	Messages      []message `json:"messages"`
	Stream        bool      `json:"stream"`
	StreamOptions struct {
		Usage bool `json:"include_usage"`
	} `json:"stream_options"`
	Temperature         float64 `json:"temperature"`
	TopP                float64 `json:"top_p"`
	Seed                int64   `json:"seed"`
	Stop                texts   `json:"stop"`
	MaxTokens           int     `json:"max_tokens"`
	MaxCompletionTokens int     `json:"max_completion_tokens"`
	User                string  `json:"user"`

	// Many clients send these, at the values that do nothing.
	Choices          int     `json:"n"`
	FrequencyPenalty float64 `json:"frequency_penalty"`
	PresencePenalty  float64 `json:"presence_penalty"`
	LogProbs         bool    `json:"logprobs"`
}

// message is a turn, which a client may write in forms that chat templates do not know.
type message tokenizer.Message

func (m *message) UnmarshalJSON(data []byte) error {
	var turn struct {
		Role    string
		Content json.RawMessage
	}
	var parts []struct{ Type, Text string }
	bad := errors.New("a message needs a role, and a content that is a string or parts of the type text")
	if json.Unmarshal(data, &turn) != nil || turn.Role == "" || string(turn.Content) == "null" ||
		json.Unmarshal(turn.Content, &m.Content) != nil && json.Unmarshal(turn.Content, &parts) != nil {
		return bad
	}
	for i, part := range parts {
		if part.Type != "text" {
			return bad
		} else if i > 0 {
			m.Content += "\n"
		}
		m.Content += part.Text
	}
	m.Role = turn.Role
	if m.Role == "developer" {
		m.Role = "system"
	}
	return nil
}

func completions(generator *pretrained.Generator) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		how := generator.Sampling()
		request := chatRequest{Temperature: how.Temperature, TopP: how.TopP, Seed: rand.Int64(), Choices: 1}
		err := read(r, &request)
		if err == nil && (len(request.Messages) == 0 || request.Choices != 1 || request.TopP == 0 ||
			request.FrequencyPenalty != 0 || request.PresencePenalty != 0 || request.LogProbs) {
			err = errors.New("give at least one message, no n but 1, a top_p above 0, no penalties and no logprobs")
		}
		if err != nil {
			refuse(w, err)
			return
		}
		how.Temperature, how.TopP, how.Seed = request.Temperature, request.TopP, uint64(request.Seed)
		how.Stop = append(how.Stop, request.Stop...)
		how.MaxTokens = cmp.Or(request.MaxCompletionTokens, request.MaxTokens, how.MaxTokens)
		var messages []tokenizer.Message
		for _, m := range request.Messages {
			messages = append(messages, tokenizer.Message(m))
		}
		answer := generator.Chat(r.Context(), messages, how) // which ends when the client leaves
		body := object{
			"id": fmt.Sprintf("chatcmpl-%x", rand.Uint64()), "created": time.Now().Unix(), "model": request.Model,
		}
		if request.Stream {
			stream(w, answer, body, request.StreamOptions.Usage)
			return
		}
		text, err := answer.All()
		if err != nil {
			refuse(w, err)
			return
		}
		body["object"], body["usage"] = "chat.completion", usage(answer)
		body["choices"] = choices("message", object{"role": "assistant", "content": text}, finishReason(answer))
		reply(w, http.StatusOK, body)
	}
}

// stream sends an answer as server-sent events.
func stream(w http.ResponseWriter, answer *pretrained.Generation, body object, withUsage bool) {
	begun := false
	send := func(event object) {
		w.Header().Set("Content-Type", "text/event-stream")
		data, _ := json.Marshal(event) // of strings and numbers
		fmt.Fprintf(w, "data: %s\n\n", data)
		_ = http.NewResponseController(w).Flush()
		begun = true
	}
	body["object"] = "chat.completion.chunk"
	sendText := func(text string, reason any) {
		delta := object{"content": text}
		if !begun { // only once, since clients join the strings of all deltas
			delta["role"] = "assistant"
		}
		body["choices"] = choices("delta", delta, reason)
		send(body)
	}
	for piece, err := range answer.Text() {
		switch {
		case err != nil && !begun:
			refuse(w, err)
			return
		case err != nil:
			send(object{"error": object{"message": err.Error(), "type": "server_error"}})
			return
		}
		sendText(piece, nil)
	}
	sendText("", finishReason(answer))
	if withUsage {
		body["choices"], body["usage"] = []object{}, usage(answer)
		send(body)
	}
	fmt.Fprint(w, "data: [DONE]\n\n")
}

func choices(key string, content object, reason any) []object {
	return []object{{"index": 0, key: content, "finish_reason": reason}}
}

func finishReason(answer *pretrained.Generation) string {
	if answer.Reason == pretrained.Ended || answer.Reason == pretrained.Stopped {
		return "stop"
	}
	return "length"
}

func usage(answer *pretrained.Generation) object {
	return object{"prompt_tokens": answer.PromptTokens, "completion_tokens": len(answer.Tokens),
		"total_tokens": answer.PromptTokens + len(answer.Tokens)}
}
