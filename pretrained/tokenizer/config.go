package tokenizer

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// A modelConfig is what config.json says of the tokenizer.
type modelConfig struct {
	ModelType      string `json:"model_type"`
	TokenizerClass string `json:"tokenizer_class"`
}

// A config is the content of tokenizer_config.json, and of the older files that it replaced.
type config struct {
	TokenizerClass     string             `json:"tokenizer_class"`
	AddedTokensDecoder map[int]addedToken `json:"added_tokens_decoder"`
	ChatTemplate       namedTemplates     `json:"chat_template"`
	ModelMaxLength     *float64           `json:"model_max_length"`
	MaxLen             float64            `json:"max_len"`
	ModelInputNames    []string           `json:"model_input_names"`
	TruncationSide     string             `json:"truncation_side"`
	SplitSpecialTokens bool               `json:"split_special_tokens"`
	AddBOSToken        bool               `json:"add_bos_token"`
	AddEOSToken        bool               `json:"add_eos_token"`

	CleanUp    bool `json:"clean_up_tokenization_spaces"`
	CleanUpBPE bool `json:"clean_up_tokenization_spaces_for_bpe_even_though_it_will_corrupt_output"`

	// Only some classes heed these.
	DoLowerCase          *bool `json:"do_lower_case"`
	TokenizeChineseChars *bool `json:"tokenize_chinese_chars"`
	StripAccents         *bool `json:"strip_accents"`
	AddPrefixSpace       *bool `json:"add_prefix_space"`
	TrimOffsets          *bool `json:"trim_offsets"`
	Legacy               bool
	ExtraIDs             *uint16 `json:"extra_ids"`

	// These are refused.
	FixMistralRegex    bool     `json:"fix_mistral_regex"`
	FastTokenizerFiles []string `json:"fast_tokenizer_files"`

	class *class
	// named has the special tokens by their roles, and nil for one that is set to null. The order of names is that in
	// which they get new ids.
	named map[string]*addedToken
	names []string
	// extra has the special tokens with no role. It is nil if the files have no list of them.
	extra []addedToken
}

var standardRoles = strings.Fields("bos_token eos_token unk_token sep_token pad_token cls_token mask_token")

func newConfig() *config {
	return &config{named: map[string]*addedToken{}, names: slices.Clone(standardRoles)}
}

// namedTemplates is written as one template, or as a list of templates with names.
type namedTemplates map[string]string

func (n *namedTemplates) UnmarshalJSON(data []byte) error {
	var one *string
	var list []struct{ Name, Template string }
	switch {
	case json.Unmarshal(data, &one) == nil:
		if one != nil {
			*n = namedTemplates{"default": *one}
		}
	case json.Unmarshal(data, &list) == nil:
		*n = namedTemplates{}
		for _, entry := range list {
			(*n)[entry.Name] = entry.Template
		}
	case json.Unmarshal(data, (*map[string]string)(n)) != nil:
		return errors.New("the chat_template is neither a string nor a list of templates with names")
	}
	return nil
}

