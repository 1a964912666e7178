package main

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/pdev/pdev/cmd/pdev/internal/terminal"
	"github.com/pdev/pdev/internal/format"
	"github.com/pdev/pdev/internal/format/onnxfile"
	"github.com/pdev/pdev/internal/message"
	"github.com/pdev/pdev/pretrained"
	"github.com/pdev/pdev/train/checkpoint"
	"github.com/pdev/pdev/train/recipe"
)

func newInspectCommand(a *app) *cobra.Command {
	var nodes bool
	cmd := &cobra.Command{
		Use:   "inspect FILE",
		Short: "List the tensors and metadata of a model or checkpoint",
		Long: `List the tensors and metadata of a model, a checkpoint or any other safetensors file.
A checkpoint's checksum is verified. Long metadata is cut short, except in JSON.

Of an ONNX file, list the inputs, the outputs, what would be trained, and what is not supported.
Of a model's folder or hf:OWNER/NAME, list its architecture, its task, its classes and its tensors.`,
		Example: "  pdev inspect model.safetensors",
		Args:    arguments("FILE"),
		RunE: a.onFirstTask(func(ctx context.Context, args []string) error {
			if pretrained.IsModel(args[0]) {
				return inspectPretrained(ctx, a, args[0])
			}
			if onnxfile.IsPath(args[0]) {
				return inspectONNX(a, args[0], nodes)
			}
			return inspect(a, args[0])
		}),
	}
	cmd.Flags().BoolVar(&nodes, "nodes", false, "also list an ONNX graph's nodes, whose values are where it can be cut")
	return cmd
}

func inspect(a *app, path string) error {
	summary, err := checkpoint.Inspect(checkpoint.Path(path))
	if err != nil {
		return recipe.Advise(err)
	}
	if a.json {
		return a.emit(summary)
	}
	var values int
	var bytes int64
	for _, t := range summary.Tensors {
		if n, _ := format.Elements(t.Shape); !t.State { // the reader has checked the shapes
			values += n
		}
		bytes += t.Bytes
	}
	if summary.Kind == checkpoint.KindWeights {
		a.field("Kind", "weights that another program wrote")
	} else {
		a.field("Kind", "%s, format version %d", summary.Kind, summary.Version)
	}
	a.field("Size", "%s; %s in %s", terminal.Plural(values, "parameter"), terminal.Bytes(bytes),
		terminal.Plural(len(summary.Tensors), "tensor"))

	table := tabwriter.NewWriter(a.out, 0, 0, 2, ' ', 0)
	fmt.Fprint(table, "\ntensor\tdtype\tshape\tsize\n")
	for _, t := range summary.Tensors {
		fmt.Fprintf(table, "%s\t%s\t%v\t%s\n",
			message.Printable(t.Name), message.Printable(t.DType), t.Shape, terminal.Bytes(t.Bytes))
	}
	printMetadata(table, summary.Metadata)
	return table.Flush()
}

func printMetadata(table *tabwriter.Writer, metadata map[string]string) {
	if len(metadata) > 0 {
		fmt.Fprint(table, "\nmetadata\tvalue\n")
	}
	for _, key := range slices.Sorted(maps.Keys(metadata)) {
		fmt.Fprintf(table, "%s\t%s\n", message.Printable(key), shorten(metadata[key], 200))
	}
}

// shorten returns a user's text, printable and in at most that many characters.
func shorten(text string, most int) string {
	runes := []rune(message.Printable(text))
	if len(runes) > most {
		return string(runes[:most-3]) + "..."
	}
	return string(runes)
}
