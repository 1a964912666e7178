package tokenizer

import (
	"cmp"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"sync"
)

// A Tokenizer is safe for concurrent use.
type Tokenizer struct {
	vocabulary *vocabulary
	added      *addedTokens
	// runs holds a *run for each text that is being encoded.
	runs         sync.Pool
	needsOffsets bool
	frame        *frame
	stages       []stage
	templates    map[string]chatTemplate

	named               map[string]string
	maxLength           int
	cutsLeft, usesTypes bool
	files               []string
}

// Open reads the tokenizer in a model's folder.
func Open(folder fs.FS) (*Tokenizer, error) { return open(folder, false) }

// OpenLowercase is [Open] for a tokenizer that first puts texts in lower case, as the do_lower_case of
// sentence-transformers makes it. Special tokens are still found as they are spelled.
func OpenLowercase(folder fs.FS) (*Tokenizer, error) { return open(folder, true) }

func open(folder fs.FS, lower bool) (*Tokenizer, error) {
	f := &files{folder: folder}
	c, s, err := f.load()
	if err != nil {
		return nil, err
	}
	t, err := build(c, s, lower)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", f.main, err)
	}
	t.files = slices.Sorted(slices.Values(f.read))
	return t, nil
}

func build(c *config, s *spec, lower bool) (*Tokenizer, error) {
	t := &Tokenizer{
		vocabulary: s.Model.vocabulary,
		templates:  newChatTemplates(c.ChatTemplate),
		named:      map[string]string{},
		cutsLeft:   strings.EqualFold(cmp.Or(c.TruncationSide, s.Truncation.Direction), "left"),
		usesTypes:  c.class.usesTypes,
	}
	if c.ModelInputNames != nil {
		t.usesTypes = slices.Contains(c.ModelInputNames, "token_type_ids")
	}
	// transformers writes 1e30 for no limit.
	if length := or(c.ModelMaxLength, c.MaxLen); 0 < length && length < 1e9 {
		t.maxLength = int(length)
	}
	for _, name := range c.names {
		if token := c.named[name]; token != nil {
			t.named[name] = token.Content
		}
	}
	if err := c.class.rebuild(c, s); err != nil {
		return nil, err
	}
	steps, err := t.buildSteps(c, s, lower)
	if err != nil {
		return nil, err
	}
	t.runs.New = func() any { return newRun(steps) }
	t.frame, err = c.class.newFrame(t, c, s)
	if err != nil {
		return nil, err
	}
	t.stages, err = newStages(s.Decoder, c.CleanUp && (s.Model.Type != "BPE" || c.CleanUpBPE))
	return t, err
}

func (t *Tokenizer) buildSteps(c *config, s *spec, lower bool) ([]step, error) {
	model, err := newModel(&s.Model)
	if err != nil {
		return nil, err
	}
	t.added, err = c.addTokens(s)
	if err != nil {
		return nil, err
	}
	normalizers, err := optional(s.Normalizer, normalizer)
	if err != nil {
		return nil, err
	}
	if lower {
		normalizers = append(lowercase(), normalizers...)
	}
	preTokenizers, err := optional(s.PreTokenizer, preTokenizer)
	if err != nil {
		return nil, err
	}
	t.needsOffsets = s.PreTokenizer != nil && s.PreTokenizer.needsOffsets()
	steps, err := t.added.around(normalizers, c.SplitSpecialTokens)
	return slices.Concat(steps, preTokenizers, []step{lastStep(model, t.vocabulary)}), err
}

// Size returns one more than the highest id. A model may have more rows than that.
func (t *Tokenizer) Size() int { return max(len(t.vocabulary.tokens), int(t.added.next)) }

// ID returns the id of a token as the vocabulary spells it.
func (t *Tokenizer) ID(token string) (id int32, ok bool) {
	if id, ok := t.added.ids[token]; ok {
		return id, true
	}
	id, ok = t.vocabulary.ids[token]
	return id, ok
}

// Token returns a token as the vocabulary spells it, such as "##ing" or "Ġthe".
func (t *Tokenizer) Token(id int32) (token string, ok bool) {
	if added, ok := t.added.byID[id]; ok {
		return added.Content, true
	}
	if id < 0 || int(id) >= len(t.vocabulary.tokens) {
		return "", false
	}
	token = t.vocabulary.tokens[id]
	return token, token != "" || t.vocabulary.id("") == id
}

// Special returns the id of the token that has a role, such as "eos_token", "bos_token" or "pad_token".
// A model's generation_config.json may name more ids that end a text.
func (t *Tokenizer) Special(role string) (id int32, ok bool) {
	if token := t.named[role]; token != "" {
		return t.ID(token)
	}
	return 0, false
}

// MaxLength returns the most tokens that the files say the model takes, or 0 if they do not say. Encoding cuts a text
// only if [Options] asks for it.
func (t *Tokenizer) MaxLength() int { return t.maxLength }

// UsesTypes reports whether transformers gives the model the token types. If not, its model takes them all for 0.
func (t *Tokenizer) UsesTypes() bool { return t.usesTypes }

// Files returns the names of the files that were read, but for config.json. Copies of them beside a config.json with
// the same model_type are the same tokenizer.
func (t *Tokenizer) Files() []string { return slices.Clone(t.files) }
