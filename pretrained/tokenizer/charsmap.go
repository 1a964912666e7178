package tokenizer

import (
	"bytes"
	"encoding/binary"
	"errors"
	"unicode"
	"unicode/utf8"

	"github.com/rivo/uniseg"

	"github.com/pdev/pdev/pretrained/internal/chars"
)

// A charsmap is SentencePiece's precompiled normalizer. It is stored as the size of a double-array trie, the trie,
// and the replacements that its leaves point to, each ended by a zero byte.
type charsmap struct {
	units        []uint32
	replacements []byte
}

func parseCharsmap(data []byte) (*charsmap, error) {
	damaged := errors.New("the precompiled_charsmap is damaged")
	if len(data) < 8 {
		return nil, damaged
	}
	count := binary.LittleEndian.Uint32(data) / 4
	if count == 0 || uint64(count) >= uint64(len(data)/4) {
		return nil, damaged
	}
	m := &charsmap{units: make([]uint32, count), replacements: data[4+4*count:]}
	for i := range m.units {
		m.units[i] = binary.LittleEndian.Uint32(data[4+4*i:])
	}
	if !utf8.Valid(m.replacements) {
		return nil, damaged
	}
	return m, nil
}

// lookUp returns the replacement of the shortest prefix of key that has one, as the tokenizers library does.
func (m *charsmap) lookUp(key []byte) (replacement []byte, ok bool) {
	const isValue, hasLeaf, isWide = 1 << 31, 1 << 8, 1 << 9
	offset := func(unit uint32) uint32 { return unit >> 10 << (unit & isWide >> 6) }
	size := uint32(len(m.units))
	node := offset(m.units[0])
	for _, b := range key {
		node ^= uint32(b)
		if b == 0 || node >= size || m.units[node]&(isValue|0xff) != uint32(b) {
			break
		}
		unit := m.units[node]
		node ^= offset(unit)
		if unit&hasLeaf != 0 && node < size {
			start := int(m.units[node] &^ isValue)
			if start >= len(m.replacements) || !utf8.RuneStart(m.replacements[start]) {
				break
			}
			replacement, _, _ = bytes.Cut(m.replacements[start:], []byte{0})
			return replacement, true
		}
	}
	return nil, false
}

// normalize replaces a short grapheme as a whole, and any other by its characters.
func (m *charsmap) normalize(r *run, depth int, p piece) {
	w := r.write(depth, p)
	for text := p.text; len(text) > 0; {
		grapheme := text[:graphemeSize(text)]
		text = text[len(grapheme):]
		_, first := utf8.DecodeRune(grapheme)
		if first < len(grapheme) && len(grapheme) < 6 && m.replace(w, grapheme) {
			continue
		}
		for len(grapheme) > 0 {
			_, size := utf8.DecodeRune(grapheme)
			if !m.replace(w, grapheme[:size]) {
				w.putAll(grapheme[:size], replaced)
			}
			grapheme = grapheme[size:]
			if !r.mayGrow(len(w.text)) {
				return
			}
		}
	}
	r.passWritten(depth, p)
}

func (m *charsmap) replace(w *writer, old []byte) bool {
	replacement, ok := m.lookUp(old)
	if !ok {
		return false
	}
	w.text = append(w.text, replacement...)
	if !w.follow {
		return true
	}
	before, after := utf8.RuneCount(old), utf8.RuneCount(replacement)
	w.note(replaced, min(before, after))
	w.note(inserted, after-before)
	// The library charges a removal to the last character written. Its offsets follow from that, and with them
	// whether Metaspace takes a piece for the first.
	if last := len(w.edits) - 1; before > after && last >= 0 {
		if w.edits[last] == inserted {
			w.edits[last] = replaced
			before--
		}
		w.note(dropped, before-after)
	}
	return true
}

func graphemeSize(text []byte) int {
	if len(text) == 1 || text[0] < utf8.RuneSelf && text[1] < utf8.RuneSelf && text[0] != '\r' {
		return 1
	}
	for size := 0; ; {
		cluster, rest, _, _ := uniseg.FirstGraphemeCluster(text[size:], -1)
		size += len(cluster)
		// A mark that is more recent than uniseg's tables extends the grapheme too.
		next, _ := utf8.DecodeRune(rest)
		if chars.Of(next).Major() != 'M' || unicode.IsMark(next) || unicode.IsControl(rune(text[0])) {
			return size
		}
	}
}
