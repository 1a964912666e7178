package tokenizer

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/pdev/pdev/internal/message"
)

// A vocabulary holds the model's tokens.
type vocabulary struct {
	ids map[string]int32
	// tokens is by id, and has "" for an id that is not used.
	tokens []string
	// count is where the ids of added tokens begin.
	count int32
	spent tokenBudget
	// scores are Unigram's, as the file writes them.
	scores []string
}

const (
	// Encoding takes time in proportion to the text times the longest token.
	maxTokenBytes = 4096
	// The largest published vocabularies have half a million tokens, and 5 MB in them.
	maxID            = 4_000_000
	maxAllTokenBytes = 16_000_000
)

// A tokenBudget counts the bytes of tokens, each of which may take a node of a trie.
type tokenBudget int

func (b *tokenBudget) spend(token string) error {
	*b += tokenBudget(len(token))
	if *b > maxAllTokenBytes {
		return fmt.Errorf("its tokens have over %d MB together, which no tokenizer needs", int(maxAllTokenBytes/1e6))
	}
	return checkTokenSize(token)
}

func checkTokenSize(token string) error {
	if len(token) > maxTokenBytes {
		return fmt.Errorf("the token %s has %d bytes, and the limit is %d",
			message.Quote(token), len(token), maxTokenBytes)
	}
	return nil
}

func (v *vocabulary) set(token string, id int) error {
	if id < 0 || id >= maxID {
		return fmt.Errorf("the token %s has the id %d, and ids are from 0 to %d", message.Quote(token), id, maxID-1)
	}
	if id >= len(v.tokens) {
		v.tokens = append(v.tokens, make([]string, id+1-len(v.tokens))...)
	}
	v.ids[token], v.tokens[id] = int32(id), token
	v.count = int32(len(v.ids))
	return v.spent.spend(token)
}

// id returns -1 for a token that is not in the vocabulary.
func (v *vocabulary) id(token string) int32 {
	if id, ok := v.ids[token]; ok {
		return id
	}
	return -1
}

var errVocabulary = errors.New("the vocab is neither tokens with their ids nor a list of tokens with their scores")

// parseVocabulary reads valid JSON: an object of tokens and ids, or Unigram's list of tokens and scores.
func parseVocabulary(data []byte) (*vocabulary, error) {
	v := &vocabulary{ids: make(map[string]int32, min(len(data)/24, 1<<18))}
	s := scanner{rest: string(bytes.TrimSpace(data))}
	scored := strings.HasPrefix(s.rest, "[")
	for s.next() {
		token := s.value
		if !s.quoted || !s.next() || s.quoted {
			return nil, errVocabulary
		}
		id, err := len(v.scores), error(nil)
		if scored {
			v.scores = append(v.scores, s.value)
		} else {
			id, err = strconv.Atoi(s.value)
		}
		if err != nil {
			return nil, errVocabulary
		}
		if err := v.set(token, id); err != nil {
			return nil, err
		}
	}
	if len(v.ids) == 0 {
		return nil, errors.New("the vocab is empty")
	}
	if scored {
		v.count = int32(len(v.scores))
	}
	return v, nil
}

// parseVocabularyLines reads vocab.txt, in which a token's id is its line.
func parseVocabularyLines(data []byte) (*vocabulary, error) {
	v := &vocabulary{ids: map[string]int32{}}
	for line := range strings.Lines(string(data)) {
		token := strings.TrimRightFunc(line, isSpace)
		if earlier, ok := v.ids[token]; ok {
			v.tokens[earlier] = ""
		}
		if err := v.set(token, len(v.tokens)); err != nil {
			return nil, err
		}
	}
	return v, nil
}

// A scanner yields the strings and other values of valid JSON, and passes over its structure. It reads a vocabulary
// several times as fast as encoding/json does, and the tokens share the memory of the one text.
type scanner struct {
	rest, value string
	quoted      bool
}

func isStructure(b byte) bool {
	return b <= ' ' || b == ',' || b == ':' || b == '[' || b == ']' || b == '{' || b == '}'
}

func (s *scanner) next() bool {
	for s.rest != "" && isStructure(s.rest[0]) {
		s.rest = s.rest[1:]
	}
	if s.rest == "" {
		return false
	}
	s.quoted = s.rest[0] == '"'
	end, escaped := 1, false
	if !s.quoted {
		for end < len(s.rest) && !isStructure(s.rest[end]) {
			end++
		}
		s.value, s.rest = s.rest[:end], s.rest[end:]
		return true
	}
	for ; s.rest[end] != '"'; end++ {
		if s.rest[end] == '\\' {
			escaped = true
			end++
		}
	}
	s.value = s.rest[1:end]
	if escaped {
		// This cannot fail, since the JSON is valid.
		_ = json.Unmarshal([]byte(s.rest[:end+1]), &s.value)
	}
	s.rest = s.rest[end+1:]
	return true
}

// parseAsSerde reads a number as Rust's JSON reader does, which may be off in the last bit: it converts the digits,
// and then scales them.
func parseAsSerde(number string) (float64, error) {
	mantissa, power, _ := strings.Cut(strings.ToLower(number), "e")
	whole, fraction, _ := strings.Cut(mantissa, ".")
	digits, err := strconv.ParseInt(whole+fraction, 10, 64)
	exponent, _ := strconv.Atoi(power)
	exponent -= len(fraction)
	if err != nil || exponent > 0 || exponent < -31 {
		return strconv.ParseFloat(number, 64)
	}
	return float64(digits) / math.Pow10(-exponent), nil
}
