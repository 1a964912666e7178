package pretrained

import (
	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/train/nn"
)

// An Architecture makes the models of one model_type. [Options.Architectures] adds your own.
type Architecture struct {
	// Class begins the names of its classes in transformers, as "Bert" does BertModel.
	Class string
	// Prefix is the name of the body in a model that has a head, such as "bert". A file may have it or not.
	Prefix string
	// Causal is for a decoder, and Images for a model that takes images.
	Causal, Images bool
	// Unused has patterns, as for [path.Match], of the tensors that a file may have and the model does not need.
	// They are without the prefix. Any other tensor that Build leaves in the body is an error.
	Unused []string
	// Renames has pairs: a part of a name in the files, and what transformers now calls it in memory and in adapters.
	Renames []string
	// Build makes the layers for [Source.Task].
	Build func(c *Config, s Source) Network
}

// A Network is what an [Architecture] builds.
type Network struct {
	Width      int // of the hidden states
	Vocabulary int // the number of ids
	Positions  int // the most tokens in a sequence
	// Padding is the id of the padding token, or negative if there is none. It matters only where a text has it.
	Padding int
	// SkipsPadding gives that token the position -1, and leaves it out of the count of the others.
	SkipsPadding bool
	// ImageSize is the height and width of the images, if the network takes only one size.
	ImageSize [2]int
	// Cache is set by a decoder.
	Cache CacheSize

	// States returns the last hidden states.
	States func(p *nn.Pass, b Batch) *eager.Tensor
	// Pool turns the states into a vector for each sequence or image, which is what Head takes. For text it is needed
	// only if the task has labels.
	Pool Block
	// Head is the last layer: [Source.Outputs] for a task with labels, [Source.Words] for a language model, or nil.
	Head *nn.Linear
}

// CacheSize has the arguments of [eager.NewKVCache].
type CacheSize struct{ Layers, Heads, Depth int }

// A Block is a part of a network.
type Block func(p *nn.Pass, b Batch, x *eager.Tensor) *eager.Tensor

func builtIn() map[string]Architecture {
	return map[string]Architecture{
		"bert":        bert(),
		"distilbert":  distilBERT(),
		"roberta":     roberta("Roberta"),
		"xlm-roberta": roberta("XLMRoberta"),
		"mpnet":       mpnet(),
		"gpt2":        gpt2(),
		"llama":       llama(),
		"qwen2":       qwen2(),
		"qwen3":       qwen3(),
		"vit":         vit(),
		"resnet":      resnet(),
	}
}

// splitHeads turns [packs, tokens, heads·depth] into [packs, tokens, heads, depth].
func splitHeads(p *nn.Pass, x *eager.Tensor, heads int) *eager.Tensor {
	if x.Err() != nil {
		return x
	}
	return p.Reshape(x, -1, x.Shape()[1], heads, x.Shape()[2]/heads)
}

// attention is multi-head self-attention between four linear layers, as the encoders have it.
// Its result has only the needed tokens.
func attention(q, k, v, out *nn.Linear, heads int, dropout float64) Block {
	return func(p *nn.Pass, b Batch, x *eager.Tensor) *eager.Tensor {
		project := func(l *nn.Linear) *eager.Tensor { return splitHeads(p, l.Forward(p, x), heads) }
		y := b.Attend(p, 0, project(q), project(k), project(v), eager.AttentionOptions{Bias: b.Bias, Dropout: dropout})
		return out.Forward(p, b.needed(p, p.Flatten(y, 2)))
	}
}
