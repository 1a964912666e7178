package pretrained

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/message"
	"github.com/pdev/pdev/pretrained/hub"
	"github.com/pdev/pdev/train/nn"
)

// The files of sentence-transformers.
const (
	modulesFile     = "modules.json"
	transformerFile = "sentence_bert_config.json"
	promptsFile     = "config_sentence_transformers.json"
)

// sentenceModules is what sentence-transformers does with the hidden states.
type sentenceModules struct {
	poolings    []string // whose results lie side by side
	skipsPrompt bool
	lowercase   bool
	truncated   int // the width that the vectors are cut to, or 0
	after       []module
	steps       nn.Sequential // those modules, once they are built
}

// A module is an entry of modules.json.
type module struct {
	Index int    `json:"idx"`
	Name  string `json:"name"`
	Path  string `json:"path"`
	Type  string `json:"type"`

	config *Config
}

// kind returns the class of one of sentence-transformers' own modules, which have moved between its packages.
func (m module) kind() string {
	if !strings.HasPrefix(m.Type, "sentence_transformers.") {
		return ""
	}
	return strings.TrimPrefix(path.Ext(m.Type), ".")
}

func readModules(f folder) (modules []module) {
	if text := f.read(modulesFile); text != nil && json.Unmarshal(text, &modules) != nil {
		f.fail(fmt.Errorf("%s is not a list of modules; get the file again", modulesFile))
	}
	return modules
}

func hasPooling(f folder) bool {
	return slices.ContainsFunc(readModules(f), func(m module) bool { return m.kind() == "Pooling" })
}

// keep returns the settings in a file, which is saved with the model.
func (m *Model) keep(f folder, name string) *Config {
	c, text := f.config(name)
	if text != nil {
		m.files[name] = text
	}
	return c
}

// readSentence reads the settings of sentence-transformers, unless they are for another head than the model has now.
func (m *Model) readSentence(f folder) {
	modules, pools := readModules(f), hasPooling(f)
	activation := m.config.Object("sentence_transformers").Text("activation_fn",
		m.config.Text("sbert_ce_default_activation_function", ""))
	switch {
	case m.Task == Embedding && !slices.ContainsFunc(modules, func(m module) bool { return m.kind() != "Transformer" }):
		if _, err := fs.Stat(f, modulesFile); errors.Is(err, hub.ErrNotCached) {
			f.fail(fmt.Errorf("the cache does not tell whether it has a %s, which decides its vectors; "+
				"open it once with the hub in reach", modulesFile))
		}
		m.defaultPooling()
	case len(modules) > 0 && (m.Task == Embedding || m.Task.HasLabels() && !pools && !m.NewHead):
		m.files[modulesFile] = f.read(modulesFile)
		m.readTransformer(m.keep(f, transformerFile))
		c := m.keep(f, promptsFile)
		m.Prompts = setting[map[string]string](c, "prompts", nil, "the text of each prompt", nil)
		m.DefaultPrompt, activation = c.Text("default_prompt_name", ""), c.Text("activation_fn", activation)
		m.sentence.truncated = c.Size("truncate_dim", 0)
		for i, module := range modules {
			m.readModule(f, i, module)
		}
	}
	switch name := path.Ext(activation); {
	case m.NewHead || activation == "":
		m.SigmoidScores = len(m.Labels) == 1
	case name == ".Sigmoid" || name == ".Identity":
		m.SigmoidScores = name == ".Sigmoid"
	case m.Task.HasLabels():
		m.config.Fail("the activation_fn %s is not implemented in pdev; choose another model",
			message.Quote(activation))
	}
}

// defaultPooling is what sentence-transformers gives a model that has no modules. They are saved, since the class
// that decides it is not.
func (m *Model) defaultPooling() {
	mode, key := "mean", "pooling_mode_mean_tokens"
	if classes := m.config.Texts("architectures"); len(classes) > 0 && strings.HasSuffix(classes[0], "ForCausalLM") {
		mode, key = "lasttoken", "pooling_mode_lasttoken"
	}
	m.sentence.poolings = []string{mode}
	m.files[modulesFile] = toJSON([]module{
		{Name: "0", Type: "sentence_transformers.models.Transformer"},
		{Index: 1, Name: "1", Path: "1_Pooling", Type: "sentence_transformers.models.Pooling"},
	})
	c, settings := m.config, map[string]any{"pooling_mode_mean_tokens": false}
	settings[key] = true
	settings["word_embedding_dimension"] = c.Size("hidden_size", c.Size("dim", c.Size("n_embd", 768)))
	m.files["1_Pooling/"+configFile] = toJSON(settings)
}

func (m *Model) readTransformer(c *Config) {
	c.Require("transformer_task", `"feature-extraction"`, `"sequence-classification"`)
	c.requireOff("processing_kwargs", "query_length", "document_length", "query_expansion",
		"model_args", "model_kwargs",
		"tokenizer_args", "processor_kwargs", "config_args", "config_kwargs", "tokenizer_name_or_path")
	modalities := c.Object("modality_config")
	modalities.requireOff("message")
	modalities.Object("text").Require("method_output_name", `"last_hidden_state"`, `"logits"`)
	m.MaxLength, m.sentence.lowercase = c.Size("max_seq_length", 0), c.Bool("do_lower_case", false)
}

