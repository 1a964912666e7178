package recipe

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/pdev/pdev/internal/data/digest"
	"github.com/pdev/pdev/internal/data/tabular"
	"github.com/pdev/pdev/internal/format/source"
	"github.com/pdev/pdev/internal/format/spill"
	"github.com/pdev/pdev/internal/format/table"
	"github.com/pdev/pdev/pretrained"
	"github.com/pdev/pdev/pretrained/tokenizer"
	"github.com/pdev/pdev/train/data"
)

// This file reads what a decoder learns from: a long text, or records of texts, completions or conversations.

// decoderLength is where a decoder's rows are cut by default, since memory grows with it.
const decoderLength = 1024

func (p *published) readCorpus(ctx context.Context, s Source) (*data.Bundle, error) {
	if err := p.load(ctx, pretrained.LanguageModelling, nil); err != nil {
		return nil, err
	}
	p.length = cmp.Or(p.length, min(p.model.MaxLength, decoderLength))
	p.origin.Notes.Version = notesVersion
	return p.readSplits(s, func(files []source.Entry, b *data.Bundle) (*exampleRun, data.Holdout, error) {
		b.Encoding = cmp.Or(b.Encoding, p.encoding())
		rows, fingerprint, err := p.encodeCorpus(cmp.Or(s.Context, ctx), b, s, files)
		return rows, data.Holdout{Rows: data.TestNone, Fingerprint: fingerprint}, err
	})
}

func (p *published) encodeCorpus(ctx context.Context, b *data.Bundle, s Source, files []source.Entry) (
	rows *exampleRun, fingerprint string, err error,
) {
	rows = p.examples.begin(len(files))
	work := tokenizing{ctx: ctx, among: rows.byTexts, use: func(e example) {
		if rows.read++; len(e.text.IDs) > p.length {
			e.text.IDs, rows.cut = e.text.IDs[:p.length], rows.cut+1
		}
		if len(e.text.IDs) > 1 && (e.counted == nil || slices.Contains(e.counted[1:len(e.text.IDs)], true)) {
			rows.add(e)
		}
	}}
	contents := make([]string, len(files))
	err = rows.byFiles.Weighed(source.Sizes(files)).Do(func(i int) (err error) {
		contents[i], err = p.encodeFile(work, s, files[i])
		if errors.Is(err, table.ErrNoRows) && len(files) > 1 || errors.Is(err, source.ErrEmptyPart) {
			contents[i], err = "", nil
		}
		return err
	}, func(i int) []any { return []any{&contents[i]} })
	if err != nil {
		return nil, "", err
	}
	rows.end()
	all, sum := rows.read, digest.New()
	for i, content := range contents {
		if content != "" {
			addText(sum, content)
			b.Parts = append(b.Parts, data.Part{Name: files[i].Name, Checksum: content})
		}
	}
	if rows.cut > 0 {
		b.Notes = append(b.Notes, cutNote(rows.cut, all, p.length))
	}
	if kept := rows.hashes.Len(); kept == 0 {
		return nil, "", fmt.Errorf("no row has anything to learn in its first %d tokens; "+
			"check that the data has text or answers, and --length", p.length)
	} else if kept < all {
		b.Notes = append(b.Notes, fmt.Sprintf("dropped %s with nothing to learn in the first %d tokens",
			plural(all-kept, "row"), p.length))
	}
	return rows, sum.String(), nil
}

var recordsStart = regexp.MustCompile(`\A\s*(\[\s*)?\{\s*"`)

// encodeFile returns the fingerprint of the file's texts.
func (p *published) encodeFile(work tokenizing, s Source, file source.Entry) (fingerprint string, err error) {
	store := s.newTextStore().Until(s.Context)
	defer store.Close()
	ending := source.Ending(file.Name)
	if len(s.Text) > 0 || slices.Contains([]string{".csv", ".tsv", ".parquet"}, ending) {
		return p.encodeColumn(work, s, file, store)
	}
	text, err := s.loadText(file, store)
	switch {
	case err != nil:
		return "", source.InFile(file.Name, err)
	case slices.Contains([]string{".json", ".jsonl", ".ndjson"}, ending) || recordsStart.MatchString(text.Head()):
		err = p.encodeRecords(work, text)
	default:
		err = p.encodeWindows(work, text)
	}
	return fingerprintOfChunks(text.Texts), source.InFile(file.Name, err)
}

