package bench

import (
	"bytes"
	"encoding/json"
	"math"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"golang.org/x/text/encoding/unicode"
)

const (
	jaxLine   = `{"name": "train/mlp", "peer": "jax-jit", "value": 47900, "unit": "samples/s"}`
	torchLine = `{"name": "kernel/exp", "peer": "torch", "value": 0.5, "unit": "us", "note": [1]}`
)

func TestReadTakesAFileHoweverItWasSaved(t *testing.T) {
	want := []Line{
		{Name: "train/mlp", Peer: "jax-jit", Value: 47900, Unit: "samples/s"},
		{Name: "kernel/exp", Peer: "torch", Value: 0.5, Unit: "us"},
	}
	encoder := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder()
	utf16, err := encoder.String(jaxLine + "\r\n" + torchLine + "\r\n")
	if err != nil {
		t.Fatal(err)
	}
	for name, text := range map[string]string{
		"plain":          jaxLine + "\n" + torchLine + "\n",
		"no last ending": jaxLine + "\n" + torchLine,
		"CRLF and BOM":   "\uFEFF" + jaxLine + "\r\n" + torchLine + "\r\n",
		"CR":             jaxLine + "\r" + torchLine + "\r",
		"blank lines":    "\n \t\n  " + jaxLine + " \n\r\n" + torchLine + "\n\n",
		"joined files":   "\uFEFF" + jaxLine + "\n\uFEFF" + torchLine,
		"UTF-16":         utf16,
	} {
		if got, err := Read(iotest.OneByteReader(strings.NewReader(text))); err != nil || !slices.Equal(got, want) {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
	}
}

func TestReadNamesTheLineAndTheCause(t *testing.T) {
	for _, test := range [][2]string{
		{"Traceback \x1b[31m", "not one JSON object"},
		{"[1]", "not one JSON object"},
		{jaxLine + jaxLine, "not one JSON object"},
		{jaxLine[:30], "not one JSON object"},
		{"null", `needs a "name"`},
		{strings.Replace(jaxLine, "47900", `"47900"`, 1), `"value" has the wrong type`},
		{strings.Replace(jaxLine, "47900", "1e999", 1), `"value" has the wrong type or size`},
		{strings.Replace(jaxLine, "47900", "0", 1), "not positive"},
		{strings.Replace(jaxLine, "47900", `1, "spread": -1`, 1), "negative"},
		{strings.Repeat("x", 2<<20), "longer than"},
	} {
		_, err := Read(strings.NewReader(jaxLine + "\r\n\r\n" + test[0] + "\r\n"))
		if err == nil || !strings.HasPrefix(err.Error(), "line 3: ") ||
			!strings.Contains(err.Error(), test[1]) || strings.Contains(err.Error(), "\x1b") {
			t.Errorf("%.40q: got %v, want line 3 and %s", test[0], err, test[1])
		}
	}
}

// Whatever is read can be compared, written and read again.
func FuzzRead(f *testing.F) {
	f.Add([]byte(jaxLine + "\r\n" + torchLine))
	f.Add([]byte("\uFEFF" + jaxLine + "\r" + strings.Replace(jaxLine, "47900", `1e-100, "allocs": 3`, 1)))
	f.Add([]byte("\xff\xfe{\x00}\x00"))
	f.Fuzz(func(t *testing.T, text []byte) {
		lines, err := Read(bytes.NewReader(text))
		if err != nil {
			return
		}
		var written bytes.Buffer
		for _, l := range lines {
			if c, err := Compare(l, lines); err == nil && (math.IsInf(c.Ratio, 0) || (c.Ratio > 0) != (c.Rival != "")) {
				t.Fatalf("the comparison is %+v", c)
			}
			if err := json.NewEncoder(&written).Encode(l); err != nil {
				t.Fatal(err)
			}
		}
		if again, err := Read(&written); err != nil || !slices.Equal(again, lines) {
			t.Fatalf("%+v came back as %+v, %v", lines, again, err)
		}
	})
}
