package table

import (
	"bytes"
	"fmt"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const bom = "\uFEFF"

// Decode returns text as UTF-8, with no byte-order mark. A mark decides the character set, and
// else charset does. With neither, a file is UTF-8 if any of its characters beyond ASCII is, and
// otherwise Excel's Windows-1252. The result may share data, which must not change afterwards.
func Decode(data []byte, charset encoding.Encoding) (string, error) {
	if charset == nil {
		if utf8.Valid(data) {
			return strings.TrimPrefix(view(data), bom), nil
		}
		charset = charmap.Windows1252
		if bytes.ContainsFunc(data, func(r rune) bool { return r >= utf8.RuneSelf && r != utf8.RuneError }) {
			charset = unicode.UTF8
		}
	}
	data, _, err := transform.Bytes(unicode.BOMOverride(charset.NewDecoder()), data)
	if at := bytes.IndexRune(data, utf8.RuneError); at >= 0 { // which stands for what cannot be decoded
		return "", fmt.Errorf("line %d has bytes that are no text; %s", 1+lineBreaks(view(data[:at])), nameTheCharset)
	}
	return view(data), err
}

// nameTheCharset is the advice on text that cannot be decoded.
const nameTheCharset = "save the file as UTF-8, or set the encoding option, as to shift_jis, windows-1252 or utf-16le"
