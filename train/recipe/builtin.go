package recipe

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/pdev/pdev/train/checkpoint"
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
	source.Tokens = b.model.Kind == models.GPT
	// Another program's weights, and a model of images, need one input for each number.
	source.Features = !r.start.Earlier.PlainColumns && r.start.Init == nil &&
		slices.Contains([]string{"", models.MLP, models.Tabular}, b.model.Kind)
	r.Rows, err = source.Open()
	if err != nil {
		return source.blameEncoding(err)
	}
	b.model.Kind = cmp.Or(b.model.Kind, defaultKind(r))
	r.Kind = b.model.Kind
	if r.Kind == models.Tabular {
		r.tuneTabular()
	}
	return nil
}

// inheritEncoding takes the encoding of Init. Its weights mean something only with its table's
// columns and scales, or its images' size, and its classes.
func (r *Run) inheritEncoding(source *Source) {
	if r.start.Init == nil {
		return
	}
	e := r.start.Init.Encoding
	if e == nil || e.Images == nil && e.Table == nil {
		return
	}
	source.Encoding = e
	if e.Table != nil && r.listedColumns() > 0 {
		r.Logger.Warn("the model of --init settles the columns, so the flags that list columns change nothing")
	}
}

// defaultKind is the mlp for settings that were chosen for one.
func defaultKind(r *Run) string {
	e := r.Rows.Encoding
	switch {
	case e.Images != nil && r.Hidden == nil:
		return models.ResNet
	case e.Table == nil:
		return models.MLP
	case r.start.Earlier.Kind == models.Tabular:
		return models.Tabular
	case hasPlainColumns(e) || r.Hidden != nil || r.Optimizer != "":
		return models.MLP
	}
	return models.Tabular
}

// Build makes the model, unless it is too large to train.
func (b *builtIn) Build(r *Run) error {
	if err := b.describeImageModel(r); err != nil {
		return err
	}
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

func (*builtIn) Load(r *Run, weights *checkpoint.File) error {
	if err := weights.LoadModel(r.Network); err != nil {
		return fmt.Errorf("%w; check --model, --hidden and --data", err)
	}
	return nil
}

func (*builtIn) Save(r *Run, path string) error {
	if hasONNXName(path) {
		return saveONNX(r, path)
	}
	return checkpoint.SaveModel(checkpoint.Path(path), r.Network, r.About)
}
