package pretrained

import (
	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/train/nn"
)

// bert is the encoder of Devlin et al. (2019).
func bert() Architecture {
	return Architecture{Class: "Bert", Prefix: "bert", Unused: []string{"embeddings.*_ids"}, Build: buildBERT}
}

// encoder has the settings that BERT shares with its descendants.
type encoder struct {
	width, inner, layers, heads    int
	eps, dropout, attentionDropout float64
	activation                     nn.Func
}

func readEncoder(c *Config, dropout float64) encoder {
	c.requireOff("is_decoder", "add_cross_attention")
	c.Require("position_embedding_type", `"absolute"`)
	width := c.Size("hidden_size", 768)
	return encoder{
		width: width, inner: c.Size("intermediate_size", 3072), layers: c.Count("num_hidden_layers", 12),
		heads: c.Heads("num_attention_heads", 12, width), eps: c.Rate("layer_norm_eps", 1e-12),
		dropout:          c.Rate("hidden_dropout_prob", dropout),
		attentionDropout: c.Rate("attention_probs_dropout_prob", dropout),
		activation:       c.Activation("hidden_act", "gelu"),
	}
}

func buildBERT(c *Config, s Source) Network {
	e := readEncoder(c, 0.1)
	n := e.bertBody(c, s.Body(), Network{Vocabulary: c.Size("vocab_size", 30522), Padding: c.ID("pad_token_id", 0)})
	if !s.Task().HasLabels() {
		s.Body().Spare("pooler.dense", e.width, e.width)
		return n
	}
	pooler := s.Body().Optional().Linear("pooler.dense", e.width, e.width, true)
	dropout := c.Rate("classifier_dropout", e.dropout)
	n.Pool = func(p *nn.Pass, b Batch, x *eager.Tensor) *eager.Tensor {
		return b.DropoutRows(p, p.Tanh(pooler.Forward(p, b.First(p, x))), dropout)
	}
	n.Head = s.Outputs("classifier", e.width, true)
	return n
}

// bertBody completes a network whose vocabulary and padding are set.
func (e encoder) bertBody(c *Config, s Source, n Network) Network {
	embed := e.embeddings(c, s.In("embeddings"), &n, c.Count("type_vocab_size", 2))
	layers := s.Blocks("encoder.layer", e.layers, func(_ int, s Source) Block {
		linear := func(name string) *nn.Linear { return s.In("attention").Linear(name, e.width, e.width, true) }
		attend := attention(linear("self.query"), linear("self.key"), linear("self.value"), linear("output.dense"),
			e.heads, e.attentionDropout)
		return e.layer(s, attend, "attention.output.LayerNorm")
	})
	n.States = func(p *nn.Pass, b Batch) *eager.Tensor { return layers(p, b, embed(p, b)) }
	return n
}

// embeddings adds the vectors of a token's word, its position and, unless there are no types, its type.
// It sets the network's width and positions.
func (e encoder) embeddings(c *Config, s Source, n *Network, typeCount int) func(*nn.Pass, Batch) *eager.Tensor {
	rows, first := c.Size("max_position_embeddings", 512), 0
	if n.SkipsPadding { // RoBERTa's positions begin after the padding id
		first = n.Padding + 1
		if first == 0 || first >= rows {
			c.Refuse("pad_token_id")
		}
	}
	n.Width, n.Positions = e.width, rows-first
	words := s.Vocabulary("word_embeddings", n.Vocabulary, e.width, n.Padding, false)
	positions := s.Table("position_embeddings", rows, e.width, first-1)
	var types Table
	if typeCount > 0 {
		types = s.Table("token_type_embeddings", typeCount, e.width, -1)
	}
	norm := s.LayerNorm("LayerNorm", e.width, e.eps)
	return func(p *nn.Pass, b Batch) *eager.Tensor {
		x := words.Forward(p, b.IDs)
		if typeCount > 0 {
			x = p.Add(x, types.Forward(p, b.types(p)))
		}
		x = p.Add(x, positions.Forward(p, p.AddScalar(b.Positions, float64(first))))
		return b.Dropout(p, norm.Forward(p, x), e.dropout)
	}
}

// layer is attention and then a feed-forward network, each of which is added to its input and normalized.
func (e encoder) layer(s Source, attend Block, attentionNormName string) Block {
	attentionNorm := s.LayerNorm(attentionNormName, e.width, e.eps)
	up, down := s.Linear("intermediate.dense", e.width, e.inner, true), s.Linear("output.dense", e.inner, e.width, true)
	norm := s.LayerNorm("output.LayerNorm", e.width, e.eps)
	return func(p *nn.Pass, b Batch, x *eager.Tensor) *eager.Tensor {
		h := attentionNorm.Forward(p, p.Add(b.needed(p, x), b.dropNeeded(p, attend(p, b, x), e.dropout)))
		y := down.Forward(p, e.activation.Forward(p, up.Forward(p, h)))
		return b.restore(p, norm.Forward(p, p.Add(h, b.dropNeeded(p, y, e.dropout))), x)
	}
}
