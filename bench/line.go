package bench

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/pdev/pdev/internal/message"
)

const (
	self     = "pdev"
	baseline = "gonum"

	samplesPerSecond = "samples/s"
	gigaflops        = "GFLOP/s"
	microseconds     = "us" // the only unit of which less is better
)

// Line is one figure. As JSON, its first four fields are the peers' format. The
// others are zero where they do not apply.
type Line struct {
	Name  string  `json:"name"`
	Peer  string  `json:"peer"`
	Value float64 `json:"value"`
	Unit  string  `json:"unit"`

	// Spread is the range of the windows' times divided by their median. After [Medians] it is that of the rounds.
	Spread float64 `json:"spread,omitempty"`
	// Devices is the number of devices over all tasks, and ISA is their kernel set.
	Devices int    `json:"devices,omitempty"`
	ISA     string `json:"isa,omitempty"`
	// Precision is "bf16" if products were in bfloat16. Ceiling is still a share of float32's.
	Precision string `json:"precision,omitempty"`
	// Batch is the rows of a training step, if Config.Batch chose another number than the peers'.
	Batch int `json:"batch,omitempty"`
	// GFLOPS is the rate of a model's products and convolutions.
	GFLOPS float64 `json:"gflops,omitempty"`
	// Ceiling is the share, from 0 to 1, of the measured FMA ceiling of the cores in use.
	Ceiling float64 `json:"ceiling,omitempty"`
	// Scaling is Value divided by the rate on one device.
	Scaling float64 `json:"scaling,omitempty"`
	// Allocs and Bytes are the objects and the memory that a call allocates.
	Allocs float64 `json:"allocs,omitempty"`
	Bytes  float64 `json:"bytes,omitempty"`
	// Gonum is the GFLOP/s of gonum's Sgemm on the same product and core.
	Gonum float64 `json:"gonum,omitempty"`

	// Projected says that Value is an estimate, made for [Config.Project]. Speedup is then Value divided by
	// one core's rate, Phases is how often the workers start in a call, and PeakBytes is the memory of
	// the model, its optimizer, the plan and the workers.
	Projected bool    `json:"projected,omitempty"`
	Speedup   float64 `json:"speedup,omitempty"`
	Phases    int     `json:"phases,omitempty"`
	PeakBytes float64 `json:"peak_bytes,omitempty"`

	// Rival is the best peer, as Compare finds it, and RivalValue is its figure.
	Rival      string  `json:"rival,omitempty"`
	RivalValue float64 `json:"rival_value,omitempty"`
	// Ratio is how many times as fast as the rival pdev is, in any unit.
	Ratio float64 `json:"ratio,omitempty"`
}

// figures lists the measured fields.
func (l *Line) figures() []*float64 {
	return []*float64{
		&l.Value, &l.Spread, &l.GFLOPS, &l.Ceiling, &l.Scaling, &l.Allocs, &l.Bytes, &l.Gonum, &l.Speedup, &l.PeakBytes,
	}
}

func (l Line) rounded() Line {
	for _, figure := range l.figures() {
		*figure = round(*figure)
	}
	return l
}

// round keeps six digits, which is more than any timing has.
func round(v float64) float64 {
	v, _ = strconv.ParseFloat(strconv.FormatFloat(v, 'g', 6, 64), 64) // it parses what it formats
	return v
}

const (
	maxLineBytes = 1 << 20
	// Within these bounds, ratios of values neither overflow nor vanish.
	leastValue, mostValue = 1e-100, 1e100
)

// Read parses JSON lines, in UTF-8 or, after a byte order mark, in UTF-16. It takes
// any line ending, and skips blank lines. An error names the line.
func Read(r io.Reader) ([]Line, error) {
	scanner := bufio.NewScanner(transform.NewReader(r, unicode.BOMOverride(transform.Nop)))
	scanner.Buffer(nil, maxLineBytes)
	scanner.Split(scanLine)
	var lines []Line
	number := 1
	for ; scanner.Scan(); number++ {
		// Files that were joined each bring their own mark.
		text := bytes.TrimSpace(bytes.TrimPrefix(scanner.Bytes(), []byte("\uFEFF")))
		if len(text) == 0 {
			continue
		}
		line, err := parseLine(text)
		if err != nil {
			const example = `{"name": "train/mlp", "peer": "jax-jit", "value": 47900, "unit": "samples/s"}`
			return nil, fmt.Errorf("line %d: %w, in %s; a line is like %s",
				number, err, message.Quote(string(text)), example)
		}
		lines = append(lines, line)
	}
	if err := scanner.Err(); errors.Is(err, bufio.ErrTooLong) {
		return nil, fmt.Errorf("line %d: it is longer than %d bytes", number, maxLineBytes)
	} else if err != nil {
		return nil, err
	}
	return lines, nil
}

// scanLine is bufio.ScanLines for lines that may also end in a lone CR.
func scanLine(data []byte, atEOF bool) (advance int, line []byte, err error) {
	end := bytes.IndexAny(data, "\r\n")
	if end >= 0 && data[end] == '\r' && end+1 < len(data) && data[end+1] != '\n' {
		return end + 1, data[:end], nil
	}
	return bufio.ScanLines(data, atEOF)
}

func parseLine(text []byte) (line Line, err error) {
	err = json.Unmarshal(text, &line)
	var wrongType *json.UnmarshalTypeError
	switch {
	case errors.As(err, &wrongType) && wrongType.Field != "":
		return line, fmt.Errorf("%q has the wrong type or size", wrongType.Field)
	case err != nil:
		return line, errors.New("it is not one JSON object")
	case line.Name == "" || line.Peer == "" || line.Unit == "":
		return line, errors.New(`it needs a "name", a "peer" and a "unit"`)
	case line.Value < leastValue || line.Value > mostValue:
		return line, errors.New(`its "value" is missing, not positive or out of range`)
	}
	for _, figure := range line.figures() {
		if *figure < 0 || *figure > mostValue {
			return line, errors.New("a figure is negative or out of range")
		}
	}
	return line, nil
}
