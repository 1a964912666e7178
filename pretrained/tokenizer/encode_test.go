package tokenizer_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/pdev/pdev/internal/testing/expect"
	"github.com/pdev/pdev/internal/testing/testenv"
	"github.com/pdev/pdev/pretrained/tokenizer"
)

func checkOffsets(t *testing.T, e tokenizer.Encoding, text string) {
	t.Helper()
	if len(e.Offsets) != len(e.IDs) || len(e.Types) != len(e.IDs) {
		t.Fatalf("%d ids have %d offsets and %d types", len(e.IDs), len(e.Offsets), len(e.Types))
	}
	for _, s := range e.Offsets {
		if s.Start < 0 || s.Start > s.End || s.End > len(text) || !utf8.ValidString(text[s.Start:s.End]) {
			t.Fatalf("%v is no part of %q", s, text)
		}
	}
}

func FuzzEncode(f *testing.F) {
	var all []*tokenizer.Tokenizer
	for i, name := range slices.Sorted(maps.Keys(stored())) {
		all = append(all, open(name))
		f.Add(uint8(i), "\x01 They're e\u0301\u0323 ﬁn İ 한\u11a8 <Left> <right> [SEP]<s>\r\n🙂 123")
	}
	lossless := open("whole-words")
	f.Fuzz(func(t *testing.T, choice uint8, text string) {
		tok := all[int(choice)%len(all)]
		e, err := tok.Encode(text, tokenizer.Options{Offsets: true, Bare: true})
		if (err == nil) != utf8.ValidString(text) {
			t.Fatalf("%q gives the error %v", text, err)
		}
		if err != nil {
			return
		}
		checkOffsets(t, e, text)
		cut := expect.Must(tok.Encode(text, tokenizer.Options{Bare: true, MaxLength: 5}))
		n := min(5, len(e.IDs))
		isEnd := slices.Equal(cut.IDs, e.IDs[:n]) || slices.Equal(cut.IDs, e.IDs[len(e.IDs)-n:])
		if !isEnd || cut.Cut != (len(e.IDs) > 5) {
			t.Errorf("%v is cut to %v", e.IDs, cut)
		}
		o := tokenizer.DecodeOptions{Special: true}
		if whole := expect.Must(tok.Decode(e.IDs, o)); stream(tok, e.IDs, o) != whole {
			t.Errorf("%v is streamed as %q; want %q", e.IDs, stream(tok, e.IDs, o), whole)
		}
		// This one puts a space before what follows an added token.
		if !strings.Contains(text, "<|") {
			ids := expect.Must(lossless.Encode(" "+text, tokenizer.Options{})).IDs
			if back := expect.Must(lossless.Decode(ids, o)); back != " "+text {
				t.Errorf("%q comes back as %q", text, back)
			}
		}
	})
}

func randomText(seed uint64, size int, parts ...string) string {
	random := rand.New(rand.NewPCG(seed, 0))
	var b strings.Builder
	for b.Len() < size {
		b.WriteString(parts[random.IntN(len(parts))])
	}
	return b.String()
}

// checkLongWords encodes texts with no space. The time allowed is some twenty times what a core needs, and a small
// part of what a quadratic step would.
func checkLongWords(t *testing.T, name string, tok *tokenizer.Tokenizer, size int) {
	for _, parts := range [][]string{
		{"a"}, {"\u0301", "\u0323"}, {"\n"}, {"the", "order", "ing", "é", "東", "1", ".", "<", "🇯", "<right>"},
	} {
		text, start := randomText(1, size, parts...), time.Now()
		_, err := tok.Encode(text, tokenizer.Options{})
		took := time.Since(start)
		if err != nil || took > time.Duration(size)*20*time.Microsecond && !testenv.Race() {
			t.Errorf("%s took %v on %q: %v", name, took, parts, err)
		}
		t.Logf("%s: %v on %+.5q", name, took.Round(time.Millisecond), parts)
	}
}

func TestLongWordsTakeLinearTime(t *testing.T) {
	testenv.Long(t)
	for _, name := range []string{"bert", "chat", "llama", "xlm-roberta", "added", "splitter-22"} {
		checkLongWords(t, name, open(name), 500_000)
	}
}

