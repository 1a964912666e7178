// Package infer turns a model's logits into the next byte of a text.
package infer

import (
	"errors"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/train/nn"
)

// Writer continues a text with a model whose tokens are bytes.
type Writer struct {
	Context *eager.Context
	Model   nn.Module
	Window  int // how many bytes the model sees
	// Temperature divides the logits; at 0 the likeliest byte is taken.
	Temperature float64
	Random      *rand.Rand
}

// Next draws the byte that follows a text, which is not empty.
func (w Writer) Next(text []byte) (byte, error) {
	text = text[max(len(text)-w.Window, 0):]
	tokens := make([]int32, len(text))
	for i, b := range text {
		tokens[i] = int32(b)
	}
	var logits []float32
	c := w.Context
	err := c.Scope(func() (err error) {
		all := w.Model.Forward(nn.Evaluation(c), eager.FromSlice(tokens, 1, len(tokens)))
		logits, err = eager.ToSlice[float32](c.Slice(all, 1, len(tokens)-1, len(tokens)))
		return err
	})
	if err != nil {
		return 0, err
	}
	if slices.ContainsFunc(logits, func(v float32) bool { return math.IsNaN(float64(v)) || math.IsInf(float64(v), 0) }) {
		return 0, errors.New("the model's output is not finite: train it again with a lower --lr")
	}
	return byte(draw(logits, w.Temperature, w.Random)), nil
}

// draw samples softmax(logits/temperature).
func draw(logits []float32, temperature float64, random *rand.Rand) int {
	top := slices.Max(logits)
	if temperature > 0 {
		weights := make([]float64, len(logits))
		var total float64
		for i, logit := range logits {
			weights[i] = math.Exp((float64(logit) - float64(top)) / temperature)
			total += weights[i]
		}
		left := random.Float64() * total
		for i, weight := range weights {
			if left -= weight; left < 0 {
				return i
			}
		}
	}
	return slices.Index(logits, top)
}
