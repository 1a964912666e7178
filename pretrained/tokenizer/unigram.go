package tokenizer

import (
	"fmt"
	"slices"
	"strconv"
	"unicode/utf8"
)

// A unigram splits a word into the tokens whose scores have the highest sum.
type unigram struct {
	ids    map[string]int32
	keys   *trie
	scores []float64
	bytes  *byteTokens
	// unknown is -1 if there is no such token.
	unknown      int32
	unknownScore float64
}

// SentencePiece scores an unknown character this much below the rarest token.
const unknownPenalty = 10

func newUnigram(m *modelSpec) (model, error) {
	v := m.vocabulary
	u := &unigram{
		ids: v.ids, keys: newTrie(len(v.ids)), scores: make([]float64, len(v.scores)), bytes: newByteTokens(m),
		unknown: or(m.UnkID, -1),
	}
	if m.UnkID != nil && (u.unknown < 0 || u.unknown >= v.count) {
		return nil, fmt.Errorf("the unk_id %d is not in the vocab", u.unknown)
	}
	for id, text := range v.scores {
		score, err := parseScore(text, m.rebuilt)
		if err != nil {
			return nil, errVocabulary
		}
		u.scores[id] = score
		u.keys.set(v.tokens[id], int32(id))
	}
	v.scores = nil
	u.unknownScore = slices.Min(u.scores) - unknownPenalty
	return u.tokenize, nil
}

// parseScore returns a score to the last bit as transformers has it, since that bit decides between splits that have
// the same tokens in another order. Python reads it for a class that rebuilds the tokenizer. Otherwise Rust reads it,
// and then writes and reads it again when transformers copies the tokenizer.
func parseScore(text string, rebuilt bool) (float64, error) {
	if rebuilt {
		return strconv.ParseFloat(text, 64)
	}
	score, err := parseAsSerde(text)
	if err != nil {
		return 0, err
	}
	return parseAsSerde(strconv.FormatFloat(score, 'f', -1, 64))
}

// A path is the best split of a word up to some byte: its score, and its last token's id and size.
type path struct {
	score    float64
	id, size int32
}

func (u *unigram) tokenize(tokens []token, word []byte, w *workspace) ([]token, error) {
	w.paths = append(w.paths[:0], make([]path, len(word)+1)...)
	paths := w.paths
	offer := func(start, size int, id int32, score float64) bool {
		score += paths[start].score
		best := &paths[start+size]
		better := best.size == 0 || score > best.score
		if better {
			*best = path{score, id, int32(size)}
		}
		return better
	}
	for start, size := 0, 0; start < len(word); start += size {
		_, size = utf8.DecodeRune(word[start:])
		known, node := false, int32(0)
		for i, b := range word[start:] {
			node = u.keys.child(node, b)
			if node == 0 {
				break
			}
			if id := u.keys.values[node]; id >= 0 {
				offer(start, i+1, id, u.scores[id])
				known = known || i+1 == size
			}
		}
		if !known && offer(start, size, u.unknown, u.unknownScore) && u.unknown < 0 {
			return tokens, noUnknownToken(word[start : start+size])
		}
	}

	before := len(tokens)
	for end := int32(len(word)); end > 0; {
		id, start := paths[end].id, end-paths[end].size
		if id == u.unknown {
			for start > 0 && paths[start].id == u.unknown {
				start -= paths[start].size
			}
			tokens = u.appendUnknown(tokens, word, start, end)
		} else {
			tokens = append(tokens, token{id: id, start: start, end: end})
		}
		end = start
	}
	slices.Reverse(tokens[before:])
	return tokens, nil
}

// appendUnknown appends, last first, the tokens of a run of unknown characters.
func (u *unigram) appendUnknown(tokens []token, word []byte, start, end int32) []token {
	text := word[start:end]
	if id, ok := u.ids[string(text)]; ok {
		return append(tokens, token{id: id, start: start, end: end})
	}
	if !u.bytes.spell(text) {
		return append(tokens, token{u.unknown, start, end, true})
	}
	for _, b := range slices.Backward(text) {
		tokens = append(tokens, token{id: u.bytes[b], start: start, end: end})
	}
	return tokens
}