func TestConcurrentUse(t *testing.T) {
	for _, name := range []string{"chat", "xlm-roberta", "splitter-22"} {
		shared := open(name)
		var group sync.WaitGroup
		for seed := range uint64(4) {
			text := randomText(seed, 10_000, strings.Split("a,b,c,d,e,f,g,h,i,j,the,é, , ", ",")...)
			o := tokenizer.Options{Offsets: seed%2 == 0}
			group.Go(func() {
				alone := open(name)
				for _, part := range strings.SplitAfter(text, "the ") {
					if !reflect.DeepEqual(expect.Must(shared.Encode(part, o)), expect.Must(alone.Encode(part, o))) {
						t.Errorf("%s gives other tokens for %.40q when it is shared", name, part)
					}
				}
			})
		}
		group.Wait()
	}
}

func TestMoreWordsThanTheCacheHolds(t *testing.T) {
	tok, text := open("chat"), randomText(1, 300_000, strings.Split("abcdefgh  ", "")...)
	ids := expect.Must(tok.Encode(text, tokenizer.Options{})).IDs
	if expect.Must(tok.Decode(ids, tokenizer.DecodeOptions{})) != text {
		t.Error("the text does not come back")
	}
}

func TestEncodeErrors(t *testing.T) {
	_, err := open("bert").Encode("caf\xe9", tokenizer.Options{})
	expect.Error(t, err, "not UTF-8", "byte 3", "0xe9")
	_, err = open("bert").EncodePair("a", "b", tokenizer.Options{MaxLength: 3})
	expect.Error(t, err, "no room", "3 special tokens")
	tiny := expect.Must(tokenizer.Open(withPart("wordlevel", "model", `{"vocab": {"a": 0}}`)))
	_, err = tiny.Encode("a b", tokenizer.Options{})
	expect.Error(t, err, `"b"`, "no unknown token")
}

func TestGrowthIsLimited(t *testing.T) {
	doubling := strings.Repeat(`,{"type": "Replace", "pattern": {"String": "a"}, "content": "aaaa"}`, 30)[1:]
	const splitAndPrefix = `,{"type": "FixedLength", "length": 1},{"type": "ByteLevel", "use_regex": false}`
	splitting := strings.Repeat(splitAndPrefix, 20)[1:]
	for key, value := range map[string]string{
		"normalizer":    fmt.Sprintf(`{"type": "Sequence", "normalizers": [%s]}`, doubling),
		"pre_tokenizer": fmt.Sprintf(`{"type": "Sequence", "pretokenizers": [%s]}`, splitting),
		"decoder":       fmt.Sprintf(`{"type": "Sequence", "decoders": [%s]}`, doubling),
	} {
		tok := expect.Must(tokenizer.Open(withPart("template", key, value)))
		e, err := tok.Encode("a", tokenizer.Options{})
		if err == nil {
			_, err = tok.Decode(e.IDs, tokenizer.DecodeOptions{})
		}
		expect.Error(t, err, "grow")
	}
}

func TestDecoderContinuesAText(t *testing.T) {
	for _, name := range []string{"bert", "chat", "llama", "xlm-roberta"} {
		tok := open(name)
		ids := expect.Must(tok.Encode("the parcel is unbelievably far", tokenizer.Options{Bare: true})).IDs
		for at := 1; at < len(ids); at++ {
			got := expect.Must(tok.Decode(ids[:at], tokenizer.DecodeOptions{})) +
				expect.Must(tok.Decode(append(ids[at:], -1, 1e6), tokenizer.DecodeOptions{Continues: true}))
			if got != "the parcel is unbelievably far" {
				t.Errorf("%s gives %q when it is parted at %d", name, got, at)
			}
		}

		d, text := tok.NewDecoder(tokenizer.DecodeOptions{}), make([]byte, 0, 100)
		if n := testing.AllocsPerRun(10, func() { text, _ = d.Append(text[:0], ids...) }); n > 0 || len(text) == 0 {
			t.Errorf("%s allocates %v times to decode %q", name, n, text)
		}
	}
}
