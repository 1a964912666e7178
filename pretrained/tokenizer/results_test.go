package tokenizer_test

import (
	"compress/gzip"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"testing/fstest"
	"unicode/utf8"

	"github.com/pdev/pdev/internal/testing/expect"
	"github.com/pdev/pdev/pretrained/tokenizer"
)

// A line is one of testdata/results.py: a tokenizer if it has a Folder, and otherwise a case of the last one.
type line struct {
	Folder          string
	Files           map[string]string
	Size, MaxLength int
	Roles           map[string]int32
	UsesTypes       bool

	Texts              []string
	Chat               []tokenizer.Message
	Length             int
	Bare, Cut, Special bool
	IDs, Types         []int32
	Offsets            []int
	Decoded            *string
}

func folderOf(files map[string]string) fstest.MapFS {
	folder := fstest.MapFS{}
	for name, content := range files {
		folder[name] = &fstest.MapFile{Data: []byte(content)}
	}
	return folder
}

func storedResults() io.Reader {
	return expect.Must(gzip.NewReader(expect.Must(os.Open("testdata/results.jsonl.gz"))))
}

// stored has the files of each small tokenizer.
var stored = sync.OnceValue(func() map[string]map[string]string {
	all := map[string]map[string]string{}
	for decoder := json.NewDecoder(storedResults()); decoder.More(); {
		var l line
		if err := decoder.Decode(&l); err != nil {
			panic(err)
		}
		if l.Folder != "" {
			all[l.Folder] = l.Files
		}
	}
	return all
})

func open(name string) *tokenizer.Tokenizer {
	return expect.Must(tokenizer.Open(folderOf(stored()[name])))
}

func TestAgreesWithTransformers(t *testing.T) { compareAll(t, storedResults()) }

func compareAll(t *testing.T, results io.Reader) {
	var tok *tokenizer.Tokenizer
	var name string
	cases, differences := 0, map[string]int{}
	for decoder := json.NewDecoder(results); decoder.More(); {
		var l line
		if err := decoder.Decode(&l); err != nil {
			t.Fatal(err)
		}
		var err error
		if l.Folder != "" {
			name = filepath.Base(l.Folder)
			tok, err = l.open()
		} else if tok != nil {
			cases++
			err = l.compare(tok)
		}
		if err != nil {
			differences[name]++
			if differences[name] <= 2 {
				t.Errorf("%s: %v", name, err)
			}
		}
	}
	t.Logf("%d cases, with the differences %v", cases, differences)
	if cases == 0 {
		t.Error("there were no cases")
	}
}

func (l line) open() (*tokenizer.Tokenizer, error) {
	var folder fs.FS = folderOf(l.Files)
	if l.Files == nil {
		folder = os.DirFS(l.Folder)
	}
	tok, err := tokenizer.Open(folder)
	if err != nil {
		return nil, err
	}
	if tok.Size() != l.Size || tok.MaxLength() != l.MaxLength || tok.UsesTypes() != l.UsesTypes {
		return tok, fmt.Errorf("the size, length and use of types are %d, %d, %t; want %d, %d, %t",
			tok.Size(), tok.MaxLength(), tok.UsesTypes(), l.Size, l.MaxLength, l.UsesTypes)
	}
	for _, role := range []string{"bos", "eos", "unk", "sep", "pad", "cls", "mask", "image"} {
		want, has := l.Roles[role+"_token"]
		if id, ok := tok.Special(role + "_token"); id != want || ok != has {
			return tok, fmt.Errorf("the %s token is %d, %t; want %d, %t", role, id, ok, want, has)
		}
	}
	return tok, nil
}

func encode(tok *tokenizer.Tokenizer, texts []string, o tokenizer.Options) (tokenizer.Encoding, error) {
	if len(texts) == 2 {
		return tok.EncodePair(texts[0], texts[1], o)
	}
	return tok.Encode(texts[0], o)
}

func (l line) compare(tok *tokenizer.Tokenizer) error {
	if l.Chat != nil {
		ids, err := tok.EncodeChat(l.Chat, tokenizer.ChatOptions{Prompt: l.Chat[len(l.Chat)-1].Role == "user"})
		if err != nil || !slices.Equal(ids, l.IDs) {
			return fmt.Errorf("%+q gives\n%v, %w; want\n%v", l.Chat, ids, err, l.IDs)
		}
	}
	for _, withOffsets := range []bool{false, true}[:min(2, 2*len(l.Texts))] {
		e, err := encode(tok, l.Texts, tokenizer.Options{MaxLength: l.Length, Bare: l.Bare, Offsets: withOffsets})
		if err != nil || !slices.Equal(e.IDs, l.IDs) || !slices.Equal(e.Types, l.Types) || e.Cut != l.Cut {
			return fmt.Errorf("%+q gives\n%v %v %t, %w; want\n%v %v %t", l.Texts, e.IDs, e.Types, e.Cut, err,
				l.IDs, l.Types, l.Cut)
		}
		var offsets []int
		for _, s := range e.Offsets {
			offsets = append(offsets, s.Start, s.End)
		}
		if withOffsets && !slices.Equal(offsets, l.Offsets) {
			return fmt.Errorf("%+q has the offsets\n%v; want\n%v", l.Texts, offsets, l.Offsets)
		}
	}
	if l.Decoded != nil {
		o := tokenizer.DecodeOptions{Special: l.Special}
		whole, err := tok.Decode(l.IDs, o)
		if streamed := stream(tok, l.IDs, o); err != nil || whole != *l.Decoded || streamed != whole {
			return fmt.Errorf("%v decodes to\n%+q, %w, and one by one to\n%+q; want\n%+q", l.IDs, whole, err, streamed,
				*l.Decoded)
		}
	}
	return nil
}

// stream decodes one id at a time, and spoils the text if a part cuts a character.
func stream(tok *tokenizer.Tokenizer, ids []int32, o tokenizer.DecodeOptions) string {
	d := tok.NewDecoder(o)
	var text []byte
	for _, id := range ids {
		part, err := d.Append(nil, id)
		text = append(text, part...)
		if err != nil || !utf8.Valid(part) {
			text = append(text, "(cut)"...)
		}
	}
	text, _ = d.Finish(text)
	return string(text)
}
