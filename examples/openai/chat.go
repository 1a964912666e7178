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
	Model               string              `json:"model"`
	Messages            []tokenizer.Message `json:"messages"`
	Stream              bool                `json:"stream"`
	Temperature         float64             `json:"temperature"`
	TopP                float64             `json:"top_p"`
	Seed                int64               `json:"seed"`
	Stop                texts               `json:"stop"`
	MaxTokens           int                 `json:"max_tokens"`
	MaxCompletionTokens int                 `json:"max_completion_tokens"`
	Choices             int                 `json:"n"`
}

func completions(generator *pretrained.Generator) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		how := generator.Sampling()
		request := chatRequest{Temperature: how.Temperature, TopP: how.TopP, Seed: rand.Int64(), Choices: 1}
		err := json.NewDecoder(r.Body).Decode(&request)
		if err == nil && (len(request.Messages) == 0 || request.Choices != 1 || request.TopP == 0) {
			err = errors.New("give at least one message, no n but 1, and a top_p above 0")
		}
		if err != nil {
			refuse(w, err)
			return
		}
		how.Temperature, how.TopP, how.Seed = request.Temperature, request.TopP, uint64(request.Seed)
		how.Stop = append(how.Stop, request.Stop...)
		how.MaxTokens = cmp.Or(request.MaxCompletionTokens, request.MaxTokens, how.MaxTokens)
		answer := generator.Chat(r.Context(), request.Messages, how) // which ends when the client leaves
		body := object{
			"id": fmt.Sprintf("chatcmpl-%x", rand.Uint64()), "created": time.Now().Unix(), "model": request.Model,
		}
		if request.Stream {
			stream(w, answer, body)
			return
		}
		text, err := answer.All()
		if err != nil {
			refuse(w, err)
			return
		}
		body["object"], body["usage"] = "chat.completion", usage(answer)
		body["choices"] = choices("message", text, finishReason(answer))
		reply(w, http.StatusOK, body)
	}
}

// stream sends an answer as server-sent events.
func stream(w http.ResponseWriter, answer *pretrained.Generation, body object) {
	begun := false
	send := func(event object) {
		w.Header().Set("Content-Type", "text/event-stream")
		data, _ := json.Marshal(event) // of strings and numbers
		fmt.Fprintf(w, "data: %s\n\n", data)
		_ = http.NewResponseController(w).Flush()
		begun = true
	}
	body["object"] = "chat.completion.chunk"
	for piece, err := range answer.Text() {
		switch {
		case err != nil && !begun:
			refuse(w, err)
			return
		case err != nil:
			send(object{"error": object{"message": err.Error(), "type": "server_error"}})
			return
		}
		body["choices"] = choices("delta", piece, nil)
		send(body)
	}
	body["choices"], body["usage"] = choices("delta", "", finishReason(answer)), usage(answer)
	send(body)
	fmt.Fprint(w, "data: [DONE]\n\n")
}

func choices(key, text string, reason any) []object {
	return []object{{"index": 0, key: object{"role": "assistant", "content": text}, "finish_reason": reason}}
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
