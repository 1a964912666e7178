package data

import (
	"fmt"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/format/source"
	"github.com/pdev/pdev/internal/format/table"
)

func tokenEncoding() *Encoding {
	return &Encoding{Version: encodingVersion, Task: NextToken, Shape: []int{window}, Outputs: vocabulary}
}

func openText(f *source.File, opts Options) (*Bundle, error) {
	if err := opts.refuseTableOptions("text"); err != nil {
		return nil, err
	}
	text, err := textBytes(f)
	if err != nil {
		return nil, err
	}
	b := &Bundle{Encoding: tokenEncoding()}
	size := int(text.Size())
	part := func(start, end int) Dataset {
		if end-start <= window {
			return nil
		}
		return &windows{text, start, (end - start - 1) / window, b.Encoding.fields(opts.Purpose)}
	}
	cut := size - size/10
	b.Train, b.Test = part(0, cut), part(cut, size)
	if b.Test == nil {
		b.Train = part(0, size)
	}
	switch {
	case b.Train == nil:
		return nil, fmt.Errorf("the text has %d bytes, and one window needs %d; use a longer text", size, window+1)
	case opts.Purpose == Training && b.Test == nil:
		b.note("the text's last tenth is less than a window, so there is no test split")
	case opts.Purpose != Training && b.Test == nil:
		b.Train, b.Test, b.AllRows = nil, b.Train, true
	case opts.Purpose != Training:
		b.Train = nil
	}
	return b, nil
}

// textBytes returns the file's bytes, as UTF-8 if a mark names their character set.
func textBytes(f *source.File) (*source.Blob, error) {
	if !table.HasMark(f.Peek(4)) {
		return f.All()
	}
	raw, err := f.Load(4)
	if err != nil {
		return nil, err
	}
	text, err := table.Decode(raw)
	return source.Memory([]byte(text)), err
}

// windows is a text in consecutive windows, whose targets are one byte further on.
type windows struct {
	text          *source.Blob
	start, length int
	fields        []eager.Spec
}

func (w *windows) Len() int             { return w.length }
func (w *windows) Fields() []eager.Spec { return w.fields }
func (w *windows) inMemory() bool       { return w.text.InMemory() }

func (w *windows) Read(rows []int, dst []eager.Buffer) error {
	if err := checkRead(rows, dst, w.length, w.fields); err != nil {
		return err
	}
	return w.text.View(func(v source.View) error {
		for i, row := range rows {
			text, err := v.Bytes(w.start+row*window, window+1)
			if err != nil {
				return err
			}
			for shift, field := range dst {
				tokens := eager.Data[int32](field)[i*window:][:window]
				for j := range tokens {
					tokens[j] = int32(text[shift+j])
				}
			}
		}
		return nil
	})
}
