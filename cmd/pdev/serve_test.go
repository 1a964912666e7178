package main

import (
	"bytes"
	"compress/gzip"
	endian "encoding/binary"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/parquet-go/parquet-go"

	"github.com/pdev/pdev/internal/testing/expect"
)

// zooModel is a small published model's folder, with what transformers computed with it.
type zooModel struct {
	folder           string
	Texts, Sentences []string
	IDs              [][]int32
	Vectors          [][]float64
	Prompted         map[string][][]float64
	Prompt           string
	Tokens           []int32
}

func readZooModel(t *testing.T, name string) zooModel {
	m := zooModel{folder: expect.Must(filepath.Abs("../../pretrained/testdata/zoo/" + name))}
	if err := json.Unmarshal(readFile(t, filepath.Join(m.folder, "expected.json")), &m); err != nil {
		t.Fatal(err)
	}
	return m
}

// textTables returns files that all have the texts in their column body.
func textTables(t *testing.T, texts []string) []string {
	type row struct {
		ID   int    `json:"id" parquet:"id"`
		Body string `json:"body" parquet:"body"`
	}
	var comma, lines, columns bytes.Buffer
	var rows []row
	cells, zipped := [][]string{{"id", "body"}}, gzip.NewWriter(&lines)
	for i, text := range texts {
		rows, cells = append(rows, row{i, text}), append(cells, []string{fmt.Sprint(i), text})
		_ = json.NewEncoder(zipped).Encode(rows[i])
	}
	for _, err := range []error{zipped.Close(), csv.NewWriter(&comma).WriteAll(cells), parquet.Write(&columns, rows)} {
		if err != nil {
			t.Fatal(err)
		}
	}
	return []string{writeFile(t, "t.jsonl.gz", lines.String()), writeFile(t, "t.parquet", columns.String()),
		writeFile(t, "t.csv", comma.String())}
}

func TestTokenizeGivesTheIDsOfExactTexts(t *testing.T) {
	m, bare := readZooModel(t, "llama"), t.TempDir()
	for _, name := range []string{"tokenizer.json", "tokenizer_config.json"} { // and no weights
		expect.Must(0, os.WriteFile(filepath.Join(bare, name), readFile(t, filepath.Join(m.folder, name)), 0o600))
	}
	var texts []string
	var want string
	for i, text := range m.Texts {
		if !strings.Contains(text, "\x00") { // which would make the CSV file a binary one
			texts, want = append(texts, text), want+fmt.Sprintf("{\"ids\":%s}\n", expect.Must(json.Marshal(m.IDs[i])))
		}
	}
	for _, file := range textTables(t, texts) {
		if got := succeed(t, "tokenize", bare, "--data", file, "--json"); got != want {
			t.Errorf("%s: got\n%swant\n%s", file, got, want)
		}
	}
	if got := succeed(t, "tokenize", bare, "--data", writeFile(t, "l.txt", "\n \n")); got != "\n\"Ġ\"\n" {
		t.Errorf("got %q", got)
	}
}

func TestEmbedWritesEachTextsVectorInOrder(t *testing.T) {
	m, out := readZooModel(t, "bert-modules"), filepath.Join(t.TempDir(), "v.npy")
	const repeats = 50 // for several calls
	table, width := textTables(t, slices.Repeat(m.Sentences, repeats))[2], len(m.Vectors[0])
	r := pdev(t, "embed", m.folder, "--data", table, "--text", "body", "--out", out, "--json")
	if done := only(t, objects(t, r.stdout)); done.number(t, "texts") != float64(repeats*len(m.Sentences)) {
		t.Errorf("got %v", done)
	}
	header, body, _ := bytes.Cut(readFile(t, out), []byte("\n"))
	expectWords(t, string(header), fmt.Sprintf("(%d,%d,)", repeats*len(m.Sentences), width))
	values := make([]float32, len(body)/4)
	expect.Must(endian.Decode(body, endian.NativeEndian, values))
	var got []float64
	for _, v := range values {
		got = append(got, float64(v))
	}
	expect.Near(t, "the array", got, slices.Repeat(slices.Concat(m.Vectors...), repeats), 1e-4)

	lines := writeFile(t, "l.txt", m.Sentences[0]+"\r\n\n"+strings.Repeat("word ", 500))
	r = pdev(t, "embed", m.folder, "--data", lines, "--batch", "1", "--prompt", "query")
	expectWords(t, r.stderr, "1 of 3 texts")
	var first struct{ Embedding []float64 }
	if err := json.NewDecoder(strings.NewReader(r.stdout)).Decode(&first); err != nil ||
		len(objects(t, r.stdout)) != 3 {
		t.Fatalf("got %s, %v", r.stdout, err)
	}
	expect.Near(t, "a query", first.Embedding, m.Prompted["query"][0], 1e-4)
}

