package pretrained_test

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"testing/fstest"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/testing/expect"
	"github.com/pdev/pdev/pretrained"
	"github.com/pdev/pdev/pretrained/tokenizer"
	"github.com/pdev/pdev/train/nn"
)

func TestATurnThatOverlapsAnotherFails(t *testing.T) {
	g, ctx := served(t, "llama", pretrained.NewGenerator, pretrained.ServeOptions{}), t.Context()
	how, asked := pretrained.Sampling{MinTokens: 12, MaxTokens: 12}, tokenizer.Message{Role: "user", Content: "Hi!"}
	want := expect.Must(g.Chat(ctx, []tokenizer.Message{asked}, how).All())
	c, got := g.NewConversation(), ""
	during, after := c.Say(ctx, "Where is my order?", how), c.Say(ctx, "Thanks.", how)
	for piece, err := range c.Say(ctx, asked.Content, how).Text() {
		if got == "" {
			for _, other := range []*pretrained.Generation{during, c.Say(ctx, "And when?", how)} {
				_, err := other.All()
				expect.Error(t, err, "one turn at a time")
			}
		}
		got += expect.Must(piece, err)
	}
	_, err := after.All()
	expect.Error(t, err, "one turn at a time")
	if got != want || len(c.Messages) != 2 || c.Messages[0].Content != asked.Content {
		t.Errorf("got %q and the messages %q, want %q", got, c.Messages, want)
	}
	expect.Must(c.Say(ctx, "Thanks.", how).All())
}

func TestASpecialTokenCanBeAStopString(t *testing.T) {
	// The fifth of transformers' tokens is made a special one.
	want, files := readResults(t, inZoo("llama/expected.json")), copyOf(t, "llama")
	plain := mustOpen(t, inZoo("llama"), pretrained.Options{}).Tokenizer
	token, _ := plain.Token(want.Tokens[4])
	change(files, "tokenizer_config.json", fmt.Sprintf(`{"extra_special_tokens": [%q]}`, token))
	g := expect.Must(pretrained.NewGenerator(expect.Must(openFiles(t, files, pretrained.Options{})),
		pretrained.ServeOptions{}))
	defer g.Close()
	prompt := expect.Must(plain.Encode(want.Prompt, tokenizer.Options{})).IDs
	text := g.Continue(t.Context(), prompt, pretrained.Sampling{MaxTokens: 20, Stop: []string{token}})
	got, before := expect.Must(text.All()), expect.Must(plain.Decode(want.Tokens[:4], tokenizer.DecodeOptions{}))
	if got != before || text.Reason != pretrained.Stopped || !slices.Equal(text.Tokens, want.Tokens[:5]) {
		t.Errorf("got %q, %v (%s); want %q", got, text.Tokens, text.Reason, before)
	}
	_, err := g.Continue(t.Context(), prompt, pretrained.Sampling{Stop: []string{"<|start|>user"}}).All()
	expect.Error(t, err, "<|start|>", "alone")
}

func TestAHeadThatWasOnlyDrawnIsNotServed(t *testing.T) {
	m := mustOpen(t, inZoo("bert-embedder"), pretrained.Options{Task: pretrained.Regression, Labels: []string{"score"}})
	_, err := pretrained.NewReranker(m, pretrained.ServeOptions{})
	expect.Error(t, err, "random")
	c, weight := eager.NewContext(), m.Head.Weight.Variable
	if err := c.Assign(weight, c.Scale(c.Read(weight), 2)); err != nil { // as loading a checkpoint does
		t.Fatal(err)
	}
	_ = expect.Must(pretrained.NewReranker(m, pretrained.ServeOptions{})).Close()
}

func TestAnInputThatTheModelRefusesFailsOnlyItsCall(t *testing.T) {
	m, want := mustOpen(t, inZoo("bert-classifier"), pretrained.Options{}),
		readResults(t, inZoo("bert-classifier/expected.json"))
	// Without the second type's row, the model takes texts and no pairs.
	types, c := m.Layers["bert.embeddings.token_type_embeddings"].(*nn.Embedding), eager.NewContext()
	types.Weight = nn.NewParameter("types", c.Slice(c.Read(types.Weight.Variable), 0, 0, 1))
	classifier := expect.Must(pretrained.NewClassifier(m, pretrained.ServeOptions{}))
	defer classifier.Close()
	var group sync.WaitGroup
	for range 20 {
		group.Go(func() {
			_, err := classifier.ClassifyPairs(t.Context(), want.Pairs[0])
			if _, ok := errors.AsType[*pretrained.InputError](err); !ok {
				t.Errorf("a pair got %v", err)
			}
		})
		group.Go(func() {
			got, err := classifier.Classify(t.Context(), want.Sentences[0])
			if err != nil {
				t.Error(err)
				return
			}
			expectRow(t, "logits", got[0].Logits, want.Logits[0])
		})
	}
	group.Wait()
}

func TestWhatWaitsIsLimitedByDefault(t *testing.T) {
	files := copyOf(t, "llama")
	files["generation_config.json"] = &fstest.MapFile{Data: []byte("{}")}
	change(files, "config.json", `{"max_position_embeddings": 1000000}`) // so no text ends
	g := expect.Must(pretrained.NewGenerator(expect.Must(openFiles(t, files, pretrained.Options{})),
		pretrained.ServeOptions{Generations: 1}))
	const calls = 1 + 10_000 + 1
	errs := make(chan error, calls)
	for range calls {
		go func() {
			_, err := g.Continue(t.Context(), []int32{5}, pretrained.Sampling{}).All()
			errs <- err
		}()
	}
	expect.ErrorIs(t, <-errs, pretrained.ErrBusy, "limit is 10000")
	_ = g.Close()
	for range calls - 1 {
		expect.ErrorIs(t, <-errs, pretrained.ErrClosed)
	}
}
