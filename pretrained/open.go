package pretrained

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/message"
	"github.com/pdev/pdev/pretrained/hub"
	"github.com/pdev/pdev/pretrained/tokenizer"
)

// Open returns the model in a folder, or the one that is named hf:OWNER/NAME[@REVISION]. If that is an adapter of
// PEFT, it returns the base model with the adapter.
func Open(ctx context.Context, name string, o Options) (*Model, error) {
	return openName(ctx, name, o, true)
}

// Describe is [Open] without the weights, which it neither fetches nor reads. The model has all but its layers.
func Describe(ctx context.Context, name string, o Options) (*Model, error) {
	return openName(ctx, name, o, false)
}

// OpenFS is [Open] for files anywhere, such as in an [embed.FS].
func OpenFS(ctx context.Context, files fs.FS, o Options) (*Model, error) {
	return open(ctx, localFolder(files, ""), o, true)
}

func openName(ctx context.Context, name string, o Options, withLayers bool) (*Model, error) {
	f, err := findFolder(ctx, name, o, false)
	if err != nil && strings.HasPrefix(name, hub.Prefix) { // the hub's errors have the name
		return nil, err
	}
	var m *Model
	if err == nil {
		m, err = open(ctx, f, o, withLayers)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", message.Printable(name), err)
	}
	return m, nil
}

func open(ctx context.Context, f folder, o Options, withLayers bool) (*Model, error) {
	err := o.check()
	f.err = &err
	var files openFiles
	defer files.close()

	base, adapter := f, readAdapter(f, &files, o)
	if adapter != nil {
		base, o.Weights = adapter.findBase(ctx, f, o), cmp.Or(o.Weights, adapter.baseWeights)
	}
	if o.Train && o.Weights.IsStored() && o.LoRA == 0 && adapter == nil {
		f.fail(fmt.Errorf("weights that are trained are float32, not %v; train adapters on them, with LoRA", o.Weights))
	}
	m := &Model{Layers: Layers{}, Name: f.name, Commit: f.commit, Notes: f.read(notesFile), parts: parts{
		base: base.folderName, files: map[string][]byte{}, whole: map[string]bool{}, transposed: map[string]bool{},
		spares: map[string]func() *eager.Tensor{}, stored: map[*eager.Variable]bool{},
	}}
	m.Weights = o.Weights
	m.readConfig(base, o)
	if err != nil {
		return nil, err
	}
	// An adapter's folder may have its own tokenizer, for instance. What it lacks is the base model's.
	having := func(file string) folder {
		if adapter != nil && f.read(file) != nil {
			return f
		}
		return base
	}
	if adapter != nil && adapter.labels.Has(paddingKey) {
		m.config.values[paddingKey] = adapter.labels.values[paddingKey]
	}
	m.chooseHead(o, adapter, having(modulesFile))
	if m.architecture.Images {
		m.readImages(having(imagesFile), o)
	} else {
		m.readSentence(having(modulesFile))
		m.readText(having("tokenizer_config.json"), having(generationFile), o)
	}
	// A first run makes no layers. It finds the sizes, and refuses bad settings before any weights are downloaded.
	dry := newLoader(ctx, m, o)
	dry.dry = true
	m.build(dry, having(modulesFile), &files)
	m.Layers, m.Head, m.network.States = Layers{}, nil, nil
	if withLayers && err == nil {
		l := newLoader(ctx, m, o)
		l.addAdapter(adapter)
		if !o.Random {
			for _, t := range files.weights(base, "") {
				l.add(l.base, t.Name, t)
			}
		}
		m.build(l, having(modulesFile), &files)
	}
	if err != nil {
		return nil, err
	}
	if m.NewHead && withLayers && !o.Train && !o.Random {
		m.drawnHead = m.headStart()
	}
	return m, nil
}

