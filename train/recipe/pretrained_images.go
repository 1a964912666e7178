package recipe

import (
	"context"

	"github.com/pdev/pdev/pretrained"
	"github.com/pdev/pdev/train/data"
)

// readImages reads a folder of classes, or images to predict, with the model's own size and scale.
func (p *published) readImages(ctx context.Context, s Source) (*data.Bundle, error) {
	if s.ImageSize > 0 || s.Crop > 0 || s.Normalize != "" {
		return nil, configErrorf("the model prepares its own images: leave out --image-size, --crop and --normalize")
	}
	var classes []string
	if s.Purpose != data.Predicting {
		var err error
		classes, err = data.ImageClasses(s.Paths)
		if err != nil {
			return nil, Advise(err)
		}
	}
	if err := p.load(ctx, pretrained.Classification, classes); err != nil {
		return nil, err
	}
	m := p.model
	s.Encoding = &data.Encoding{
		Version: data.EncodingVersion, Task: data.Classification, Outputs: len(m.Labels), Classes: m.Labels,
		Shape: []int{m.Images.Height, m.Images.Width, 3}, Scaled: true, Images: &data.ImageEncoding{Fit: m.Images.Fit},
		Normalization: &data.Normalization{Mean: m.Images.Mean[:], Std: m.Images.Std[:]},
		Holdout:       p.origin.Notes.Holdout,
	}
	b, err := s.Open()
	if err != nil {
		return nil, err
	}
	p.origin.Notes = notes{Version: notesVersion, Holdout: b.Encoding.Holdout, Validated: p.origin.Notes.Validated}
	return b, nil
}