func (s Source) loadText(file source.Entry, store *spill.Store) (*table.Contents, error) {
	charset, err := s.charset()
	if err != nil {
		return nil, err
	}
	f, err := file.Open()
	if err != nil {
		return nil, err
	}
	defer f.Close()
	if tabular.IsParquet(f.Peek(8)) {
		return nil, errors.New("it is a Parquet file; name its column with --text")
	}
	return table.Load(f, charset, store)
}

// encodeColumn takes each cell of a table's column for a text of its own.
func (p *published) encodeColumn(work tokenizing, s Source, file source.Entry, store *spill.Store) (string, error) {
	s.Purpose = data.Predicting // which wants no label
	texts, err := s.readTexts([]source.Entry{file}, notes{}, store)
	if err != nil {
		return "", err
	}
	column := texts.Columns[0]
	read := column.Reader()
	for i := range column.Len() {
		text := read(i)
		err := work.add(len(text), func() (example, error) {
			e, err := p.encodeCompletion("", text)
			if err != nil {
				err = source.InFile(fmt.Sprintf("%s: row %d", file.Name, i+1), err)
			}
			return e, err
		})
		if err != nil {
			return "", err
		}
	}
	return fingerprintOf(store, column), work.flush()
}

// encodeWindows cuts a text's tokens into rows of the length.
func (p *published) encodeWindows(work tokenizing, contents *table.Contents) error {
	var ids []int32 // that fill no row yet
	use, begun := work.use, false
	work.use = func(part example) {
		for ids = append(ids, part.text.IDs...); len(ids) >= p.length; ids = ids[p.length:] {
			use(example{text: tokenizer.Encoding{IDs: ids[:p.length]}})
		}
	}
	add := func(part string) error {
		o := tokenizer.Options{Bare: begun}
		begun = true
		return work.add(len(part), func() (example, error) {
			e, err := p.model.Tokenizer.Encode(part, o)
			return example{text: e}, err
		})
	}
	text := ""
	for chunk := range contents.All() {
		text += chunk
		for end := partEnd(text); end > 0; end = partEnd(text) {
			if err := add(text[:end]); err != nil {
				return err
			}
			text = text[end:]
		}
	}
	if err := add(text); err != nil { // a flush after that would take the place of the other tasks' exchange
		return err
	}
	if err := work.flush(); err != nil {
		return err
	}
	if len(ids) > 1 {
		use(example{text: tokenizer.Encoding{IDs: ids}})
	}
	return nil
}

var wordGap = regexp.MustCompile(`\pL \pL`)

// partEnd returns where the first part of a long text ends, or 0. That is before a space between two letters,
// where no token is divided, or in a script that has no spaces after a line.
func partEnd(text string) int {
	const size, longest = 256 << 10, 1 << 20
	if len(text) <= 2*size {
		return 0
	}
	rest := text[size:min(len(text), longest)]
	if found := wordGap.FindStringIndex(rest); found != nil {
		return size + found[0] + strings.IndexByte(rest[found[0]:], ' ')
	} else if end := strings.IndexByte(text[size:], '\n'); len(text) > longest && end >= 0 {
		return size + end + 1
	}
	return 0
}

// record is a row of JSON Lines. A prompt and a completion are both texts, or both lists of messages.
type record struct {
	Text               *string
	Prompt, Completion *json.RawMessage // nil for null too, which exports write for a missing field
	Messages           []tokenizer.Message
	Tools              json.RawMessage
	Variables          map[string]json.RawMessage `json:"chat_template_kwargs"`
}

// encodeRecords reads JSON objects, one a line or in one array.
func (p *published) encodeRecords(work tokenizing, contents *table.Contents) error {
	atLine := func(at int64, err error) error { return fmt.Errorf("line %d: %w", lineAfter(contents, int(at)), err) }
	decoder := json.NewDecoder(contents.Open())
	if strings.HasPrefix(strings.TrimSpace(contents.Head()), "[") {
		_, _ = decoder.Token() // that bracket
	}
	for decoder.More() {
		var r record
		start := decoder.InputOffset()
		if err := decoder.Decode(&r); err != nil {
			return atLine(start, fmt.Errorf("it is not a JSON object of text, prompt and completion, "+
				"or messages: %w", err))
		}
		err := work.add(int(decoder.InputOffset()-start), func() (e example, err error) {
			defer spill.Catch(&err) // for this goroutine
			if e, err = p.encodeRecord(r); err != nil {
				err = atLine(start, err)
			}
			return e, err
		})
		if err != nil {
			return err
		}
	}
	_, _ = decoder.Token() // the array's end, if it is one
	if _, err := decoder.Token(); !errors.Is(err, io.EOF) {
		return atLine(decoder.InputOffset(), errors.New("it is not valid JSON Lines"))
	}
	return work.flush()
}