// eachField calls a function with the fields of a JSON object, in order.
func eachField(data []byte, f func(key string, value json.RawMessage) error) error {
	if err := unmarshal(data, &struct{}{}); err != nil {
		return err
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	_, err := decoder.Token()
	for err == nil && decoder.More() {
		var value json.RawMessage
		key, _ := decoder.Token()
		err = decoder.Decode(&value)
		if err == nil {
			err = f(key.(string), value)
		}
	}
	return err
}

func (c *config) parse(data []byte) error {
	if err := unmarshal(data, c); err != nil {
		return err
	}
	switch {
	case c.FixMistralRegex:
		return errors.New("fix_mistral_regex is not supported; save the tokenizer again, and take that setting out")
	case len(c.FastTokenizerFiles) > 0:
		return errors.New("fast_tokenizer_files is not supported; name the right file tokenizer.json")
	case !slices.Contains([]string{"", "left", "right"}, c.TruncationSide):
		return unsupported("truncation_side", c.TruncationSide)
	}
	var extra, additional json.RawMessage
	err := eachField(data, func(key string, value json.RawMessage) error {
		switch key {
		case "extra_special_tokens":
			extra = value
		case "additional_special_tokens":
			additional = value
		default:
			return c.parseRole(key, value)
		}
		return nil
	})
	if err != nil {
		return err
	}
	// The newer name hides the older, even if it has no tokens.
	if extra == nil {
		extra = additional
	}
	return c.parseExtra(extra)
}

// parseTokenMap reads special_tokens_map.json, whose roles take the place of those in tokenizer_config.json.
func (c *config) parseTokenMap(data []byte) error {
	listed := c.extra != nil
	return eachField(data, func(key string, value json.RawMessage) error {
		if key == "extra_special_tokens" || key == "additional_special_tokens" && !listed {
			return c.parseExtra(value)
		}
		return c.parseRole(key, value)
	})
}

func (c *config) parseRole(key string, value json.RawMessage) error {
	isToken := value[0] == '"' || value[0] == '{'
	if slices.Contains(standardRoles, key) || strings.HasSuffix(key, "_token") && isToken {
		return c.setRole(key, value)
	}
	return nil
}

const maxRoles = 1000

func (c *config) setRole(role string, value json.RawMessage) error {
	var token *addedToken
	if json.Unmarshal(value, &token) != nil {
		return fmt.Errorf("the %.40s is not a token", role)
	}
	if !slices.Contains(c.names, role) {
		c.names = append(c.names, role)
	}
	if len(c.names) > maxRoles {
		return fmt.Errorf("it names over %d special tokens", maxRoles)
	}
	c.named[role] = token
	return nil
}

// parseExtra reads a list of tokens, or an object of tokens with their roles.
func (c *config) parseExtra(value json.RawMessage) error {
	var tokens []addedToken
	switch {
	case value == nil:
	case value[0] == '{':
		return eachField(value, c.setRole)
	case json.Unmarshal(value, &tokens) != nil:
		return errors.New("the extra special tokens are not a list of tokens")
	case c.extra == nil:
		c.extra = tokens
	default:
		c.extra = append(c.extra, tokens...)
	}
	return nil
}

func (c *config) roleTokens() (tokens []addedToken) {
	for _, name := range c.names {
		if token := c.named[name]; token != nil {
			tokens = append(tokens, *token)
		}
	}
	return tokens
}

func contents(tokens []addedToken) map[string]bool {
	set := map[string]bool{}
	for _, token := range tokens {
		set[token.Content] = true
	}
	return set
}

// gatherAddedTokens fills in for a missing added_tokens_decoder, from added_tokens.json and tokenizer.json.
func (c *config) gatherAddedTokens(ids map[string]int, tokens []numberedToken) {
	special := contents(append(c.roleTokens(), c.extra...))
	c.AddedTokensDecoder = map[int]addedToken{}
	for _, content := range slices.Sorted(maps.Keys(ids)) {
		c.AddedTokensDecoder[ids[content]] = addedToken{Content: content, Special: special[content]}
	}
	for _, numbered := range tokens {
		c.AddedTokensDecoder[numbered.id] = numbered.token
	}
}

// setDefaults gives the roles that the files leave out their defaults.
func (c *config) setDefaults(s *spec) {
	for i, content := range strings.Fields(c.class.roles) {
		if _, set := c.named[standardRoles[i]]; !set && content != "-" {
			c.named[standardRoles[i]] = &addedToken{Content: content, Special: true, bare: true}
		}
	}
	if _, set := c.named["pad_token"]; !set && !c.class.ignoresPadding {
		c.named["pad_token"] = s.Padding.PadToken
	}
}

// addTokens adds the files' tokens in the order of their ids, and then the special tokens that are not among them.
func (c *config) addTokens(s *spec) (*addedTokens, error) {
	var tokens []addedToken
	if !s.Model.rebuilt {
		for _, numbered := range s.AddedTokens {
			tokens = append(tokens, numbered.token)
		}
	}
	hasRole := contents(c.roleTokens())
	inFile := map[string]addedToken{}
	for _, token := range tokens {
		inFile[token.Content] = token
	}
	add := func(token addedToken) {
		token.Special = token.Special || hasRole[token.Content]
		tokens = append(tokens, token)
	}
	for _, id := range slices.Sorted(maps.Keys(c.AddedTokensDecoder)) {
		if token := c.AddedTokensDecoder[id]; !token.equal(inFile[token.Content]) {
			add(token)
		}
	}
	present := contents(tokens)
	special := append(c.roleTokens(), c.extra...)
	for _, token := range special {
		if !present[token.Content] {
			add(token)
		}
	}
	if c.class.resetsSpecial {
		for _, token := range special {
			add(addedToken{Content: token.Content, Special: true})
		}
	}
	added := newAddedTokens(s.Model.vocabulary)
	for _, token := range tokens {
		if err := added.add(s.Model.vocabulary, token); err != nil {
			return nil, err
		}
	}
	return added, nil
}
