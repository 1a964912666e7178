package tokenizer

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/pdev/pdev/internal/message"
	"github.com/pdev/pdev/pretrained/internal/pattern"
)

// A class is one of transformers' classes of tokenizer.
type class struct {
	// names has the class's names without "Tokenizer", and modelTypes the models that have it by default.
	names, modelTypes string
	// model is the kind of vocabulary that it needs.
	model string
	// roles has the default for each of standardRoles, or "-".
	roles string
	// steps sets all of the spec but its vocabulary and its post-processor. If it is nil, the file is followed.
	steps func(c *config, s *spec, file spec)
	// frame takes the place of the file's post-processor, if it is not nil.
	frame func(c *config, id func(role string) int32) *frame

	usesTypes, ignoresPadding, resetsSpecial bool
}

// followsFile is the class that takes tokenizer.json as it is. Its model types have it whatever class the files name.
var followsFile = &class{
	names: "PreTrained TokenizersBackend PythonBackend Bloom",
	modelTypes: `arctic chameleon chatlm cohere_asr deepseek_ocr deepseek_ocr2 deepseek_v2 deepseek_v3 deepseek_v4
		deepseek_vl deepseek_vl_hybrid deepseek_vl_v2 fuyu glm glm4 glm4_moe glm4_moe_lite glm4v glm4v_moe glm_image
		glmasr got_ocr2 granite granitemoe granitemoehybrid granitemoeshared h2ovl_chat hyperclovax_vlm internlm2
		internvl_chat jamba janus llava llava_next minicpmv minicpmv4_6 minimax_m2 ministral ministral3 mistral mistral3
		mixtral modernbert molmo molmo2 nemotron nvfp4 olmo3 olmo_hybrid opencua openvla phi3 phi3_v phimoe pixtral
		step3_vl step3p5 vipllava voxtral voxtral_realtime`,
}

const (
	bertRoles    = "- - [UNK] [SEP] [PAD] [CLS] [MASK]"
	robertaRoles = "<s> </s> <unk> </s> <pad> <s> <mask>"
	spaceMark    = "▁"
)

var classes = []*class{
	followsFile,
	{
		names: "Bert Electra MobileBert", model: "WordPiece", roles: bertRoles, usesTypes: true,
		modelTypes: "bert convbert distilbert electra ernie megatron-bert nomic_bert squeezebert",
		steps:      bertSteps, frame: bertClassFrame,
	},
	{names: "DistilBert", model: "WordPiece", roles: bertRoles, steps: bertSteps, frame: bertClassFrame},
	{
		names: "MPNet", modelTypes: "mpnet", model: "WordPiece", roles: "<s> </s> [UNK] </s> <pad> <s> <mask>",
		steps: func(c *config, s *spec, file spec) {
			bertSteps(c, s, file)
			if mask := c.named["mask_token"]; mask != nil && mask.bare {
				mask.Lstrip = true
			}
		},
		frame: func(_ *config, id func(string) int32) *frame {
			return robertaFrame(id("cls_token"), id("sep_token"), 1)
		},
	},
	{
		names: "Roberta Bart", modelTypes: "bart data2vec-text longformer roberta roberta-prelayernorm",
		model: "BPE", roles: robertaRoles, steps: gpt2Steps,
		frame: func(c *config, id func(string) int32) *frame {
			f := robertaFrame(id("cls_token"), id("sep_token"), 0)
			if or(c.TrimOffsets, true) {
				f.trims = []bool{or(c.AddPrefixSpace, false)}
			}
			return f
		},
	},
	{
		names: "XLMRoberta", modelTypes: "jina_embeddings_v3 xlm-roberta xlm-roberta-xl xmod",
		model: "Unigram", roles: robertaRoles,
		steps: func(c *config, s *spec, file spec) { sentencePieceSteps(s, file, 3, or(c.AddPrefixSpace, true)) },
		frame: func(_ *config, id func(string) int32) *frame {
			return robertaFrame(id("bos_token"), id("eos_token"), 0)
		},
	},
	{
		names: "T5", modelTypes: "mt5 t5 umt5", model: "Unigram", roles: "- </s> <unk> - <pad>",
		steps: func(c *config, s *spec, file spec) {
			sentencePieceSteps(s, file, 2, true)
			for i := range or(c.ExtraIDs, 100) {
				c.extra = append(c.extra, addedToken{Content: fmt.Sprintf("<extra_id_%d>", i), Special: true})
			}
		},
		frame: func(_ *config, id func(string) int32) *frame { return plainFrame(-1, id("eos_token"), 0) },
	},
	{
		names: "GPT2", modelTypes: "codegen gpt2 gpt_bigcode gpt_neo gptj opt phi starcoder2", model: "BPE",
		roles: "<|endoftext|> <|endoftext|> <|endoftext|>", steps: gpt2Steps, ignoresPadding: true,
	},
	{
		names: "Qwen2", modelTypes: "qwen2 qwen2_moe qwen3 qwen3_moe qwen3_next", model: "BPE",
		roles: "- <|endoftext|> <|endoftext|> - <|endoftext|>", steps: qwen2Steps, resetsSpecial: true,
	},
	{names: "Llama", model: "BPE", roles: "<s> </s> <unk>", steps: llamaSteps},
	{
		names: "Gemma", modelTypes: "gemma gemma2 gemma3 gemma3_text gemma3n gemma3n_text", model: "BPE",
		roles: "<bos> <eos> <unk> - <pad> - <mask>", steps: gemmaSteps,
	},
}

