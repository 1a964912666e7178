package tokenizer_test

import (
	"encoding/json"
	"errors"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
	"unicode/utf8"

	"github.com/pdev/pdev/internal/testing/expect"
	"github.com/pdev/pdev/pretrained/tokenizer"
)

// changed returns a stored tokenizer's folder with one file replaced.
func changed(name, file, content string) fstest.MapFS {
	files := maps.Clone(stored()[name])
	files[file] = content
	return folderOf(files)
}

// withPart returns a folder whose tokenizer.json has another value for one of its keys.
func withPart(name, key, value string) fstest.MapFS {
	var parts map[string]json.RawMessage
	if err := json.Unmarshal([]byte(stored()[name]["tokenizer.json"]), &parts); err != nil {
		panic(err)
	}
	parts[key] = []byte(value)
	return changed(name, "tokenizer.json", string(expect.Must(json.Marshal(parts))))
}

func TestRefusals(t *testing.T) {
	whole := stored()["bert"]["tokenizer.json"]
	file := func(content string) fs.FS { return changed("bert", "tokenizer.json", content) }
	config := func(content string) fs.FS { return changed("bert", "tokenizer_config.json", content) }
	part := func(key, value string) fs.FS { return withPart("template", key, value) }
	huge := strings.Repeat(strings.Repeat("a", 4000)+"\n", 4001)
	const charsmap = `{"type": "Precompiled", "precompiled_charsmap": "AAAA"}`
	many := `{"type": "Sequence", "normalizers": [` + strings.Repeat(`{"type": "NFC"},`, 99) + `{"type": "NFC"}]}`
	for words, folder := range map[string]fs.FS{
		"over 16 MB":                           changed("vocab-txt", "vocab.txt", huge),
		"tokenizer.json;cut short;download it": file(whole[:100]),
		"tokenizer.json;git lfs pull":          file("version https://git-lfs.github.com/spec/v1\noid sha256:0\n"),
		"tokenizer.json;not UTF-8":             file("\xff\xfe{\x00}\x00"),
		"tokenizer.json;no model":              file("{}"),
		"tokenizer.json;save_pretrained":       folderOf(map[string]string{"tokenizer.model": "x"}),
		"tokenizer_config.json;cut short":      config(""),
		"model_max_length;string":              config(`{"model_max_length": "long"}`),
		"BertJapaneseTokenizer;not supported":  config(`{"tokenizer_class": "BertJapaneseTokenizer"}`),
		"GPT2Tokenizer;WordPiece":              config(`{"tokenizer_class": "GPT2Tokenizer"}`),
		"needs a cls_token":                    config(`{"tokenizer_class": "BertTokenizer", "cls_token": null}`),
		"fix_mistral_regex":                    config(`{"fix_mistral_regex": true}`),
		"truncation_side;middle":               config(`{"truncation_side": "middle"}`),
		"model_type;albert":                    changed("mpnet", "config.json", `{"model_type": "albert"}`),
		"merges.txt;not two tokens":            changed("merges-txt", "merges.txt", "a b c"),
		"version;2.0":                          part("version", `"2.0"`),
		"normalizer;New":                       part("normalizer", `{"type": "New"}`),
		"pre-tokenizer;New":                    part("pre_tokenizer", `{"type": "New"}`),
		"post-processor;New":                   part("post_processor", `{"type": "New"}`),
		"decoder;New":                          part("decoder", `{"type": "New"}`),
		"model;New":                            part("model", `{"type": "New", "vocab": {"a": 0}}`),
		"dropout":                              part("model", `{"vocab": {"a": 0}, "merges": [], "dropout": 0.1}`),
		"merge;not in the vocab":               part("model", `{"vocab": {"a": 0}, "merges": ["a a"]}`),
		"id 2000000000":                        part("model", `{"vocab": {"a": 2000000000}}`),
		"unk_id":                               part("model", `{"vocab": [["a", 0]], "unk_id": 1}`),
		"the limit is 4096":                    part("added_tokens", `[{"content": "`+strings.Repeat("a", 5000)+`"}]`),
		"charsmap;damaged":                     part("normalizer", charsmap),
		"over 64 steps":                        part("normalizer", many),
		`\\X;not supported`:                    part("normalizer", `{"type": "Replace", "pattern": {"Regex": "\\X"}}`),
	} {
		t.Run(words, func(t *testing.T) {
			_, err := tokenizer.Open(folder)
			expect.Error(t, err, strings.Split(words, ";")...)
			if strings.Contains(err.Error(), "\n") {
				t.Errorf("%q has two lines", err)
			}
		})
	}
}