func TestEmbedLeavesFilesAloneWhenItFails(t *testing.T) {
	m, out := readZooModel(t, "bert-embedder"), writeFile(t, "v.jsonl", `{"text": "mine"}`)
	broken := writeFile(t, "t.jsonl", strings.Repeat(`{"text": "fine"}`+"\n", 1000)+`{"text": `)
	expectRefusal(t, pdev(t, "embed", m.folder, "--data", broken, "--out", out), 1, "t.jsonl", "row 1001")
	expectRefusal(t, pdev(t, "embed", m.folder, "--data", out, "--out", out), 2, "replace")
	expectRefusal(t, pdev(t, "embed", m.folder, "--data", out, "--out", "v.csv"), 2, ".npy")
	expectRefusal(t, pdev(t, "embed", m.folder, "--data", out, "--prompt", "query"), 1, "prompt")
	if got := string(readFile(t, out)); got != `{"text": "mine"}` {
		t.Errorf("the file has become %q", got)
	}
}

func TestGenerateGivesTransformersTokens(t *testing.T) {
	for _, name := range []string{"llama", "gpt2-lora"} {
		m := readZooModel(t, name)
		args := []string{"generate", m.folder, "--prompt", m.Prompt, "--length", fmt.Sprint(len(m.Tokens))}
		r := pdev(t, with(args, "--json")...)
		got := only(t, objects(t, r.stdout))
		if fmt.Sprint(got["tokens"]) != fmt.Sprint(m.Tokens) ||
			got["text"] != fmt.Sprint(m.Prompt, got["continuation"]) {
			t.Errorf("%s: got %v, want %v", name, got, m.Tokens)
		}
		expectWords(t, r.stderr, "new_tokens_per_second")
		if drawn := only(t,
			objects(t, succeed(t, with(args, "--json", "--top-p", "0.99")...))); drawn["text"] == got["text"] {
			t.Errorf("%s: --top-p alone did not turn sampling on", name)
		}
	}
	llama := readZooModel(t, "llama").folder
	r := pdev(t, "generate", llama, "--chat", "--prompt", "Where is my order?", "--length", "3", "--weights", "int8")
	if r.status != 0 || strings.Contains(r.stdout, "order") || !strings.Contains(r.stderr, "tokens/s") {
		t.Errorf("got %+v, want only an answer and the rates", r)
	}
	expectRefusal(t, pdev(t, "generate", llama, "--prompt", strings.Repeat("x ", 600)), 1, "too long", "512")
	expectRefusal(t, pdev(t, "generate", llama, "--prompt", "a", "--top-p", "2"), 2, "top-p")
	expectRefusal(t, pdev(t, "generate", readZooModel(t, "bert-ranker").folder, "--prompt", "a"), 1, "predict")
}

func TestGenerateFollowsTheMaxLengthOfTheModel(t *testing.T) {
	m, folder := readZooModel(t, "llama"), t.TempDir()
	if err := os.CopyFS(folder, os.DirFS(m.folder)); err != nil {
		t.Fatal(err)
	}
	settings := filepath.Join(folder, "generation_config.json")
	if err := os.WriteFile(settings, []byte(`{"max_length": 9}`), 0o600); err != nil {
		t.Fatal(err)
	}
	args := []string{"generate", folder, "--prompt", "a", "--json"} // which is one token
	for want, flags := range map[int][]string{8: nil, 12: {"--length", "12"}} {
		got := only(t, objects(t, pdev(t, with(args, flags...)...).stdout))
		if tokens, _ := got["tokens"].([]any); len(tokens) != want {
			t.Errorf("%v: got %v, want %d tokens", flags, got, want)
		}
	}
}
