package pretrained

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/pretrained/tokenizer"
	"github.com/pdev/pdev/train/nn"
)

// A Task is what a model's head does.
type Task int

// The tasks.
const (
	Embedding         Task = iota + 1 // a vector for each text or image
	Classification                    // a logit for each class, of which one is right
	MultiLabel                        // a logit for each class, of which any may be right
	Regression                        // values
	LanguageModelling                 // a logit for each token that may come next
)

// HasLabels reports whether the task's outputs are those of [Model.Labels].
func (t Task) HasLabels() bool { return t == Classification || t == MultiLabel || t == Regression }

// String returns the task's name.
func (t Task) String() string {
	if t < Embedding || t > LanguageModelling {
		return fmt.Sprintf("Task(%d)", int(t))
	}
	return [...]string{
		"embedding", "classification", "multi-label classification", "regression", "language modelling",
	}[t-1]
}

// Layers has a model's layers by their names in transformers, such as "bert.pooler.dense".
type Layers map[string]any

// A Model is a published model with what it needs around it. The functions of [nn], such as StateDict and Freeze, take
// it as they do any other. Passes that do not train it may run at the same time.
type Model struct {
	Layers

	Task Task
	// Type is the model_type of config.json.
	Type string
	// Name opens the same files again: it is an absolute path, or hf:OWNER/NAME@COMMIT. It is empty for [OpenFS].
	Name string
	// Commit is that of a model from the hub.
	Commit string
	// Causal is true for a decoder.
	Causal bool
	// Weights is the dtype that the frozen matrices were converted to as they loaded, or 0.
	Weights eager.DType

	// Tokenizer is set for a model of text, and Images for one of images.
	Tokenizer *tokenizer.Tokenizer `nn:"-"`
	Images    *ImageSettings
	// MaxLength is the number of tokens at which texts are cut, and Positions the most that the model can take.
	// Save keeps a change to MaxLength.
	MaxLength, Positions int
	// Prompts has the texts that sentence-transformers puts before an input, by name. DefaultPrompt is a
	// name, or empty.
	Prompts       map[string]string
	DefaultPrompt string

	// Width is that of the hidden states, and VectorWidth that of [Model.Vectors].
	Width, VectorWidth int
	// Normalized says that the vectors have length 1.
	Normalized bool
	// Vocabulary is the number of ids, which may be more than the tokenizer has.
	Vocabulary int
	// Cache is the size of a decoder's cache of keys and values.
	Cache CacheSize
	// Generation is generation_config.json, or config.json for a decoder that has none.
	Generation json.RawMessage

	// Head is the last layer, and is nil for the task [Embedding].
	Head *nn.Linear `nn:"-"`
	// Labels names the outputs of a head for classes or values.
	Labels []string
	// NewHead says that the head's weights were drawn, so the model is of no use until it is trained.
	NewHead bool
	// SigmoidScores says that sentence-transformers' CrossEncoder passes the outputs through a sigmoid.
	SigmoidScores bool

	// Notes is JSON of the program's own, such as the columns that the model was tuned on. It is saved as pdev.json.
	Notes json.RawMessage

	parts `nn:"-"`
}

// parts has what a model needs to run and to be saved.
type parts struct {
	architecture Architecture
	network      Network
	sentence     sentenceModules
	config       *Config
	base         folderName                      // of the model that adapters apply to
	ownHead      bool                            // the task is that of the head in the model's files
	drawnHead    []float32                       // the start of a new head, in a model that is not opened to train
	files        map[string][]byte               // saved as they were read
	whole        map[string]bool                 // the parameters that are saved with adapters
	stored       map[*eager.Variable]bool        // the weights that have had a stored dtype since they loaded
	transposed   map[string]bool                 // the weights that are transposed in files
	spares       map[string]func() *eager.Tensor // see Source.Spare
	filesLength  int                             // the MaxLength that the files give
	tied         string                          // the weight that is not saved, since it is the vocabulary's
}

