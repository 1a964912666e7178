package pretrained

import (
	"context"
	"fmt"
	"slices"

	"github.com/pdev/pdev/eager"
)

// A Classifier gives the outputs of a model's head for texts, or for pairs. It batches as an [Embedder] does.
type Classifier struct{ batcher *batcher }

// Scores is what a [Classifier] makes of an input.
type Scores struct {
	// Logits has one for each of the model's Labels. For a regression they are the values.
	Logits []float32
	// Tokens is how many the model saw, and Cut tells whether the input had more.
	Tokens int
	Cut    bool
}

// NewClassifier serves a model with a head for classification or regression.
func NewClassifier(m *Model, o ServeOptions) (*Classifier, error) {
	if m.Task == Embedding || m.Task == LanguageModelling {
		return nil, fmt.Errorf("%w: the model has no head for classes or scores; tune one, or choose another model",
			eager.ErrValue)
	}
	if m.drawnHead != nil && slices.Equal(m.drawnHead, m.headStart()) {
		return nil, fmt.Errorf("%w: the model's files have no head for this Task and these Labels, so its scores "+
			"would be random; open it without those options, or tune it first", eager.ErrValue)
	}
	b, err := newBatcher(m, o, m.Logits)
	if err != nil {
		return nil, err
	}
	return &Classifier{b}, nil
}

// headStart returns the head's first row, which is enough to tell whether it has been trained or loaded.
func (m *Model) headStart() []float32 {
	c := eager.NewContext()
	row, _ := eager.ToSlice[float32](c.Gather(c.Read(m.Head.Weight.Variable), eager.FromSlice([]int32{0}), 0))
	return row
}

// Classify returns the scores of each text, in order, or an error and none.
func (c *Classifier) Classify(ctx context.Context, texts ...string) ([]Scores, error) {
	return scoresOf(c.batcher.texts(ctx, "", texts))
}

// ClassifyPairs is Classify for a model that takes two texts.
func (c *Classifier) ClassifyPairs(ctx context.Context, pairs ...[2]string) ([]Scores, error) {
	return scoresOf(c.batcher.pairs(ctx, slices.Clone(pairs)))
}

func scoresOf(results []result, err error) ([]Scores, error) {
	if err != nil {
		return nil, err
	}
	scores := make([]Scores, len(results))
	for i, r := range results {
		scores[i] = Scores{r.values, r.tokens, r.cut}
	}
	return scores, nil
}

// Close ends the calls that are under way with [ErrClosed], and waits for the work to stop.
func (c *Classifier) Close() error { return c.batcher.close() }
