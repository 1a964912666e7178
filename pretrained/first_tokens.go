package pretrained

import (
	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/train/nn"
)

// After its attention a block treats each token by itself, and that is three quarters of its products. So where a
// head reads only the first tokens, the last block goes on with those alone.

// needed returns the tokens of x that the block goes on with.
func (b Batch) needed(p *nn.Pass, x *eager.Tensor) *eager.Tensor {
	if b.firstOnly {
		return b.First(p, x)
	}
	return x
}

// dropNeeded is Dropout for those tokens, with the masks that they would have among all.
func (b Batch) dropNeeded(p *nn.Pass, x *eager.Tensor, rate float64) *eager.Tensor {
	if b.firstOnly {
		return b.DropoutRows(p, x, rate)
	}
	return b.Dropout(p, x, rate)
}

// restore gives the result for those tokens the shape of the block's input x.
func (b Batch) restore(p *nn.Pass, y, x *eager.Tensor) *eager.Tensor {
	if b.firstOnly {
		return p.SpreadSequences(y, b.Offsets, x)
	}
	return y
}
