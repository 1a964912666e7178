package pretrained_test

import (
	"encoding/json"
	"image"
	"image/png"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/testing/expect"
	"github.com/pdev/pdev/pretrained"
	"github.com/pdev/pdev/pretrained/tokenizer"
	"github.com/pdev/pdev/train/nn"
)

// results is what Python computed with a model, as testdata/reference.py and testdata/zoo.py describe it.
type results struct {
	Texts, Sentences, Rows []string
	IDs                    [][]int32
	Pairs                  [][2]string
	Vectors, Logits        [][]float64
	Prompted               map[string][][]float64
	PairLogits             [][]float64 `json:"pair_logits"`
	Prompt                 string
	Tokens, Labels         []int32
	Next, Losses           []float64
	TokenLosses            []float64 `json:"token_losses"`
	Rate                   float64
}

func readResults(t *testing.T, file string) (r results) {
	t.Helper()
	if err := json.Unmarshal(expect.Must(os.ReadFile(file)), &r); err != nil {
		t.Fatal(err)
	}
	return r
}

func mustOpen(t *testing.T, name string, o pretrained.Options) *pretrained.Model {
	t.Helper()
	m, err := pretrained.Open(t.Context(), name, o)
	if err != nil {
		t.Fatal(err)
	}
	return m
}

func numbersOf(t *testing.T, x *eager.Tensor) []float64 {
	t.Helper()
	values, err := eager.ToSlice[float32](x)
	if err != nil {
		t.Fatal(err)
	}
	numbers := make([]float64, len(values))
	for i, v := range values {
		numbers[i] = float64(v)
	}
	return numbers
}

func encodeAll(m *pretrained.Model, texts []string, prompt string) (all []tokenizer.Encoding) {
	for _, text := range texts {
		all = append(all, expect.Must(m.Encode(text, pretrained.TextOptions{Prompt: prompt})))
	}
	return all
}

// outputOf returns the model's main result for each sequence.
func outputOf(m *pretrained.Model) func(*nn.Pass, pretrained.Batch) *eager.Tensor {
	switch m.Task {
	case pretrained.Embedding:
		return m.Vectors
	case pretrained.LanguageModelling:
		return m.NextLogits
	default:
		return m.Logits
	}
}

// rowsOf runs texts as one batch, in a compiled function, and returns their outputs one after another.
func rowsOf(
	t *testing.T, c *eager.Context, m *pretrained.Model, texts []tokenizer.Encoding, packs int,
) (rows []float64) {
	t.Helper()
	b, k := m.Pack(texts, packs)
	f := eager.NewFunction("model", func(c *eager.Context, in []*eager.Tensor) ([]*eager.Tensor, error) {
		return []*eager.Tensor{outputOf(m)(nn.Evaluation(c), pretrained.BatchOf(in))}, nil
	})
	out, err := c.Call(f, b.Tensors()...)
	if err != nil {
		t.Fatal(err)
	}
	all, width := numbersOf(t, out[0]), out[0].Shape()[2]
	for i := range texts {
		rows = append(rows, all[k.Row(i)*width:][:width]...)
	}
	return rows
}

func readImage(file string) image.Image {
	f := expect.Must(os.Open(file))
	defer f.Close()
	return expect.Must(png.Decode(f))
}

func imagesFor(t *testing.T, m *pretrained.Model) *eager.Tensor {
	t.Helper()
	files, size := expect.Must(filepath.Glob("testdata/images/*.png")), m.Images.Height*m.Images.Width*3
	pixels := make([]float32, len(files)*size)
	for i, file := range files {
		if err := m.Images.Prepare(readImage(file), pixels[i*size:][:size]); err != nil {
			t.Fatal(err)
		}
	}
	return eager.FromSlice(pixels, len(files), m.Images.Height, m.Images.Width, 3)
}

