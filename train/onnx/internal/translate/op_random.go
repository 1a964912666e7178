package translate

import (
	"math"
	"strings"

	"github.com/pdev/pdev/eager"
)

var (
	_ = define("RandomNormal", 1, "", "shape:ints! dtype:dtype mean:float scale:float seed:float", randomNormal)
	_ = define("RandomNormalLike", 1, "l", "dtype:dtype mean:float scale:float seed:float", randomNormal)
	_ = define("RandomUniform", 1, "", "shape:ints! dtype:dtype high:float low:float seed:float", randomUniform)
	_ = define("RandomUniformLike", 1, "l", "dtype:dtype high:float low:float seed:float", randomUniform)
	_ = define("Bernoulli", 15, "k", "dtype:dtype seed:float", func(n *call) *value {
		chances := n.tensor(0)
		return newValue(n.cast(n.Less(n.noise(chances, false), chances), n.dtype("dtype", chances.DType())))
	})
	_ = define("Multinomial", 7, "k", "dtype:dtype sample_size:int seed:float", multinomial)
)

func (n *node) isRandom() bool {
	return strings.HasPrefix(n.Op, "Random") || n.Op == "Bernoulli" || n.Op == "Multinomial"
}

// noise draws a tensor like another, from the standard normal distribution or uniformly from 0 to 1.
// A pass with no random state counts its draws instead.
func (n *call) noise(like *eager.Tensor, normal bool) *eager.Tensor {
	switch {
	case n.pass.Random != nil && normal:
		return n.pass.Normal(like)
	case n.pass.Random != nil:
		return n.pass.Uniform(like)
	}
	key := eager.FromSlice([]int64{int64(math.Float64bits(n.number("seed", 0))), n.draws.Add(1)})
	if normal {
		return n.RandomNormalLike(key, like)
	}
	return n.RandomUniformLike(key, like)
}

// blank returns a tensor with the dtype and the shape of what is to be drawn.
func (n *call) blank() *eager.Tensor {
	if x := n.input(0); x != nil {
		return n.cast(n.plain(x), n.dtype("dtype", x.dtype()))
	}
	return n.Fill(n.dtype("dtype", eager.Float32), 0, n.integers("shape")...)
}

func randomNormal(n *call) *value {
	return newValue(n.AddScalar(n.scale(n.noise(n.blank(), true), n.number("scale", 1)), n.number("mean", 0)))
}

func randomUniform(n *call) *value {
	low := n.number("low", 0)
	return newValue(n.AddScalar(n.scale(n.noise(n.blank(), false), n.number("high", 1)-low), low))
}

// multinomial takes the class whose logit is the greatest after Gumbel noise is added.
func multinomial(n *call) *value {
	logits := n.in[0]
	logits.needRank("the logits", 2, 2)
	each := n.BroadcastTo(n.plain(logits.unmerged(1, 1, logits.shape[1])),
		logits.shape[0], n.integer("sample_size", 1), logits.shape[1])
	noisy := n.Sub(each, n.Log(n.Neg(n.Log(n.noise(each, false)))))
	return newValue(n.cast(n.ArgMax(noisy, -1), n.dtype("dtype", eager.Int32)))
}
