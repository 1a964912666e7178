package pretrained_test

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha1"
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/testing/expect"
	"github.com/pdev/pdev/pretrained"
	"github.com/pdev/pdev/pretrained/hub"
	"github.com/pdev/pdev/pretrained/tokenizer"
	"github.com/pdev/pdev/train/nn"
)

// copyOf returns a model of the zoo in memory, to be changed.
func copyOf(t testing.TB, name string) fstest.MapFS {
	files, folder := fstest.MapFS{}, os.DirFS(inZoo(name))
	err := fs.WalkDir(folder, ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			files[name] = &fstest.MapFile{Data: expect.Must(fs.ReadFile(folder, name))}
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return files
}

// change sets some settings in a file.
func change(files fstest.MapFS, name, settings string) {
	var values map[string]json.RawMessage
	for _, text := range [][]byte{files[name].Data, []byte(settings)} {
		if err := json.Unmarshal(text, &values); err != nil {
			panic(err)
		}
	}
	files[name] = &fstest.MapFile{Data: expect.Must(json.Marshal(values))}
}

// openFiles gives an adapter of the zoo its base model, which it names by a path that is relative to its own.
func openFiles(t *testing.T, files fstest.MapFS, o pretrained.Options) (*pretrained.Model, error) {
	if file := files["adapter_config.json"]; file != nil && bytes.Contains(file.Data, []byte("zoo/llama-3")) {
		o.Base = inZoo("llama-3")
	}
	return pretrained.OpenFS(t.Context(), files, o)
}

// refused requires an error of one line with the words, and little memory on the way to it.
func refused(t *testing.T, files fstest.MapFS, o pretrained.Options, words ...string) {
	t.Helper()
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	_, err := openFiles(t, files, o)
	runtime.ReadMemStats(&after)
	expect.Error(t, err, words...)
	if strings.Contains(err.Error(), "\n") || len(err.Error()) > 300 {
		t.Errorf("the error is not one line: %v", err)
	}
	if used := after.TotalAlloc - before.TotalAlloc; used > 20e6 {
		t.Errorf("%d MB were allocated before: %v", used/1e6, err)
	}
}

func TestSettingsAreRefusedByName(t *testing.T) {
	const adapter, images = "adapter_config.json", "preprocessor_config.json"
	for _, c := range []struct{ model, file, settings, words string }{
		{"bert-classifier", "", `{"model_type": "t5"}`, "t5 unknown llama"},
		{"bert-classifier", "", `{"model_type": null}`, "model_type"},
		{"bert-classifier", "", `{"position_embedding_type": "relative_key"}`, "position_embedding_type relative_key"},
		{"bert-classifier", "", `{"is_decoder": true}`, "is_decoder"},
		{"bert-classifier", "", `{"pruned_heads": {"0": [1]}}`, "pruned_heads"},
		{"bert-classifier", "", `{"hidden_act": "laplace"}`, "hidden_act laplace"},
		{"bert-classifier", "", `{"auto_map": {"AutoModel": "own.Model"}}`, "auto_map never"},
		{"bert-classifier", "", `{"hidden_size": 1e30}`, "hidden_size correct"},
		{"bert-classifier", "", `{"hidden_size": -16}`, "hidden_size"},
		{"bert-classifier", "", `{"hidden_size": 16000000, "vocab_size": 16000000}`,
			"word_embeddings 16000000 download"},
		{"bert-classifier", "", `{"num_hidden_layers": 1000000000}`, "num_hidden_layers"},
		{"bert-classifier", "", `{"num_hidden_layers": 4000}`, "lack layer.2"},
		{"bert-classifier", "", `{"num_hidden_layers": 1}`, "layer.1 place"},
		{"bert-classifier", "", `{"num_attention_heads": 3}`, "num_attention_heads divide"},
		{"bert-classifier", "", `{"num_labels": 1000000000000, "id2label": null}`, "num_labels"},
		{"bert-classifier", "", `{"id2label": {"0": "a", "7": "b"}}`, "id2label"},
		{"bert-classifier", "", `{"id2label": {"0": "a", "1": "b", "2": "c"}}`, "classifier.weight"},
		{"bert-classifier", "", `{"problem_type": "ranking"}`, "problem_type"},
		{"bert-embedder", "", `{"architectures": ["BertForSequenceClassification"]}`, "lack classifier"},
		{"xlm-roberta-classifier", "", `{"pad_token_id": 66}`, "pad_token_id"},
		{"gpt2", "", `{"add_cross_attention": true}`, "add_cross_attention"},
		{"llama", "", `{"rope_scaling": {"type": "longrope"}}`, "rope_scaling longrope"},
		{"llama", "", `{"partial_rotary_factor": 0.5}`, "partial_rotary_factor"},
		{"llama", "", `{"is_causal": false}`, "is_causal"},
		{"llama", "", `{"head_dim": 100000000}`, "head_dim"},
		{"llama", "", `{"quantization_config": {"quant_method": "awq"}}`, "quantization_config"},
		{"llama-biased", "", `{"mlp_bias": false}`, "down_proj.bias"},
		{"qwen3", "", `{"tie_word_embeddings": false}`, "lack lm_head"},
		{"qwen2", "", `{"layer_types": ["full_attention", "linear_attention"]}`, "layer_types"},
		{"vit", "", `{"num_channels": 1}`, "num_channels"},
		{"vit", "", `{"patch_size": 0}`, "patch_size"},
		{"vit", images, `{"size": 64}`, "64×64 32×32"},
		{"vit", images, `{"size": 1000000}`, "size"},
		{"vit", images, `{"size": {"shortest_edge": 32}}`, "size"},
		{"vit", images, `{"image_processor_type": "SiglipImageProcessor"}`, "Siglip"},
		{"vit", images, `{"image_std": [1, 0, 1]}`, "image_std"},
		{"resnet", "", `{"depths": [1]}`, "depths"},
		{"bert-modules", "1_Pooling/config.json", `{"pooling_mode": "median"}`, "pooling_mode median"},
		{"bert-modules", "2_Dense/config.json", `{"activation_function": "own.Tanh"}`, "activation_function"},
		{"bert-modules", "2_Dense/config.json", `{"use_residual": true}`, "use_residual"},
		{"bert-modules", "sentence_bert_config.json", `{"tokenizer_args": {"x": 1}}`, "tokenizer_args"},
		{"llama-lora", adapter, `{"peft_type": "IA3"}`, "peft_type IA3"},
		{"llama-lora", adapter, `{"use_dora": true}`, "use_dora"},
		{"llama-lora", adapter, `{"init_lora_weights": "pissa"}`, "pissa"},
		{"llama-lora", adapter, `{"next_years_setting": 1}`, "next_years_setting"},
		{"llama-lora", adapter, `{"r": 5}`, "lora_A"},
		{"llama-lora", adapter, `{"rank_pattern": {"(?=v)": 2}}`, "rank_pattern"},
	} {
		t.Run(c.settings, func(t *testing.T) {
			files := copyOf(t, c.model)
			change(files, cmp.Or(c.file, "config.json"), c.settings)
			refused(t, files, pretrained.Options{}, strings.Fields(c.words)...)
		})
	}
}

func TestDamagedFoldersAreRefused(t *testing.T) {
	const weights, pointer = "model.safetensors", "version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n"
	put := func(name, text string) func(fstest.MapFS) {
		return func(files fstest.MapFS) { files[name] = &fstest.MapFile{Data: []byte(text)} }
	}
	without := func(pattern string) func(fstest.MapFS) {
		return func(files fstest.MapFS) { delete(files, expect.Must(files.Glob(pattern))[0]) }
	}
	for _, c := range []struct {
		model, words string
		damage       func(fstest.MapFS)
	}{
		{"gpt2", "pytorch_model.bin pickle save_pretrained", func(f fstest.MapFS) {
			f["pytorch_model.bin"] = f[weights]
			delete(f, weights)
		}},
		{"gpt2", "pickle save_pretrained", put(weights, "\x80\x02\x8a\x0a and so on, as a pickle goes")},
		{"gpt2", "model.safetensors LFS pull", put(weights, pointer)},
		{"gpt2", "config.json LFS pull", put("config.json", pointer)},
		{"gpt2", "truncated download", func(f fstest.MapFS) { f[weights].Data = f[weights].Data[:20000] }},
		{"gpt2", "config.json JSON", put("config.json", "")},
		{"gpt2", "no config.json", without("config.json")},
		{"gpt2", "no model.safetensors", without(weights)},
		{"gpt2", "tokenizer", without("tokenizer.json")},
		{"llama", "model-00002 missing download", without("model-00002*")},
		{"llama", "outside", put(weights+".index.json", `{"weight_map": {"a": "../gpt2/model.safetensors"}}`)},
		{"vit", "preprocessor_config.json", without("preprocessor_config.json")},
		{"bert-modules", "2_Dense/model.safetensors", without("2_Dense/" + weights)},
		{"bert-modules", "1_Pooling missing", without("1_Pooling/config.json")},
		{"bert-modules", "LSTM", put("modules.json", `[{"type": "sentence_transformers.models.LSTM"}]`)},
		{"llama-lora", "adapter_model.safetensors", without("adapter_model.safetensors")},
	} {
		t.Run(c.words, func(t *testing.T) {
			files := copyOf(t, c.model)
			c.damage(files)
			refused(t, files, pretrained.Options{}, strings.Fields(c.words)...)
		})
	}
}

func TestBadOptionsAreRefused(t *testing.T) {
	type options = pretrained.Options
	bert := copyOf(t, "bert-embedder")
	refused(t, bert, options{Task: pretrained.Classification}, "no head")
	refused(t, bert, options{Task: pretrained.LanguageModelling}, "not a decoder")
	refused(t, bert, options{Labels: []string{"a"}}, "two classes")
	refused(t, bert, options{Labels: []string{"a", "b", "a"}}, "twice")
	refused(t, bert, options{LoRA: -1}, "rank")
	refused(t, bert, options{Weights: eager.Int32}, "int32")
	refused(t, bert, options{Train: true, Weights: eager.Qint8}, "LoRA")
	refused(t, copyOf(t, "resnet"), options{LoRA: 2}, "LoRA")
	refused(t, copyOf(t, "llama-lora"), options{LoRA: 2}, "rank 4")

	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := pretrained.OpenFS(ctx, bert, options{})
	expect.ErrorIs(t, err, context.Canceled)
	_, err = pretrained.Open(t.Context(), "owner/name", options{})
	expect.Error(t, err, "hf:OWNER/NAME")

	m := expect.Must(openFiles(t, bert, options{}))
	_, err = m.Encode("a", pretrained.TextOptions{MaxLength: 67})
	expect.Error(t, err, "66")
	_, err = m.Encode("a", pretrained.TextOptions{Prompt: "query"})
	expect.Error(t, err, "query")
	b, _ := m.Pack(encodeAll(m, []string{"a"}, ""), 1)
	expect.Error(t, m.Logits(nn.Evaluation(eager.NewContext()), b).Err(), "embedding", "labels")

	files := copyOf(t, "bert-modules")
	change(files, "1_Pooling/config.json", `{"include_prompt": false}`)
	_, err = expect.Must(openFiles(t, files, options{})).Encode("a", pretrained.TextOptions{})
	expect.Error(t, err, "include_prompt")
}

func TestAHeadThatKnowsTheClassesIsKept(t *testing.T) {
	for _, c := range []struct {
		model, given, labels string
		task                 pretrained.Task
		kept                 bool
	}{
		{"bert-classifier", "good bad", "bad good", 0, true},
		{"bert-classifier", "good", "bad good", 0, true},
		{"bert-classifier", "BAD GOOD", "BAD GOOD", 0, true},
		{"bert-classifier", "0 1", "0 1", 0, false},
		{"bert-classifier", "bad good ugly", "bad good ugly", 0, false},
		{"bert-classifier", "bad good", "bad good", pretrained.Regression, false},
		{"bert-ranker", "score", "score", pretrained.Regression, true},
		{"vit", "3 1", "0 1 2 3 4", 0, true},
		{"bert-masked", "a b", "a b", 0, false},
		{"llama", "a b", "a b", 0, false},
		{"bert-lora", "a b c", "a b c", 0, false},
	} {
		m := mustOpen(t, inZoo(c.model), pretrained.Options{Task: c.task, Labels: strings.Fields(c.given)})
		if strings.Join(m.Labels, " ") != c.labels || m.NewHead == c.kept || m.Head.Weight.Shape()[0] != len(m.Labels) {
			t.Errorf("%+v: the labels are %v, and NewHead is %v", c, m.Labels, m.NewHead)
		}
		if own := mustOpen(t, inZoo(c.model), pretrained.Options{}); own.Head != nil && own.Task.HasLabels() {
			context := eager.NewContext()
			same := slices.Equal(numbersOf(t, context.Read(own.Head.Weight.Variable)),
				numbersOf(t, context.Read(m.Head.Weight.Variable)))
			if same != c.kept {
				t.Errorf("%+v: that the weights are the file's is %v", c, same)
			}
		}
	}
}

func TestLoRATrainsOnlyAdaptersAndTheHead(t *testing.T) {
	m := mustOpen(t, inZoo("llama"), pretrained.Options{Train: true, LoRA: 2, Labels: []string{"a", "b"}})
	for _, p := range expect.Must(nn.Parameters(m)) {
		trained := strings.Contains(p.Name, ".lora.") || p.Name == "score.weight"
		if p.Frozen == trained || len(p.Shape()) == 2 && (p.DType() == eager.Bfloat16) == trained {
			t.Errorf("%s is %v, and Frozen is %v", p.Name, p.DType(), p.Frozen)
		}
	}
	if adapters := expect.Must(nn.Adapters(m)); len(adapters) != 2*7 || m.Head.LoRA != nil {
		t.Errorf("the adapters are %v", slices.Sorted(maps.Keys(adapters)))
	}
}

func TestRandomWeightsNeedOnlyTheConfig(t *testing.T) {
	for _, name := range []string{"llama", "qwen3", "gpt2", "bert-classifier", "mpnet-embedder", "resnet"} {
		files := fstest.MapFS{"config.json": copyOf(t, name)["config.json"]}
		got := expect.Must(nn.StateDict(expect.Must(openFiles(t, files, pretrained.Options{Random: true}))))
		want := expect.Must(nn.StateDict(mustOpen(t, inZoo(name), pretrained.Options{})))
		same := func(a, b *eager.Variable) bool { return a.DType() == b.DType() && slices.Equal(a.Shape(), b.Shape()) }
		if !maps.EqualFunc(got, want, same) {
			t.Errorf("%s has other parameters when they are random", name)
		}
	}
}

const commit = "0123456789abcdef0123456789abcdef01234567"

// serveZoo is a hub on which the zoo's models are zoo/NAME. It counts the requests for each file.
func serveZoo(t *testing.T) (*hub.Client, map[string]int) {
	requests, mux := map[string]int{}, http.NewServeMux()
	mux.HandleFunc("/zoo/{name}/resolve/{revision}/{file...}", func(w http.ResponseWriter, r *http.Request) {
		requests[r.PathValue("file")]++
		w.Header().Set("X-Repo-Commit", commit)
		data, err := fs.ReadFile(os.DirFS("testdata/zoo"), r.PathValue("name")+"/"+r.PathValue("file"))
		if err != nil {
			w.Header().Set("X-Error-Code", "EntryNotFound")
			w.WriteHeader(http.StatusNotFound)
			return
		}
		w.Header().Set("ETag", fmt.Sprintf(`"%x"`, sha1.Sum(fmt.Appendf(nil, "blob %d\x00%s", len(data), data))))
		http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(data))
	})
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	return &hub.Client{Cache: t.TempDir(), Endpoint: server.URL}, requests
}

