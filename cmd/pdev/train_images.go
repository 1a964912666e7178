package main

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/pdev/pdev/internal/format/picture"
	"github.com/pdev/pdev/train/checkpoint"
	"github.com/pdev/pdev/train/data"
	"github.com/pdev/pdev/train/models"
)

// imageOptions holds the flags that only images and their models have.
type imageOptions struct {
	augment  bool
	channels []int
	blocks   int
	flatten  string
}

const flattenNHWC = "nhwc"

func (o *trainOptions) addImageFlags(cmd *cobra.Command) {
	countFlag(cmd, &o.data.ImageSize, "image-size", 1, 4096, "resize a folder's images to N by N (default: their one size up to 128, or else 64)")
	cmd.Flags().BoolVar(&o.images.augment, "augment", false, "shift and mirror the training images at random")
	cmd.Flags().Var(&checkedFlag{"N,N", "", func(text string) (err error) {
		if o.images.channels, err = parseWidths(text); err != nil {
			return errors.New("give positive widths such as 32,64")
		}
		return nil
	}}, "channels", "widths of a cnn's convolutions or a resnet's stages (default: 32,64; for resnet by the images' size)")
	completeWith(cmd, "channels")
	countFlag(cmd, &o.images.blocks, "blocks", 1, 1000, "residual blocks in each stage of a resnet (default 1)")
	choiceFlag(cmd, &o.images.flatten, "flatten", "a cnn's order of features; nchw exchanges weights with PyTorch (default nhwc)", flattenNHWC, models.FlattenNCHW)
}

// checkImageFlags refuses flags that a kind of model would ignore. The kind is "" until it is settled.
func (o *trainOptions) checkImageFlags() error {
	isNot := func(kind string) bool { return o.model.Kind != "" && o.model.Kind != kind }
	switch {
	case o.data.ImageSize > 0 && o.dataPath == "":
		return errors.New("--image-size needs a folder of images: give --data")
	case o.images.augment && o.model.Kind == models.GPT:
		return errors.New("--augment is for images, not for --model gpt")
	case o.images.channels != nil && isNot(models.CNN) && isNot(models.ResNet):
		return errors.New("--channels needs --model cnn or resnet")
	case o.images.blocks > 0 && isNot(models.ResNet):
		return errors.New("--blocks needs --model resnet")
	case o.images.flatten != "" && isNot(models.CNN):
		return errors.New("--flatten needs --model cnn")
	case o.model.Kind == models.ResNet && o.given("hidden"):
		return errors.New("--model resnet has no hidden layers: size it with --channels and --blocks")
	}
	return nil
}

// describeImageModel adds the flags to the model's description. Init is nil without --init.
func (t *training) describeImageModel(init *checkpoint.About) error {
	if err := t.checkImageFlags(); err != nil {
		return err
	}
	if t.images.channels != nil {
		t.model.Channels = t.images.channels
	}
	t.model.Blocks = cmp.Or(t.images.blocks, t.model.Blocks)
	if t.model.Kind != models.CNN {
		return nil
	}
	// The wrong order gives weights of the right shapes, so nothing else would notice it.
	foreign, order := init != nil && init.Description == nil, cmp.Or(t.model.Flatten, flattenNHWC)
	switch {
	case foreign && t.images.flatten == "":
		t.log.Warn("pdev did not write the file of --init: the weights of an ordinary PyTorch CNN need --flatten nchw, " +
			"and score no better than chance without it; if they are in pdev's order, say --flatten nhwc")
	case init != nil && !foreign && cmp.Or(t.images.flatten, order) != order:
		return fmt.Errorf("the model of --init flattens as %s, and its weights mean nothing in another order: leave out --flatten", order)
	case t.images.flatten == models.FlattenNCHW:
		t.model.Flatten = models.FlattenNCHW
	}
	return nil
}

// augmentImages comes after rows are held out.
func (t *training) augmentImages() (err error) {
	if !t.images.augment {
		return nil
	}
	image, ok := picture.LayoutOf(t.bundle.Encoding.Shape)
	side := min(image.Height, image.Width)
	if !ok || side < 2 || t.bundle.Encoding.Table != nil {
		return errors.New("--augment needs images: a folder of them, or arrays of shape [N, height, width] or [N, height, width, channels]")
	}
	// Larger shifts pay only in runs of many more epochs than a CPU has time for.
	t.bundle.Train, err = data.Augment(t.bundle.Train, data.RandomCrop(max(side/12, 1)), data.RandomFlip())
	return err
}
