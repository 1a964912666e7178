package recipe

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/format/onnxfile"
	"github.com/pdev/pdev/parallel"
	"github.com/pdev/pdev/train/data"
	"github.com/pdev/pdev/train/models"
	"github.com/pdev/pdev/train/nn"
)

// Sampling says how to continue a text.
type Sampling struct {
	// Length is how many bytes to add.
	Length int
	// Temperature divides the logits. At 0 the likeliest byte is taken.
	Temperature float64
	Seed        uint64
}

// OpenGenerator is [OpenModel] for a model that continues texts.
func OpenGenerator(path string) (*models.Predictor, error) {
	model, err := OpenModel(path)
	if errors.Is(err, models.ErrNoDescription) && onnxfile.IsPath(path) {
		return nil, fmt.Errorf("pdev did not write %s, so it does not say how a text becomes its tokens; "+
			"give token ids to pdev run", path)
	}
	if err != nil {
		return nil, err
	}
	if model.Encoding().Task != data.NextToken {
		return nil, fmt.Errorf("the model in %s is %s, and only gpt generates text; use pdev predict",
			path, model.Description().Kind)
	}
	return model, nil
}

// Generate continues a prompt, and gives each new byte to each until that returns an error.
func Generate(ctx context.Context, dev *parallel.Device, model *models.Predictor, prompt string, s Sampling,
	each func(byte) error,
) error {
	switch {
	case model.Encoding().Task != data.NextToken:
		return errors.New("the model was not trained on a text")
	case prompt == "":
		return configErrorf("--prompt is empty")
	}
	c, random := dev.Context(eager.WithCancel(ctx)), rand.New(rand.NewPCG(s.Seed, 0))
	text, window := []byte(prompt), model.Encoding().Shape[0]
	for range s.Length {
		text = text[max(len(text)-window, 0):]
		logits, err := nextLogits(c, model.Module(), text)
		if err != nil {
			return err
		}
		next := byte(draw(logits, s.Temperature, random))
		if err := each(next); err != nil {
			return err
		}
		text = append(text, next)
	}
	return nil
}

// nextLogits scores each byte that may follow a text.
func nextLogits(c *eager.Context, model nn.Module, text []byte) ([]float32, error) {
	tokens := make([]int32, len(text))
	for i, b := range text {
		tokens[i] = int32(b)
	}
	var logits []float32
	err := c.Scope(func() (err error) {
		all := model.Forward(nn.Evaluation(c), eager.FromSlice(tokens, 1, len(tokens)))
		logits, err = eager.ToSlice[float32](c.Slice(all, 1, len(tokens)-1, len(tokens)))
		return err
	})
	if err != nil {
		return nil, err
	}
	if slices.ContainsFunc(logits, func(v float32) bool { return v-v != 0 }) {
		return nil, errors.New("the model's output is not finite: train it again with a lower --lr")
	}
	return logits, nil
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
			left -= weight
			if left < 0 {
				return i
			}
		}
	}
	return slices.Index(logits, top)
}
