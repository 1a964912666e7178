package pretrained

import (
	"math"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/train/nn"
)

// gpt2 is the decoder of Radford et al. (2019).
func gpt2() Architecture {
	return Architecture{
		Class: "GPT2", Prefix: "transformer", Causal: true, Build: buildGPT2,
		Unused: []string{"h.*.attn.bias", "h.*.attn.masked_bias", "lm_head.weight"},
	}
}

func buildGPT2(c *Config, s Source) Network {
	c.requireOff("add_cross_attention")
	width, count := c.Size(c.alias("n_embd", "hidden_size"), 768), c.Count(c.alias("n_layer", "num_hidden_layers"), 12)
	heads, inner := c.Heads(c.alias("n_head", "num_attention_heads"), 12, width), c.Size("n_inner", 4*width)
	eps, activation := c.Rate("layer_norm_epsilon", 1e-5), c.Activation("activation_function", "gelu_new")
	inputDropout, dropout := c.Rate("embd_pdrop", 0.1), c.Rate("resid_pdrop", 0.1)
	n := Network{
		Width: width, Vocabulary: c.Size("vocab_size", 50257), Padding: c.ID("pad_token_id", -1),
		Positions: c.Size(c.alias("n_positions", "max_position_embeddings"), 1024),
		Cache:     CacheSize{count, heads, width / heads},
	}

	body := s.Body()
	words := body.Vocabulary("wte", n.Vocabulary, width, -1, c.Bool("tie_word_embeddings", true))
	positions := body.Table("wpe", n.Positions, width, -1)
	layers := body.Blocks("h", count, func(i int, s Source) Block {
		o := eager.AttentionOptions{Causal: true, Scale: 1, Dropout: c.Rate("attn_pdrop", 0.1)}
		if c.Bool("scale_attn_weights", true) {
			o.Scale /= math.Sqrt(float64(width / heads))
		}
		if c.Bool("scale_attn_by_inverse_layer_idx", false) {
			o.Scale /= float64(i + 1)
		}
		attentionNorm, norm := s.LayerNorm("ln_1", width, eps), s.LayerNorm("ln_2", width, eps)
		in, out := s.Transposed("attn.c_attn", width, 3*width), s.Transposed("attn.c_proj", width, width)
		up, down := s.Transposed("mlp.c_fc", width, inner), s.Transposed("mlp.c_proj", inner, width)
		return func(p *nn.Pass, b Batch, x *eager.Tensor) *eager.Tensor {
			qkv := p.Chunk(splitHeads(p, in.Forward(p, attentionNorm.Forward(p, x)), 3*heads), 2, 3)
			y := out.Forward(p, p.Flatten(b.Attend(p, i, qkv[0], qkv[1], qkv[2], o), 2))
			x = p.Add(x, b.Dropout(p, y, dropout))
			y = down.Forward(p, activation.Forward(p, up.Forward(p, norm.Forward(p, x))))
			return p.Add(x, b.Dropout(p, y, dropout))
		}
	})
	norm := body.LayerNorm("ln_f", width, eps)
	n.States = func(p *nn.Pass, b Batch) *eager.Tensor {
		x := b.Dropout(p, p.Add(words.Forward(p, b.IDs), positions.Forward(p, b.Positions)), inputDropout)
		return norm.Forward(p, layers(p, b, x))
	}
	return decoderHead(s, n, words)
}

// decoderHead adds the head of a language model, or one that scores a sequence by its last token.
func decoderHead(s Source, n Network, words Table) Network {
	switch {
	case s.Task() == LanguageModelling:
		n.Head = s.Words(words)
	case s.Task().HasLabels():
		n.Pool = func(p *nn.Pass, b Batch, x *eager.Tensor) *eager.Tensor { return b.Last(p, x) }
		n.Head = s.Outputs("score", n.Width, false)
	}
	return n
}
