package pretrained

import (
	"math"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/train/nn"
)

// mpnet is RoBERTa with no token types, and with a bias of attention by distance (Song et al., 2020).
func mpnet() Architecture {
	return Architecture{
		Class: "MPNet", Prefix: "mpnet", Unused: []string{"embeddings.position_ids", "pooler.*"}, Build: buildMPNet,
	}
}

func buildMPNet(c *Config, s Source) Network {
	e, body := readEncoder(c, 0.1), s.Body()
	// transformers has this padding id, and uses 32 buckets, whatever the settings say.
	n := Network{Vocabulary: c.Size("vocab_size", 30527), Padding: 1, SkipsPadding: true}
	buckets := c.whole("relative_attention_num_buckets", 32, 32, maxCount)
	embed := e.embeddings(c, body.In("embeddings"), &n, 0)
	bias := body.Table("encoder.relative_attention_bias", buckets, e.heads, -1)
	layers := body.Blocks("encoder.layer", e.layers, func(_ int, s Source) Block {
		linear := func(name string) *nn.Linear { return s.In("attention.attn").Linear(name, e.width, e.width, true) }
		attend := attention(linear("q"), linear("k"), linear("v"), linear("o"), e.heads, e.attentionDropout)
		return e.layer(s, attend, "attention.LayerNorm")
	})
	n.States = func(p *nn.Pass, b Batch) *eager.Tensor {
		b.Bias = p.Transpose(bias.Forward(p, distanceBuckets(n.Positions)))
		return layers(p, b, embed(p, b))
	}
	return e.robertaHead(s, n, e.dropout)
}

// distanceBuckets returns the bucket of each distance from 1-n to n-1. Either direction has 16: one for each distance
// below 8, and then two for each doubling.
func distanceBuckets(n int) *eager.Tensor {
	buckets := make([]int32, 2*n-1)
	for distance := 1; distance < n; distance++ {
		bucket := int32(distance)
		if distance >= 8 {
			bucket = min(8+int32(2*math.Log2(float64(distance)/8)), 15)
		}
		buckets[n-1+distance], buckets[n-1-distance] = bucket, 16+bucket
	}
	return eager.FromSlice(buckets)
}
