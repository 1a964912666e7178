package tokenizer

import (
	"errors"
	"slices"

	"github.com/pdev/pdev/pretrained/internal/pattern"
)

// DecodeOptions change how ids are decoded.
type DecodeOptions struct {
	// Special keeps the special tokens, such as [CLS] and <|im_end|>, in the text.
	Special bool
	// Continues says that the ids follow others, as an answer does its prompt. The first then keeps the space before
	// it, which many tokenizers drop at the start of a text.
	Continues bool
}

// Decode returns the text of the ids. Bytes that make no character become U+FFFD. An id that stands for no token is
// left out, since many models have more rows than their tokenizer has tokens.
func (t *Tokenizer) Decode(ids []int32, o DecodeOptions) (string, error) {
	d := t.NewDecoder(o)
	text, err := d.Append(nil, ids...)
	if err != nil {
		return "", err
	}
	text, err = d.Finish(text)
	return string(text), err
}

// IsSpecial reports whether an id is that of a special token, which decoding leaves out by default.
func (t *Tokenizer) IsSpecial(id int32) bool {
	token, ok := t.Token(id)
	return ok && t.added.special[token]
}

// A Decoder turns ids into text as they come. It holds back what a later token may still change, such as the first
// bytes of a character, so each part is valid UTF-8 and all of them together are what [Tokenizer.Decode] gives.
//
// A Decoder is for one text and one goroutine.
type Decoder struct {
	tokenizer *Tokenizer
	options   DecodeOptions
	first     sink
	token     []byte
	text      []byte
	clock     pattern.Clock
	// growth is how many more bytes replacements may write.
	growth int
	err    error
}

// A sink takes tokens one by one, and is then finished. It does not keep or change the bytes that it is given.
type sink struct {
	push   func(token []byte)
	finish func()
}

// NewDecoder begins a text.
func (t *Tokenizer) NewDecoder(o DecodeOptions) *Decoder {
	d := &Decoder{tokenizer: t, options: o, growth: 1 << 16}
	d.first = sink{func(text []byte) { d.text = append(d.text, text...) }, func() {}}
	for _, s := range slices.Backward(t.stages) {
		d.first = s(d, d.first)
	}
	return d
}

// Append appends to text what the ids make certain, which may be nothing.
func (d *Decoder) Append(text []byte, ids ...int32) ([]byte, error) {
	d.text = text
	for _, id := range ids {
		token, ok := d.tokenizer.Token(id)
		if ok && d.err == nil && (d.options.Special || !d.tokenizer.added.special[token]) {
			d.growth += maxGrowth * (len(token) + 1)
			d.token = append(d.token[:0], token...)
			d.first.push(d.token)
		}
	}
	return d.text, d.err
}

// Finish appends to text what was held back, and ends the decoder's use.
func (d *Decoder) Finish(text []byte) ([]byte, error) {
	d.text = text
	if d.err == nil {
		d.first.finish()
	}
	err := d.err
	d.err = errFinished
	return d.text, err
}

var errFinished = errors.New("the decoder is finished; begin another with NewDecoder")

func (d *Decoder) mayGrow(size int) bool {
	d.growth -= size
	if d.growth < 0 && d.err == nil {
		d.err = errors.New("the tokenizer's decoders make the text grow too much")
	}
	return d.err == nil
}
