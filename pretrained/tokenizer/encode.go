package tokenizer

import (
	"fmt"
	"math"
	"slices"
	"unicode/utf8"

	"github.com/pdev/pdev/pretrained/internal/pattern"
)

// Options change how a text is encoded. The zero value gives what calling a tokenizer of transformers gives.
type Options struct {
	// MaxLength, if it is not zero, is the most tokens that the result may have, the special ones included. A text
	// loses its end, or its start if the tokenizer's truncation_side is left. Of a pair, the longer is cut first.
	MaxLength int
	// Bare leaves out the special tokens that the model expects around a text.
	Bare bool
	// Offsets asks for where each token is in its text.
	Offsets bool
}

// An Encoding is the tokens of a text or a pair. It has no padding.
type Encoding struct {
	IDs []int32
	// Types has each token's type, which tells BERT the two texts of a pair apart.
	Types []int32
	// Offsets has each token's part of its text, if that was asked for. Tokens that share a character each have all
	// of it, and the special tokens around a text have the zero Span.
	Offsets []Span
	// Cut is true if tokens were left out for MaxLength.
	Cut bool
}

// A Span is the part text[Start:End] of a text.
type Span struct{ Start, End int }

const (
	maxTextBytes = 100_000_000
	// The memory of a run is not kept after a text longer than this.
	maxKeptBytes = 1 << 18
)

// Encode returns the tokens of a text, which must be UTF-8 of at most 100 MB.
func (t *Tokenizer) Encode(text string, o Options) (Encoding, error) {
	return t.encode(t.frame, t.frame.single, o, text)
}

// EncodePair returns the tokens of two texts as one input, such as a query and a passage to be ranked.
func (t *Tokenizer) EncodePair(first, second string, o Options) (Encoding, error) {
	return t.encode(t.frame, t.frame.pair, o, first, second)
}

func checkText(text string) error {
	if len(text) > maxTextBytes {
		return fmt.Errorf("a text has %d MB, and the limit is %d MB; split it", len(text)/1e6, int(maxTextBytes/1e6))
	}
	return checkUTF8("a text", text)
}

func checkUTF8(what, text string) error {
	if utf8.ValidString(text) {
		return nil
	}
	for at := 0; ; {
		c, size := utf8.DecodeRuneInString(text[at:])
		if c == utf8.RuneError && size == 1 {
			return fmt.Errorf("%s is not UTF-8 at byte %d, which is %#02x; convert it", what, at, text[at])
		}
		at += size
	}
}

func (t *Tokenizer) encode(f *frame, slots []slot, o Options, texts ...string) (Encoding, error) {
	special := 0
	if !o.Bare {
		for _, s := range slots {
			special += len(s.ids)
		}
	}
	room := math.MaxInt
	if o.MaxLength != 0 {
		room = o.MaxLength - special
	}
	if room < 1 {
		return Encoding{}, fmt.Errorf("a length of %d leaves no room beside %d special tokens", o.MaxLength, special)
	}
	// What is past the room need not be encoded, unless it is the end that is kept, or a pair's lengths are compared.
	enough := room
	if t.cutsLeft || len(texts) == 2 {
		enough = math.MaxInt
	}

	var runs [2]*run
	var lengths [2]int
	defer func() {
		for i, r := range runs {
			if r != nil && len(texts[i]) <= maxKeptBytes {
				t.runs.Put(r)
			}
		}
	}()
	for i, text := range texts {
		if err := checkText(text); err != nil {
			return Encoding{}, err
		}
		r := t.runs.Get().(*run)
		r.offsets, r.clock = o.Offsets, pattern.Clock{}
		r.start(text, o.Offsets || t.needsOffsets, enough)
		runs[i], lengths[i] = r, len(r.ids)
		if r.err != nil {
			return Encoding{}, r.err
		}
	}

	kept := share(room, lengths)
	size := special + kept[0] + kept[1]
	e := Encoding{IDs: make([]int32, 0, size), Types: make([]int32, 0, size), Cut: kept != lengths}
	for _, s := range slots {
		switch {
		case s.text != specialTokens:
			r, start := runs[s.text], 0
			if t.cutsLeft {
				start = lengths[s.text] - kept[s.text]
			}
			e.IDs = append(e.IDs, r.ids[start:][:kept[s.text]]...)
			if o.Offsets {
				e.Offsets = slices.Grow(e.Offsets, kept[s.text])
				for i, p := range r.places[start:][:kept[s.text]] {
					e.Offsets = append(e.Offsets, f.offsets(texts[s.text], p, i == 0))
				}
			}
		case !o.Bare:
			e.IDs = append(e.IDs, s.ids...)
			if o.Offsets {
				e.Offsets = append(e.Offsets, make([]Span, len(s.ids))...)
			}
		}
		for len(e.Types) < len(e.IDs) {
			e.Types = append(e.Types, s.tokenType)
		}
	}
	return e, nil
}

// share divides the room between two texts. The shorter keeps up to half of it, and the longer has the rest.
func share(room int, lengths [2]int) (kept [2]int) {
	shorter, longer := 0, 1
	if lengths[0] > lengths[1] {
		shorter, longer = 1, 0
	}
	kept[shorter] = min(lengths[shorter], room/2)
	kept[longer] = min(lengths[longer], room-kept[shorter])
	return kept
}
