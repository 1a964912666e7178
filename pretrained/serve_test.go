package pretrained_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/fstest"
	"time"
	"unicode/utf8"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/testing/expect"
	"github.com/pdev/pdev/pretrained"
	"github.com/pdev/pdev/pretrained/tokenizer"
)

var soakRequests = flag.Int("requests", 3000, "how many requests TestManyRequestsLeaveNothingBehind makes")

// served starts a server of the zoo's model, which ends with the test.
func served[T interface{ Close() error }](t *testing.T, name string,
	start func(*pretrained.Model, pretrained.ServeOptions) (T, error), o pretrained.ServeOptions,
) T {
	t.Helper()
	server := expect.Must(start(mustOpen(t, inZoo(name), pretrained.Options{}), o))
	t.Cleanup(func() { _ = server.Close() })
	return server
}

func expectRow(t *testing.T, what string, got []float32, want []float64) {
	t.Helper()
	expect.Near(t, what, numbersOf(t, eager.FromSlice(got)), want, 1e-4)
}

func TestServedModelsAgreeWithTransformers(t *testing.T) {
	eachOfZoo(t, func(t *testing.T, folder string, want results) {
		m, ctx := mustOpen(t, folder, pretrained.Options{}), t.Context()
		switch {
		case m.Tokenizer == nil:
			_, err := pretrained.NewClassifier(m, pretrained.ServeOptions{})
			expect.Error(t, err)
		case m.Task == pretrained.LanguageModelling:
			g := served(t, filepath.Base(folder), pretrained.NewGenerator, pretrained.ServeOptions{})
			text := g.Generate(ctx, want.Prompt, pretrained.Sampling{MaxTokens: len(want.Tokens)})
			got, err := text.All()
			whole := expect.Must(m.Tokenizer.Decode(want.Tokens, tokenizer.DecodeOptions{Continues: true}))
			if err != nil || !slices.Equal(text.Tokens, want.Tokens) || got != whole {
				t.Errorf("got %v, %q, %v; want %v, %q", text.Tokens, got, err, want.Tokens, whole)
			}
		case m.Task == pretrained.Embedding:
			e := served(t, filepath.Base(folder), pretrained.NewEmbedder, pretrained.ServeOptions{})
			got := expect.Must(e.Embed(ctx, want.Sentences...))
			for i, vector := range want.Vectors {
				expectRow(t, "a vector", got[i].Values, vector)
			}
			for prompt, vectors := range want.Prompted {
				expectRow(t, prompt, expect.Must(e.EmbedAs(ctx, prompt, want.Sentences[0]))[0].Values, vectors[0])
			}
		default:
			c := served(t, filepath.Base(folder), pretrained.NewClassifier, pretrained.ServeOptions{})
			got := append(expect.Must(c.Classify(ctx, want.Sentences...)),
				expect.Must(c.ClassifyPairs(ctx, want.Pairs...))...)
			for i, logits := range slices.Concat(want.Logits, want.PairLogits) {
				expectRow(t, "logits", got[i].Logits, logits)
			}
		}
	})
}

func TestARankingHasTheBestFirst(t *testing.T) {
	r := served(t, "bert-ranker", pretrained.NewReranker, pretrained.ServeOptions{})
	want := readResults(t, inZoo("bert-ranker/expected.json"))
	ranking := expect.Must(r.Rerank(t.Context(), want.Pairs[0][0], append(want.Sentences, want.Pairs[0][1])...))
	for i, ranked := range ranking {
		score := 1 / (1 + math.Exp(-want.PairLogits[0][0]))
		if i > 0 && ranked.Score > ranking[i-1].Score ||
			ranked.Index == len(want.Sentences) && !(math.Abs(ranked.Score-score) <= 1e-4) {
			t.Errorf("got %+v, and want the last passage to score %v", ranking, score)
		}
	}
	_, err := pretrained.NewReranker(mustOpen(t, inZoo("bert-classifier"), pretrained.Options{}),
		pretrained.ServeOptions{})
	expect.Error(t, err, "one output")
}

func textOfLength(words int) string { return strings.Repeat(fmt.Sprint("a ", words, " "), words/3) }

