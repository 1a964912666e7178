package tokenizer

import (
	"bytes"
	"fmt"
	"unicode/utf8"

	"github.com/pdev/pdev/internal/message"
)

// A model appends the tokens of a word.
type model func(tokens []token, word []byte, w *workspace) ([]token, error)

// A token is an id, and the bytes of the word that it stands for.
type token struct {
	id, start, end int32
	// verbatim is true if the library takes the token's text from the word, and not from the vocabulary.
	verbatim bool
}

// A workspace is the memory that models use again for each word.
type workspace struct {
	tokens  []token
	key     []byte
	symbols []symbol
	queue   mergeQueue
	paths   []path
}

func newModel(m *modelSpec) (model, error) {
	if (m.Type == "Unigram") != (m.vocabulary.scores != nil) {
		return nil, fmt.Errorf("the vocab is not that of a %s model", message.Quote(m.Type))
	}
	switch m.Type {
	case "WordPiece":
		return wordPiece(m), nil
	case "WordLevel":
		return wordLevel(m), nil
	case "BPE":
		return newBPE(m)
	case "Unigram":
		return newUnigram(m)
	}
	return nil, unsupported("model", m.Type)
}

func noUnknownToken(text []byte) error {
	return fmt.Errorf("the vocabulary cannot spell %s, and has no unknown token", message.Quote(string(text)))
}

func appendWhole(tokens []token, id int32, word []byte) ([]token, error) {
	if id < 0 {
		return tokens, noUnknownToken(word)
	}
	return append(tokens, token{id: id, end: int32(len(word))}), nil
}

func wordLevel(m *modelSpec) model {
	v := m.vocabulary
	unknown := v.id(or(m.UnkToken, "<unk>"))
	return func(tokens []token, word []byte, _ *workspace) ([]token, error) {
		id, ok := v.ids[string(word)]
		if !ok {
			id = unknown
		}
		return appendWhole(tokens, id, word)
	}
}

// wordPiece takes the longest token again and again. A word that it cannot finish so is unknown as a whole.
func wordPiece(m *modelSpec) model {
	keys := newTrie(len(m.vocabulary.ids))
	for token, id := range m.vocabulary.ids {
		keys.set(token, id)
	}
	continuing := keys.insert(or(m.ContinuingSubwordPrefix, "##"))
	unknown, longest := m.vocabulary.id(or(m.UnkToken, "[UNK]")), or(m.MaxInputCharsPerWord, 100)
	return func(tokens []token, word []byte, _ *workspace) ([]token, error) {
		if len(word) > longest && utf8.RuneCount(word) > longest {
			return appendWhole(tokens, unknown, word)
		}
		before := len(tokens)
		for at, node := 0, int32(0); at < len(word); node = continuing {
			id, size := keys.longest(node, word[at:])
			if size == 0 {
				return appendWhole(tokens[:before], unknown, word)
			}
			tokens = append(tokens, token{id: id, start: int32(at), end: int32(at + size)})
			at += size
		}
		return tokens, nil
	}
}

// byteTokens has the ids of <0x00> to <0xFF>, or -1.
type byteTokens [256]int32

// newByteTokens returns a table with no tokens unless the model falls back on them.
func newByteTokens(m *modelSpec) *byteTokens {
	var ids byteTokens
	for b := range ids {
		ids[b] = -1
		if m.ByteFallback {
			ids[b] = m.vocabulary.id(fmt.Sprintf("<0x%02X>", b))
		}
	}
	return &ids
}

func (ids *byteTokens) spell(text []byte) bool {
	for _, b := range text {
		if ids[b] < 0 {
			return false
		}
	}
	return true
}

// A wordCache holds the tokens of recent words. Most words of a text are among a few thousand.
type wordCache struct {
	known  map[string]span
	tokens []token
}

// These keep a cache under 3 MB for usual words.
const (
	maxCachedWords     = 1 << 14
	maxCachedWordBytes = 64
)

func (c *wordCache) tokenize(m model, word []byte, w *workspace) (tokens []token, err error) {
	if len(word) > maxCachedWordBytes {
		w.tokens, err = m(w.tokens[:0], word, w)
		return w.tokens, err
	}
	if s, ok := c.known[string(word)]; ok {
		return c.tokens[s.Start:s.End], nil
	}
	if c.known == nil || len(c.known) == maxCachedWords {
		c.known, c.tokens = map[string]span{}, c.tokens[:0]
	}
	start := len(c.tokens)
	tokens, err = m(c.tokens, word, w)
	if err != nil {
		return nil, err
	}
	c.known[string(word)], c.tokens = span{Start: int32(start), End: int32(len(tokens))}, tokens
	return tokens[start:], nil
}

// lastStep makes tokens of each piece.
func lastStep(m model, v *vocabulary) step {
	return func(r *run, _ int, p piece) {
		var tokens []token
		tokens, r.err = r.words.tokenize(m, p.text, &r.work)
		for _, t := range tokens {
			if !r.offsets {
				r.ids = append(r.ids, t.id)
				continue
			}
			// A prefix or suffix that is spelled in bytes makes a word's tokens longer than the word.
			covered := p.slice(min(int(t.start), len(p.text)-1), min(int(t.end), len(p.text)))
			if t.verbatim {
				r.emit(t.id, covered, covered.text)
			} else {
				r.emit(t.id, covered, []byte(v.tokens[t.id]))
			}
		}
	}
}

// emit adds a token that covers a piece.
func (r *run) emit(id int32, covered piece, token []byte) {
	r.ids = append(r.ids, id)
	if !r.offsets {
		return
	}
	isBlank := func(c rune) bool { return c == spellingOf[' '] || isSpace(c) }
	length := utf8.RuneCount(token)
	r.places = append(r.places, place{
		span:     span{Start: covered.from[0].Start, End: covered.from[len(covered.from)-1].End},
		leading:  int32(length - utf8.RuneCount(bytes.TrimLeftFunc(token, isBlank))),
		trailing: int32(length - utf8.RuneCount(bytes.TrimRightFunc(token, isBlank))),
	})
}
