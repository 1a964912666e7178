package pretrained

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
)

// generationConfig is what generation_config.json says, or config.json in a folder that lacks it.
type generationConfig struct {
	Sample            bool             `json:"do_sample"`
	Temperature       float64          `json:"temperature"`
	TopK              int              `json:"top_k"`
	TopP              float64          `json:"top_p"`
	MinP              float64          `json:"min_p"`
	RepetitionPenalty float64          `json:"repetition_penalty"`
	MinTokens         int              `json:"min_new_tokens"`
	MaxTokens         int              `json:"max_new_tokens"`
	MinLength         int              `json:"min_length"` // with the prompt
	MaxLength         int              `json:"max_length"` // likewise
	Stop              oneOrAll[string] `json:"stop_strings"`
	Ends              oneOrAll[int32]  `json:"eos_token_id"`
	Never             []int32          `json:"suppress_tokens"`
}

// oneOrAll is a list, for which JSON may have a lone element.
type oneOrAll[T any] []T

func (l *oneOrAll[T]) UnmarshalJSON(data []byte) error {
	if data[0] != '[' && data[0] != 'n' {
		data = slices.Concat([]byte("["), data, []byte("]"))
	}
	return json.Unmarshal(data, (*[]T)(l))
}

// unfollowedSettings has the settings that change a decoder's text and are not implemented, each with the value, as
// Go prints it, at which it does nothing. Null does nothing either.
func unfollowedSettings() map[string]string {
	return map[string]string{
		"num_beams": "1", "num_beam_groups": "1", "num_return_sequences": "1", "penalty_alpha": "0", "dola_layers": "",
		"typical_p": "1", "epsilon_cutoff": "0", "eta_cutoff": "0", "top_h": "", "guidance_scale": "1",
		"no_repeat_ngram_size": "0", "encoder_no_repeat_ngram_size": "0", "encoder_repetition_penalty": "1",
		"bad_words_ids": "[]", "force_words_ids": "[]", "constraints": "[]", "sequence_bias": "[]",
		"begin_suppress_tokens": "[]", "forced_bos_token_id": "", "forced_eos_token_id": "",
		"exponential_decay_length_penalty": "", "token_healing": "false", "watermarking_config": "", "max_time": "",
	}
}

func parseGenerationConfig(file json.RawMessage) (generationConfig, error) {
	c := generationConfig{Temperature: 1, TopK: 50, TopP: 1, RepetitionPenalty: 1}
	if len(file) == 0 {
		return c, nil
	}
	var settings map[string]any
	for _, into := range []any{&settings, &c} {
		if err := json.Unmarshal(file, into); err != nil {
			return c, fmt.Errorf("generation_config.json: %w", err)
		}
	}
	unfollowed := unfollowedSettings()
	for _, name := range slices.Sorted(maps.Keys(unfollowed)) {
		if value := settings[name]; value != nil && fmt.Sprint(value) != unfollowed[name] {
			return c, fmt.Errorf("generation_config.json sets %s, which pdev does not implement; "+
				"remove it in a copy of the folder to generate without it", name)
		}
	}
	if c.MaxTokens != 0 {
		c.MaxLength = 0
	}
	if c.TopP == 0 { // which keeps one token, where 0 in a Sampling keeps all
		c.TopP = 1e-30
	}
	if err := c.sampling().Check(); err != nil {
		return c, fmt.Errorf("generation_config.json: %w", err)
	}
	return c, nil
}

func (c generationConfig) sampling() Sampling {
	s := Sampling{RepetitionPenalty: c.RepetitionPenalty, TopK: c.TopK, TopP: c.TopP, MinP: c.MinP,
		MinTokens: c.MinTokens, MaxTokens: c.MaxTokens, Stop: slices.Clone(c.Stop)}
	if c.Sample {
		s.Temperature = c.Temperature
	}
	return s
}

// bound applies the file's lengths, which count the prompt, where the sampling has no limits of its own.
func (c generationConfig) bound(s *Sampling, prompt int) error {
	if s.MinTokens == 0 {
		s.MinTokens = max(0, c.MinLength-prompt)
	}
	if s.MaxTokens == 0 && c.MaxLength > 0 {
		s.MaxTokens = c.MaxLength - prompt
		if s.MaxTokens <= 0 {
			return fmt.Errorf("%w: it has %d tokens, and the max_length of generation_config.json is %d; "+
				"say how many tokens to add", ErrTooLong, prompt, c.MaxLength)
		}
	}
	return nil
}
