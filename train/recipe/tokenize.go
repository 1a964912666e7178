package recipe

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"github.com/pdev/pdev/pretrained"
	"github.com/pdev/pdev/pretrained/hub"
	"github.com/pdev/pdev/pretrained/tokenizer"
)

// OpenTokenizer reads the tokenizer of a folder, an adapter's folder or hf:OWNER/NAME. It needs no weights, and the
// model may be of any architecture. Progress, which may be nil, follows downloads.
func OpenTokenizer(ctx context.Context, model string, progress func(hub.Progress)) (*tokenizer.Tokenizer, error) {
	folder, err := modelFolder(ctx, model, progress)
	if err != nil {
		return nil, err
	}
	if _, err := fs.Stat(folder, "adapter_config.json"); err == nil { // whose tokenizer may be its base model's
		m, err := pretrained.Describe(ctx, model, pretrained.Options{Progress: progress})
		if err != nil {
			return nil, err
		} else if m.Tokenizer != nil {
			return m.Tokenizer, nil
		}
	}
	t, err := tokenizer.Open(folder)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", model, err)
	}
	return t, nil
}

func modelFolder(ctx context.Context, model string, progress func(hub.Progress)) (fs.FS, error) {
	if !strings.HasPrefix(model, hub.Prefix) {
		info, err := os.Stat(model)
		if err == nil && !info.IsDir() {
			err = fmt.Errorf("%s is a file; give a model's folder, or hf:OWNER/NAME", model)
		}
		return os.DirFS(model), err
	}
	name, err := hub.Parse(model)
	if err != nil {
		return nil, err
	}
	client, err := hub.FromEnv()
	if err != nil {
		return nil, err
	}
	client.Progress = progress
	snapshot, err := client.Open(ctx, name)
	if err != nil {
		return nil, err
	}
	return snapshot.FS(ctx), nil
}

// Tokenize calls each with the tokens of every text or pair, in order, until there is an error.
func Tokenize(t *tokenizer.Tokenizer, in TextFiles, o tokenizer.Options, each func(tokenizer.Encoding) error) error {
	if len(in.Text) > 2 {
		return configErrorf("--text takes one column, or two for pairs")
	}
	if _, err := in.check(); err != nil {
		return err
	}
	count := 0
	return in.each(new(int64), func(texts []string) (err error) {
		var e tokenizer.Encoding
		if len(texts) == 2 {
			e, err = t.EncodePair(texts[0], texts[1], o)
		} else {
			e, err = t.Encode(texts[0], o)
		}
		count++
		if err != nil {
			return fmt.Errorf("text %d: %w", count, err)
		}
		return each(e)
	})
}