func findClass(name string, list func(*class) string) *class {
	for _, c := range classes {
		if slices.Contains(strings.Fields(list(c)), name) {
			return c
		}
	}
	return nil
}

// chooseClass chooses as AutoTokenizer does.
func chooseClass(model modelConfig, configured string) (*class, error) {
	ofModel := findClass(model.ModelType, func(c *class) string { return c.modelTypes })
	// Many models of these types name a wrong class, so transformers does not heed it.
	if configured != "" && (ofModel == followsFile || model.ModelType == "qwen2") {
		return ofModel, nil
	}
	const remedy = "if tokenizer.json is right as it is, set tokenizer_class in tokenizer_config.json to " +
		"PreTrainedTokenizerFast"
	switch name := cmp.Or(configured, model.TokenizerClass); {
	case name != "":
		short := strings.TrimSuffix(strings.TrimSuffix(name, "Fast"), "Tokenizer")
		if c := findClass(short, func(c *class) string { return c.names }); c != nil {
			return c, nil
		}
		return nil, fmt.Errorf("%w; %s", unsupported("tokenizer_class", name), remedy)
	case ofModel != nil:
		return ofModel, nil
	case model.ModelType == "" || model.ModelType == "llama":
		return followsFile, nil
	}
	return nil, fmt.Errorf("the tokenizer of the model_type %s is not known; %s",
		message.Quote(model.ModelType), remedy)
}

func (k *class) rebuild(c *config, s *spec) error {
	if k.steps == nil {
		return nil
	}
	if s.Model.Type != k.model {
		return fmt.Errorf("it has a %s model, and the class %sTokenizer needs %s; correct tokenizer_class in "+
			"tokenizer_config.json", message.Quote(s.Model.Type), strings.Fields(k.names)[0], k.model)
	}
	file := *s
	s.Normalizer, s.PreTokenizer, s.Decoder = nil, nil, nil
	s.Model = modelSpec{Type: k.model, vocabulary: file.Model.vocabulary, merges: file.Model.merges, rebuilt: true}
	k.steps(c, s, file)
	return nil
}

