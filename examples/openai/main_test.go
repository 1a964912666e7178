package main

import (
	"encoding/binary"
	"encoding/json"
	"io"
	"math"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"github.com/pdev/pdev/parallel"
)

const zoo = "../../pretrained/testdata/zoo/"

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func decode[T any](text string) (v T) { return must(v, json.Unmarshal([]byte(text), &v)) }

// serve returns what posts a body to a server of two tiny models, and expects a status.
func serve(t *testing.T) func(path, body string, status int) string {
	dev := must(parallel.New(parallel.Config{}))
	server := httptest.NewServer(must(newHandler(t.Context(), dev, zoo+"bert-embedder", zoo+"llama")))
	t.Cleanup(func() { server.Close(); _ = dev.Close() })
	return func(path, body string, status int) string {
		t.Helper()
		response := must(server.Client().Post(server.URL+"/v1/"+path, "application/json", strings.NewReader(body)))
		defer response.Body.Close()
		text := string(must(io.ReadAll(response.Body)))
		if response.StatusCode != status || status != http.StatusOK &&
			!strings.HasPrefix(text, `{"error":{"message":`) {
			t.Fatalf("%.80s: got %s, %s", body, response.Status, text)
		}
		return text
	}
}

func TestEmbeddingsAreThoseOfSentenceTransformers(t *testing.T) {
	post := serve(t)
	want := decode[struct {
		Sentences []string
		Vectors   [][]float64
	}](string(must(os.ReadFile(zoo + "bert-embedder/expected.json"))))
	ask := func(request object) string {
		return post("embeddings", string(must(json.Marshal(request))), http.StatusOK)
	}
	floats := decode[struct {
		Data []struct{ Embedding []float32 }
	}](ask(object{"input": want.Sentences[:2]}))
	packed := decode[struct{ Data []struct{ Embedding []byte } }](
		ask(object{"input": want.Sentences[2], "encoding_format": "base64"}))
	third := make([]float32, len(want.Vectors[2]))
	must(binary.Decode(packed.Data[0].Embedding, binary.LittleEndian, third))
	for i, got := range [][]float32{floats.Data[0].Embedding, floats.Data[1].Embedding, third} {
		for j, v := range want.Vectors[i] {
			if !(math.Abs(float64(got[j])-v) < 1e-4) {
				t.Fatalf("text %d: got %v, want %v", i, got, want.Vectors[i])
			}
		}
	}
	for _, body := range []string{`{}`, `{"input": [1]}`, `{"input": "` + strings.Repeat("word ", 999) + `"}`} {
		post("embeddings", body, http.StatusBadRequest)
	}
}

func TestAStreamedAnswerIsTheWholeOne(t *testing.T) {
	type completion struct {
		Choices []struct {
			Message, Delta struct{ Role, Content string }
			Reason         string `json:"finish_reason"`
		}
	}
	post := serve(t)
	const request = `{"messages": [{"role": "user", "content": "Hi!"}], "max_tokens": 9, "temperature": 1, "seed": 3`
	whole := decode[completion](post("chat/completions", request+"}", http.StatusOK)).Choices[0]
	events, done := strings.CutSuffix(post("chat/completions", request+`, "stream": true}`, http.StatusOK),
		"\n\ndata: [DONE]\n\n")
	var text, reasons, roles string
	for event := range strings.SplitSeq(events, "\n\n") {
		choice := decode[completion](strings.TrimPrefix(event, "data: ")).Choices[0]
		text, reasons = text+choice.Delta.Content, reasons+choice.Reason
		roles += choice.Delta.Role
	}
	if roles != "assistant" {
		t.Errorf("a client that joins the deltas gets the role %q", roles)
	}
	const usage = `"usage":{"completion_tokens":9,`
	counted := post("chat/completions", request+`, "stream": true, "stream_options": {"include_usage": true}}`,
		http.StatusOK)
	if last := counted[strings.LastIndex(counted, "data: {"):]; !strings.Contains(last, `"choices":[]`) ||
		!strings.Contains(last, usage) {
		t.Errorf("the last chunk is %s", last)
	}
	if !done || text == "" || text != whole.Message.Content || reasons != "length" || whole.Reason != "length" {
		t.Errorf("got %q, ending with %q; want %+v", text, reasons, whole)
	}
	long := `{"stream": true, "messages": [{"role": "user", "content": "` + strings.Repeat("x ", 999) + `"}]}`
	for _, body := range []string{`{"messages": []}`, request + `, "top_p": 2}`, long,
		request + `, "presence_penalty": 1}`, request + `, "response_format": {"type": "json_object"}}`,
		`{"messages": [{"role": "user"}]}`, `{"messages": [{"role": "user", "content": [{"type": "image_url"}]}]}`} {
		post("chat/completions", body, http.StatusBadRequest)
	}
}

func TestEachFormOfAMessageGetsTheSameAnswer(t *testing.T) {
	post := serve(t)
	ask := func(message string) string {
		answer := decode[struct{ Choices, Usage json.RawMessage }](post("chat/completions",
			`{"max_tokens": 9, "frequency_penalty": 0, "stop": null, "messages": [`+message+`]}`, http.StatusOK))
		return string(answer.Choices) + string(answer.Usage)
	}
	want := ask(`{"role": "system", "content": "Hi!\nBe brief."}`)
	got := ask(`{"role": "developer",
		"content": [{"type": "text", "text": "Hi!"}, {"type": "text", "text": "Be brief."}]}`)
	if got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
