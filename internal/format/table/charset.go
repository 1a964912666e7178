package table

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
)

const bom = "\uFEFF"

// wide returns the character set and the size of its unit, if a file that
// begins with head is in UTF-16 or UTF-32.
func wide(head []byte) (encoding.Encoding, int) {
	var zeros [2]int
	head = head[:min(len(head), 1024)]
	for i, b := range head {
		if b == 0 {
			zeros[i%2]++
		}
	}
	// With no byte-order mark, ASCII in UTF-16 has a zero in every other byte.
	unmarked := func(high int) bool { return zeros[high] > len(head)/4 && zeros[1-high] <= len(head)/64 }
	switch {
	case bytes.HasPrefix(head, []byte("\xff\xfe\x00\x00")):
		return utf32.UTF32(utf32.LittleEndian, utf32.IgnoreBOM), 4
	case bytes.HasPrefix(head, []byte("\x00\x00\xfe\xff")):
		return utf32.UTF32(utf32.BigEndian, utf32.IgnoreBOM), 4
	case bytes.HasPrefix(head, []byte("\xff\xfe")), unmarked(1):
		return unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM), 2
	case bytes.HasPrefix(head, []byte("\xfe\xff")), unmarked(0):
		return unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM), 2
	}
	return nil, 0
}

// HasMark reports whether a file that begins with head has a byte-order mark.
func HasMark(head []byte) bool {
	for _, mark := range []string{bom, "\xff\xfe", "\xfe\xff", "\x00\x00\xfe\xff"} {
		if bytes.HasPrefix(head, []byte(mark)) {
			return true
		}
	}
	return false
}

// IsText reports whether a file that begins with head is text.
func IsText(head []byte) bool {
	if charset, _ := wide(head); charset != nil {
		head, _ = charset.NewDecoder().Bytes(head)
	}
	var zeros, controls int
	for _, b := range head {
		if b == 0 { // a few are padding
			zeros++
		} else if b < '\t' || b > '\r' && b < 0x1a {
			controls++
		}
	}
	return zeros <= len(head)/4 && controls <= 2+len(head)/50
}

// Decode returns text as UTF-8, with no byte-order mark. What is not Unicode is
// taken for Windows-1252. The result may share data, which must not change afterwards.
func Decode(data []byte) (string, error) {
	var err error
	if charset, unit := wide(data); charset != nil {
		if len(data)%unit != 0 {
			return "", errors.New("the file is truncated in the middle of a character")
		}
		data, err = charset.NewDecoder().Bytes(data)
	} else if !utf8.Valid(data) {
		return decodeLines(data)
	}
	return strings.TrimPrefix(view(data), bom), err
}

// decodeLines decides the character set line by line, since a file in UTF-8
// may have had lines added in Windows-1252.
func decodeLines(data []byte) (string, error) {
	var b strings.Builder
	b.Grow(len(data) + len(data)/16)
	data = bytes.TrimPrefix(data, []byte(bom))
	for len(data) > 0 {
		end := bytes.IndexAny(data, "\r\n") + 1
		if end == 0 {
			end = len(data)
		}
		line := data[:end]
		if data = data[end:]; utf8.Valid(line) {
			b.Write(line)
			continue
		}
		for _, c := range line {
			r := charmap.Windows1252.DecodeByte(c)
			if r == utf8.RuneError {
				return "", fmt.Errorf("line %d is neither Unicode nor Windows-1252; save the file as UTF-8", 1+lineBreaks(b.String()))
			}
			b.WriteRune(r)
		}
	}
	return b.String(), nil
}

func lineBreaks(s string) int {
	return strings.Count(s, "\n") + strings.Count(s, "\r") - strings.Count(s, "\r\n")
}
