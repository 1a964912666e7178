package table

import (
	"bytes"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"golang.org/x/text/encoding/unicode"
)

func streamed(file io.Reader, lines bool, names ...string) (texts []string, err error) {
	s, err := NewStream(file, nil)
	if err != nil {
		return nil, err
	}
	if lines {
		err = s.Lines(func(text string) error { texts = append(texts, text); return nil })
	} else {
		err = s.Columns(names, func(row []string) error { texts = append(texts, row...); return nil })
	}
	return texts, err
}

func TestStreamedTextsAreExact(t *testing.T) {
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String("é\r\n\r\nb")
	for _, c := range []struct {
		file  string
		lines bool
		names []string
		want  []string
	}{
		{"", true, nil, nil},
		{"\n", true, nil, []string{""}},
		{" a \n\nNA\r\n\"b\rc\"\n\ufeff\ufffd", true, nil, []string{" a ", "", "NA", "\"b\rc\"", "\ufeff\ufffd"}},
		{"\ufeffa\rb\r", true, nil, []string{"a", "b"}},
		{wide, true, nil, []string{"é", "", "b"}},
		{"caf\xe9\n", true, nil, []string{"café"}},
		{"id,body\n1, a \n2,\n3,NA\n4,\" b\n\"\"c\"\n5,007\n", false, nil, []string{" a ", "", "NA", " b\n\"c", "007"}},
		{"text\nso, so\n\"\"\nwell, well\n", false, nil, []string{"so, so", "", "well, well"}},
		{"a;b\nx;y\n;\n", false, []string{"b", "a"}, []string{"y", "x", "", ""}},
		{"id,text\n", false, nil, nil},
		{"good one\t1\nbad one\t0\nfine\t1\n", false, []string{"1"}, []string{"good one", "bad one", "fine"}},
		{`{"n":1,"t":" a\n"}` + "\n" + `{"t":null}{"t":12}`, false, nil, []string{" a\n", "", "12"}},
		{`[{"text":"a","u":"b"}, {"text":""}]`, false, nil, []string{"a", ""}},
	} {
		got, err := streamed(strings.NewReader(c.file), c.lines, c.names...)
		if err != nil || !slices.Equal(got, c.want) {
			t.Errorf("%q: got %q, %v; want %q", c.file, got, err, c.want)
		}
	}
}

func TestAStreamOfManyChunksGivesWhatWasWritten(t *testing.T) {
	random, want := rand.New(rand.NewPCG(1, 2)), make([]string, 30_000)
	parts := []string{"word ", " ", "東京", ",", "\"", "\n", "and more words"}
	for i := range want {
		for range random.IntN(20) {
			want[i] += parts[random.IntN(len(parts))]
		}
	}
	want[3], want[20_000] = strings.Repeat("long, \n", 100_000), strings.Repeat("longer\n", 200_000)
	var comma, objects bytes.Buffer
	w := csv.NewWriter(&comma)
	_ = w.Write([]string{"id", "body"})
	for i, text := range want {
		_ = w.Write([]string{fmt.Sprint(i), text})
		_ = json.NewEncoder(&objects).Encode(map[string]any{"id": i, "body": text})
	}
	w.Flush()
	for name, file := range map[string]*bytes.Buffer{"csv": &comma, "json": &objects} {
		if got, err := streamed(file, false, "body"); err != nil || !slices.Equal(got, want) {
			t.Errorf("%s: got %d texts that differ from the %d written, or %v", name, len(got), len(want), err)
		}
	}
}

func TestAStreamNamesWhatItCannotRead(t *testing.T) {
	long := "id,text\n" + strings.Repeat("1,some words\n", 100_000)
	for file, want := range map[string]string{
		"a,b\nsome,words\nmore,words\n":   "--text",
		long + "2,\"never closed\n":       "line 100002",
		long + "2,a,b\n":                  "line 100002",
		"id,text\n1,é\n2,\xff\n":          "not all UTF-8",
		`{"text":"a"}` + "\n" + `{"b":1}`: `row 2: it has no "text"`,
		`{"text":["a"]}`:                  "not a text",
		`[{"text":"a"},`:                  "row 2",
		`{"text":"a"}{"te`:                "row 2",
	} {
		if _, err := streamed(strings.NewReader(file), false); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q: got %v, want %s", file, err, want)
		}
	}
	broken := io.MultiReader(strings.NewReader(long), iotest.ErrReader(io.ErrUnexpectedEOF))
	if _, err := streamed(broken, true); err == nil {
		t.Error("a file that broke off gave no error")
	}
}

func FuzzStream(f *testing.F) {
	for _, seed := range []string{"a,text\n1,\"b\"\n", `[{"text":"a"}]`, "\xff\xfea\x00"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, file string) {
		_, _ = streamed(strings.NewReader(file), false)
		lines, err := streamed(strings.NewReader(file), true)
		if err == nil && slices.ContainsFunc(lines, func(line string) bool { return strings.Contains(line, "\n") }) {
			t.Errorf("got %q", lines)
		}
	})
}
