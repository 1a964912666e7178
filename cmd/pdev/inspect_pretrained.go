package main

import (
	"context"
	"fmt"
	"strings"
	"text/tabwriter"

	"github.com/pdev/pdev/cmd/pdev/internal/terminal"
	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/message"
	"github.com/pdev/pdev/pretrained"
	"github.com/pdev/pdev/train/nn"
)

type publishedTensor struct {
	Name  string `json:"name"`
	DType string `json:"dtype"`
	Shape []int  `json:"shape"`
}

func inspectPretrained(ctx context.Context, a *app, name string) error {
	m, err := pretrained.Open(ctx, name, pretrained.Options{Progress: a.downloadBar()})
	if err != nil {
		return err
	}
	all, err := nn.Parameters(m)
	if err != nil {
		return err
	}
	report := struct {
		Kind       string            `json:"kind"`
		Type       string            `json:"model_type"`
		Task       string            `json:"task"`
		Commit     string            `json:"commit,omitempty"`
		Classes    []string          `json:"classes,omitempty"`
		Length     int               `json:"length,omitempty"`
		Parameters int               `json:"parameters"`
		Tensors    []publishedTensor `json:"tensors"`
	}{Kind: "published model", Type: m.Type, Task: m.Task.String(), Commit: m.Commit, Classes: m.Labels}
	if m.HasAdapters() {
		report.Kind = "adapter"
	}
	counted := map[*eager.Variable]bool{}
	for _, p := range all {
		if !counted[p.Variable] {
			counted[p.Variable] = true
			report.Parameters += eager.Spec{Shape: p.Shape()}.Size()
			report.Tensors = append(report.Tensors, publishedTensor{p.Name, p.DType().String(), p.Shape()})
		}
	}
	input := fmt.Sprintf("text of up to %d tokens", m.MaxLength)
	if m.Images != nil {
		input = fmt.Sprintf("images of %dx%d", m.Images.Width, m.Images.Height)
	} else {
		report.Length = m.MaxLength
	}
	if a.json {
		return a.emit(report)
	}
	a.field("Kind", "%s: %s, for %s", report.Kind, message.Printable(m.Type), report.Task)
	if m.Commit != "" {
		a.field("Commit", "%s", m.Commit)
	}
	a.field("Input", "%s", input)
	if len(m.Labels) > 0 {
		a.field("Outputs", "%d: %s", len(m.Labels), shorten(strings.Join(m.Labels, ", "), 200))
	}
	a.field("Size", "%s in %s", terminal.Plural(report.Parameters, "parameter"),
		terminal.Plural(len(report.Tensors), "tensor"))
	table := tabwriter.NewWriter(a.out, 0, 0, 2, ' ', 0)
	fmt.Fprint(table, "\ntensor\tdtype\tshape\n")
	for _, t := range report.Tensors {
		fmt.Fprintf(table, "%s\t%s\t%v\n", message.Printable(t.Name), t.DType, t.Shape)
	}
	return table.Flush()
}
