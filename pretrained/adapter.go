package pretrained

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/message"
	"github.com/pdev/pdev/pretrained/hub"
	"github.com/pdev/pdev/train/nn"
)

// The files of an adapter. PEFT has no place for labels, so those have a file of their own, whose settings
// can be passed to from_pretrained.
const (
	adapterFile        = "adapter_config.json"
	adapterWeightsFile = "adapter_model.safetensors"
	labelsFile         = "labels.json"
	adapterPrefix      = "base_model.model."
)

// baseWeightsKey is in the metadata of an adapter's tensors, which PEFT passes over. Its value is the dtype that the
// base model's matrices were converted to: an adapter learns to make up for their rounding.
const baseWeightsKey = "pdev.base_weights"

// adapterSettings is a LoRA adapter as PEFT saves it.
type adapterSettings struct {
	config, labels *Config
	tensors        []*stored
	ranks, alphas  []layerValue
	baseWeights    eager.DType // 0 for those of the base model's files
}

// A layerValue is a setting for the layers whose names end with a pattern.
type layerValue struct {
	pattern *regexp.Regexp
	value   float64
}

// readAdapter returns nil for a folder that is not an adapter's.
func readAdapter(f folder, files *openFiles, o Options) *adapterSettings {
	c, text := f.config(adapterFile)
	if text == nil {
		return nil
	}
	c.Require("peft_type", `"LORA"`)
	c.Require("task_type", `"CAUSAL_LM"`, `"SEQ_CLS"`, `"FEATURE_EXTRACTION"`)
	// The other ways to start an adapter change the base model too.
	c.Require("init_lora_weights", "true", "false", `"gaussian"`, `"eva"`, `"orthogonal"`)
	// These only say where the tensors are, which the file shows, or how they were trained.
	harmless := strings.Fields(`peft_type task_type init_lora_weights r lora_alpha use_rslora rank_pattern alpha_pattern
		base_model_name_or_path revision auto_mapping peft_version inference_mode target_modules exclude_modules
		modules_to_save layers_to_transform layers_pattern bias fan_in_fan_out lora_dropout megatron_core eva_config
		qalora_group_size runtime_config`)
	for _, key := range slices.Sorted(maps.Keys(c.values)) {
		if !slices.Contains(harmless, key) {
			c.requireOff(key)
		}
	}
	if o.Train && c.Rate("lora_dropout", 0) > 0 {
		c.Fail("lora_dropout is %s, which pdev does not implement in training; set it to 0 to tune the adapter "+
			"without it", c.shown("lora_dropout"))
	}
	a := &adapterSettings{config: c, ranks: layerValues(c, "rank_pattern"), alphas: layerValues(c, "alpha_pattern")}
	a.labels, _ = f.config(labelsFile)
	var found bool
	a.tensors, found = files.tensors(f, adapterWeightsFile)
	if !found {
		f.lacksWeights(adapterWeightsFile, "adapter_model.bin")
	}
	if len(a.tensors) > 0 {
		a.baseWeights = f.storedDType(a.tensors[0].file.Metadata[baseWeightsKey])
	}
	return a
}

// storedDType returns the dtype that an adapter's metadata names, or 0 if it names none.
func (f folder) storedDType(name string) eager.DType {
	for _, dtype := range []eager.DType{eager.Qint4, eager.Qint8, eager.Bfloat16, eager.Float16} {
		if dtype.String() == name {
			return dtype
		}
	}
	if name != "" {
		f.fail(fmt.Errorf("the adapter is for weights in %s, which this pdev lacks; upgrade it", message.Quote(name)))
	}
	return 0
}

func layerValues(c *Config, key string) (values []layerValue) {
	object := c.Object(key)
	for _, text := range c.keys(key) {
		pattern, err := regexp.Compile(`^(.*\.)?(` + text + `)$`)
		if err != nil || len(text) > 1000 || len(values) == maxCount {
			c.Refuse(key)
			return nil
		}
		values = append(values, layerValue{pattern, object.Positive(text, 1)})
	}
	return values
}

func valueOf(values []layerValue, layer string, otherwise float64) float64 {
	for _, v := range values {
		if v.pattern.MatchString(layer) {
			return v.value
		}
	}
	return otherwise
}

// findBase returns the folder of the model that the adapter in f applies to. Only an adapter from the hub has it
// downloaded, and only one on this machine may name a folder.
func (a *adapterSettings) findBase(ctx context.Context, f folder, o Options) folder {
	name, local := cmp.Or(o.Base, a.config.Text("base_model_name_or_path", "")), f.commit == ""
	if name == "" {
		a.config.Fail("it names no base model; set base_model_name_or_path")
	}
	if *f.err != nil {
		return f
	}
	near := findNear(name, f)
	_, notRepo := hub.Parse(hub.Prefix + name)
	switch {
	case o.Base != "":
	case near != "":
		name = near
	case notRepo == nil:
		name = hub.Name{Repo: name, Revision: a.config.Text("revision", "")}.String()
	default:
		a.config.Fail("its base model %s is not there; set base_model_name_or_path to its folder, or to its OWNER/NAME",
			message.Quote(name))
		return f
	}
	base, err := findFolder(ctx, name, o, local && o.Base == "")
	if errors.Is(err, hub.ErrNotCached) {
		err = fmt.Errorf("its base model is not in the cache, and only a name with hf: is downloaded; "+
			`open %s once, as "pdev inspect" does`, name)
	}
	if err != nil {
		f.fail(err)
		return f
	}
	base.err = f.err
	if base.read(adapterFile) != nil {
		a.config.Fail("its base model %s is an adapter too; merge that one first", message.Quote(name))
	}
	return base
}