// lineAfter returns the line of the first thing from a place on that is no comma and no space.
func lineAfter(contents *table.Contents, at int) int {
	line := 1
	for chunk := range contents.All() {
		rest := strings.TrimLeft(chunk[min(max(at, 0), len(chunk)):], ", \t\r\n")
		line, at = line+strings.Count(chunk[:len(chunk)-len(rest)], "\n"), at-len(chunk)
		if rest != "" {
			break
		}
	}
	return line
}

func (p *published) encodeRecord(r record) (example, error) {
	o := tokenizer.ChatOptions{Variables: map[string]any{}}
	for name, value := range r.Variables {
		o.Variables[name] = value
	}
	if bytes.HasPrefix(r.Tools, []byte(`"`)) { // a template would take each character for a tool
		return example{}, errors.New(`"tools" is a string; write it as a list`)
	}
	if r.Tools != nil {
		o.Variables["tools"] = r.Tools
	}
	var prompt, completion string
	var asked, answered []tokenizer.Message
	switch {
	case r.Messages != nil:
		return p.encodeChat(nil, r.Messages, o)
	case r.Prompt == nil || r.Completion == nil:
	case json.Unmarshal(*r.Prompt, &prompt) == nil && json.Unmarshal(*r.Completion, &completion) == nil:
		return p.encodeCompletion(prompt, completion)
	case json.Unmarshal(*r.Prompt, &asked) == nil && json.Unmarshal(*r.Completion, &answered) == nil:
		return p.encodeChat(asked, answered, o)
	}
	if r.Text != nil {
		return p.encodeCompletion("", *r.Text)
	}
	return example{}, errors.New(`a row needs "text", or "prompt" and "completion", or "messages"; ` +
		"name any other column with --text")
}

// encodeCompletion adds the token that ends a text, so that the model learns to stop.
func (p *published) encodeCompletion(prompt, completion string) (example, error) {
	t := p.model.Tokenizer
	whole, err := t.Encode(prompt+completion, tokenizer.Options{})
	if err != nil {
		return example{}, err
	}
	e := example{text: tokenizer.Encoding{IDs: whole.IDs}}
	if end, ok := t.Special("eos_token"); ok && len(whole.IDs) > 0 && whole.IDs[len(whole.IDs)-1] != end {
		e.text.IDs = append(whole.IDs, end)
	}
	if prompt == "" {
		return e, nil
	}
	given, err := t.Encode(prompt, tokenizer.Options{})
	e.counted = slices.Repeat([]bool{true}, len(e.text.IDs))
	e.skip(given.IDs)
	return e, err
}

// encodeChat counts the assistant's answers, but for those in the prompt.
func (p *published) encodeChat(prompt, rest []tokenizer.Message, o tokenizer.ChatOptions) (e example, err error) {
	for _, m := range rest {
		var fields struct{ Weight *float64 }
		if json.Unmarshal(m.Rest, &fields) == nil && fields.Weight != nil && *fields.Weight != 1 {
			return e, errors.New(`a message has a "weight"; put the turns that must not count into "prompt", ` +
				`and the others into "completion"`)
		}
	}
	e.text.IDs, e.counted, err = p.model.Tokenizer.EncodeAnswers(slices.Concat(prompt, rest), o)
	if err != nil || prompt == nil {
		return e, err
	}
	given, err := p.model.Tokenizer.EncodeChat(prompt, o)
	e.skip(given)
	return e, err
}

// skip leaves out of the loss the tokens that the example has in common with its prompt. One that spans both counts.
func (e *example) skip(prompt []int32) {
	for i := 0; i < min(len(prompt), len(e.text.IDs)) && prompt[i] == e.text.IDs[i]; i++ {
		e.counted[i] = false
	}
}
