package terminal

import (
	"encoding/json"
	"strings"
	"testing"
	"time"
	"unicode"
	"unicode/utf8"

	"pgregory.net/rapid"

	"github.com/pdev/pdev/cmd/pdev/internal/curve"
)

// screen returns a stream that takes itself for a terminal without colour.
func screen(width int) (*Stream, *strings.Builder) {
	var text strings.Builder
	return &Stream{w: &text, width: func() int { return width }}, &text
}

func TestAPipeGetsNoDecoration(t *testing.T) {
	var text strings.Builder
	s := New(&text)
	bar := NewProgress(s, 0, 10)
	bar.Step(1, 32, 2.3)
	bar.Hide()
	s.Chart("loss", []curve.Point{{Step: 1, Value: 2}, {Step: 2, Value: 1}})
	s.Printf("%s", s.Paint(Red, "plain"))
	if text.String() != "plain" {
		t.Errorf("wrote %q", text.String())
	}
}

func TestProgressOfAResumedRun(t *testing.T) {
	s, text := screen(80)
	p := NewProgress(s, 100, 300)
	p.began = time.Now().Add(-1000 * time.Second)
	p.Step(200, 2_560_900, 0.5)
	for _, want := range []string{"50%", "loss 0.5000", "2,560 samples/s"} {
		if !strings.Contains(text.String(), want) {
			t.Errorf("%q lacks %q", text, want)
		}
	}
	text.Reset()
	s.ClearLine()
	if !strings.Contains(text.String(), "\x1b[2K") {
		t.Errorf("%q does not erase the line", text)
	}
}

func TestChartFitsAnyValuesAndWidth(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var series curve.Series
		for step, v := range rapid.SliceOf(rapid.Float32()).Draw(t, "values") {
			series.Add(step+1, float64(v))
		}
		width := rapid.IntRange(1, 200).Draw(t, "width")
		s, text := screen(width)
		s.Chart("loss", series.Points())
		for line := range strings.SplitSeq(text.String(), "\n") {
			if utf8.RuneCountInString(line) >= width {
				t.Fatalf("%q would wrap", line)
			}
		}
	})
}

func TestAFallingLineRunsFromTopLeftToBottomRight(t *testing.T) {
	cells, low, high := rasterize([]curve.Point{{Step: 1, Value: 3}, {Step: 2, Value: 1}}, 4, 2)
	if got := string(cells[0]) + "\n" + string(cells[1]); got != "⠑⢄⠀⠀\n⠀⠀⠑⢄" || low != 1 || high != 3 {
		t.Errorf("from %v to %v:\n%s", high, low, got)
	}
}

func TestEscapedTextPrintsAndKeepsItsMeaning(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.String().Draw(t, "text") + "\x1b[2J\u009b\x7f\u202e\U000e0001"
		encoded, _ := json.Marshal(text)
		escaped := EscapeJSON(encoded)
		var back string
		if err := json.Unmarshal(escaped, &back); err != nil || back != text {
			t.Fatalf("%s reads back as %q, %v", escaped, back, err)
		}
		for _, r := range string(escaped) + Prose(text) {
			if !unicode.IsPrint(r) && r != '\n' && r != '\t' {
				t.Fatalf("%U got through", r)
			}
		}
	})
}

func TestFigures(t *testing.T) {
	for _, c := range [][2]string{
		{Count(999), "999"}, {Count(1234567), "1,234,567"}, {Count(-123456), "-123,456"},
		{Bytes(999), "999 B"}, {Bytes(1500), "1.5 kB"}, {Bytes(32e6), "32 MB"},
		{Ranges([]int{0, 1, 2, 3, 8, 10, 11}), "0-3,8,10-11"},
		{Plural(1, "row"), "1 row"}, {Plural(2000, "row"), "2,000 rows"}, {Plural(3, "class"), "3 classes"},
		{Number(0.52), "0.5200"}, {Number(3e-7), "3.0e-07"}, {Number(-9999.99999), "-1.0e+04"},
		{Prose("a\tb\r\nc\a"), "a\tb\nc\\a"},
	} {
		if c[0] != c[1] {
			t.Errorf("got %q, want %q", c[0], c[1])
		}
	}
}