func TestAVectorHasTheSameBitsInAnyBatch(t *testing.T) {
	for _, weights := range []eager.DType{0, eager.Qint8} {
		m := mustOpen(t, inZoo("bert-embedder"), pretrained.Options{Weights: weights})
		e := expect.Must(pretrained.NewEmbedder(m, pretrained.ServeOptions{MaxLength: 30}))
		defer e.Close()
		var texts []string
		var alone []pretrained.Vector
		for i := range 60 {
			texts = append(texts, textOfLength(i))
			alone = append(alone, expect.Must(e.Embed(t.Context(), texts[i]))...)
		}
		if first, last := alone[0], alone[59]; first.Cut || first.Tokens != 2 || !last.Cut || last.Tokens != 30 {
			t.Errorf("the texts have %d and %d tokens, cut: %v and %v", first.Tokens, last.Tokens, first.Cut, last.Cut)
		}
		var group sync.WaitGroup
		for first := range texts {
			group.Go(func() {
				for i, v := range expect.Must(e.Embed(t.Context(), texts[first:]...)) {
					if !slices.Equal(v.Values, alone[first+i].Values) {
						t.Errorf("%v: text %d has another vector in a batch", weights, first+i)
						return
					}
				}
			})
		}
		group.Wait()
	}
}

func TestAnEmbedderSaysWhyItRefuses(t *testing.T) {
	e, ctx := served(t, "bert-embedder", pretrained.NewEmbedder, pretrained.ServeOptions{Waiting: 1}), t.Context()
	_, err := e.Embed(ctx, "fine", "not \xff UTF-8")
	if bad, ok := errors.AsType[*pretrained.InputError](err); !ok || bad.Index != 1 {
		t.Errorf("got %v, want the second input's error", err)
	}
	// A long list waits until its last text is taken.
	long := make(chan error)
	go func() {
		err := pretrained.ErrBusy
		for errors.Is(err, pretrained.ErrBusy) {
			_, err = e.Embed(ctx, slices.Repeat([]string{textOfLength(50)}, 200_000)...)
		}
		long <- err
	}()
	for err = nil; err == nil; {
		_, err = e.Embed(ctx, "one more")
	}
	expect.ErrorIs(t, err, pretrained.ErrBusy, "limit is 1")
	_ = e.Close()
	expect.ErrorIs(t, <-long, pretrained.ErrClosed)
	_, err = e.Embed(ctx, "too late")
	expect.ErrorIs(t, err, pretrained.ErrClosed)
}

func TestAConversationGoesOnFromItsCache(t *testing.T) {
	g := served(t, "llama", pretrained.NewGenerator, pretrained.ServeOptions{})
	c, how := g.NewConversation(tokenizer.Message{Role: "system", Content: "Be brief."}), g.Sampling()
	how.Temperature, how.MinTokens, how.MaxTokens = 1, 12, 12
	before := 0
	for turn, text := range []string{"Where is my order?", "And when does it come?", "Thanks."} {
		asked := append(slices.Clone(c.Messages), tokenizer.Message{Role: "user", Content: text})
		want, answer, got := expect.Must(g.Chat(t.Context(), asked, how).All()), c.Say(t.Context(), text, how), ""
		for piece, err := range answer.Text() {
			if err != nil || piece == "" || !utf8.ValidString(piece) {
				t.Errorf("got the piece %q, %v", piece, err)
			}
			got += piece
		}
		if got != want || answer.CachedTokens < before || len(c.Messages) != 3+2*turn ||
			c.Messages[2+2*turn].Content != want {
			t.Errorf("turn %d: got %q from %d cached tokens, want %q from %d", turn, got,
				answer.CachedTokens, want, before)
		}
		before = answer.PromptTokens
	}
	_, err := c.Say(t.Context(), textOfLength(3000), how).All()
	expect.ErrorIs(t, err, pretrained.ErrTooLong, "512")
	if len(c.Messages) != 7 {
		t.Errorf("a turn that failed left %d messages", len(c.Messages))
	}
}

func generatorWith(t *testing.T, settings string) (*pretrained.Generator, error) {
	files := copyOf(t, "llama")
	files["generation_config.json"] = &fstest.MapFile{Data: []byte(settings)}
	g, err := pretrained.NewGenerator(expect.Must(openFiles(t, files, pretrained.Options{})), pretrained.ServeOptions{})
	if err == nil {
		t.Cleanup(func() { _ = g.Close() })
	}
	return g, err
}

