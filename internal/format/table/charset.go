package table

import (
	"bytes"
	"cmp"
	"fmt"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const bom = "\uFEFF"

// Decode returns text as UTF-8, with no byte-order mark. Text that is UTF-8 already is not copied, so data must
// not change afterwards. Any other is in the character set of its mark, or else in charset, whose default is
// Excel's Windows-1252. No second one is tried: what does not fit is an error.
func Decode(data []byte, charset encoding.Encoding) (string, error) {
	if charset == nil && utf8.Valid(data) {
		return strings.TrimPrefix(view(data), bom), nil
	}
	decoder := unicode.BOMOverride(cmp.Or[encoding.Encoding](charset, charmap.Windows1252).NewDecoder())
	text, _, err := transform.Bytes(decoder, data)
	if at := bytes.IndexRune(text, utf8.RuneError); at >= 0 { // which stands for what cannot be decoded
		return "", fmt.Errorf("line %d has bytes that are no text; %s", 1+lineBreaks(view(text[:at])), nameTheCharset)
	}
	if charset == nil && data[0] < 0xFE { // which begins both marks of UTF-16
		err = cmp.Or(err, checkWestern(data))
	}
	return view(text), err
}

// checkWestern refuses what Windows-1252 would garble, since that takes nearly any bytes: an accented letter, a
// quotation mark or an emoji in UTF-8, or a word of another script. Western words have no such run beyond ASCII.
func checkWestern(data []byte) error {
	const longestRun = 4
	run := 0
	for at, b := range data {
		if b < utf8.RuneSelf {
			run = 0
			continue
		}
		run++
		r, _ := utf8.DecodeRune(data[at:])
		if run > longestRun || r <= 'ſ' || '\u2000' <= r && r <= '€' || r > '\uFFFF' {
			return fmt.Errorf("line %d is not in Windows-1252, and the file is not all UTF-8; %s",
				1+lineBreaks(view(data[:at])), nameTheCharset)
		}
	}
	return nil
}

// nameTheCharset is the advice on text that cannot be decoded.
const nameTheCharset = "save the file as UTF-8, or set the encoding option, as to shift_jis, windows-1252 or utf-16le"
