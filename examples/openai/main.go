// Openai serves an embedder and a chat model over HTTP, in the shapes that OpenAI's clients expect.
//
//	go run ./examples/openai &
//	curl localhost:8080/v1/embeddings -d '{"input": ["Where is my order?"]}'
//	curl localhost:8080/v1/chat/completions -d '{"messages": [{"role": "user", "content": "Hi!"}], "stream": true}'
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"log"
	"net/http"
	"time"

	"github.com/pdev/pdev/parallel"
	"github.com/pdev/pdev/pretrained"
)

func main() {
	embedder := flag.String("embedder", "hf:sentence-transformers/all-MiniLM-L6-v2", "a folder, or hf:OWNER/NAME")
	chat := flag.String("chat", "hf:HuggingFaceTB/SmolLM2-135M-Instruct", "likewise, or an adapter's folder")
	flag.Parse()
	dev, err := parallel.New(parallel.Config{}) // one for both models, so that they share the cores
	if err != nil {
		log.Fatal(err)
	}
	handler, err := newHandler(context.Background(), dev, *embedder, *chat)
	if err != nil {
		log.Fatal(err)
	}
	server := http.Server{Addr: "localhost:8080", Handler: handler, ReadHeaderTimeout: 10 * time.Second}
	log.Fatal(server.ListenAndServe())
}

func newHandler(ctx context.Context, dev *parallel.Device, embedderName, chatName string) (http.Handler, error) {
	options := pretrained.ServeOptions{Device: dev, Waiting: 1000}
	encoder, err := pretrained.Open(ctx, embedderName, pretrained.Options{Task: pretrained.Embedding})
	if err != nil {
		return nil, err
	}
	embedder, err := pretrained.NewEmbedder(encoder, options)
	if err != nil {
		return nil, err
	}
	decoder, err := pretrained.Open(ctx, chatName, pretrained.Options{})
	if err != nil {
		return nil, err
	}
	generator, err := pretrained.NewGenerator(decoder, options)
	if err != nil {
		return nil, err
	}
	mux := http.NewServeMux()
	mux.Handle("POST /v1/embeddings", embeddings(embedder))
	mux.Handle("POST /v1/chat/completions", completions(generator))
	return http.MaxBytesHandler(mux, 4_000_000), nil
}

type object = map[string]any

// texts is a list of strings, for which a client may send a lone one.
type texts []string

func (t *texts) UnmarshalJSON(data []byte) error {
	if data[0] == '"' {
		data = []byte("[" + string(data) + "]")
	}
	return json.Unmarshal(data, (*[]string)(t))
}

// read refuses the fields that a request's type lacks, such as tools, since the answer would ignore them.
func read(r *http.Request, request any) error {
	decoder := json.NewDecoder(r.Body)
	decoder.DisallowUnknownFields()
	return decoder.Decode(request)
}

func reply(w http.ResponseWriter, status int, body object) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // it fails only if the client has left
}

func refuse(w http.ResponseWriter, err error) {
	status, kind := http.StatusBadRequest, "invalid_request_error"
	if errors.Is(err, pretrained.ErrBusy) {
		status, kind = http.StatusTooManyRequests, "rate_limit_error"
	}
	reply(w, status, object{"error": object{"message": err.Error(), "type": kind}})
}
