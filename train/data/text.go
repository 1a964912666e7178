package data

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/text/encoding"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/data/tabular"
	"github.com/pdev/pdev/internal/format/source"
	"github.com/pdev/pdev/internal/format/table"
)

func tokenEncoding() *Encoding {
	return &Encoding{Version: EncodingVersion, Task: NextToken, Shape: []int{window}, Outputs: vocabulary}
}

func openText(files []source.Entry, opts Options) (*Bundle, error) {
	if err := opts.refuseTableOptions("text"); err != nil {
		return nil, err
	}
	text, err := joinTexts(files, opts.charset)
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
	b.Train = part(0, size)
	if b.Train == nil {
		return nil, fmt.Errorf("the text has %d bytes, and one window needs %d; use a longer text", size, window+1)
	}
	// The last tenth is a text's own test split, unless the model was trained with another.
	ownSplit := opts.Test == "" && (opts.Encoding == nil || opts.Encoding.Holdout == nil)
	if ownSplit || opts.Test == TestLast {
		opts.Test, opts.Encoding = "", nil
		cut := size - size/10
		b.Test = part(cut, size)
		if b.Test != nil {
			b.Train = part(0, cut)
		} else if opts.Purpose == Training {
			b.note("the text's last tenth is less than a window, so there is no test split")
		}
	}
	return b, b.holdOut(&opts)
}

// joinTexts returns the files' bytes end to end. A lone file may be mapped.
func joinTexts(files []source.Entry, charset encoding.Encoding) (*source.Blob, error) {
	var all []byte
	for _, file := range files {
		f, err := file.Open()
		if errors.Is(err, source.ErrEmptyPart) {
			continue
		} else if err != nil {
			return nil, source.InFile(file.Name, err)
		}
		defer f.Close()
		head := string(f.Peek(8))
		if tabular.IsParquet([]byte(head)) {
			return nil, source.InFile(file.Name, errors.New("it is a Parquet file, which is read only as a table"))
		}
		isMark := func(mark string) bool { return strings.HasPrefix(head, mark) }
		decode := charset != nil || slices.ContainsFunc([]string{"\uFEFF", "\xff\xfe", "\xfe\xff"}, isMark)
		if len(files) == 1 && !decode {
			text, err := f.All()
			return text, source.InFile(file.Name, err)
		}
		raw, err := f.Load(4)
		if err == nil && decode {
			var text string
			text, err = table.Decode(raw, charset)
			raw = []byte(text)
		}
		if err != nil {
			return nil, source.InFile(file.Name, err)
		}
		all = append(all, raw...)
	}
	return source.Memory(all), nil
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
