package main

import (
	"cmp"
	"context"
	"fmt"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/pdev/pdev/cmd/pdev/internal/terminal"
	"github.com/pdev/pdev/pretrained/tokenizer"
	"github.com/pdev/pdev/train/recipe"
)

func newTokenizeCommand(a *app) *cobra.Command {
	var in recipe.TextFiles
	var o tokenizer.Options
	cmd := &cobra.Command{
		Use:   "tokenize MODEL --data PATH",
		Short: "Show the tokens that a pretrained model makes of texts",
		Long: `Print a line for each text: its tokens, or with --json their ids. MODEL is a folder or hf:OWNER/NAME,
of which only the tokenizer's files are needed.`,
		Example: `  pdev tokenize hf:sentence-transformers/all-MiniLM-L6-v2 --data lines.txt
  pdev tokenize model --data pairs.csv --text query,passage --json`,
		Args:    arguments("MODEL"),
		PreRunE: required("data"),
		RunE: a.onFirstTask(func(ctx context.Context, args []string) error {
			return tokenize(ctx, a, args[0], in, o)
		}),
	}
	textFilesFlags(cmd, &in, "A[,B]", "the table's column, or two for pairs")
	countFlag(cmd, &o.MaxLength, "length", 1, manyTimes, "cut texts to N tokens (default: none is cut)")
	return cmd
}

func tokenize(ctx context.Context, a *app, model string, in recipe.TextFiles, o tokenizer.Options) error {
	t, err := recipe.OpenTokenizer(ctx, model, a.downloadBar())
	if err != nil {
		return err
	}
	in.Logger = a.log
	out, cut := terminal.NewLines(a.out), 0
	err = recipe.Tokenize(t, in, o, func(e tokenizer.Encoding) error {
		if e.Cut {
			cut++
		}
		if !a.json {
			_, err := out.Write(appendTokens(nil, t, e.IDs))
			return err
		}
		line := map[string][]int32{"ids": append([]int32{}, e.IDs...)}
		if len(in.Text) == 2 && t.UsesTypes() {
			line["types"] = e.Types
		}
		return writeJSON(out, line)
	})
	err = cmp.Or(err, out.Flush())
	if err == nil && cut > 0 {
		a.log.Warn(fmt.Sprintf("%s had more than %d tokens, and lost the rest",
			terminal.Plural(cut, "text"), o.MaxLength))
	}
	return err
}

// appendTokens quotes each token, since one may be a space, or not print at all.
func appendTokens(line []byte, t *tokenizer.Tokenizer, ids []int32) []byte {
	for i, id := range ids {
		if i > 0 {
			line = append(line, ' ')
		}
		token, _ := t.Token(id)
		line = strconv.AppendQuote(line, token)
	}
	return append(line, '\n')
}
