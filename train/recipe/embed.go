package recipe

import (
	"bufio"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/format/npy"
	"github.com/pdev/pdev/parallel"
	"github.com/pdev/pdev/pretrained"
	"github.com/pdev/pdev/train/checkpoint"
)

// EmbedConfig has a field for each flag of pdev embed.
type EmbedConfig struct {
	TextFiles
	// Out is an .npy or a .jsonl file, which is replaced once it is complete. If it is "", JSON Lines go to Stream.
	Out    string
	Stream io.Writer
	// Prompt names one of the model's prompts.
	Prompt string
	// Length is the number of tokens to which a text is cut; 0 for the model's.
	Length int
	// Batch, unless it is 0, is how many texts each call of the embedder has. The calls are then made one by one.
	Batch int
	// Progress, if set, is told the counts so far, and how many bytes of the files have been read, of how many.
	Progress func(sofar Embedded, read, size int64)
}

// Embedded says what [Embed] has done.
type Embedded struct {
	Texts   int     `json:"texts"`
	Width   int     `json:"width"`
	Tokens  int     `json:"tokens"`
	Cut     int     `json:"cut"`    // the texts that had more tokens than Length
	Length  int     `json:"length"` // the most tokens that the model saw of a text
	Seconds float64 `json:"seconds"`
}

// Check refuses what would fail whatever the model, so that none need be opened first.
func (c EmbedConfig) Check() error {
	if len(c.Text) > 1 {
		return configErrorf("--text takes one column")
	}
	if _, err := c.check(); err != nil || c.Out == "" {
		return err
	}
	if ending := strings.ToLower(filepath.Ext(c.Out)); ending != ".npy" && ending != ".jsonl" {
		return configErrorf("--out must end in .npy or .jsonl")
	}
	out, _ := os.Stat(c.Out)
	files, _ := c.files() // which have been checked
	for _, file := range files {
		if in, _ := os.Stat(file.Path); os.SameFile(in, out) {
			return configErrorf("--out would replace the texts in %s", file.Path)
		}
	}
	return checkpoint.Check(checkpoint.Path(c.Out))
}

// Embed writes a vector for each text, in order. Its memory does not grow with their number.
func Embed(ctx context.Context, dev *parallel.Device, model *pretrained.Model, c EmbedConfig) (Embedded, error) {
	if err := c.Check(); err != nil {
		return Embedded{}, err
	}
	if _, err := model.Encode("", pretrained.TextOptions{MaxLength: c.Length, Prompt: c.Prompt}); err != nil {
		return Embedded{}, err
	}
	embedder, err := pretrained.NewEmbedder(model, pretrained.ServeOptions{Device: dev, MaxLength: c.Length})
	if err != nil {
		return Embedded{}, err
	}
	defer embedder.Close() // which ends a call that an error has left behind
	run := &embedRun{EmbedConfig: c, embedder: embedder, began: time.Now(),
		done: Embedded{Width: model.VectorWidth, Length: cmp.Or(c.Length, model.MaxLength)}}
	run.perCall = cmp.Or(c.Batch, 128*dev.Workers())
	switch {
	case c.Out == "":
		err = run.write(ctx, c.Stream, appendJSONVector)
	case strings.EqualFold(filepath.Ext(c.Out), ".npy"):
		err = run.replace(func(w io.Writer) error { return run.writeArray(ctx, w) })
	default:
		err = run.replace(func(w io.Writer) error { return run.write(ctx, w, appendJSONVector) })
	}
	return run.done, err
}

type embedRun struct {
	EmbedConfig
	embedder *pretrained.Embedder
	perCall  int
	began    time.Time
	done     Embedded
}

// replace writes the file. Not every failure is the file's, so its name is left out of those of write.
func (r *embedRun) replace(write func(io.Writer) error) error {
	var failure error
	err := checkpoint.Path(r.Out).Replace(func(w io.Writer) error {
		failure = write(w)
		return failure
	})
	return cmp.Or(failure, err)
}

// writeArray writes the header again at the end, when the rows are known. Its padding leaves room for any number.
func (r *embedRun) writeArray(ctx context.Context, w io.Writer) error {
	header := func(w io.Writer) error {
		return npy.Write(w, eager.Buffer{
			Spec: eager.Spec{DType: eager.Float32, Shape: []int{r.done.Texts, r.done.Width}},
		})
	}
	if err := header(w); err != nil {
		return err
	}
	err := r.write(ctx, w, func(row []byte, values []float32) []byte {
		row, _ = binary.Append(row, binary.NativeEndian, values) // which takes floats
		return row
	})
	if err != nil {
		return err
	}
	return header(io.NewOffsetWriter(w.(io.WriterAt), 0))
}

func appendJSONVector(line []byte, values []float32) []byte {
	line = append(line, `{"embedding":[`...)
	for i, v := range values {
		if i > 0 {
			line = append(line, ',')
		}
		line = strconv.AppendFloat(line, float64(v), 'g', -1, 32)
	}
	return append(line, "]}\n"...)
}

// embedCall is a call of the embedder that is under way.
type embedCall struct {
	done    chan struct{}
	vectors []pretrained.Vector
	err     error
}

func (r *embedRun) start(ctx context.Context, texts []string) *embedCall {
	call := &embedCall{done: make(chan struct{})}
	go func() {
		defer close(call.done)
		call.vectors, call.err = r.embedder.EmbedAs(ctx, r.Prompt, texts...)
	}()
	return call
}

// mostCallBytes bounds the texts of one call, should they be very long.
const mostCallBytes = 8_000_000

// write keeps one call ahead of the one that it waits for, so the cores have work while it reads and writes.
func (r *embedRun) write(ctx context.Context, w io.Writer, format func([]byte, []float32) []byte) error {
	size, _ := r.check()
	out := bufio.NewWriter(w)
	var calls []*embedCall
	var texts []string
	var read, bytes int64
	flush := func(ahead int) error {
		if len(texts) > 0 {
			calls, texts, bytes = append(calls, r.start(ctx, texts)), nil, 0
		}
		for ; len(calls) > ahead; calls = calls[1:] {
			if err := r.finish(calls[0], out, format); err != nil {
				return err
			}
			if r.Progress != nil {
				r.Progress(r.done, read, size)
			}
		}
		return nil
	}
	err := r.each(&read, func(row []string) error {
		texts, bytes = append(texts, row[0]), bytes+int64(len(row[0]))
		switch {
		case len(texts) < r.perCall && bytes < mostCallBytes:
			return nil
		case r.Batch > 0:
			return flush(0)
		}
		return flush(1)
	})
	if err == nil {
		err = flush(0)
	}
	return cmp.Or(err, out.Flush())
}

func (r *embedRun) finish(call *embedCall, out *bufio.Writer, format func([]byte, []float32) []byte) error {
	<-call.done
	if bad, ok := errors.AsType[*pretrained.InputError](call.err); ok {
		return fmt.Errorf("text %d: %w", r.done.Texts+bad.Index+1, bad.Err)
	}
	for _, v := range call.vectors {
		if _, err := out.Write(format(out.AvailableBuffer(), v.Values)); err != nil {
			return err
		}
		r.done.Texts, r.done.Tokens = r.done.Texts+1, r.done.Tokens+v.Tokens
		if v.Cut {
			r.done.Cut++
		}
	}
	r.done.Seconds = time.Since(r.began).Seconds()
	return call.err
}
