package recipe

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/data/trail"
	"github.com/pdev/pdev/internal/message"
	"github.com/pdev/pdev/pretrained"
	"github.com/pdev/pdev/train"
	"github.com/pdev/pdev/train/checkpoint"
	"github.com/pdev/pdev/train/data"
	"github.com/pdev/pdev/train/models"
	"github.com/pdev/pdev/train/nn"
)

// isPretrained reports a --model that is for package pretrained, which says what a folder lacks.
func isPretrained(name string) bool {
	info, err := os.Stat(name)
	return !slices.Contains(models.Kinds(), name) && (pretrained.IsModel(name) || err == nil && info.IsDir())
}

// tuning is the recipe of a published model.
type tuning struct {
	ctx   context.Context // of New
	usual bool            // the run has the default recipe, since it names no optimizer
	published
}

// published is a published model with rows for it.
type published struct {
	origin   origin
	options  pretrained.Options
	model    *pretrained.Model // it has no layers until load
	examples *exampleStore
	sets     labelSets
	length   int // --length
	loaded   bool
}

// origin is what a checkpoint records to make its model again.
type origin struct {
	Name    string          `json:"pretrained"` // with the commit, for a model of the hub
	Task    pretrained.Task `json:"task"`
	Labels  []string        `json:"labels,omitempty"`
	LoRA    int             `json:"lora,omitempty"`
	Weights eager.DType     `json:"weights,omitempty"`
	Notes   notes           `json:"notes"`
	// The head's outputs are in this scale, until it is saved.
	Mean  float64 `json:"mean,omitempty"`
	Scale float64 `json:"scale,omitempty"`
}

// notes is what a tuned model's folder keeps of the data, so that eval and predict need no flags.
type notes struct {
	Version int           `json:"version"`
	Text    []string      `json:"text,omitempty"`
	Label   string        `json:"label,omitempty"`
	Numeric bool          `json:"numeric_classes,omitempty"`
	Length  int           `json:"length,omitempty"` // as --length gave it
	Holdout *data.Holdout `json:"holdout,omitempty"`
	// Trained knows the rows of each run, and so a changed copy of its data.
	Trained   trail.Trail     `json:"filters,omitempty"`
	Validated *data.Validated `json:"validated,omitempty"`
}

const notesVersion = 1

func (t *tuning) Files() []File { return []File{{"--model", t.origin.Name}} }

func (t *tuning) Open(r *Run, source Source) (err error) {
	var earlier origin
	_ = json.Unmarshal(r.start.Earlier.Description, &earlier) // the trainer refuses the checkpoint of another model
	if strings.HasPrefix(earlier.Name, r.Model+"@") {
		t.origin.Name = earlier.Name // the hub may have a newer commit by now
	}
	t.origin.LoRA, t.origin.Weights, t.length = r.LoRA, r.Weights, r.Length
	t.options = pretrained.Options{Train: true, Seed: r.Seed, Progress: r.Progress, Recompute: r.Recompute}
	if r.sharding() == train.ShardWeights {
		t.options.Divide = r.Cluster
	}
	if err := t.describe(t.ctx); err != nil {
		return err
	}
	if base := t.model.BaseName(); base != t.model.Name && r.first() {
		if err := checkOutFolder(r.Out, []File{{"the adapter's base model", base}}); err != nil {
			return err
		}
	}
	r.Rows, err = t.read(t.ctx, source)
	if err != nil {
		return err
	}
	m := t.model
	switch adapters := m.HasAdapters(); {
	case r.Merge && !adapters:
		return configErrorf("--merge needs adapters: add --lora 8")
	case r.Merge && m.Weights.IsStored():
		return configErrorf("the adapter was tuned on weights in %v, and --merge needs them as they were published: "+
			"add --weights float32, which changes its results a little", m.Weights)
	case r.Weights.IsStored() && !adapters:
		return configErrorf("--weights is for the weights that are not trained: add --lora 8")
	case m.Task == pretrained.Embedding && r.Accumulate > 1:
		return configErrorf("--accumulate would hide the other pieces' rows, which a pair is compared with: " +
			"leave it out, and lower --batch if memory is short")
	case m.Task == pretrained.Embedding && r.Batch == 1:
		return configErrorf("a pair is compared with the others of its batch: raise --batch")
	case m.NewHead:
		r.Logger.Info("the model has no head for these labels, so it gets a new one")
	}
	if r.Out != "" && r.first() && !r.Merge {
		if err := m.CheckSave(r.Out); err != nil {
			return fmt.Errorf("--out: %w", err)
		}
	}
	r.Kind = m.Type
	return nil
}

// describe reads the model's settings, and what it has noted of its data.
func (p *published) describe(ctx context.Context) (err error) {
	p.model, err = pretrained.Describe(ctx, p.origin.Name, p.options)
	if err != nil {
		return err
	}
	p.origin.Name = p.model.Name
	n := &p.origin.Notes
	switch m := p.model; {
	case p.length > 0 && m.Images != nil:
		return configErrorf("--length counts tokens, and the model takes images: leave it out")
	case p.length > m.Positions && m.Positions > 0:
		return configErrorf("--length %d: the model takes at most %d tokens", p.length, m.Positions)
	case m.Notes == nil || n.Version > 0:
	case json.Unmarshal(m.Notes, n) != nil || n.Version != notesVersion || n.Length < 0:
		return fmt.Errorf("the pdev.json of %s is damaged, or of a newer pdev; remove it, and name the columns",
			message.Quote(p.origin.Name))
	}
	p.length = cmp.Or(p.length, n.Length)
	n.Length = p.length
	return nil
}

