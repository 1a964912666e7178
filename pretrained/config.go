package pretrained

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/pdev/pdev/internal/message"
)

// The largest published models have about 260,000 words, 10 million positions, and 128 layers or heads.
const (
	maxSize  = 1 << 24
	maxCount = 1 << 12
)

// A Config is the settings of a file such as config.json.
//
// Its methods return their default for a setting that is absent or null. The first bad setting makes [Open] fail,
// and the default stands in for it until then, so an architecture has no errors to check.
type Config struct {
	file   string
	values map[string]json.RawMessage
	err    *error // shared with the objects inside it
}

func parseConfig(file string, data []byte, err *error) *Config {
	c := &Config{file: file, values: map[string]json.RawMessage{}, err: err}
	var values map[string]json.RawMessage
	if err := json.Unmarshal(bytes.TrimPrefix(data, []byte("\ufeff")), &values); err != nil {
		c.Fail("it is not a JSON object (%s); get the file again", message.Printable(err.Error()))
	}
	if values != nil {
		c.values = values
	}
	return c
}

// Fail makes [Open] fail with an error about the file, unless it has one already.
func (c *Config) Fail(format string, args ...any) {
	c.fail(errors.New(c.file + ": " + fmt.Sprintf(format, args...)))
}

func (c *Config) fail(err error) {
	if *c.err == nil {
		*c.err = err
	}
}

// Has reports whether a setting is there, and is not null.
func (c *Config) Has(key string) bool {
	return c.values[key] != nil && string(c.values[key]) != "null"
}

// shown returns a setting's value for a message, on one short line.
func (c *Config) shown(key string) string {
	var text bytes.Buffer
	_ = json.Compact(&text, c.values[key]) // it has been parsed before
	if runes := []rune(text.String()); len(runes) > 60 {
		return message.Printable(string(runes[:60])) + "…"
	}
	return message.Printable(text.String())
}

// setting returns the value of a key, which valid may reject for not being what is wanted.
func setting[T any](c *Config, key string, otherwise T, wanted string, valid func(T) bool) T {
	if !c.Has(key) {
		return otherwise
	}
	var value T
	if json.Unmarshal(c.values[key], &value) != nil || valid != nil && !valid(value) {
		c.Fail("%s is %s, and must be %s; correct it, or get the file again",
			message.Printable(key), c.shown(key), wanted)
		return otherwise
	}
	return value
}

func (c *Config) whole(key string, otherwise, least, most int) int {
	return setting(c, key, otherwise, fmt.Sprintf("a whole number from %d to %d", least, most),
		func(n int) bool { return n >= least && n <= most })
}

// Size returns a width, or a number of words or positions.
func (c *Config) Size(key string, otherwise int) int { return c.whole(key, otherwise, 1, maxSize) }

// Count returns a small positive number, such as that of the layers or the heads.
func (c *Config) Count(key string, otherwise int) int { return c.whole(key, otherwise, 1, maxCount) }

// Heads is [Config.Count] for a number that must divide the width.
func (c *Config) Heads(key string, otherwise, width int) int {
	heads := c.Count(key, otherwise)
	if width%heads != 0 {
		c.Fail("%s is %d, which does not divide %d; correct it, or get the file again", key, heads, width)
	}
	return heads
}

// Counts returns a list of small positive numbers. One number stands for a list of as many as the default has.
func (c *Config) Counts(key string, otherwise ...int) []int {
	if !bytes.HasPrefix(c.values[key], []byte("[")) && c.Has(key) {
		return slices.Repeat([]int{c.Count(key, otherwise[0])}, len(otherwise))
	}
	return setting(c, key, otherwise, fmt.Sprintf("a short list of numbers from 1 to %d", maxCount),
		func(l []int) bool {
			return len(l) > 0 && len(l) <= 16 && slices.Min(l) > 0 && slices.Max(l) <= maxCount
		})
}

// Pair returns a height and a width, which may be given as one number.
func (c *Config) Pair(key string, otherwise int) [2]int {
	sizes := c.Counts(key, otherwise, otherwise)
	if len(sizes) != 2 {
		c.Refuse(key)
		return [2]int{otherwise, otherwise}
	}
	return [2]int(sizes)
}

// ID returns the id of a token. It is negative if the setting is null, which says that there is no such token.
func (c *Config) ID(key string, otherwise int) int {
	if string(c.values[key]) == "null" {
		return -1
	}
	return c.whole(key, otherwise, -1, maxSize)
}

// Positive returns a number above 0.
func (c *Config) Positive(key string, otherwise float64) float64 {
	return setting(c, key, otherwise, "a positive number", func(x float64) bool { return x > 0 })
}

// Rate returns a number from 0 to below 1, such as a rate of dropout.
func (c *Config) Rate(key string, otherwise float64) float64 {
	return setting(c, key, otherwise, "at least 0 and below 1", func(x float64) bool { return x >= 0 && x < 1 })
}

// Bool returns a setting that is true or false.
func (c *Config) Bool(key string, otherwise bool) bool {
	return setting(c, key, otherwise, "true or false", nil)
}

// Text returns a string.
func (c *Config) Text(key, otherwise string) string {
	return setting(c, key, otherwise, "a string", nil)
}

// Texts returns a list of strings. One string stands for a list of it.
func (c *Config) Texts(key string) []string {
	if bytes.HasPrefix(c.values[key], []byte(`"`)) {
		return []string{c.Text(key, "")}
	}
	return setting[[]string](c, key, nil, "a list of strings", nil)
}

// Object returns the settings inside one. They are empty if it is absent.
func (c *Config) Object(key string) *Config {
	return &Config{c.file + ": " + key, setting(c, key, map[string]json.RawMessage{}, "an object", nil), c.err}
}

// Refuse makes [Open] fail for a setting whose value the architecture cannot follow.
func (c *Config) Refuse(key string) {
	c.Fail("%s is %s, which pdev does not implement; choose a model without that setting",
		message.Printable(key), c.shown(key))
}

// Require refuses a setting that has none of the given values, which are written as JSON.
func (c *Config) Require(key string, values ...string) {
	var text bytes.Buffer
	if c.Has(key) && (json.Compact(&text, c.values[key]) != nil || !slices.Contains(values, text.String())) {
		c.Refuse(key)
	}
}

// requireOff refuses the settings that are not what Python takes for false.
func (c *Config) requireOff(keys ...string) {
	for _, key := range keys {
		c.Require(key, "false", "0", `""`, "[]", "{}")
	}
}

// alias lets a setting have another name, which wins, as the attribute_map of a config in transformers does.
func (c *Config) alias(key, other string) string {
	if c.Has(other) {
		return other
	}
	return key
}

// keys returns the names of an object's settings in the order of the file.
func (c *Config) keys(key string) []string {
	if len(c.Object(key).values) == 0 {
		return nil
	}
	var keys []string
	tokens := json.NewDecoder(bytes.NewReader(c.values[key]))
	_, err := tokens.Token()
	for err == nil && tokens.More() {
		name, _ := tokens.Token()
		keys, err = append(keys, fmt.Sprint(name)), tokens.Decode(new(json.RawMessage))
	}
	return keys
}

func (c *Config) set(key string, value any) { c.values[key] = bytes.TrimSpace(toJSON(value)) }

// toJSON is for the package's own values, which always have a JSON form.
func toJSON(value any) []byte {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	_ = encoder.Encode(value)
	return text.Bytes()
}
