package pretrained

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/pdev/pdev/eager"
)

// A Reranker orders passages by how well each answers a query. It batches as an [Embedder] does.
type Reranker struct{ classifier *Classifier }

// Ranked is a passage in a ranking.
type Ranked struct {
	// Index is the passage's place among those given.
	Index int
	// Score is what sentence-transformers gives: the model's output, or its sigmoid if the model has SigmoidScores.
	Score float64
	// Cut tells whether the query and the passage had more tokens than the model saw.
	Cut bool
}

// NewReranker serves a cross-encoder, which gives one number for a pair of texts.
func NewReranker(m *Model, o ServeOptions) (*Reranker, error) {
	if len(m.Labels) > 1 {
		return nil, fmt.Errorf("%w: a reranker needs one output, and the model has %d; use a Classifier",
			eager.ErrValue, len(m.Labels))
	}
	c, err := NewClassifier(m, o)
	if err != nil {
		return nil, err
	}
	return &Reranker{c}, nil
}

// Rerank returns the passages from the best to the worst. Those with equal outputs keep their order.
func (r *Reranker) Rerank(ctx context.Context, query string, passages ...string) ([]Ranked, error) {
	b, pairs := r.classifier.batcher, make([][2]string, len(passages))
	for i, passage := range passages {
		pairs[i] = [2]string{query, passage}
	}
	results, err := b.pairs(ctx, pairs)
	if err != nil {
		return nil, err
	}
	ranking := make([]Ranked, len(results))
	for i, r := range results {
		ranking[i] = Ranked{i, float64(r.values[0]), r.cut}
	}
	slices.SortStableFunc(ranking, func(a, b Ranked) int { return cmp.Compare(b.Score, a.Score) })
	for i := 0; b.model.SigmoidScores && i < len(ranking); i++ {
		ranking[i].Score = 1 / (1 + math.Exp(-ranking[i].Score))
	}
	return ranking, nil
}

// Close ends the calls that are under way with [ErrClosed], and waits for the work to stop.
func (r *Reranker) Close() error { return r.classifier.Close() }
