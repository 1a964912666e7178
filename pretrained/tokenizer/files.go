package tokenizer

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"
	"unicode/utf8"
)

// The largest published tokenizer.json has 35 MB.
const maxFileBytes = 100_000_000

// files reads a model's folder. After an error it reads nothing more.
type files struct {
	folder fs.FS
	// main is the file with the vocabulary.
	main string
	read []string
	err  error
}

// parse calls a function with a file's content, and reports whether the folder has the file.
func (f *files) parse(name string, parse func(data []byte) error) bool {
	if f.err != nil {
		return false
	}
	file, err := f.folder.Open(name)
	if err != nil {
		if !errors.Is(err, fs.ErrNotExist) {
			f.err = err
		}
		return false
	}
	defer file.Close()
	data, err := readText(file)
	if err == nil {
		err = parse(data)
	}
	if err != nil {
		f.err = fmt.Errorf("%s: %w", name, err)
	}
	if name != "config.json" {
		f.read = append(f.read, name)
	}
	return true
}

func readText(file fs.File) ([]byte, error) {
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	var buffer bytes.Buffer
	if info.Size() <= maxFileBytes {
		buffer.Grow(int(max(info.Size(), 0)) + bytes.MinRead)
		_, err = buffer.ReadFrom(io.LimitReader(file, maxFileBytes+1))
	}
	data := bytes.TrimPrefix(buffer.Bytes(), []byte("\ufeff"))
	switch {
	case err != nil:
		return nil, err
	case max(info.Size(), int64(buffer.Len())) > maxFileBytes:
		return nil, fmt.Errorf("it has over %d MB, which no tokenizer needs", int(maxFileBytes/1e6))
	case bytes.HasPrefix(data, []byte("version https://git-lfs")):
		return nil, errors.New("it is a Git LFS pointer and not the file itself; run git lfs pull")
	case !utf8.Valid(data):
		return nil, errors.New("it is not UTF-8, so it is damaged or cut short; download it again")
	}
	return data, nil
}

func unmarshal(data []byte, into any) error {
	err := json.Unmarshal(data, into)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return fmt.Errorf("it is damaged or cut short at byte %d (%w); download it again", syntax.Offset, err)
	}
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return fmt.Errorf("%s may not be a JSON %.40s", strings.TrimSpace(wrong.Field+" here"), wrong.Value)
	}
	return err
}

func (f *files) parseJSON(name string, into any) bool {
	return f.parse(name, func(data []byte) error { return unmarshal(data, into) })
}

// load reads the settings and the vocabulary, in the ways and the order of transformers.
func (f *files) load() (*config, *spec, error) {
	var model modelConfig
	c, s := newConfig(), &spec{}
	f.parseJSON("config.json", &model)
	f.parse("tokenizer_config.json", c.parse)
	f.main = "tokenizer.json"
	whole := f.parse(f.main, s.parse)
	if f.err != nil {
		return nil, nil, f.err
	}
	c.class, f.err = chooseClass(model, c.TokenizerClass)
	if whole {
		// The post-processor of tokenizer.json has the last word on these.
		c.AddBOSToken, c.AddEOSToken = false, false
	} else {
		f.loadVocabulary(c.class, &s.Model)
	}
	// Newer folders have all of the added tokens in tokenizer_config.json.
	if c.AddedTokensDecoder == nil {
		var ids map[string]int
		f.parse("special_tokens_map.json", c.parseTokenMap)
		f.parseJSON("added_tokens.json", &ids)
		c.gatherAddedTokens(ids, s.AddedTokens)
	}
	f.loadChatTemplates(c)
	if f.err == nil {
		c.setDefaults(s)
	}
	return c, s, f.err
}

func (s *spec) parse(data []byte) error {
	if err := unmarshal(data, s); err != nil {
		return err
	}
	if s.Version != "" && s.Version != "1.0" {
		return unsupported("version", s.Version)
	}
	return s.Model.parse()
}

// loadVocabulary reads the files that came before tokenizer.json.
func (f *files) loadVocabulary(class *class, m *modelSpec) {
	if f.err != nil {
		return
	}
	found := false
	m.Type = class.model
	switch class.model {
	case "WordPiece":
		f.main = "vocab.txt"
		found = f.parse(f.main, func(data []byte) (err error) {
			m.vocabulary, err = parseVocabularyLines(data)
			return err
		})
	case "BPE":
		f.main = "vocab.json"
		found = f.parse(f.main, func(data []byte) (err error) {
			if err := unmarshal(data, &m.Vocab); err != nil {
				return err
			}
			return m.parse()
		}) && f.parse("merges.txt", func(data []byte) (err error) {
			m.merges, err = parseMergeLines(data)
			return err
		})
	}
	if !found && f.err == nil {
		f.err = fmt.Errorf("tokenizer.json: %w; if the model has its tokenizer in another form, such as "+
			"SentencePiece's, save it with save_pretrained of transformers", fs.ErrNotExist)
	}
}

// loadChatTemplates reads the templates that have files, which take the place of those in the settings.
func (f *files) loadChatTemplates(c *config) {
	found := namedTemplates{}
	read := func(name, file string) bool {
		return f.parse(file, func(data []byte) error {
			found[name] = string(data)
			return nil
		})
	}
	if read("default", "chat_template.jinja") {
		read("tool_use", "additional_chat_templates/tool_use.jinja")
		c.ChatTemplate = found
	}
}