func (k *class) newFrame(t *Tokenizer, c *config, s *spec) (f *frame, err error) {
	id := func(role string) int32 {
		id, ok := t.Special(role)
		if !ok {
			err = fmt.Errorf("the tokenizer needs a %s, and tokenizer_config.json has none", role)
		}
		return id
	}
	idIf := func(wanted bool, role string) int32 {
		if id, ok := t.Special(role); ok && wanted {
			return id
		}
		return -1
	}
	switch {
	case k.frame != nil:
		f = k.frame(c, id)
		return f, err
	case s.PostProcessor == nil:
		return plainFrame(idIf(c.AddBOSToken, "bos_token"), idIf(c.AddEOSToken, "eos_token"), 1), nil
	}
	return newFrame(s.PostProcessor)
}

func (c *config) unknownToken() *string {
	return new(or(c.named["unk_token"], addedToken{}).Content)
}

func bertSteps(c *config, s *spec, _ spec) {
	s.Model.UnkToken = c.unknownToken()
	s.Normalizer = &component{
		Type: "BertNormalizer", Lowercase: c.DoLowerCase, HandleChineseChars: c.TokenizeChineseChars,
		StripAccents: c.StripAccents,
	}
	s.PreTokenizer = &component{Type: "BertPreTokenizer"}
	s.Decoder = &component{Type: "WordPiece"}
}

func bertClassFrame(_ *config, id func(string) int32) *frame {
	return bertFrame(id("cls_token"), id("sep_token"))
}

func gpt2Steps(c *config, s *spec, _ spec) {
	s.PreTokenizer = &component{Type: "ByteLevel", AddPrefixSpace: new(or(c.AddPrefixSpace, false))}
	s.Decoder = &component{Type: "ByteLevel"}
}

func qwen2Steps(c *config, s *spec, file spec) {
	gpt2Steps(c, s, file)
	s.PreTokenizer.UseRegex = new(false)
	words := component{Type: "Split", Pattern: patternSpec{Regex: new(pattern.Qwen2)}, Behavior: "Isolated"}
	s.Normalizer = &component{Type: "NFC"}
	s.PreTokenizer = &component{Type: "Sequence", PreTokenizers: []component{words, *s.PreTokenizer}}
}

// sentencePieceSteps keeps only the precompiled normalizer of the file's.
func sentencePieceSteps(s *spec, file spec, unknown int32, prefixSpace bool) {
	s.Model.UnkID = &unknown
	if file.Normalizer != nil {
		all := append([]component{*file.Normalizer}, file.Normalizer.Normalizers...)
		if i := slices.IndexFunc(all, func(c component) bool { return c.Type == "Precompiled" }); i >= 0 {
			s.Normalizer = &all[i]
		}
	}
	s.Decoder = &component{Type: "Metaspace", Replacement: spaceMark, AddPrefixSpace: &prefixSpace}
	s.PreTokenizer = &component{Type: "Sequence", PreTokenizers: []component{{Type: "WhitespaceSplit"}, *s.Decoder}}
}

func byteFallbackSteps(s *spec) {
	s.Model.FuseUnk, s.Model.ByteFallback = true, true
	s.Decoder = &component{Type: "Sequence", Decoders: []component{
		{Type: "Replace", Pattern: patternSpec{String: new(spaceMark)}, Content: " "},
		{Type: "ByteFallback"},
		{Type: "Fuse"},
	}}
}

func llamaSteps(c *config, s *spec, _ spec) {
	byteFallbackSteps(s)
	scheme := "never"
	if or(c.AddPrefixSpace, true) {
		scheme = "first"
		if c.Legacy {
			scheme = "always"
		}
		s.Decoder.Decoders = append(s.Decoder.Decoders, component{Type: "Strip", Content: " ", Start: 1})
	}
	s.PreTokenizer = &component{Type: "Metaspace", Replacement: spaceMark, PrependScheme: scheme, Split: new(false)}
}

// gemmaSteps leaves out the class's split at spaces, since its normalizer leaves none.
func gemmaSteps(c *config, s *spec, _ spec) {
	byteFallbackSteps(s)
	s.Model.UnkToken = c.unknownToken()
	s.Normalizer = &component{Type: "Replace", Pattern: patternSpec{String: new(" ")}, Content: spaceMark}
}
