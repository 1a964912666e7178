package protocol

import (
	"cmp"
	"slices"
	"strings"

	"github.com/pdev/pdev/internal/message"
)

// A failure travels as the [message.Kind] errors that it wraps, each followed by a zero byte,
// then one more zero byte, and then its text.

// maxCause bounds that text, which every task receives from every failed one.
const maxCause = 4096

func appendKinds(kinds []string, err error) []string {
	switch e := err.(type) { //nolint:errorlint // this is the walk that errors.Is makes
	case message.Kind:
		return append(kinds, string(e))
	case *sharedError:
		return appendKinds(append(kinds, e.kinds...), e.cause)
	case interface{ Unwrap() error }:
		return appendKinds(kinds, e.Unwrap())
	case interface{ Unwrap() []error }:
		for _, inner := range e.Unwrap() {
			kinds = appendKinds(kinds, inner)
		}
	}
	return kinds
}

func encodeFailure(failure error) (encoded []byte) {
	for _, kind := range slices.Compact(slices.Sorted(slices.Values(appendKinds(nil, failure)))) {
		encoded = append(append(encoded, kind...), 0)
	}
	return append(append(encoded, 0), Shorten(cmp.Or(failure.Error(), "an error with no text"), maxCause)...)
}

func decodeFailure(encoded []byte) (text string, kinds []string) {
	text = string(encoded)
	for {
		kind, rest, _ := strings.Cut(text, "\x00")
		if kind == "" {
			return rest, kinds
		}
		text, kinds = rest, append(kinds, kind)
	}
}