func (m *Model) refuse(what string) *eager.Tensor {
	if m.network.States == nil {
		return eager.Fail(errors.New("pretrained: Describe gives a model with no layers; use Open"))
	}
	return eager.Fail(fmt.Errorf("pretrained: %w: a model for %v has no %s; open it with another Task",
		eager.ErrValue, m.Task, what))
}

// States returns the last hidden states, which are [packs, tokens, width] for text.
func (m *Model) States(p *nn.Pass, b Batch) *eager.Tensor { return m.states(p, b, false) }

// states may leave all but the first tokens wrong, if firstOnly. The batch's own setting is not heeded: it may be
// that of another model, whose architecture calls this one.
func (m *Model) states(p *nn.Pass, b Batch, firstOnly bool) *eager.Tensor {
	b.firstOnly = firstOnly
	switch {
	case m.network.States == nil:
		return m.refuse("states")
	case m.architecture.Images && b.Images == nil:
		return eager.Fail(fmt.Errorf("pretrained: %w: a %s takes images, and the batch has none",
			eager.ErrValue, m.Type))
	case !m.architecture.Images && b.IDs == nil:
		return eager.Fail(fmt.Errorf("pretrained: %w: a %s takes text, and the batch has none", eager.ErrValue, m.Type))
	}
	return m.network.States(p, b)
}

// Vectors returns a vector for each text, [packs, rows, VectorWidth], or for each image, [images, VectorWidth].
func (m *Model) Vectors(p *nn.Pass, b Batch) *eager.Tensor {
	switch {
	case m.Task != Embedding || m.network.States == nil:
		return m.refuse("vectors")
	case m.architecture.Images:
		return m.network.Pool(p, b, m.states(p, b, true))
	}
	return m.sentence.forward(p, b, m.states(p, b, slices.Equal(m.sentence.poolings, []string{"cls"})))
}

// Logits returns the logits of the classes, or the values of a regression: [packs, rows, labels] for texts, and
// [images, labels] for images.
func (m *Model) Logits(p *nn.Pass, b Batch) *eager.Tensor {
	if !m.Task.HasLabels() || m.Head == nil {
		return m.refuse("labels")
	}
	// The blocks that heed firstOnly are those of heads that read the first token.
	return m.Head.Forward(p, m.network.Pool(p, b, m.states(p, b, true)))
}

// Forward makes a model of images an [nn.Module]. It returns their logits, or their vectors if it has no head.
func (m *Model) Forward(p *nn.Pass, images *eager.Tensor) *eager.Tensor {
	if m.Task == Embedding {
		return m.Vectors(p, Batch{Images: images})
	}
	return m.Logits(p, Batch{Images: images})
}

// NextLogits returns the logits of the token after each sequence, [packs, rows, Vocabulary].
func (m *Model) NextLogits(p *nn.Pass, b Batch) *eager.Tensor {
	if m.Task != LanguageModelling || m.Head == nil {
		return m.refuse("next token")
	}
	return m.Head.Forward(p, b.Last(p, m.States(p, b)))
}

// TokenLosses returns the cross-entropy [packs, tokens] of what a language model predicts at each token. The labels
// [packs, tokens] are the ids that come next.
func (m *Model) TokenLosses(p *nn.Pass, b Batch, labels *eager.Tensor) *eager.Tensor {
	if m.Task != LanguageModelling || m.Head == nil {
		return m.refuse("next token")
	}
	return m.Head.CrossEntropies(p, m.States(p, b), labels)
}

// NewCache returns an empty cache for one sequence of a decoder.
func (m *Model) NewCache() (*eager.KVCache, error) {
	if !m.Causal {
		return nil, fmt.Errorf("pretrained: %w: a %s is not a decoder, so it has no cache", eager.ErrValue, m.Type)
	}
	return eager.NewKVCache(m.Cache.Layers, m.Cache.Heads, m.Cache.Depth)
}
