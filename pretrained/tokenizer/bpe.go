package tokenizer

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/pdev/pdev/internal/message"
)

// A bpe begins with a word's characters, and merges the neighbors that rank first until none can be merged.
type bpe struct {
	ids map[string]int32
	// merges is keyed by pairKey.
	merges         map[uint64]merge
	ranks          int
	prefix, suffix string
	bytes          *byteTokens
	// A character that is not in the vocabulary is dropped unless hasUnknown.
	unknown                             int32
	hasUnknown, fuseUnknown, wholeWords bool
}

type merge struct{ rank, id int32 }

func pairKey(left, right int32) uint64 { return uint64(left)<<32 | uint64(right) }

func newBPE(m *modelSpec) (model, error) {
	if m.Dropout != 0 {
		return nil, errors.New("BPE's dropout, which makes the ids random, is not supported; set it to null")
	}
	v := m.vocabulary
	b := &bpe{
		ids: v.ids, merges: make(map[uint64]merge, len(m.merges)), ranks: len(m.merges),
		prefix: or(m.ContinuingSubwordPrefix, ""), suffix: m.EndOfWordSuffix, bytes: newByteTokens(m),
		unknown: v.id(or(m.UnkToken, "")), hasUnknown: m.UnkToken != nil, fuseUnknown: m.FuseUnk,
		wholeWords: m.IgnoreMerges,
	}
	if err := checkTokenSize(b.prefix + b.suffix); err != nil {
		return nil, err
	}
	for rank, pair := range m.merges {
		joined := pair[0] + pair[1][min(len(b.prefix), len(pair[1])):]
		left, right, id := v.id(pair[0]), v.id(pair[1]), v.id(joined)
		if left < 0 || right < 0 || id < 0 {
			return nil, fmt.Errorf("the merge of %s and %s needs a token that is not in the vocab",
				message.Quote(pair[0]), message.Quote(pair[1]))
		}
		b.merges[pairKey(left, right)] = merge{int32(rank), id}
	}
	return b.tokenize, nil
}

var errMerges = errors.New("a merge is not two tokens")

// parseMerges reads valid JSON in which each merge is a list of two tokens, or one string with a space between them.
func parseMerges(data []byte) (merges [][2]string, err error) {
	s := scanner{rest: string(data)}
	listed := strings.HasPrefix(strings.TrimLeft(strings.TrimPrefix(s.rest, "["), " \t\r\n"), "[")
	for s.next() {
		left := s.value
		switch {
		case s.quoted && !listed:
			merges, err = appendMergeLine(merges, left)
		case s.quoted && s.next() && s.quoted:
			merges = append(merges, [2]string{left, s.value})
		default:
			err = errMerges
		}
		if err != nil {
			return nil, err
		}
	}
	return merges, nil
}

// parseMergeLines reads merges.txt.
func parseMergeLines(data []byte) (merges [][2]string, err error) {
	for line := range strings.Lines(string(data)) {
		merges, err = appendMergeLine(merges, strings.TrimRight(line, "\r\n"))
		if err != nil {
			return nil, err
		}
	}
	return merges, nil
}

func appendMergeLine(merges [][2]string, line string) ([][2]string, error) {
	if line == "" || strings.HasPrefix(line, "#version") {
		return merges, nil
	}
	left, right, ok := strings.Cut(line, " ")
	if !ok || strings.Contains(right, " ") {
		return nil, fmt.Errorf("%w: %s", errMerges, message.Quote(line))
	}
	return append(merges, [2]string{left, right}), nil
}

// A symbol is a token in the making. Its neighbors are -1 at the ends, and its size is 0 once it is merged away.
type symbol struct{ id, size, previous, next int32 }

func (b *bpe) tokenize(tokens []token, word []byte, w *workspace) ([]token, error) {
	if b.wholeWords {
		if id, ok := b.ids[string(word)]; ok {
			return appendWhole(tokens, id, word)
		}
	}
	if err := b.spell(word, w); err != nil {
		return tokens, err
	}
	b.mergeAll(w.symbols, &w.queue)
	at := int32(0)
	for _, s := range w.symbols {
		if s.size > 0 {
			tokens = append(tokens, token{id: s.id, start: at, end: at + s.size})
			at += s.size
		}
	}
	return tokens, nil
}

// spell makes a symbol of each character.
func (b *bpe) spell(word []byte, w *workspace) error {
	w.symbols = slices.Grow(w.symbols[:0], utf8.RuneCount(word))
	add := func(id int32, size int) {
		if n := int32(len(w.symbols)); size > 0 {
			w.symbols = append(w.symbols, symbol{id, int32(size), n - 1, n + 1})
		}
	}
	// This many bytes of unknown characters have no symbol yet.
	unknown := 0
	for at, size := 0, 0; at < len(word); at += size {
		_, size = utf8.DecodeRune(word[at:])
		w.key = w.key[:0]
		if at > 0 {
			w.key = append(w.key, b.prefix...)
		}
		w.key = append(w.key, word[at:at+size]...)
		if at+size == len(word) {
			w.key = append(w.key, b.suffix...)
		}
		switch id, known := b.ids[string(w.key)]; {
		case known:
			add(b.unknown, unknown)
			add(id, size)
			unknown = 0
		case b.bytes.spell(w.key):
			for _, part := range w.key {
				add(b.bytes[part], 1)
			}
		case !b.hasUnknown:
		case b.unknown < 0:
			return noUnknownToken(w.key)
		case b.fuseUnknown:
			unknown += size
		default:
			add(b.unknown, unknown)
			unknown = size
		}
	}
	add(b.unknown, unknown)
	if n := len(w.symbols); n > 0 {
		w.symbols[n-1].next = -1
	}
	return nil
}

func (b *bpe) mergeAll(symbols []symbol, queue *mergeQueue) {
	lookUp := func(at int32) (merge, bool) {
		if at < 0 || symbols[at].size == 0 || symbols[at].next < 0 {
			return merge{}, false
		}
		m, ok := b.merges[pairKey(symbols[at].id, symbols[symbols[at].next].id)]
		return m, ok
	}
	offer := func(at int32) {
		if m, ok := lookUp(at); ok {
			queue.push(m.rank, at)
		}
	}
	queue.reset(len(symbols), b.ranks)
	for at := range symbols {
		offer(int32(at))
	}
	for {
		rank, at, ok := queue.pop()
		if !ok {
			return
		}
		// The pair may have changed since it was offered.
		m, ok := lookUp(at)
		if !ok || m.rank != rank {
			continue
		}
		left := &symbols[at]
		right := &symbols[left.next]
		left.id, left.size, left.next = m.id, left.size+right.size, right.next
		right.size = 0
		if left.next >= 0 {
			symbols[left.next].previous = at
		}
		offer(left.previous)
		offer(at)
	}
}
