package recipe

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/pdev/pdev/train/checkpoint"
	"github.com/pdev/pdev/train/data"
	"github.com/pdev/pdev/train/models"
)

// builtIn is the recipe of the models that package models builds.
type builtIn struct{ model models.Description }

func (*builtIn) Files() []File { return nil }

func (b *builtIn) Open(r *Run, source Source) (err error) {
	b.model = models.Description{Kind: r.Model, Hidden: r.Hidden}
	if init := r.start.Init; init != nil {
		was, err := models.Parse(init.Description)
		if err == nil && cmp.Or(r.Model, was.Kind) == was.Kind {
			b.model = was
		}
		if r.Hidden != nil {
			b.model.Hidden = r.Hidden
		}
	}
	r.inheritEncoding(&source)
	if b.model.Kind == models.GPT {
		if source.Task != "" && source.Task != data.NextToken {
			return configErrorf("a language model predicts tokens, and cannot do %s", source.Task)
		}
		source.Task = data.NextToken
	}
	// Another program's weights, and a model of images, need one input for each number.
	source.Features = r.start.Init == nil && slices.Contains([]string{"", models.MLP, models.Tabular}, b.model.Kind)
	r.Rows, err = source.openRetargeted()
	if err != nil {
		return err
	}
	b.model.Kind = cmp.Or(b.model.Kind, defaultKind(r, source.Features))
	r.Kind = b.model.Kind
	if r.Kind == models.Tabular {
		r.tuneTabular()
	}
	return nil
}

// defaultKind is the mlp for settings that were chosen for one.
func defaultKind(r *Run, features bool) string {
	e, earlier := r.Rows.Encoding, r.start.Earlier.model().Kind
	switch {
	case e.Images != nil && r.Hidden == nil:
		return models.ResNet
	case e.Table == nil:
		return models.MLP
	case earlier == models.Tabular || earlier == models.MLP:
		return earlier
	case !features || r.Hidden != nil || r.Optimizer != "":
		return models.MLP
	}
	return models.Tabular
}

// Build makes the model, unless it is too large to train.
func (b *builtIn) Build(r *Run) error {
	b.describeImageModel(r)
	b.model = b.model.For(r.Rows.Encoding)
	weights, err := b.model.Weights()
	if err != nil {
		return fmt.Errorf("%w (--model, --hidden)", err)
	}
	if err := r.checkMemory(weights); err != nil {
		return err
	}
	r.Parameters = int(weights)
	r.About = checkpoint.About{Description: b.model.JSON(), Encoding: r.Rows.Encoding}
	r.Network, err = models.Build(b.model, r.Seed)
	return adviseOnMemory(err, r.smallerModel())
}

// Load gives the model a new last layer unless that of the weights is for the data's targets.
func (b *builtIn) Load(r *Run, weights *checkpoint.File) (err error) {
	if b.model.Kind == models.CNN && r.Flatten == models.FlattenNHWC && weights.Description == nil {
		was := b.model
		was.Flatten = models.FlattenNHWC
		weights.Description = was.JSON()
		weights, _, err = models.Migrate(weights)
		if err != nil {
			return err
		}
	}
	newTarget := weights.Encoding != nil && !sameTarget(weights.Encoding, r.Rows.Encoding)
	if !newTarget {
		err = weights.LoadModel(r.Network)
		if err == nil {
			return nil
		}
	}
	outputs, errBody := models.LoadBody(r.Network, weights)
	if errBody != nil || !newTarget && outputs == b.model.Outputs {
		return fmt.Errorf("%w; check --model, --hidden and --data", cmp.Or(err, errBody))
	}
	// Such a file does not say how its pixels were scaled, and most are ImageNet's.
	const imageNetClasses = 1000
	if weights.Encoding == nil && outputs == imageNetClasses && r.Rows.Encoding.Scaled && r.Normalize == "" {
		return errors.New("these weights do not say how they take pixels: give --normalize imagenet, none or MEAN/STD")
	}
	r.Logger.Info(fmt.Sprintf("the last layer of --init is for other targets (%s), so the model gets a new one (%s)",
		plural(outputs, "output"), plural(b.model.Outputs, "output")))
	return nil
}

func (*builtIn) Save(r *Run, path string) error {
	if hasONNXName(path) {
		return saveONNX(r, path)
	}
	return checkpoint.SaveModel(checkpoint.Path(path), r.Network, r.About)
}
