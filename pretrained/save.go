package pretrained

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/elements"
	"github.com/pdev/pdev/internal/format/safetensors"
	"github.com/pdev/pdev/internal/message"
	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/pretrained/hub"
	"github.com/pdev/pdev/train/nn"
)

// Save writes the model to a folder, as transformers and sentence-transformers do. If it has adapters, it writes only
// those and the head, as PEFT does, with the name of the base model. Nothing may train the model meanwhile.
//
// The folder is replaced in one step, so it holds the old model or the new one. See [CheckSave].
func (m *Model) Save(folder string) error {
	if err := m.save(folder); err != nil {
		return fmt.Errorf("saving the model as %s: %w", message.Printable(folder), err)
	}
	return nil
}

// CheckSave is [CheckSave] that also refuses adapters which cannot be saved, or would replace their base model.
func (m *Model) CheckSave(folder string) error {
	if m.HasAdapters() {
		if m.isBase(folder) {
			return errors.New("the adapter would replace the model that it applies to; choose another folder, " +
				"or merge it")
		}
		if _, err := m.contents(); err != nil {
			return err
		}
	}
	return CheckSave(folder)
}

// contents is what a folder is to hold.
type contents struct {
	files    map[string][]byte
	tensors  map[string]map[string]*saved // by file and name
	metadata map[string]string            // of each file of tensors
}

// saved is a tensor that is read only as it is written, so that a model is never held twice, nor a divided one whole.
type saved struct {
	eager.Spec
	read func() *eager.Tensor
}

func (c contents) add(file, name string, t *saved) {
	if c.tensors[file] == nil {
		c.tensors[file] = map[string]*saved{}
	}
	c.tensors[file][name] = t
}

func (m *Model) save(folder string) error {
	if err := m.CheckSave(folder); err != nil {
		return err
	}
	out, err := m.contents()
	if err != nil {
		return err
	}
	return replaceFolder(folder, out.write)
}

func (m *Model) contents() (contents, error) {
	if m.network.States == nil {
		return contents{}, m.refuse("layers").Err()
	}
	state, err := nn.StateDict(m)
	if err != nil {
		return contents{}, err
	}
	c := eager.NewContext()
	out := contents{maps.Clone(m.files), map[string]map[string]*saved{}, map[string]string{"format": "pt"}}
	if m.Notes != nil {
		out.files[notesFile] = m.Notes
	}
	if err := m.saveLength(out); err != nil {
		return contents{}, err
	}
	delete(state, m.tied)
	values, adapted := map[string]*saved{}, m.HasAdapters()
	for name, v := range state {
		dir, rest, _ := strings.Cut(name, ".")
		x := &saved{eager.Spec{DType: v.DType(), Shape: v.Shape()}, func() *eager.Tensor { return c.Read(v) }}
		switch {
		case isModuleFolder(dir):
			out.add(dir+"/"+weightsFile, rest, x)
		case m.transposed[name] && !isQuantized(x.DType) && (m.whole[name] || !adapted):
			slices.Reverse(x.Shape)
			x.read = func() *eager.Tensor { return c.Cast(c.Transpose(c.Cast(c.Read(v), eager.Float32)), v.DType()) }
			fallthrough
		default:
			values[name] = x
		}
	}
	if adapted {
		return out, m.addAdapters(out, values)
	}
	m.addWhole(out, values)
	return out, nil
}

// saveLength writes a changed MaxLength where transformers and sentence-transformers look for it.
func (m *Model) saveLength(out contents) (err error) {
	if m.MaxLength == m.filesLength || m.MaxLength < 1 || m.Tokenizer == nil {
		return nil
	}
	set := func(file, key string) {
		c := &Config{values: map[string]json.RawMessage{}}
		if out.files[file] != nil {
			c = parseConfig(file, out.files[file], &err)
		}
		c.set(key, m.MaxLength)
		out.files[file] = toJSON(c.values)
	}
	set("tokenizer_config.json", "model_max_length")
	if out.files[transformerFile] != nil {
		set(transformerFile, "max_seq_length")
	}
	return err
}

func (m *Model) addWhole(out contents, values map[string]*saved) {
	c := &Config{values: maps.Clone(m.config.values)}
	dtype := m.declaredDType()
	for name, x := range values {
		out.add(weightsFile, name, x)
		// transformers computes in the dtype that is declared, and would round weights that have been tuned.
		if layer, _ := m.Layers[strings.TrimSuffix(name, ".weight")].(*nn.Linear); layer != nil && x.DType != dtype {
			dtype = eager.Float32
		}
	}
	for name, spare := range m.spares {
		x := spare()
		spec := eager.Spec{DType: x.DType(), Shape: x.Shape()}
		out.add(weightsFile, name, &saved{spec, func() *eager.Tensor { return x }})
	}
	stale := []string{
		"torch_dtype", "_name_or_path", "num_labels", "_num_labels", "id2label", "label2id", "problem_type",
	}
	if m.NewHead {
		stale = append(stale, "finetuning_task", "sentence_transformers", "sbert_ce_default_activation_function")
	}
	maps.DeleteFunc(c.values, func(key string, _ json.RawMessage) bool { return slices.Contains(stale, key) })
	c.set("architectures", []string{m.class()})
	c.set("dtype", dtype.String())
	if m.Task == LanguageModelling {
		c.set("tie_word_embeddings", m.tied != "")
	}
	if m.Task.HasLabels() {
		for key, value := range m.labelSettings() {
			c.set(key, value)
		}
	}
	out.files[configFile] = toJSON(c.values)
}

