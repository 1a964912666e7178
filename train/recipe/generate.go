package recipe

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"unicode/utf8"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/format/onnxfile"
	"github.com/pdev/pdev/internal/generate"
	"github.com/pdev/pdev/parallel"
	"github.com/pdev/pdev/pretrained"
	"github.com/pdev/pdev/pretrained/tokenizer"
	"github.com/pdev/pdev/train/data"
	"github.com/pdev/pdev/train/models"
	"github.com/pdev/pdev/train/nn"
)

// GenerateConfig has a field for each flag of pdev generate. Those that are nil are the model's own.
type GenerateConfig struct {
	Prompt string
	// Chat makes the prompt a user's message, which follows System if that is set.
	Chat   bool
	System string
	// Length is how many tokens to add. Those of a gpt are bytes.
	Length                                     *int
	TopK                                       *int
	Temperature, TopP, MinP, RepetitionPenalty *float64
	Stop                                       []string
	Seed                                       uint64
	// Opening has the weights' dtype, and says how a pretrained model is fetched.
	Opening pretrained.Options
}

const usualLength = 256

// Generate continues a text with a pretrained decoder or a gpt's file, and gives each piece of what it adds to each
// until that returns an error. It returns the generation that has ended.
func Generate(ctx context.Context, dev *parallel.Device, model string, c GenerateConfig, each func(string) error,
) (*pretrained.Generation, error) {
	if err := c.check(); err != nil {
		return nil, err
	}
	start := c.startGPT
	if pretrained.IsModel(model) {
		start = c.startPretrained
	}
	g, err := start(ctx, dev, model)
	if err != nil || c.Length != nil && *c.Length == 0 {
		return g, err
	}
	for piece, err := range g.Text() {
		if err == nil {
			err = each(piece)
		}
		if errors.Is(err, generate.ErrNotFinite) {
			return nil, fmt.Errorf("%w: train it again with a lower --lr", err)
		} else if err != nil {
			return nil, err
		}
	}
	return g, nil
}

func (c GenerateConfig) check() error {
	switch {
	case c.Prompt == "":
		return configErrorf("--prompt is empty")
	case c.System != "" && !c.Chat:
		return configErrorf("--system needs --chat")
	case c.TopP != nil && *c.TopP == 0:
		return configErrorf("--top-p must be above 0; 1 keeps all tokens")
	case c.RepetitionPenalty != nil && *c.RepetitionPenalty == 0:
		return configErrorf("--repetition-penalty must be above 0; 1 is no penalty")
	}
	if err := c.over(pretrained.Sampling{}, 0).Check(); err != nil {
		return configError{err}
	}
	return nil
}

// over returns a model's own settings with those that were given. The length is for where neither has one.
func (c GenerateConfig) over(s pretrained.Sampling, length int) pretrained.Sampling {
	if s.Temperature == 0 && (c.TopK != nil || c.TopP != nil || c.MinP != nil) { // which would otherwise do nothing
		s.Temperature = 1
	}
	s.MaxTokens = *cmp.Or(c.Length, new(cmp.Or(s.MaxTokens, length)))
	s.Temperature, s.TopK = *cmp.Or(c.Temperature, &s.Temperature), *cmp.Or(c.TopK, &s.TopK)
	s.TopP, s.MinP = *cmp.Or(c.TopP, &s.TopP), *cmp.Or(c.MinP, &s.MinP)
	s.RepetitionPenalty = *cmp.Or(c.RepetitionPenalty, &s.RepetitionPenalty)
	s.Stop, s.Seed = append(s.Stop, c.Stop...), c.Seed
	return s
}

func (c GenerateConfig) startPretrained(ctx context.Context, dev *parallel.Device, name string,
) (*pretrained.Generation, error) {
	c.Opening.Context = dev.Context()
	model, err := pretrained.Open(ctx, name, c.Opening)
	if err != nil {
		return nil, err
	}
	if model.Task != pretrained.LanguageModelling {
		return nil, fmt.Errorf("the model in %s does not continue texts; use pdev predict or pdev embed", name)
	}
	g, err := pretrained.NewGenerator(model, pretrained.ServeOptions{Device: dev}) // and so has nothing to close
	if err != nil {
		return nil, err
	}
	how := c.over(g.Sampling(), usualLength)
	if g.MaxLength() > 0 {
		how = c.over(g.Sampling(), 0)
	}
	if !c.Chat {
		return g.Generate(ctx, c.Prompt, how), nil
	}
	messages := []tokenizer.Message{{Role: "system", Content: c.System}, {Role: "user", Content: c.Prompt}}
	if c.System == "" {
		messages = messages[1:]
	}
	return g.Chat(ctx, messages, how), nil
}

// cachedGPT is the gpt of package models. One that was exported to ONNX has only its Forward.
type cachedGPT interface {
	NewCache() (*eager.KVCache, error)
	NextLogits(p *nn.Pass, tokens *eager.Tensor, s nn.Sequences) *eager.Tensor
}

func (c GenerateConfig) startGPT(ctx context.Context, dev *parallel.Device, path string,
) (*pretrained.Generation, error) {
	model, err := OpenModel(path)
	switch {
	case errors.Is(err, models.ErrNoDescription) && onnxfile.IsPath(path):
		return nil, fmt.Errorf("pdev did not write %s, so it does not say how a text becomes its tokens; "+
			"give token ids to pdev run", path)
	case err != nil:
		return nil, err
	case model.Encoding().Task != data.NextToken:
		return nil, fmt.Errorf("the model in %s is %s, and only gpt generates text; use pdev predict",
			path, model.Description().Kind)
	case c.Chat:
		return nil, configErrorf("--chat needs a pretrained model, and a gpt has no chat template")
	case c.Opening.Weights != 0:
		return nil, configErrorf("--weights is for pretrained models")
	}
	module := model.Module()
	m := generate.Model{Vocabulary: model.Encoding().Outputs, Context: model.Encoding().Shape[0], Slides: true}
	m.Next = func(p *nn.Pass, tokens *eager.Tensor, s nn.Sequences) *eager.Tensor {
		return s.Last(p, module.Forward(p, tokens))
	}
	if cached, ok := module.(cachedGPT); ok {
		m.Next, m.NewCache = cached.NextLogits, cached.NewCache
	}
	engine, err := generate.New(dev, m, generate.Limits{})
	if err != nil {
		return nil, err
	}
	how := c.over(pretrained.Sampling{Temperature: 0.8}, usualLength)
	r := generate.Request{Sampling: how, Decoder: new(byteDecoder)}
	for _, b := range []byte(c.Prompt) {
		r.Prompt = append(r.Prompt, int32(b))
	}
	return engine.Start(ctx, r), nil
}

// byteDecoder is for tokens that are bytes. It holds back the start of a character, and passes on bytes that make none.
type byteDecoder struct{ held []byte }

func (d *byteDecoder) Append(text []byte, ids ...int32) ([]byte, error) {
	for _, id := range ids {
		d.held = append(d.held, byte(id))
		for utf8.FullRune(d.held) {
			_, size := utf8.DecodeRune(d.held)
			text, d.held = append(text, d.held[:size]...), d.held[size:]
		}
	}
	return text, nil
}

func (d *byteDecoder) Finish(text []byte) ([]byte, error) { return append(text, d.held...), nil }