// load gives the model its layers, with a head for the task and the labels.
func (p *published) load(ctx context.Context, task pretrained.Task, labels []string) (err error) {
	if p.options.Train {
		p.origin.Task, p.origin.Labels = task, labels
	}
	if p.loaded { // from a checkpoint
		return nil
	}
	o := p.options
	o.Task, o.Labels, o.LoRA, o.Weights = task, labels, p.origin.LoRA, p.origin.Weights
	p.model, err = pretrained.Open(ctx, p.origin.Name, o)
	p.loaded = true
	if err == nil && task != pretrained.LanguageModelling { // whose windows are no limit to what it can read
		p.model.MaxLength = cmp.Or(p.length, p.model.MaxLength)
	}
	if err == nil && p.model.NewHead && !o.Train {
		err = fmt.Errorf("the model has no head for %v of %s; check --label and --task, or tune it with pdev train",
			task, message.QuoteList(labels))
	}
	advice := "give --weights int8 or int4, in training with --lora"
	if o.Train && o.LoRA == 0 && o.Divide == nil {
		advice += ", or " + shardAdvice
	}
	return adviseOnMemory(err, advice)
}

// read returns the rows of a source, in the form that the model takes, and loads the model for them.
func (p *published) read(ctx context.Context, s Source) (b *data.Bundle, err error) {
	switch m := p.model; {
	case m.Images != nil && s.Task == MultiLabel:
		return nil, configErrorf(multiLabelNeedsText)
	case m.Images != nil:
		return p.readImages(ctx, s)
	case s.ImageSize > 0 || s.Crop > 0 || s.Normalize != "":
		return nil, configErrorf("the model takes text: leave out --image-size, --crop and --normalize")
	case m.Task == pretrained.LanguageModelling && s.Label == "" && s.Task == "" && len(s.Text) < 2:
		b, err = p.readCorpus(ctx, s)
	case m.Task == pretrained.LanguageModelling && s.Label == "" && s.Task == "" &&
		strings.EqualFold(strings.Join(s.Text, ","), "prompt,completion"):
		return nil, configErrorf("a pair of texts would make the decoder an embedder: " +
			"to learn completions, give the rows as JSON Lines and leave out --text")
	default:
		b, err = p.readTable(ctx, s)
	}
	if err != nil {
		return nil, Advise(err)
	}
	s.report(b)
	return b, nil
}

func (t *tuning) Build(r *Run) (err error) {
	all, err := nn.Parameters(t.model)
	if err != nil {
		return err
	}
	trained, counted := 0, map[*eager.Variable]bool{}
	for _, p := range all {
		if size := (eager.Spec{Shape: p.Shape()}).Size(); !counted[p.Variable] {
			counted[p.Variable], r.Parameters = true, r.Parameters+size
			if !p.Frozen {
				trained += size
			}
		}
	}
	r.Network, r.omitFrozen = t.model, t.model.HasAdapters()
	if r.omitFrozen {
		r.Logger.Info(fmt.Sprintf("training %s in adapters", plural(trained, "parameter")))
	}
	if err := r.checkMemory(float64(trained)); err != nil {
		return err
	}
	if err := t.centreHead(r); err != nil {
		return err
	}
	t.finishDefaults(r)
	r.About.Description, err = json.Marshal(t.origin)
	return err
}

func (*tuning) Load(*Run, *checkpoint.File) error {
	return errors.New("a published model has its weights; to go on from a tuned one, give its folder as --model")
}

func (t *tuning) Save(r *Run, path string) (err error) {
	t.model.Notes, err = json.Marshal(t.origin.Notes)
	if err == nil && r.Merge {
		err = t.model.Merge()
	}
	if err != nil {
		return err
	}
	undo, err := t.unscaleHead()
	if err != nil {
		return err
	}
	return errors.Join(t.model.Save(path), undo())
}

// unscaleHead makes a head that was trained on standardised amounts give the data's own, as other programs expect.
func (p *published) unscaleHead() (undo func() error, err error) {
	if p.origin.Scale == 0 {
		return func() error { return nil }, nil
	}
	c, before := eager.NewContext(), map[*eager.Variable]*eager.Tensor{}
	for part, shift := range map[*nn.Parameter]float64{p.model.Head.Weight: 0, p.model.Head.Bias: p.origin.Mean} {
		if part != nil {
			before[part.Variable] = c.Scale(c.Read(part.Variable), 1)
			scaled := c.AddScalar(c.Scale(before[part.Variable], p.origin.Scale), shift)
			err = cmp.Or(err, c.Assign(part.Variable, scaled))
		}
	}
	return func() (err error) {
		for v, value := range before {
			err = cmp.Or(err, c.Assign(v, value))
		}
		return err
	}, err
}

// checkOutFolder reports a folder that cannot be replaced, or whose replacing would take other files with it.
func checkOutFolder(folder string, others []File) error {
	if folder == "" {
		return nil
	}
	for _, other := range others {
		path, err := filepath.Abs(followLinks(other.Path))
		for ; err == nil && other.Path != "" && path != filepath.Dir(path); path = filepath.Dir(path) {
			if sameFile(path, filepath.Clean(folder)) {
				return configErrorf("--out %s is replaced whole, and %s with it: choose another folder",
					folder, other.Flag)
			}
		}
	}
	if err := pretrained.CheckSave(folder); err != nil {
		return fmt.Errorf("--out: %w", err)
	}
	return nil
}
