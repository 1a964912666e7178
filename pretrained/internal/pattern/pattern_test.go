package pattern

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/pdev/pdev/internal/testing/expect"
	"github.com/pdev/pdev/internal/testing/testenv"
)

// The tokenizer's tests compare the translated patterns with Oniguruma itself.

func TestHandWrittenPatternsAgreeWithTheirExpressions(t *testing.T) {
	parts := strings.Split("'|'|s|S|ſ|t|re|Ll|é|東|1|½| | | |\t|\n|\r|\u00a0|\u2028|.|🙂|\u0301|\x00|\U00010d50", "|")
	random := rand.New(rand.NewPCG(1, 2))
	for _, expression := range []string{GPT2, Qwen2, llama3} {
		byHand, translated := Words(handWritten(expression)), expect.Must(compile(expression, timeLimit))
		for range 10_000 {
			var text []byte
			for range 1 + random.IntN(10) {
				text = append(text, parts[random.IntN(len(parts))]...)
			}
			got, want := expect.Must(byHand(nil, text, nil)), expect.Must(translated(nil, text, &Clock{}))
			if !slices.Equal(got, want) {
				t.Fatalf("%s on %q gives %v; want %v", expression, text, got, want)
			}
		}
	}
}

func TestRefusals(t *testing.T) {
	for word, expressions := range map[string][]string{
		"not supported": {`\X`, `(a)\1`, `\p{Emoji}`, `[[:alpha:]]`, `(?x)a`, `(?~a)`, `\xe9`, `\pL`},
		"not valid":     {`(`, `a)`, `[a`, `*`, `\`, `[z-a]`, `a{3,2}`, `\x{110000}`},
		"too large":     {strings.Repeat("(", 99), strings.Repeat(`\p{L}`, 999)},
		"the limit":     {strings.Repeat("a", maxLength+1)},
	} {
		for _, expression := range expressions {
			_, err := Compile(expression)
			expect.Error(t, err, word)
		}
	}
}

func TestPatternOfManyClassesIsWithinTheLimit(t *testing.T) {
	const word = `[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+`
	found := expect.Must(expect.Must(Compile(strings.Repeat(word+"|", 5)+llama3))(nil, []byte("oneTwo"), &Clock{}))
	if !slices.Equal(found, []Span{{0, 3}, {3, 6}}) {
		t.Errorf("the words are %v", found)
	}
}

func TestTimeIsLimited(t *testing.T) {
	t.Parallel()
	find := expect.Must(compile(`(a|aa)+(?=b)`, timeLimit/30))
	if testenv.Thorough() {
		find = expect.Must(Compile(`(a|aa)+(?=b)`))
	}
	_, err := find(nil, []byte(strings.Repeat("a", 99)), &Clock{})
	expect.Error(t, err, "(a|aa)+", "too much time")
	// Earlier pieces of the same text count.
	_, err = find(nil, []byte("ab"), &Clock{spent: 2 * timeLimit})
	expect.Error(t, err, "too much time")
}

func FuzzCompile(f *testing.F) {
	f.Add(llama3+"|x", "They're 1234\n")
	f.Add(`(?i)^[^a-c[\d]&&\w]{,2}+\b(?<=\x{e9})(?<n>.)*?$`, "xé y")
	f.Fuzz(func(t *testing.T, expression, text string) {
		find, err := Compile(expression)
		if err != nil || !utf8.ValidString(text) {
			return
		}
		found, _ := find(nil, []byte(text), &Clock{})
		at := int32(0)
		for _, s := range found {
			if s.Start < at || !utf8.ValidString(text[s.Start:s.End]) {
				t.Fatalf("%q on %q gives %v", expression, text, found)
			}
			at = s.End
		}
	})
}
