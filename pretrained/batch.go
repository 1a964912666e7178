package pretrained

import (
	"fmt"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/pretrained/tokenizer"
	"github.com/pdev/pdev/train/nn"
)

// A Batch is the input of a model: sequences of tokens that lie end to end, or images.
type Batch struct {
	nn.Sequences
	IDs   *eager.Tensor // int32 [packs, tokens]
	Types *eager.Tensor // int32 [packs, tokens], or nil for zeros
	// Images is float32 [images, height, width, 3], as [ImageSettings.Prepare] makes them.
	Images *eager.Tensor

	// Angles and Bias are not inputs. A network may set them, once, for all of its blocks.
	Angles nn.Angles
	Bias   *eager.Tensor

	firstOnly bool // nothing reads the result but at each sequence's first token
}

// BatchTensors is the number of tensors in a batch of text.
const BatchTensors = 5

// Tensors returns a batch of [Model.Pack], or one of images, as the inputs of a function or of a step of training.
// Each can be divided along its first axis. [BatchOf] is the way back.
func (b Batch) Tensors() []*eager.Tensor {
	if b.Images != nil {
		return []*eager.Tensor{b.Images}
	}
	return []*eager.Tensor{b.IDs, b.Types, b.Offsets, b.Positions, b.Places}
}

// BatchOf returns the batch whose tensors these are.
func BatchOf(t []*eager.Tensor) Batch {
	switch len(t) {
	case 1:
		return Batch{Images: t[0]}
	case BatchTensors:
		return Batch{IDs: t[0], Types: t[1], Sequences: nn.Sequences{Offsets: t[2], Positions: t[3], Places: t[4]}}
	}
	bad := eager.Fail(fmt.Errorf("%w: a batch has %d tensors, or one of images, not %d",
		eager.ErrShape, BatchTensors, len(t)))
	return Batch{IDs: bad, Images: bad, Sequences: nn.Sequences{Offsets: bad, Positions: bad, Places: bad}}
}

func (b Batch) types(p *nn.Pass) *eager.Tensor {
	if b.Types == nil {
		return p.ZerosLike(b.IDs)
	}
	return b.Types
}

// Pack lays texts end to end in so many packs, as [nn.NewPacking] does. The packing tells where each text's results
// are. An encoding needs only its IDs.
func (m *Model) Pack(texts []tokenizer.Encoding, packs int) (Batch, *nn.Packing) {
	padding, lengths := int32(m.network.Padding), make([]int, len(texts))
	for i, text := range texts {
		lengths[i] = len(text.IDs)
		// A decoder scores the last token that is not padding, and those after it change nothing.
		for m.Causal && m.Task.HasLabels() && lengths[i] > 1 && text.IDs[lengths[i]-1] == padding {
			lengths[i]--
		}
	}
	k := nn.NewPacking(lengths, packs)
	b := Batch{Sequences: k.Sequences()}
	b.IDs = nn.PerToken(k, func(i, token int) int32 { return texts[i].IDs[token] })
	b.Types = nn.PerToken(k, func(i, token int) int32 {
		if token >= len(texts[i].Types) {
			return 0
		}
		return texts[i].Types[token]
	})
	if m.network.SkipsPadding {
		counts := make([]int32, len(texts))
		b.Positions = nn.PerToken(k, func(i, token int) int32 {
			if texts[i].IDs[token] == padding {
				return -1
			}
			counts[i]++
			return counts[i] - 1
		})
	}
	return b, k
}
