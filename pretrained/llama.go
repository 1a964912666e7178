package pretrained

import (
	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/train/nn"
)

// llama is the decoder of Touvron et al. (2023), with grouped heads of keys.
func llama() Architecture {
	return llamaLike("Llama", func(c *Config) decoder {
		c.requireOff("sliding_window")
		bias := c.Bool("attention_bias", false)
		return decoder{positions: 2048, inputBias: bias, outputBias: bias, mlpBias: c.Bool("mlp_bias", false)}
	})
}

// decoder has the ways in which Llama's descendants differ from it.
type decoder struct {
	positions, depth               int  // the defaults; a depth of 0 is the width over the heads
	inputBias, outputBias, mlpBias bool // of attention's projections, and of the feed-forward network
	normalizesHeads                bool // of the queries and keys
	windows                        map[int]int
}

func llamaLike(class string, read func(c *Config) decoder) Architecture {
	return Architecture{
		Class: class, Prefix: "model", Causal: true, Unused: []string{"*rotary_emb.inv_freq", "lm_head.weight"},
		Build: func(c *Config, s Source) Network { return read(c).build(c, s) },
	}
}

func (d decoder) build(c *Config, s Source) Network {
	width, inner := c.Size("hidden_size", 4096), c.Size("intermediate_size", 11008)
	count, heads := c.Count("num_hidden_layers", 32), c.Count("num_attention_heads", 32)
	if d.depth == 0 {
		d.depth = min(max(width/heads, 1), maxCount)
	}
	keyHeads, depth := c.Heads("num_key_value_heads", heads, heads), c.Count("head_dim", d.depth)
	eps, activation := c.Rate("rms_norm_eps", 1e-6), c.Activation("hidden_act", "silu")
	n := Network{
		Width: width, Vocabulary: c.Size("vocab_size", 32000), Padding: c.ID("pad_token_id", -1),
		Positions: c.Size("max_position_embeddings", d.positions), Cache: CacheSize{count, keyHeads, depth},
	}
	rotary, scale := c.Rotary(depth, n.Positions)

	body := s.Body()
	words := body.Vocabulary("embed_tokens", n.Vocabulary, width, n.Padding, c.Bool("tie_word_embeddings", false))
	layers := body.Blocks("layers", count, func(i int, s Source) Block {
		o := eager.AttentionOptions{
			Causal: true, Scale: scale, Window: d.windows[i], Dropout: c.Rate("attention_dropout", 0),
		}
		attentionNorm := s.RMSNorm("input_layernorm", width, eps)
		project := func(name string, heads int) func(*nn.Pass, *eager.Tensor) *eager.Tensor {
			linear := s.Linear("self_attn."+name+"_proj", width, heads*depth, d.inputBias)
			var norm nn.Sequential
			if d.normalizesHeads && name != "v" {
				norm = nn.Sequential{s.RMSNorm("self_attn."+name+"_norm", depth, eps)}
			}
			return func(p *nn.Pass, x *eager.Tensor) *eager.Tensor {
				return norm.Forward(p, splitHeads(p, linear.Forward(p, x), heads))
			}
		}
		q, k, v := project("q", heads), project("k", keyHeads), project("v", keyHeads)
		out := s.Linear("self_attn.o_proj", heads*depth, width, d.outputBias)
		norm := s.RMSNorm("post_attention_layernorm", width, eps)
		gate, up := s.Linear("mlp.gate_proj", width, inner, d.mlpBias), s.Linear("mlp.up_proj", width, inner, d.mlpBias)
		down := s.Linear("mlp.down_proj", inner, width, d.mlpBias)
		return func(p *nn.Pass, b Batch, x *eager.Tensor) *eager.Tensor {
			y := attentionNorm.Forward(p, x)
			queries, keys, values := q(p, y), k(p, y), v(p, y)
			y = b.Attend(p, i, b.Angles.Turn(p, queries), b.Angles.Turn(p, keys), values, o)
			x = p.Add(x, out.Forward(p, p.Flatten(y, 2)))
			y = norm.Forward(p, x)
			return p.Add(x, down.Forward(p, p.Mul(activation.Forward(p, gate.Forward(p, y)), up.Forward(p, y))))
		}
	})
	norm := body.RMSNorm("norm", width, eps)
	n.States = func(p *nn.Pass, b Batch) *eager.Tensor {
		b.Angles = rotary.Angles(p, b.Positions, depth, eager.Float32)
		return norm.Forward(p, layers(p, b, words.Forward(p, b.IDs)))
	}
	return decoderHead(s, n, words)
}