func (m *Model) readModule(f folder, i int, module module) {
	kind := module.kind()
	switch {
	case i == 0 && kind == "Transformer" && module.Path == "":
		return
	case i == 1 && kind == "Pooling", i > 1 && (kind == "Dense" || kind == "Normalize"):
	default:
		f.fail(fmt.Errorf("%s: pdev does not implement module %d, a %s in %s; choose a model that has "+
			"a Transformer in the folder itself, Pooling, and then only Dense and Normalize",
			modulesFile, i, message.Quote(module.Type), message.Quote(module.Path)))
	}
	if kind != "Normalize" && !isModuleFolder(module.Path) {
		f.fail(fmt.Errorf("%s: the folder of module %d is %s; rename it to %d_%s",
			modulesFile, i, message.Quote(module.Path), i, kind))
	}
	c := parseConfig(modulesFile, []byte("{}"), f.err)
	if isModuleFolder(module.Path) {
		c = m.keep(f, module.Path+"/"+configFile)
	}
	c.Require("module_input_name", `"sentence_embedding"`)
	c.Require("module_output_name", `"sentence_embedding"`)
	if kind != "Normalize" && len(c.values) == 0 {
		c.Fail("the file is missing or empty; download the model again")
	}
	if kind == "Pooling" {
		m.sentence.poolings, m.sentence.skipsPrompt = readPoolings(c), !c.Bool("include_prompt", true)
		return
	}
	module.config = c
	m.sentence.after, m.Normalized = append(m.sentence.after, module), kind == "Normalize" && m.sentence.truncated == 0
}

func readPoolings(c *Config) []string {
	modes := c.Texts("pooling_mode")
	known := []string{"cls", "max", "mean", "mean_sqrt_len_tokens", "weightedmean", "lasttoken"}
	older := []string{
		"cls_token", "max_tokens", "mean_tokens", "mean_sqrt_len_tokens", "weightedmean_tokens", "lasttoken",
	}
	for i, key := range older {
		if !c.Has("pooling_mode") && c.Bool("pooling_mode_"+key, false) {
			modes = append(modes, known[i])
		}
	}
	unknown := func(mode string) bool { return !slices.Contains(known, mode) }
	if len(modes) > len(known) || slices.ContainsFunc(modes, unknown) {
		c.Refuse("pooling_mode")
	}
	if len(modes) == 0 {
		return []string{"mean"}
	}
	return modes
}

// buildSentence makes the modules that come after pooling.
func (m *Model) buildSentence(l *loader, f folder, files *openFiles) {
	s := &m.sentence
	if s.poolings == nil {
		return
	}
	if m.network.SkipsPadding && slices.Contains(s.poolings, "weightedmean") {
		l.fail("pdev does not implement the pooling weightedmean for a %s; choose another model", m.Type)
	}
	m.VectorWidth, s.steps = m.Width*len(s.poolings), nil
	for _, module := range s.after {
		if module.kind() == "Normalize" {
			s.steps = append(s.steps, nn.Func(unitLength))
			continue
		}
		if !l.options.Random && !l.dry {
			for _, t := range files.weights(f, module.Path) {
				l.add(l.base, module.Path+"."+t.Name, t)
			}
		}
		s.steps = append(s.steps, m.dense(module.config, Source{loader: l, head: true}.In(module.Path)))
	}
	m.VectorWidth = min(m.VectorWidth, cmp.Or(s.truncated, m.VectorWidth))
	s.truncated = min(s.truncated, m.VectorWidth)
}

func (m *Model) dense(c *Config, s Source) nn.Module {
	c.requireOff("use_residual")
	const key = "activation_function"
	class := c.Text(key, "torch.nn.Tanh")
	f := activation(map[string]string{
		".Identity": "linear", ".Tanh": "tanh", ".ReLU": "relu", ".GELU": "gelu", ".SiLU": "silu",
		".Sigmoid": "sigmoid",
	}[path.Ext(class)])
	if f == nil || !strings.HasPrefix(class, "torch.") {
		c.Refuse(key)
	}
	in := m.VectorWidth
	m.VectorWidth = c.Size("out_features", in)
	return nn.Sequential{s.Linear("linear", in, m.VectorWidth, c.Bool("bias", true)), f}
}

// unitLength leaves a vector of zeros as it is, with a finite gradient.
func unitLength(c *eager.Context, x *eager.Tensor) *eager.Tensor {
	squares := c.Reduce(c.Square(x), eager.ReduceSum, true, -1)
	return c.Div(x, c.Sqrt(c.Maximum(squares, eager.Scalar[float32](1e-24))))
}

func (s *sentenceModules) forward(p *nn.Pass, b Batch, states *eager.Tensor) *eager.Tensor {
	pooled := make([]*eager.Tensor, len(s.poolings))
	for i, mode := range s.poolings {
		pooled[i] = pool(p, b, states, mode)
	}
	x := pooled[0]
	if len(pooled) > 1 {
		x = p.Concat(-1, pooled...)
	}
	x = s.steps.Forward(p, x)
	if s.truncated > 0 {
		return p.Slice(x, -1, 0, s.truncated)
	}
	return x
}

func pool(p *nn.Pass, b Batch, x *eager.Tensor, mode string) *eager.Tensor {
	column := func(t *eager.Tensor) *eager.Tensor { return p.ExpandDims(p.Cast(t, eager.Float32), -1) }
	one := eager.Scalar[float32](1)
	switch mode {
	case "cls":
		return b.First(p, x)
	case "lasttoken":
		return b.Last(p, x)
	case "max":
		return b.Max(p, x)
	case "mean_sqrt_len_tokens":
		return p.Div(b.Sum(p, x), p.Sqrt(p.Maximum(column(b.Lengths(p)), one)))
	case "weightedmean":
		weights := p.Add(column(b.Positions), one)
		return p.Div(b.Sum(p, p.Mul(x, weights)), p.Maximum(b.Sum(p, weights), one))
	}
	return b.Mean(p, x)
}
