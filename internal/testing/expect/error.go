package expect

import (
	"errors"
	"strings"
	"testing"
)

// Error ends the test unless there is an error, and fails it unless that has all the words.
func Error(t testing.TB, err error, words ...string) {
	t.Helper()
	if err == nil {
		t.Fatalf("no error; want one with %q", words)
	}
	for _, word := range words {
		if !strings.Contains(err.Error(), word) {
			t.Errorf("the error %q lacks %q", err, word)
		}
	}
}

// ErrorIs is [Error] for an error that must also match kind.
func ErrorIs(t testing.TB, err, kind error, words ...string) {
	t.Helper()
	Error(t, err, words...)
	if !errors.Is(err, kind) {
		t.Errorf("the error %q does not match %q", err, kind)
	}
}
