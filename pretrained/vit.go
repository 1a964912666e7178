package pretrained

import (
	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/train/nn"
)

// vit is the vision transformer of Dosovitskiy et al. (2021).
func vit() Architecture {
	return Architecture{
		Class: "ViT", Prefix: "vit", Images: true, Unused: []string{"pooler.*", "embeddings.mask_token"},
		Build: buildViT,
		Renames: []string{
			"encoder.layer.", "layers.",
			"attention.query", "q_proj", "attention.key", "k_proj", "attention.value", "v_proj",
			"attention.output.dense", "attention.o_proj", "intermediate.dense", "mlp.fc1", "output.dense", "mlp.fc2",
		},
	}
}

func buildViT(c *Config, s Source) Network {
	c.Require("num_channels", "3")
	e, body := readEncoder(c, 0), s.Body()
	size, patch := c.Pair("image_size", 224), c.Pair("patch_size", 16)
	tokens, attended := 1+(size[0]/patch[0])*(size[1]/patch[1]), e.heads*c.Count("head_dim", e.width/e.heads)

	patches := body.Conv2D("embeddings.patch_embeddings.projection", 3, e.width, patch,
		eager.ConvOptions{Stride: patch}, true)
	class := body.Parameter("embeddings.cls_token", 1, 1, e.width)
	positions := body.Parameter("embeddings.position_embeddings", 1, tokens, e.width)
	layers := body.Blocks("encoder.layer", e.layers, func(_ int, s Source) Block {
		in := func(name string) *nn.Linear {
			return s.In("attention.attention").Linear(name, e.width, attended, c.Bool("qkv_bias", true))
		}
		out := s.Linear("attention.output.dense", attended, e.width, true)
		attend := attention(in("query"), in("key"), in("value"), out, e.heads, e.attentionDropout)
		before, after := s.LayerNorm("layernorm_before", e.width, e.eps), s.LayerNorm("layernorm_after", e.width, e.eps)
		up := s.Linear("intermediate.dense", e.width, e.inner, true)
		down := s.Linear("output.dense", e.inner, e.width, true)
		return func(p *nn.Pass, b Batch, x *eager.Tensor) *eager.Tensor {
			h := p.Add(b.needed(p, x), b.dropNeeded(p, attend(p, b, before.Forward(p, x)), e.dropout))
			y := down.Forward(p, e.activation.Forward(p, up.Forward(p, after.Forward(p, h))))
			return b.restore(p, p.Add(h, b.dropNeeded(p, y, e.dropout)), x)
		}
	})
	norm := body.LayerNorm("layernorm", e.width, e.eps)

	n := Network{Width: e.width, ImageSize: size}
	n.States = func(p *nn.Pass, b Batch) *eager.Tensor {
		x := p.Reshape(patches.Forward(p, b.Images), -1, tokens-1, e.width)
		x = p.Add(p.Pad(x, 1, 1, 0), p.Add(p.Pad(class.Value(p), 1, 0, tokens-1), positions.Value(p)))
		b.Sequences = wholeRows(p, x, tokens, e.dropout+e.attentionDropout > 0)
		return norm.Forward(p, layers(p, b, b.Dropout(p, x, e.dropout)))
	}
	n.Pool = func(p *nn.Pass, _ Batch, x *eager.Tensor) *eager.Tensor { return p.Select(x, 1, 0) }
	if s.Task().HasLabels() {
		n.Head = s.Outputs("classifier", e.width, true)
	} else {
		body.Spare("pooler.dense", e.width, c.Size("pooler_output_size", e.width))
	}
	return n
}

// wholeRows takes each row of x [rows, tokens, width] for a pack of one sequence.
func wholeRows(p *nn.Pass, x *eager.Tensor, tokens int, dropout bool) nn.Sequences {
	column := p.Select(p.StopGradient(x), 2, 0)
	zeros := p.Cast(p.ZerosLike(p.Slice(column, 1, 0, 1)), eager.Int32)
	s := nn.Sequences{Offsets: p.Add(zeros, eager.FromSlice([]int32{0, int32(tokens)}))}
	if dropout && p.Training { // places only tell the tokens' masks apart, and drawn ones do so on any devices
		s.Places = p.Cast(p.Scale(p.Uniform(column), 1<<24), eager.Int32)
	}
	return s
}