func TestAModelOfTheHub(t *testing.T) {
	client, requests := serveZoo(t)
	var fetched []string
	o := pretrained.Options{Hub: client, Progress: func(p hub.Progress) { fetched = append(fetched, p.File) }}
	d := expect.Must(pretrained.Describe(t.Context(), "hf:zoo/bert-modules", o))
	if requests["model.safetensors"] > 0 || d.MaxLength != 48 || d.Positions != 66 ||
		d.VectorWidth != 10 || len(d.Layers) > 0 {
		t.Errorf("Describe gives %+v after %v", d, requests)
	}
	m := mustOpen(t, "hf:zoo/bert-modules", o)
	if m.Name != "hf:zoo/bert-modules@"+commit || m.Commit != commit || !slices.Contains(fetched, "model.safetensors") {
		t.Errorf("the model is %s, after %v", m.Name, fetched)
	}

	// Python's AutoModel caches a model without its modules, and the vectors would then be other ones.
	offline := pretrained.Options{Hub: &hub.Client{Cache: client.Cache, Offline: true}}
	mustOpen(t, m.Name, offline)
	if err := os.Remove(filepath.Join(client.Cache, "models--zoo--bert-modules/snapshots",
		commit, "modules.json")); err != nil {
		t.Fatal(err)
	}
	_, err := pretrained.Open(t.Context(), m.Name, offline)
	expect.Error(t, err, "modules.json")

	// An adapter on the hub brings its base model. One on this machine finds it in the cache, and sends nothing.
	m = mustOpen(t, "hf:zoo/llama-lora", o)
	want, folder := readResults(t, inZoo("llama-lora/expected.json")), filepath.Join(t.TempDir(), "adapter")
	agree(t, eager.NewContext(), m, want)
	if err := m.Save(folder); err != nil {
		t.Fatal(err)
	}
	if text := expect.Must(os.ReadFile(filepath.Join(folder, "adapter_config.json"))); !bytes.Contains(text,
		[]byte(commit)) {
		t.Errorf("the adapter does not record the commit: %s", text)
	}
	clear(requests)
	agree(t, eager.NewContext(), mustOpen(t, folder, o), want)
	client.Cache = t.TempDir()
	_, err = pretrained.Open(t.Context(), folder, o)
	expect.Error(t, err, "hf:zoo/llama-3@"+commit)
	if len(requests) > 0 {
		t.Errorf("a folder was opened with the requests %v", requests)
	}
}

