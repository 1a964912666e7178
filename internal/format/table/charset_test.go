package table

import (
	"strings"
	"testing"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/japanese"
	"golang.org/x/text/encoding/korean"
	"golang.org/x/text/encoding/simplifiedchinese"
	"golang.org/x/text/encoding/unicode"

	"github.com/pdev/pdev/internal/testing/expect"
)

func TestTextIsDecodedRightOrRefused(t *testing.T) {
	late := strings.Repeat("<meta charset=koi8-r>,1\n", 100)
	for _, c := range []struct {
		text    string
		charset encoding.Encoding
		unnamed bool
	}{
		{"Zoë", unicode.UTF8, true},
		{"日本語のテキスト", unicode.UTF8BOM, true},
		{"Привет", unicode.UTF16(unicode.LittleEndian, unicode.UseBOM), true},
		{"日本語のテキスト", unicode.UTF16(unicode.BigEndian, unicode.UseBOM), true},
		// Each of these has bytes that UTF-8 would take for a character.
		{"„Spaß“ für 5 €", charmap.Windows1252, true},
		{"«\u00a0café\u00a0» et L’ÉTÉ…", charmap.Windows1252, true},
		{"Привет", charmap.Windows1251, false},
		{"καλημέρα", charmap.Windows1253, false},
		{"こんにちは", japanese.ShiftJIS, false},
		{"北京大学", simplifiedchinese.GBK, false},
		{"안녕하세요", korean.EUCKR, false},
	} {
		data := expect.Must(c.charset.NewEncoder().Bytes([]byte(late + c.text)))
		if got, err := Decode(data, c.charset); got != late+c.text {
			t.Errorf("%s with its character set: %q, %v", c.text, strings.TrimPrefix(got, late), err)
		}
		if got, err := Decode(data, nil); !c.unnamed {
			expect.Error(t, err, "line 101", "encoding option")
		} else if got != late+c.text {
			t.Errorf("%s: %q, %v", c.text, strings.TrimPrefix(got, late), err)
		}
	}
	for _, damaged := range []string{"Zoë,caf\xc3", "caf\xe9,it’s", "\xe9,😀", "中文\xe4\xb8", bom + "caf\xe9"} {
		_, err := Decode([]byte(damaged), nil)
		expect.Error(t, err, "line 1", "encoding option")
	}
}
