package pretrained

import (
	"context"
	"fmt"

	"github.com/pdev/pdev/eager"
)

// An Embedder turns texts into vectors. Any number of goroutines may call it, and those that wait are batched
// together. A text's vector does not depend on the others in its batch.
type Embedder struct{ batcher *batcher }

// A Vector is what an [Embedder] makes of a text.
type Vector struct {
	Values []float32
	// Tokens is how many the model saw, and Cut tells whether the text had more.
	Tokens int
	Cut    bool
}

// NewEmbedder serves a model whose task is [Embedding].
func NewEmbedder(m *Model, o ServeOptions) (*Embedder, error) {
	if m.Task != Embedding {
		return nil, fmt.Errorf("%w: an embedder needs a model that was opened with the task Embedding", eager.ErrValue)
	}
	b, err := newBatcher(m, o, m.Vectors)
	if err != nil {
		return nil, err
	}
	return &Embedder{b}, nil
}

// Embed returns a vector for each text, in order, or an error and none. A model's default prompt goes before each text.
func (e *Embedder) Embed(ctx context.Context, texts ...string) ([]Vector, error) {
	return e.EmbedAs(ctx, "", texts...)
}

// EmbedAs is Embed with one of the model's Prompts, such as "query" or "document".
func (e *Embedder) EmbedAs(ctx context.Context, prompt string, texts ...string) ([]Vector, error) {
	results, err := e.batcher.texts(ctx, prompt, texts)
	if err != nil {
		return nil, err
	}
	vectors := make([]Vector, len(results))
	for i, r := range results {
		vectors[i] = Vector{r.values, r.tokens, r.cut}
	}
	return vectors, nil
}

// Close ends the calls that are under way with [ErrClosed], and waits for the work to stop.
func (e *Embedder) Close() error { return e.batcher.close() }
