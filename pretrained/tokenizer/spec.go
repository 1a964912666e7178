package tokenizer

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"unicode/utf8"

	"github.com/pdev/pdev/internal/message"
	"github.com/pdev/pdev/pretrained/internal/pattern"
)

// A spec is the content of tokenizer.json.
type spec struct {
	Version       string
	AddedTokens   []numberedToken `json:"added_tokens"`
	Normalizer    *component
	PreTokenizer  *component `json:"pre_tokenizer"`
	Model         modelSpec
	PostProcessor *component `json:"post_processor"`
	Decoder       *component
	// transformers takes the rest of these two from each call, and not from the file.
	Truncation struct{ Direction string }
	Padding    struct {
		PadToken *addedToken `json:"pad_token"`
	}
}

type numberedToken struct {
	id    int
	token addedToken
}

func (n *numberedToken) UnmarshalJSON(data []byte) error {
	var numbered struct{ ID int }
	if err := json.Unmarshal(data, &numbered); err != nil {
		return err
	}
	n.id = numbered.ID
	return json.Unmarshal(data, &n.token)
}

type modelSpec struct {
	Type                    string
	Vocab, Merges           json.RawMessage
	UnkToken                *string `json:"unk_token"`
	UnkID                   *int32  `json:"unk_id"`
	ContinuingSubwordPrefix *string `json:"continuing_subword_prefix"`
	EndOfWordSuffix         string  `json:"end_of_word_suffix"`
	MaxInputCharsPerWord    *int    `json:"max_input_chars_per_word"`
	FuseUnk                 bool    `json:"fuse_unk"`
	ByteFallback            bool    `json:"byte_fallback"`
	IgnoreMerges            bool    `json:"ignore_merges"`
	Dropout                 float64

	vocabulary *vocabulary
	merges     [][2]string
	// rebuilt is true if a class of transformers made the settings.
	rebuilt bool
}

// parse reads the vocabulary and the merges, and finds the type, which old files leave out.
func (m *modelSpec) parse() (err error) {
	switch {
	case m.Vocab == nil:
		return errors.New("it has no model with a vocab")
	case m.Type != "":
	case m.Merges != nil:
		m.Type = "BPE"
	case bytes.HasPrefix(m.Vocab, []byte("[")):
		m.Type = "Unigram"
	case m.MaxInputCharsPerWord != nil:
		m.Type = "WordPiece"
	default:
		m.Type = "WordLevel"
	}
	m.vocabulary, err = parseVocabulary(m.Vocab)
	if err == nil && m.Type == "BPE" {
		m.merges, err = parseMerges(m.Merges)
	}
	return err
}

// A component is a normalizer, a pre-tokenizer, a post-processor or a decoder. Its type says which fields it has.
type component struct {
	Type string

	Normalizers, PreTokenizers, Processors, Decoders []component

	CleanText           *bool `json:"clean_text"`
	HandleChineseChars  *bool `json:"handle_chinese_chars"`
	StripAccents        *bool `json:"strip_accents"`
	Lowercase           *bool
	StripLeft           bool   `json:"strip_left"`
	StripRight          bool   `json:"strip_right"`
	PrecompiledCharsmap []byte `json:"precompiled_charsmap"`
	Prepend, Content    string
	Pattern             patternSpec

	Behavior, Delimiter, Replacement string
	Invert                           bool
	Length                           *int
	Split                            *bool
	IndividualDigits                 bool   `json:"individual_digits"`
	PrependScheme                    string `json:"prepend_scheme"`
	AddPrefixSpace                   *bool  `json:"add_prefix_space"`
	UseRegex                         *bool  `json:"use_regex"`

	TrimOffsets   *bool `json:"trim_offsets"`
	Sep, Cls      [2]json.RawMessage
	Single, Pair  []templatePart
	SpecialTokens map[string]struct{ IDs []int32 } `json:"special_tokens"`

	Prefix, Suffix     *string
	Cleanup            *bool
	Start, Stop        int
	PadToken           *string `json:"pad_token"`
	WordDelimiterToken *string `json:"word_delimiter_token"`
}

type patternSpec struct{ String, Regex *string }

func (p patternSpec) compile() (pattern.Pattern, error) {
	switch {
	case p.Regex != nil:
		return pattern.Compile(*p.Regex)
	case p.String != nil:
		return pattern.Literal(*p.String), nil
	}
	return nil, errors.New("a pattern is neither a String nor a Regex")
}

// Published tokenizers have under ten.
const maxSteps = 64

// sequence builds each of the components.
func sequence[T any](components []component, build func(*component) ([]T, error)) (all []T, err error) {
	for i := range components {
		built, err := build(&components[i])
		if err != nil {
			return nil, err
		}
		all = append(all, built...)
		if len(all) > maxSteps {
			return nil, fmt.Errorf("a Sequence has over %d steps", maxSteps)
		}
	}
	return all, nil
}

// optional builds a component that may be null.
func optional[T any](c *component, build func(*component) ([]T, error)) ([]T, error) {
	if c == nil {
		return nil, nil
	}
	return build(c)
}

// or returns a setting, or its default if it is null or left out.
func or[T any](setting *T, otherwise T) T {
	if setting == nil {
		return otherwise
	}
	return *setting
}

func unsupported(what, name string) error {
	return fmt.Errorf("the %s %s is not supported", what, message.Quote(name))
}

func oneCharacter(setting, value string) error {
	if utf8.RuneCountInString(value) != 1 {
		return fmt.Errorf("the %s %s is not one character", setting, message.Quote(value))
	}
	return nil
}