func FuzzSettings(f *testing.F) {
	var models []fstest.MapFS
	var names []string
	for _, name := range []string{
		"bert-modules", "mpnet-classifier", "gpt2", "llama", "qwen2", "qwen3", "vit", "resnet", "llama-lora",
	} {
		files := copyOf(f, name)
		for _, file := range slices.Sorted(maps.Keys(files)) {
			if strings.HasSuffix(file, ".json") && !strings.HasPrefix(file, "tokenizer") && file != "expected.json" {
				f.Add(uint8(len(names)), files[file].Data)
				models, names = append(models, files), append(names, file)
			}
		}
	}
	f.Fuzz(func(t *testing.T, choice uint8, text []byte) {
		i := int(choice) % len(names)
		files := maps.Clone(models[i])
		files[names[i]] = &fstest.MapFile{Data: text}
		m, err := openFiles(t, files, pretrained.Options{Hub: &hub.Client{Cache: t.TempDir(), Offline: true}})
		p := nn.Evaluation(eager.NewContext())
		switch {
		case err != nil && strings.Contains(err.Error(), "\n"):
			t.Errorf("the error is not one line: %v", err)
		case err != nil:
		case m.Images == nil:
			if e, err := m.Encode("Where is my order?", pretrained.TextOptions{}); err == nil {
				b, _ := m.Pack([]tokenizer.Encoding{e}, 1)
				outputOf(m)(p, b)
			}
		case m.Images.Height*m.Images.Width < 10_000:
			_, _ = m.Images.Fit(readImage("testdata/images/0.png"))
		}
	})
}
