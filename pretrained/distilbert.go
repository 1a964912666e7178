package pretrained

import (
	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/train/nn"
)

// distilBERT is BERT with no token types, and with names of its own (Sanh et al., 2019).
func distilBERT() Architecture {
	return Architecture{
		Class: "DistilBert", Prefix: "distilbert", Unused: []string{"embeddings.position_ids"}, Build: buildDistilBERT,
	}
}

func buildDistilBERT(c *Config, s Source) Network {
	width := c.Size(c.alias("dim", "hidden_size"), 768)
	e := encoder{
		width: width, inner: c.Size("hidden_dim", 3072), layers: c.Count(c.alias("n_layers", "num_hidden_layers"), 6),
		heads: c.Heads(c.alias("n_heads", "num_attention_heads"), 12, width), eps: 1e-12,
		dropout: c.Rate("dropout", 0.1), attentionDropout: c.Rate("attention_dropout", 0.1),
		activation: c.Activation("activation", "gelu"),
	}
	n := Network{Vocabulary: c.Size("vocab_size", 30522), Padding: c.ID("pad_token_id", 0)}
	embed := e.embeddings(c, s.Body().In("embeddings"), &n, 0)
	layers := s.Body().Blocks("transformer.layer", e.layers, func(_ int, s Source) Block {
		linear := func(name string) *nn.Linear { return s.In("attention").Linear(name, width, width, true) }
		attend := attention(linear("q_lin"), linear("k_lin"), linear("v_lin"), linear("out_lin"),
			e.heads, e.attentionDropout)
		attentionNorm := s.LayerNorm("sa_layer_norm", width, e.eps)
		norm := s.LayerNorm("output_layer_norm", width, e.eps)
		up, down := s.Linear("ffn.lin1", width, e.inner, true), s.Linear("ffn.lin2", e.inner, width, true)
		return func(p *nn.Pass, b Batch, x *eager.Tensor) *eager.Tensor {
			h := attentionNorm.Forward(p, p.Add(b.needed(p, x), attend(p, b, x)))
			y := down.Forward(p, e.activation.Forward(p, up.Forward(p, h)))
			return b.restore(p, norm.Forward(p, p.Add(h, b.dropNeeded(p, y, e.dropout))), x)
		}
	})
	n.States = func(p *nn.Pass, b Batch) *eager.Tensor { return layers(p, b, embed(p, b)) }
	if s.Task().HasLabels() {
		dense, dropout := s.Head().Linear("pre_classifier", width, width, true), c.Rate("seq_classif_dropout", 0.2)
		n.Pool = func(p *nn.Pass, b Batch, x *eager.Tensor) *eager.Tensor {
			return b.DropoutRows(p, p.Relu(dense.Forward(p, b.First(p, x))), dropout)
		}
		n.Head = s.Outputs("classifier", width, true)
	}
	return n
}
