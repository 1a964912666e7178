package bench

import (
	"fmt"
	"slices"
	"strings"
	"testing/fstest"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/parallel"
	"github.com/pdev/pdev/pretrained"
	"github.com/pdev/pdev/pretrained/tokenizer"
)

const tokensPerSecond = "tokens/s"

// serving is a published model's job in a server, with its weights as they come or quantized.
type serving struct {
	config  string
	weights eager.DType
	measure func(*runner, *pretrained.Model, *parallel.Device) (Line, error)
}

func servingBenchmarks() (list []benchmark) {
	add := func(name string, s serving, stored ...eager.DType) {
		for _, s.weights = range stored {
			ending := map[eager.DType]string{eager.Qint8: "-int8", eager.Qint4: "-int4"}[s.weights]
			list = append(list, benchmark{name: name + ending, measure: s.run, oneTask: true, extra: true})
		}
	}
	add("embed/minilm", serving{config: miniLMConfig, measure: measureEmbedding}, eager.Float32, eager.Qint8)
	add("query/minilm", serving{config: miniLMConfig, measure: measureQueries}, eager.Float32, eager.Qint8)
	add("prefill/smol", serving{config: smolConfig, measure: measurePrefill}, eager.Bfloat16, eager.Qint8, eager.Qint4)
	add("decode/smol", serving{config: smolConfig, measure: measureDecoding}, eager.Bfloat16, eager.Qint8, eager.Qint4)
	return list
}

func (s serving) run(r *runner) (Line, error) {
	dev, err := r.newDevice()
	if err != nil {
		return Line{}, err
	}
	defer dev.Close()
	m, err := openRandom(s.config, pretrained.Options{Weights: s.weights, Context: dev.Context()})
	if err != nil {
		return Line{}, err
	}
	line, err := s.measure(r, m, dev)
	line.Devices = dev.Len()
	return line, err
}

// The lengths in tokens of the peers' 1,000 passages, and of the 300 that are their queries: one from the middle of
// each twentieth.
func passageLengths() []int {
	return []int{3, 6, 12, 19, 23, 27, 31, 36, 40, 44, 49, 53, 58, 63, 71, 80, 91, 101, 131, 182}
}

func queryLengths() []int {
	return []int{6, 12, 18, 24, 29, 32, 37, 42, 45, 49, 53, 57, 62, 70, 79, 88, 95, 110, 140, 189}
}

// The embedder cannot know that a list recurs, so this many repeats are enough to fill every core's batches.
const passageRepeats = 5

func measureEmbedding(r *runner, m *pretrained.Model, dev *parallel.Device) (Line, error) {
	lengths := slices.Repeat(passageLengths(), passageRepeats*dev.Workers())
	return embedInCalls(r, m, dev, lengths, len(lengths))
}

func measureQueries(r *runner, m *pretrained.Model, dev *parallel.Device) (Line, error) {
	return embedInCalls(r, m, dev, queryLengths(), 1)
}

// embedInCalls times texts of random words, tokenizing included.
func embedInCalls(r *runner, m *pretrained.Model, dev *parallel.Device, lengths []int, perCall int) (Line, error) {
	const special = "[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\n"
	words := make([]string, m.Vocabulary-strings.Count(special, "\n"))
	for i := range words {
		words[i] = fmt.Sprintf("w%x", i)
	}
	var err error
	m.Tokenizer, err = tokenizer.Open(fstest.MapFS{
		"vocab.txt":             {Data: []byte(special + strings.Join(words, "\n"))},
		"tokenizer_config.json": {Data: []byte(`{"tokenizer_class": "BertTokenizer"}`)},
	})
	if err != nil {
		return Line{}, err
	}
	rng, texts := newRandom(), make([]string, len(lengths))
	for i, at := range rng.Perm(len(lengths)) {
		texts[i] = strings.Join(generate(lengths[at]-2, func() string { return words[rng.IntN(len(words))] }), " ")
	}
	e, err := pretrained.NewEmbedder(m, pretrained.ServeOptions{Device: dev})
	if err != nil {
		return Line{}, err
	}
	defer e.Close()
	t, err := r.time(func(rounds int) error {
		for range rounds {
			for some := range slices.Chunk(texts, perCall) {
				if _, err := e.Embed(r.ctx, some...); err != nil {
					return err
				}
			}
		}
		return nil
	})
	return t.line(float64(len(texts))/t.median, samplesPerSecond), err
}

// The job of peers/llama_peer.mjs.
const (
	promptTokens  = 512
	decodedTokens = 128
)

func measurePrefill(r *runner, m *pretrained.Model, dev *parallel.Device) (Line, error) {
	return timeGenerations(r, m, dev, 1, func(g *pretrained.Generation) float64 {
		return g.FirstToken.Seconds() / promptTokens
	})
}

func measureDecoding(r *runner, m *pretrained.Model, dev *parallel.Device) (Line, error) {
	return timeGenerations(r, m, dev, 1+decodedTokens, func(g *pretrained.Generation) float64 {
		return g.LaterTokens.Seconds() / decodedTokens
	})
}

// timeGenerations takes the median of a token's seconds over five generations, after one that compiles.
func timeGenerations(r *runner, m *pretrained.Model, dev *parallel.Device, tokens int,
	perToken func(*pretrained.Generation) float64,
) (Line, error) {
	generator, err := pretrained.NewGenerator(m, pretrained.ServeOptions{Device: dev})
	if err != nil {
		return Line{}, err
	}
	defer generator.Close()
	rng := newRandom()
	var seconds []float64
	for range 1 + windows {
		prompt := generate(promptTokens, func() int32 { return rng.Int32N(int32(m.Vocabulary)) })
		g := generator.Continue(r.ctx, prompt, pretrained.Sampling{MinTokens: tokens, MaxTokens: tokens})
		if _, err := g.All(); err != nil {
			return Line{}, err
		}
		seconds = append(seconds, max(perToken(g), 1e-9))
	}
	t := timing{median: median(seconds[1:]), best: slices.Min(seconds[1:]), worst: slices.Max(seconds[1:])}
	return t.line(1/t.median, tokensPerSecond), nil
}