func TestGenerationConfigIsFollowedOrRefused(t *testing.T) {
	for settings, want := range map[string]pretrained.Sampling{
		`{"temperature": 0.6, "num_beams": 1, "top_p": null}`: {TopK: 50, TopP: 1, RepetitionPenalty: 1},
		`{"do_sample": true, "temperature": 0.7, "top_k": 20, "top_p": 0.8, "min_p": 0.1, "repetition_penalty": 1.1,
			"max_new_tokens": 9, "min_new_tokens": 2, "stop_strings": "x"}`: {Temperature: 0.7, TopK: 20, TopP: 0.8,
			MinP: 0.1, RepetitionPenalty: 1.1, MaxTokens: 9, MinTokens: 2, Stop: []string{"x"}},
	} {
		if got := expect.Must(generatorWith(t, settings)).Sampling(); fmt.Sprint(got) != fmt.Sprint(want) {
			t.Errorf("%s: got %+v", settings, got)
		}
	}
	for _, setting := range []string{`"num_beams": 4`, `"no_repeat_ngram_size": 3`, `"forced_eos_token_id": 0`,
		`"bad_words_ids": [[1]]`, `"top_k": "many"`} {
		_, err := generatorWith(t, "{"+setting+"}")
		expect.Error(t, err, "generation_config.json", strings.Split(setting, `"`)[1])
	}
	want := readResults(t, inZoo("llama/expected.json"))
	prompt := len(encodeAll(mustOpen(t, inZoo("llama"), pretrained.Options{}), []string{want.Prompt}, "")[0].IDs)
	for settings, tokens := range map[string]int{
		fmt.Sprintf(`{"eos_token_id": [%d, %d]}`, want.Tokens[5], want.Tokens[3]): 4,
		fmt.Sprintf(`{"max_length": %d}`, prompt+7):                               7,
	} {
		g := expect.Must(generatorWith(t, settings))
		text := g.Generate(t.Context(), want.Prompt, g.Sampling())
		if _, err := text.All(); err != nil || !slices.Equal(text.Tokens, want.Tokens[:tokens]) {
			t.Errorf("%s: got %v, %v", settings, text.Tokens, err)
		}
	}
	// transformers follows a file's 20 too, although that is also its default.
	g := expect.Must(generatorWith(t, `{"max_length": 20}`))
	text := g.Continue(t.Context(), []int32{5, 6, 7}, g.Sampling())
	if _, err := text.All(); err != nil || len(text.Tokens) != 17 {
		t.Errorf("a max_length of 20 gives %d tokens after 3, and %v", len(text.Tokens), err)
	}
}

func TestManyRequestsLeaveNothingBehind(t *testing.T) {
	goroutines := runtime.NumGoroutine()
	e := served(t, "bert-embedder", pretrained.NewEmbedder, pretrained.ServeOptions{})
	g := served(t, "gpt2", pretrained.NewGenerator, pretrained.ServeOptions{})
	request := func(i int) (err error) {
		patience := time.Hour
		if rand.IntN(5) == 0 {
			patience = time.Duration(rand.IntN(5000)) * time.Microsecond
		}
		ctx, cancel := context.WithTimeout(t.Context(), patience)
		defer cancel()
		if text := textOfLength(3 + rand.IntN(50)); i%2 == 0 {
			_, err = e.Embed(ctx, text)
		} else {
			_, err = g.Generate(ctx, text, pretrained.Sampling{Temperature: 1, MaxTokens: 1 + rand.IntN(4)}).All()
		}
		return err
	}
	var heaps [3]int
	for round := range heaps {
		var group sync.WaitGroup
		for client := range 100 {
			group.Go(func() {
				for i := range *soakRequests/100/len(heaps) + 1 {
					if err := request(client + i); err != nil && !errors.Is(err, context.DeadlineExceeded) {
						t.Error(err)
					}
				}
			})
		}
		group.Wait()
		runtime.GC()
		runtime.GC() // which empties the pool of caches
		var stats runtime.MemStats
		runtime.ReadMemStats(&stats)
		heaps[round] = int(stats.HeapAlloc)
	}
	t.Log("the heap after each round:", heaps)
	if heaps[2] > heaps[1]+10_000_000 { // a few rare sizes may still get their plans
		t.Errorf("the heap grows: %v", heaps)
	}
	_, _ = e.Close(), g.Close()
	for start := time.Now(); runtime.NumGoroutine() > goroutines; time.Sleep(time.Millisecond) {
		if time.Since(start) > 10*time.Second {
			t.Fatalf("%d goroutines are left of %d", runtime.NumGoroutine(), goroutines)
		}
	}
}
