package recipe

import (
	"cmp"
	"errors"

	"github.com/pdev/pdev/internal/format/picture"
	"github.com/pdev/pdev/train/data"
	"github.com/pdev/pdev/train/models"
)

// checkImageSettings refuses settings that a kind of model would ignore. The kind is "" until it is settled.
func (c *Config) checkImageSettings(kind string) error {
	isNot := func(other string) bool { return kind != "" && kind != other }
	switch {
	case c.ImageSize > 0 && len(c.Data) == 0:
		return errors.New("--image-size needs a folder of images: give --data")
	case c.Augment && kind == models.GPT:
		return errors.New("--augment is for images, not for --model gpt")
	case c.Channels != nil && isNot(models.CNN) && isNot(models.ResNet):
		return errors.New("--channels needs --model cnn or resnet")
	case c.Blocks > 0 && isNot(models.ResNet):
		return errors.New("--blocks needs --model resnet")
	case c.Flatten != "" && isNot(models.CNN):
		return errors.New("--flatten needs --model cnn")
	case kind == models.ResNet && c.Hidden != nil:
		return errors.New("--model resnet has no hidden layers: size it with --channels and --blocks")
	}
	return nil
}

// describeImageModel adds the settings to the model's description.
func (b *builtIn) describeImageModel(r *Run) {
	if r.Channels != nil {
		b.model.Channels = r.Channels
	}
	b.model.Blocks = cmp.Or(r.Blocks, b.model.Blocks)
	if b.model.Kind == models.CNN {
		b.model.Flatten = cmp.Or(r.start.Earlier.model().Flatten, b.model.Flatten)
	}
}

// augmentImages comes after rows are held out.
func (r *Run) augmentImages() (err error) {
	if !r.Augment {
		return nil
	}
	image, ok := picture.LayoutOf(r.Rows.Encoding.Shape)
	side := min(image.Height, image.Width)
	if !ok || side < 2 || r.Rows.Encoding.Table != nil {
		return errors.New("--augment needs images: a folder of them, " +
			"or arrays of shape [N, height, width] or [N, height, width, channels]")
	}
	// Larger shifts pay only in runs of many more epochs than a CPU has time for.
	r.Rows.Train, err = data.Augment(r.Rows.Train, data.RandomCrop(max(side/12, 1)), data.RandomFlip())
	return err
}