// nextTokens returns the labels of a language model, and a weight of 0 for each sequence's last token.
func nextTokens(k *nn.Packing, texts []tokenizer.Encoding) (labels, weights *eager.Tensor) {
	labels = nn.PerToken(k, func(i, token int) int32 { return texts[i].IDs[min(token+1, len(texts[i].IDs)-1)] })
	return labels, nn.PerToken(k, func(i, token int) float32 { return float32(min(len(texts[i].IDs)-1-token, 1)) })
}

func agree(t *testing.T, c *eager.Context, m *pretrained.Model, want results) {
	t.Helper()
	const tolerance = 1e-4
	for i, text := range want.Texts {
		// sentence-transformers' lower case is not that of the tokenizer alone, and the vectors show it.
		got := expect.Must(m.Tokenizer.Encode(text, tokenizer.Options{})).IDs
		if !slices.Equal(got, want.IDs[i]) && filepath.Base(m.Name) != "bert-modules" {
			t.Errorf("%q has the ids %v, want %v", text, got, want.IDs[i])
		}
	}
	switch {
	case m.Images != nil:
		got := numbersOf(t, m.Forward(nn.Evaluation(c), imagesFor(t, m)))
		expect.Near(t, "logits", got, slices.Concat(want.Logits...), tolerance)
	case m.Task == pretrained.Embedding:
		got := rowsOf(t, c, m, encodeAll(m, want.Sentences, ""), 1)
		expect.Near(t, "vectors", got, slices.Concat(want.Vectors...), tolerance)
		if len(want.Vectors[0]) != m.VectorWidth {
			t.Errorf("VectorWidth is %d, want %d", m.VectorWidth, len(want.Vectors[0]))
		}
		for prompt, vectors := range want.Prompted {
			expect.Near(t, prompt, rowsOf(t, c, m, encodeAll(m, want.Sentences, prompt), 2),
				slices.Concat(vectors...), tolerance)
		}
	case m.Task == pretrained.LanguageModelling:
		agreeAsDecoder(t, c, m, want)
	default:
		got := rowsOf(t, c, m, encodeAll(m, want.Sentences, ""), 1)
		expect.Near(t, "logits", got, slices.Concat(want.Logits...), tolerance)
		var pairs []tokenizer.Encoding
		for _, pair := range want.Pairs {
			pairs = append(pairs, expect.Must(m.EncodePair(pair[0], pair[1], pretrained.TextOptions{})))
		}
		expect.Near(t, "logits of pairs", rowsOf(t, c, m, pairs, 2), slices.Concat(want.PairLogits...), tolerance)
	}
}

func agreeAsDecoder(t *testing.T, c *eager.Context, m *pretrained.Model, want results) {
	t.Helper()
	p, prompt := nn.Evaluation(c), encodeAll(m, []string{want.Prompt}, "")
	expect.Near(t, "next logits", rowsOf(t, c, m, prompt, 1)[:len(want.Next)], want.Next, 1e-4)
	b, k := m.Pack(prompt, 1)
	labels, _ := nextTokens(k, prompt)
	expect.Near(t, "losses", numbersOf(t, m.TokenLosses(p, b, labels))[:len(prompt[0].IDs)-1], want.TokenLosses, 1e-4)

	cache, ids := expect.Must(m.NewCache()), prompt[0].IDs
	for i, token := range want.Tokens {
		b, _ := m.Pack([]tokenizer.Encoding{{IDs: ids}}, 1)
		b.Positions = p.AddScalar(b.Positions, float64(cache.Len()))
		b.Caches = &eager.KVTable{Caches: []*eager.KVCache{cache}}
		if err := cache.Grow(len(ids)); err != nil {
			t.Fatal(err)
		}
		logits := numbersOf(t, m.NextLogits(p, b))
		if got := slices.Index(logits, slices.Max(logits)); got != int(token) {
			t.Fatalf("greedy token %d is %d, want %d", i, got, token)
		}
		if err := cache.SetLen(cache.Len() + len(ids)); err != nil {
			t.Fatal(err)
		}
		ids = []int32{token}
	}
}