type failingFS struct {
	fs.FS
	name string
}

func (f failingFS) Open(name string) (fs.File, error) {
	if name == f.name {
		return nil, errors.ErrUnsupported
	}
	return f.FS.Open(name)
}

func TestFileThatFailsIsNotTakenForMissing(t *testing.T) {
	for _, name := range []string{"config.json", "tokenizer_config.json", "added_tokens.json", "chat_template.jinja"} {
		_, err := tokenizer.Open(failingFS{folderOf(stored()["bert"]), name})
		expect.ErrorIs(t, err, errors.ErrUnsupported)
	}
}

func TestFilesAreEnoughHoweverTheyWereSaved(t *testing.T) {
	const text = "Hello <own> <z>, Ça va?"
	for _, name := range []string{"vocab-txt", "merges-txt", "chat"} {
		original, copies := open(name), map[string]string{}
		for _, file := range append(original.Files(), "config.json") {
			if content, ok := stored()[name][file]; ok {
				copies[file] = "\ufeff" + strings.NewReplacer("\r\n", "\n", "\n", "\r\n").Replace(content)
			}
		}
		got := expect.Must(expect.Must(tokenizer.Open(folderOf(copies))).Encode(text, tokenizer.Options{}))
		want := expect.Must(original.Encode(text, tokenizer.Options{}))
		if len(copies) != len(stored()[name]) || !slices.Equal(got.IDs, want.IDs) {
			t.Errorf("copies of %v give %v; want %v", original.Files(), got.IDs, want.IDs)
		}
	}
}

func FuzzOpen(f *testing.F) {
	// The vocabularies are tiny, so that most changes fall on the settings.
	models := []string{
		`{"vocab": {"a": 0, "b": 1, "ab": 2, "<0xC3>": 3}, "merges": [["a", "b"]], ` +
			`"unk_token": "a", "byte_fallback": true}`,
		`{"vocab": [["a", -1.5], ["▁b", -2e0], ["\u00e9", 0], ["c", 0]], "unk_id": 0}`,
		`{"type": "WordPiece", "vocab": {"[UNK]": 0, "a": 1, "##b": 2}}`,
	}
	for i, name := range slices.Sorted(maps.Keys(stored())) {
		if files := stored()[name]; files["tokenizer.json"] != "" {
			f.Add(withPart(name, "model", models[i%3])["tokenizer.json"].Data, []byte(files["tokenizer_config.json"]))
		}
	}
	f.Fuzz(func(t *testing.T, file, config []byte) {
		folder := fstest.MapFS{"tokenizer.json": {Data: file}, "tokenizer_config.json": {Data: config}}
		tok, err := tokenizer.Open(folder)
		if err != nil {
			return
		}
		const text = " ab é\u0301ﬁ <s>[SEP] <Left>\n\n the 12 "
		e, _ := tok.EncodePair(text, text, tokenizer.Options{Offsets: true, MaxLength: 40})
		checkOffsets(t, e, text)
		if decoded, _ := tok.Decode(append(e.IDs, 3, 1), tokenizer.DecodeOptions{}); !utf8.ValidString(decoded) {
			t.Errorf("%q is not UTF-8", decoded)
		}
		_, _, _ = tok.EncodeAnswers([]tokenizer.Message{{Role: "assistant", Content: text}}, tokenizer.ChatOptions{})
	})
}
