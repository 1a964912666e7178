package table

import (
	"cmp"
	"errors"
	"regexp"
	"strings"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

var (
	arff = regexp.MustCompile(`(?i)\A(\s*%[^\r\n]*[\r\n])*\s*@relation\s`)
	// A label, and then index:value for each input that is not zero.
	libsvmRow = regexp.MustCompile(`\A[-+]?[0-9][-+0-9.,eE]*([ \t]+qid:[0-9]+)?([ \t]+[0-9]+:[-+0-9.eE]+)*[ ` +
		`\t]*(#.*)?\z`)
	markup = regexp.MustCompile(`(?i)\A\s*<(\?xml|!doctype html|html[ >])`)
)

// refuseOtherFormats names a format of text that would fail as a table for a wrong cause.
func refuseOtherFormats(text string) error {
	head := text[:min(len(text), 256<<10)]
	switch {
	case arff.MatchString(head):
		return errors.New("it is an ARFF file, as Weka and OpenML write; save it as CSV")
	case isLibSVM(head):
		return errors.New("it is a LIBSVM (svmlight) file, of index:value pairs; save it as CSV or .npz")
	case markup.MatchString(head):
		return errors.New("it is HTML or XML, such as the web page of a download; give the table itself, as CSV")
	}
	return nil
}

func isLibSVM(head string) bool {
	var rows, pairs int
	for line := range strings.FieldsFuncSeq(head, func(r rune) bool { return r == '\n' || r == '\r' }) {
		line = strings.TrimSpace(line)
		if line == "" || line[0] == '#' {
			continue
		}
		if len(line) > 200 { // whose end may be cut off
			line = line[:max(strings.LastIndexAny(line[:200], " \t"), 0)]
		}
		if !libsvmRow.MatchString(line) {
			return false
		}
		rows, pairs = rows+1, max(pairs, strings.Count(line, ":"))
		if rows == 20 {
			break
		}
	}
	return pairs > 1 // one could be a time of day
}

// isBinary reports more control characters than a text has. A few zeros are padding.
func isBinary(head []byte) bool {
	var zeros, controls int
	for _, b := range head {
		if b == 0 {
			zeros++
		} else if b < '\t' || b > '\r' && b < 0x1a {
			controls++
		}
	}
	return zeros > len(head)/4 || controls > 2+len(head)/50
}

// CheckText refuses a file that begins with head if it is no text, so that it need not be loaded.
func CheckText(head []byte, charset encoding.Encoding) error {
	text, _, _ := transform.Bytes(unicode.BOMOverride(cmp.Or(charset, encoding.Nop).NewDecoder()), head)
	if isBinary(text) {
		return errors.New("it is not text, nor IDX, npy, npz, Parquet or an image; if it is text, " + nameTheCharset)
	}
	return nil
}