// readConfig reads config.json, and finds the architecture.
func (m *Model) readConfig(f folder, o Options) {
	c, text := f.config(configFile)
	if text == nil {
		f.fail(errors.New("it has no " + configFile + "; name a model as transformers' save_pretrained writes it"))
	}
	architectures := builtIn()
	maps.Copy(architectures, o.Architectures)
	m.config, m.Type = c, c.Text("model_type", "")
	m.architecture = architectures[m.Type]
	m.Causal = m.architecture.Causal
	if m.architecture.Build == nil {
		c.Fail("the architecture %s (its model_type) is unknown; choose a model that is one of %s",
			message.Quote(m.Type), strings.Join(slices.Sorted(maps.Keys(architectures)), ", "))
	}
	if _, registered := o.Architectures[m.Type]; registered {
		return
	}
	for class := range c.Object("auto_map").values {
		if strings.HasPrefix(class, "AutoModel") {
			c.Fail("auto_map says that the model needs its own code, which pdev never runs; choose another model")
		}
	}
	if c.Has("quantization_config") {
		c.Fail("quantization_config is for weights that pdev cannot read; choose the model that it was made from")
	}
	c.requireOff("pruned_heads", "is_encoder_decoder")
	c.Require("is_causal", fmt.Sprint(m.Causal))
}

// declaredDType returns the dtype that config.json gives the weights.
func (m *Model) declaredDType() eager.DType {
	switch m.config.shown(m.config.alias("torch_dtype", "dtype")) {
	case `"bfloat16"`:
		return eager.Bfloat16
	case `"float16"`:
		return eager.Float16
	}
	return eager.Float32
}

// readText reads the tokenizer, and a decoder's settings for generating.
func (m *Model) readText(f, generation folder, o Options) {
	if m.Task == LanguageModelling {
		_, m.Generation = generation.config(generationFile)
		if m.Generation == nil {
			m.Generation = toJSON(m.config.values)
		} else {
			m.files[generationFile] = m.Generation
		}
	}
	if *f.err != nil || o.Random && !slices.ContainsFunc([]string{"tokenizer.json", "vocab.txt", "vocab.json"}, f.has) {
		return
	}
	openTokenizer := tokenizer.Open
	if m.sentence.lowercase {
		openTokenizer = tokenizer.OpenLowercase
	}
	t, err := openTokenizer(withConfig{f.FS, toJSON(m.config.values)})
	if err != nil {
		f.fail(err)
		return
	}
	m.Tokenizer, m.MaxLength = t, cmp.Or(m.MaxLength, t.MaxLength())
	for _, name := range t.Files() {
		m.files[name] = f.read(name)
	}
	// Without this id, transformers refuses to classify more than one text at a time.
	if id, ok := t.Special("pad_token"); ok && m.Causal && m.NewHead && !m.config.Has(paddingKey) {
		m.config.set(paddingKey, id)
	}
}

// build makes the layers.
func (m *Model) build(l *loader, modules folder, files *openFiles) {
	if *m.config.err != nil {
		return
	}
	n := m.architecture.Build(m.config, Source{loader: l})
	m.network, m.Head, m.Cache = n, n.Head, n.Cache
	m.Width, m.VectorWidth, m.Vocabulary, m.Positions = n.Width, n.Width, n.Vocabulary, n.Positions
	m.MaxLength = min(cmp.Or(m.MaxLength, n.Positions), n.Positions)
	m.filesLength = m.MaxLength
	if m.Images != nil && n.ImageSize != [2]int{} && n.ImageSize != [2]int{m.Images.Height, m.Images.Width} {
		l.fail("%s makes images of %d×%d, and the model takes %d×%d; correct its size",
			imagesFile, m.Images.Height, m.Images.Width, n.ImageSize[0], n.ImageSize[1])
	}
	m.buildSentence(l, modules, files)
	if !l.ok() {
		return
	}
	needsPool := m.Task.HasLabels() || m.architecture.Images
	if n.States == nil || m.Task != Embedding && n.Head == nil || needsPool && n.Pool == nil {
		l.fail("the architecture %s has no head for %v", m.Type, m.Task)
	}
	l.checkUnused()
	if l.options.LoRA > 0 && !m.HasAdapters() {
		l.fail("a %s has no linear layers for LoRA but its head; train it in full", m.Type)
	}
	l.base, l.changed, l.adapter, l.scratch = nil, nil, nil, nil // an architecture's closures may keep its source
}
