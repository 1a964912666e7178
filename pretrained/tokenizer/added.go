package tokenizer

import (
	"bytes"
	"encoding/json"
	"math"
	"slices"
	"unicode/utf8"

	"github.com/pdev/pdev/pretrained/internal/chars"
)

// An addedToken is found in the text as a whole, before the rest is split into words.
type addedToken struct {
	Content string
	// Special tokens are left out of a decoded text.
	Special bool
	// Normalized tokens are looked for after the normalizers. By default, those that are not special are.
	Normalized *bool
	SingleWord bool `json:"single_word"`
	// Lstrip and Rstrip make the token take in the space on its left and right.
	Lstrip, Rstrip bool

	// bare is true if the file had only a string.
	bare bool
}

func (a *addedToken) UnmarshalJSON(data []byte) error {
	if bytes.HasPrefix(data, []byte(`"`)) {
		*a = addedToken{Special: true, bare: true}
		return json.Unmarshal(data, &a.Content)
	}
	type fields addedToken
	return json.Unmarshal(data, (*fields)(a))
}

func (a addedToken) normalized() bool { return or(a.Normalized, !a.Special) }

func (a addedToken) equal(b addedToken) bool {
	return a.Special == b.Special && a.normalized() == b.normalized() && a.SingleWord == b.SingleWord &&
		a.Lstrip == b.Lstrip && a.Rstrip == b.Rstrip && a.Content == b.Content
}

// addedTokens are the tokens beside the model's. One may be added again with other settings, and as in the library
// the last of those then hold, except for when it is looked for.
type addedTokens struct {
	ids     map[string]int32
	byID    map[int32]addedToken
	special map[string]bool
	// sought has the special tokens, and then the others.
	sought [2][]addedToken
	next   int32
}

func newAddedTokens(v *vocabulary) *addedTokens {
	return &addedTokens{
		ids: map[string]int32{}, byID: map[int32]addedToken{}, special: map[string]bool{}, next: v.count,
	}
}

// add gives a token the id that the vocabulary has for it, or else the next free one. The library does so too,
// whatever id the files state.
func (a *addedTokens) add(v *vocabulary, token addedToken) error {
	id, known := a.ids[token.Content]
	if token.Content == "" || known && a.byID[id].equal(token) {
		return nil
	}
	if !known {
		id, known = v.ids[token.Content]
	}
	if !known {
		id = a.next
	}
	a.ids[token.Content], a.byID[id], a.next = id, token, max(a.next, id+1)
	switch {
	case a.special[token.Content]:
	case token.Special:
		a.special[token.Content] = true
		a.sought[0] = append(a.sought[0], token)
	default:
		a.sought[1] = append(a.sought[1], token)
	}
	return v.spent.spend(token.Content)
}

// around returns the normalizers with the search for added tokens before and after them.
func (a *addedTokens) around(normalizers []step, splitSpecial bool) ([]step, error) {
	var normal string
	var spent tokenBudget
	r := newRun(append(slices.Clip(normalizers), func(_ *run, _ int, p piece) { normal = string(p.text) }))
	before, after := newTrie(0), newTrie(0)
	// Of two tokens that look the same, the first is found.
	for _, token := range slices.Backward(slices.Concat(a.sought[:]...)) {
		if !token.normalized() {
			before.set(token.Content, a.ids[token.Content])
			continue
		}
		normal = ""
		r.start(token.Content, false, math.MaxInt)
		if r.err != nil {
			return nil, r.err
		}
		if err := spent.spend(normal); err != nil {
			return nil, err
		}
		after.set(normal, a.ids[token.Content])
	}
	return slices.Concat(a.search(before, splitSpecial), normalizers, a.search(after, splitSpecial)), nil
}

func (a *addedTokens) search(tokens *trie, splitSpecial bool) []step {
	if len(tokens.values) == 1 {
		return nil
	}
	return []step{func(r *run, depth int, p piece) {
		// The text up to done has been handed on, and spaceEnd is where the last run of space that was measured ends.
		done, spaceEnd := 0, 0
		for at := 0; at < len(p.text) && !r.stopped(); {
			for at < len(p.text) && tokens.first[p.text[at]] == 0 {
				at++
			}
			id, size := tokens.longest(0, p.text[at:])
			start, end := at, at+size
			at += max(size, 1)
			if size == 0 {
				continue
			}
			token := a.byID[id]
			if splitSpecial && a.special[token.Content] || token.SingleWord && touchesWord(p.text, start, end) {
				continue
			}
			if token.Lstrip {
				start = done + len(bytes.TrimRightFunc(p.text[done:max(start, done)], isSpace))
			}
			if token.Rstrip {
				spaceEnd = len(p.text) - len(bytes.TrimLeftFunc(p.text[max(end, spaceEnd):], isSpace))
				end = spaceEnd
			}
			r.pass(depth+1, p.slice(min(done, start), start))
			if start < end {
				r.emit(id, p.slice(start, end), p.text[start:end])
			}
			done = end
		}
		r.pass(depth+1, p.slice(done, len(p.text)))
	}}
}

func touchesWord(text []byte, start, end int) bool {
	before, _ := utf8.DecodeLastRune(text[:start])
	after, _ := utf8.DecodeRune(text[end:])
	return (chars.Of(before) | chars.Of(after)).Has(chars.Word)
}