func (m *Model) addAdapters(out contents, values map[string]*saved) error {
	if m.base.name == "" {
		return errors.New("an adapter has to name its base model, which came from an fs.FS; merge it first")
	}
	parameters, err := nn.Parameters(m)
	if err != nil {
		return err
	}
	renames := strings.NewReplacer(m.architecture.Renames...)
	var targets, whole []string
	var rank int
	var alpha float64
	ranks, alphas := map[string]int{}, map[string]float64{}
	for _, p := range parameters {
		x, name := values[p.Name], renames.Replace(p.Name)
		layer, isA := strings.CutSuffix(name, ".lora.a")
		switch {
		case p.DType().IsStored() && !m.stored[p.Variable]:
			return fmt.Errorf("%s has been made %v since it loaded, which an adapter cannot record; "+
				"open the model with Options.Weights instead", p.Name, p.DType())
		case x == nil:
		case isA:
			r := x.Shape[0]
			a := m.Layers[strings.TrimSuffix(p.Name, ".lora.a")].(*nn.Linear).LoRA.Scale * float64(r)
			rank, alpha, targets = cmp.Or(rank, r), cmp.Or(alpha, a), append(targets, layer)
			if r != rank || a != alpha {
				ranks[regexp.QuoteMeta(layer)], alphas[regexp.QuoteMeta(layer)] = r, a
			}
			out.add(adapterWeightsFile, adapterPrefix+layer+".lora_A.weight", x)
		case strings.HasSuffix(name, ".lora.b"):
			out.add(adapterWeightsFile, adapterPrefix+strings.TrimSuffix(name, ".lora.b")+".lora_B.weight", x)
		case m.whole[p.Name] || !p.Frozen:
			whole = append(whole, p.Name[:max(strings.LastIndex(p.Name, "."), 0)])
		}
	}
	var modules []string
	for _, name := range slices.Compact(whole) {
		layer, isLinear := m.Layers[name].(*nn.Linear)
		if m.Layers[name] == nil || isLinear && layer.LoRA != nil {
			return fmt.Errorf("%s has changed in a way that an adapter cannot hold; merge the adapters first", name)
		}
		for _, part := range []string{name + ".weight", name + ".bias"} {
			if values[part] != nil {
				out.add(adapterWeightsFile, adapterPrefix+renames.Replace(part), values[part])
			}
		}
		// PEFT takes a head as one module.
		if m.Task != Embedding && !strings.HasPrefix(name, m.architecture.Prefix+".") {
			name, _, _ = strings.Cut(name, ".")
		}
		modules = append(modules, renames.Replace(name))
	}
	settings := m.baseSettings()
	maps.Copy(settings, map[string]any{
		"peft_type": "LORA", "inference_mode": true, "bias": "none", "lora_dropout": 0,
		"r": rank, "lora_alpha": alpha, "rank_pattern": ranks, "alpha_pattern": alphas,
		"target_modules": targets, "modules_to_save": slices.Compact(modules), "fan_in_fan_out": len(m.transposed) > 0,
	})
	out.files[adapterFile] = toJSON(settings)
	if m.Weights.IsStored() {
		out.metadata[baseWeightsKey] = m.Weights.String()
	}
	if m.Task.HasLabels() {
		settings := m.labelSettings()
		if m.Causal && m.config.Has(paddingKey) {
			settings[paddingKey] = m.config.values[paddingKey]
		}
		out.files[labelsFile] = toJSON(settings)
	}
	return nil
}

// baseSettings returns the settings that tell PEFT which model to load, and as which class.
func (m *Model) baseSettings() map[string]any {
	settings := map[string]any{"base_model_name_or_path": m.base.name}
	if name, err := hub.Parse(m.base.name); err == nil {
		settings["base_model_name_or_path"], settings["revision"] = name.Repo, name.Revision
	}
	switch {
	case m.architecture.Images:
		settings["auto_mapping"] = map[string]string{"base_model_class": m.class(), "parent_library": "transformers"}
	case m.Task == Embedding:
		settings["task_type"] = "FEATURE_EXTRACTION"
	case m.Task == LanguageModelling:
		settings["task_type"] = "CAUSAL_LM"
	default:
		settings["task_type"] = "SEQ_CLS"
	}
	return settings
}

func (c contents) write(create func(name string, write func(io.Writer) error) error) error {
	for name, data := range c.files {
		err := create(name, func(w io.Writer) error {
			_, err := w.Write(data)
			return err
		})
		if err != nil {
			return err
		}
	}
	for file, values := range c.tensors {
		var tensors []safetensors.Tensor
		for name, x := range values {
			tensors = append(tensors, safetensors.Streamed(name, x.Spec, x.write))
		}
		err := create(file, func(w io.Writer) error {
			buffer := bufio.NewWriter(w)
			return cmp.Or(safetensors.Write(buffer, tensors, c.metadata), buffer.Flush())
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *saved) write(w io.Writer) error {
	a, err := elements.Shared(s.read())
	if err != nil {
		return err
	}
	defer array.Discard(array.ByteSize(a.Spec))
	return safetensors.FromArray("", a).WriteData(w)
}