// findNear returns the folder that an adapter on this machine names, or "". PEFT records a path as it was given, so
// a relative one is tried from the current folder, and then from each that the adapter is in.
func findNear(name string, adapter folder) string {
	switch {
	case adapter.commit != "" || strings.HasPrefix(name, hub.Prefix):
		return ""
	case IsModel(name):
		return name
	}
	for dir := adapter.name; dir != filepath.Dir(dir) && dir != "" && !filepath.IsAbs(name); {
		dir = filepath.Dir(dir)
		if near := filepath.Join(dir, name); near != adapter.name && IsModel(near) {
			return near
		}
	}
	return ""
}

// head returns the task and labels of the adapted model, given those of the base model.
func (a *adapterSettings) head(task Task, labels []string) (Task, []string) {
	if a.labels.Has("id2label") {
		return readLabels(a.labels)
	}
	switch a.config.Text("task_type", "") {
	case "CAUSAL_LM":
		return LanguageModelling, nil
	case "FEATURE_EXTRACTION":
		return Embedding, nil
	}
	for _, t := range a.tensors {
		heads := []string{"classifier.weight", "classifier.out_proj.weight", "classifier.1.weight", "score.weight"}
		if !slices.Contains(heads, strings.TrimPrefix(t.Name, adapterPrefix)) || len(t.Shape) != 2 {
			continue
		}
		switch outputs := t.Shape[0]; {
		case outputs == len(labels) || outputs < 1 || outputs > maxLabels:
		case outputs == 1:
			return Regression, unnamed(1)
		default:
			return Classification, unnamed(outputs)
		}
	}
	return task, labels
}

func (l *loader) addAdapter(a *adapterSettings) {
	l.adapter = a
	if a == nil {
		return
	}
	for _, t := range a.tensors {
		t.adapter = true
		l.add(l.changed, strings.Replace(strings.TrimPrefix(t.Name, adapterPrefix), ".base_layer.", ".", 1), t)
	}
}

// adapt gives a linear layer the adapter that the files have for it, or a new one if that was asked for.
func (l *loader) adapt(s Source, layer *nn.Linear) {
	if !l.ok() {
		return
	}
	out, in := layer.Weight.Shape()[0], layer.Weight.Shape()[1]
	nameA, nameB := s.In("lora_A.weight"), s.In("lora_B.weight")
	switch t := l.changed[l.key(nameA.path)]; {
	case t != nil:
		c, name := l.adapter.config, strings.TrimSuffix(strings.TrimPrefix(t.Name, adapterPrefix), ".lora_A.weight")
		rank := min(valueOf(l.adapter.ranks, name, float64(c.Count("r", 8))), maxCount)
		layer.LoRA = &nn.LoRA{
			A:     l.parameter(nameA, request{shape: []int{int(rank), in}}),
			B:     l.parameter(nameB, request{shape: []int{out, int(rank)}}),
			Scale: valueOf(l.adapter.alphas, name, c.Positive("lora_alpha", 8)) / rank,
		}
		if c.Bool("use_rslora", false) {
			layer.LoRA.Scale *= math.Sqrt(rank)
		}
		if l.options.LoRA != 0 && l.options.LoRA != c.Count("r", 8) {
			l.fail("the adapter has the rank %d, not %d; go on with that, or merge it first",
				c.Count("r", 8), l.options.LoRA)
		}
	case l.adapter == nil && l.options.LoRA > 0 && !s.head && !l.model.whole[s.In("weight").path]:
		rank := l.options.LoRA
		layer.LoRA = &nn.LoRA{
			A:     nn.NewParameter(nameA.path, l.init.Uniform(1/math.Sqrt(float64(in)), rank, in)),
			B:     nn.NewParameter(nameB.path, l.init.Fill(0, out, rank)),
			Scale: cmp.Or(l.options.Alpha/float64(rank), 2),
		}
		layer.LoRA.A.Frozen, layer.LoRA.B.Frozen = !l.options.Train, !l.options.Train
		l.model.config.fail(errors.Join(layer.LoRA.A.Err(), layer.LoRA.B.Err()))
	}
}

// HasAdapters reports whether any of the model's layers has a LoRA adapter.
func (m *Model) HasAdapters() bool {
	for _, layer := range m.Layers {
		if linear, ok := layer.(*nn.Linear); ok && linear.LoRA != nil {
			return true
		}
	}
	return false
}

// Merge adds the adapters into their layers' weights, as [nn.MergeLoRA] does. The model is then saved whole.
func (m *Model) Merge() error { return nn.MergeLoRA(m) }

// BaseName returns the [Model.Name] of the model that an adapter applies to, or of any other model itself.
func (m *Model) BaseName() string { return m.base.name }

// isBase reports whether a folder is the one that the model's frozen weights come from.
func (m *Model) isBase(folder string) bool {
	a, errA := os.Stat(folder)
	b, errB := os.Stat(m.base.name)
	return errA == nil && errB == nil && os.SameFile(a, b)
}
