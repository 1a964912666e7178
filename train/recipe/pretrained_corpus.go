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

	"github.com/pdev/pdev/internal/data/tabular"
	"github.com/pdev/pdev/internal/format/source"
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
	b := &data.Bundle{Encoding: p.encoding()}
	rows, fingerprint, err := p.encodeCorpus(ctx, b, s, s.Paths)
	if err != nil {
		return nil, err
	}
	err = p.holdOut(b, rows, s, data.Holdout{Rows: data.TestNone, Fingerprint: fingerprint, Seed: s.Seed})
	if err != nil || testPath(s.Test) == "" {
		return b, err
	}
	rows, _, err = p.encodeCorpus(ctx, b, s, []string{s.Test})
	if err == nil {
		b.Test, err = p.examples.add(rows, data.NextToken)
	}
	return b, err
}

func (p *published) encodeCorpus(ctx context.Context, b *data.Bundle, s Source, paths []string) (
	rows examples, fingerprint string, err error,
) {
	files, err := s.textFiles(paths, source.ProcessBudget())
	if err != nil {
		return nil, "", err
	}
	var contents []string
	for _, file := range files {
		more, content, err := p.encodeFile(ctx, s, file)
		if err != nil {
			return nil, "", err
		}
		rows, contents = append(rows, more...), append(contents, fingerprintOf(content))
	}
	for i := range rows {
		e := &rows[i]
		if len(e.text.IDs) > p.length {
			e.text.IDs, e.text.Cut = e.text.IDs[:p.length], true
		}
	}
	rows.noteCuts(b, p.length)
	all := len(rows)
	rows = slices.DeleteFunc(rows, func(e example) bool {
		return len(e.text.IDs) < 2 || e.counted != nil && !slices.Contains(e.counted[1:len(e.text.IDs)], true)
	})
	if len(rows) == 0 {
		return nil, "", fmt.Errorf("no row has anything to learn in its first %d tokens; "+
			"check that the data has text or answers, and --length", p.length)
	}
	if len(rows) < all {
		b.Notes = append(b.Notes, fmt.Sprintf("dropped %s with nothing to learn in the first %d tokens",
			plural(all-len(rows), "row"), p.length))
	}
	return rows, fingerprintOf(contents), nil
}

// encodeFile also returns the texts that identify the file.
func (p *published) encodeFile(ctx context.Context, s Source, file source.Entry) (examples, []string, error) {
	isNamed := func(endings string) bool {
		return regexp.MustCompile(`(?i)\.(` + endings + `)(\.gz)?$`).MatchString(file.Name)
	}
	if len(s.Text) > 0 || isNamed("csv|tsv|parquet") {
		return p.encodeColumn(ctx, s, file.Name)
	}
	text, err := s.loadText(file)
	var rows examples
	switch {
	case err != nil:
	case isNamed("jsonl?|ndjson") || regexp.MustCompile(`\A\s*(\[\s*)?\{\s*"`).MatchString(text):
		rows, err = p.encodeRecords(ctx, text)
	default:
		rows, err = p.encodeWindows(ctx, text)
	}
	return rows, []string{text}, source.InFile(file.Name, err)
}

func (s Source) loadText(file source.Entry) (string, error) {
	charset, err := s.charset()
	if err != nil {
		return "", err
	}
	f, err := file.Open()
	if err != nil {
		return "", err
	}
	defer f.Close()
	head := f.Peek(4 << 10)
	if tabular.IsParquet(head) {
		return "", errors.New("it is a Parquet file; name its column with --text")
	}
	if err := table.CheckText(head, charset); err != nil {
		return "", err
	}
	raw, err := f.Load(8) // with its text, and its tokens and their types
	if err != nil {
		return "", err
	}
	return table.Decode(raw, charset)
}

// encodeColumn takes each cell of a table's column for a text of its own.
func (p *published) encodeColumn(ctx context.Context, s Source, path string) (examples, []string, error) {
	s.Purpose = data.Predicting // which wants no label
	texts, err := s.readTexts([]string{path}, notes{})
	if err != nil {
		return nil, nil, err
	}
	column := texts.Columns[0]
	rows := make(examples, len(column))
	return rows, column, onAllCores(ctx, len(rows), func(i int) (err error) {
		rows[i], err = p.encodeCompletion("", column[i])
		return source.InFile(fmt.Sprintf("%s: row %d", path, i+1), err)
	})
}

// encodeWindows cuts a text's tokens into rows of the length.
func (p *published) encodeWindows(ctx context.Context, text string) (rows examples, err error) {
	// Parts end before a space between two letters, where no token is divided.
	const partSize = 256 << 10
	gap := regexp.MustCompile(`\pL \pL`)
	var parts []string
	for len(text) > 2*partSize {
		found := gap.FindStringIndex(text[partSize:])
		if found == nil {
			break
		}
		end := partSize + found[0] + strings.IndexByte(text[partSize+found[0]:], ' ')
		parts, text = append(parts, text[:end]), text[end:]
	}
	parts = append(parts, text)
	ids := make([][]int32, len(parts))
	err = onAllCores(ctx, len(parts), func(i int) error {
		e, err := p.model.Tokenizer.Encode(parts[i], tokenizer.Options{Bare: i > 0})
		ids[i] = e.IDs
		return err
	})
	for window := range slices.Chunk(slices.Concat(ids...), p.length) {
		if len(window) > 1 {
			rows = append(rows, example{text: tokenizer.Encoding{IDs: window}})
		}
	}
	return rows, err
}

// record is a row of JSON Lines. A prompt and a completion are both texts, or both lists of messages.
type record struct {
	Text               *string
	Prompt, Completion *json.RawMessage // nil for null too, which exports write for a missing field
	Messages           []tokenizer.Message
	Tools              json.RawMessage
	Variables          map[string]json.RawMessage `json:"chat_template_kwargs"`

	start int64 // its place in the file
}

// encodeRecords reads JSON objects, one a line or in one array.
func (p *published) encodeRecords(ctx context.Context, text string) (examples, error) {
	atLine := func(at int64, err error) error {
		return fmt.Errorf("line %d: %w", 1+strings.Count(text[:min(int(at), len(text))], "\n"), err)
	}
	decoder := json.NewDecoder(strings.NewReader(text))
	if strings.HasPrefix(strings.TrimSpace(text), "[") {
		_, _ = decoder.Token() // that bracket
	}
	var records []record
	for decoder.More() {
		start := decoder.InputOffset()
		start += int64(len(text[start:]) - len(strings.TrimLeft(text[start:], ", \t\r\n")))
		r := record{start: start}
		if err := decoder.Decode(&r); err != nil {
			return nil, atLine(start, fmt.Errorf("it is not a JSON object of text, prompt and completion, "+
				"or messages: %w", err))
		}
		records = append(records, r)
	}
	_, _ = decoder.Token() // the array's end, if it is one
	if _, err := decoder.Token(); !errors.Is(err, io.EOF) {
		return nil, atLine(decoder.InputOffset(), errors.New("it is not valid JSON Lines"))
	}
	rows := make(examples, len(records))
	return rows, onAllCores(ctx, len(rows), func(i int) (err error) {
		rows[i], err = p.encodeRecord(records[i])
		if err != nil {
			return atLine(records[i].start, err)
		}
		return nil
	})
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
