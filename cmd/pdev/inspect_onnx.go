package main

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/pdev/pdev/cmd/pdev/internal/terminal"
	"github.com/pdev/pdev/internal/message"
	"github.com/pdev/pdev/train/models"
	"github.com/pdev/pdev/train/onnx"
	"github.com/pdev/pdev/train/recipe"
)

// graphReport is what pdev inspect --json prints for an ONNX file.
type graphReport struct {
	Kind        string            `json:"kind"`
	Producer    string            `json:"producer"`
	Opset       int               `json:"opset"`
	Inputs      []valueReport     `json:"inputs"`
	Outputs     []valueReport     `json:"outputs"`
	Parameters  []valueReport     `json:"parameters"`
	Size        int               `json:"parameter_count"`
	Constants   []valueReport     `json:"constants"`
	Ops         map[string]int    `json:"ops"`
	Unsupported []string          `json:"unsupported"`
	Metadata    map[string]string `json:"metadata"`
}

type valueReport struct {
	Name    string   `json:"name"`
	DType   string   `json:"dtype,omitempty"`
	Shape   []int    `json:"shape"`
	Axes    []string `json:"axes,omitempty"`
	Origin  string   `json:"origin,omitempty"`
	Guessed bool     `json:"guessed,omitempty"`
}

func inspectONNX(a *app, path string, nodes bool) error {
	s, err := onnx.Inspect(path)
	if err != nil {
		return recipe.Advise(err)
	}
	ops := map[string]int{}
	for _, n := range s.Nodes {
		ops[n.Op]++
	}
	if a.json {
		report := func(values []onnx.Value) []valueReport {
			list := make([]valueReport, len(values))
			for i, v := range values {
				dtype, _, _ := strings.Cut(strings.TrimPrefix(v.String(), "?"), "[")
				list[i] = valueReport{v.Name, dtype, v.Shape, v.Axes, s.Origins[v.Name],
					slices.Contains(s.Guesses, v.Name)}
			}
			return list
		}
		return a.emit(graphReport{
			models.ONNX, s.Producer, s.Opset, report(s.Inputs), report(s.Outputs), report(s.Parameters), s.Size,
			report(s.Constants), ops, append([]string{}, s.Unsupported...), s.Metadata,
		})
	}
	var counts []string
	for _, op := range slices.Sorted(maps.Keys(ops)) {
		counts = append(counts, fmt.Sprint(shorten(op, 40), " ", ops[op]))
	}
	a.field("Kind", "ONNX of opset %d, written by %s", s.Opset, shorten(cmp.Or(s.Producer, "an unknown program"), 60))
	a.field("Size", "%s in %s; %s", terminal.Plural(s.Size, "parameter"),
		terminal.Plural(len(s.Parameters), "tensor"), terminal.Plural(len(s.Nodes), "node"))
	a.field("Ops", "%s", strings.Join(counts, ", "))
	if len(s.Unsupported) > 0 {
		a.field("Unsupported", "%s", message.Printable(strings.Join(s.Unsupported, ", ")))
	}
	table := tabwriter.NewWriter(a.out, 0, 0, 2, ' ', 0)
	section := func(heading string, values []onnx.Value) {
		if len(values) > 0 {
			fmt.Fprintf(table, "\n%s\ttype\n", heading)
		}
		for _, v := range values {
			name := v.Name
			if origin := s.Origins[name]; origin != "" {
				name += " (" + origin + ")"
			}
			kind := v.String()
			if slices.Contains(s.Guesses, v.Name) {
				kind += " (a guess)"
			}
			fmt.Fprintf(table, "%s\t%s\n", message.Printable(name), kind)
		}
	}
	section("input", s.Inputs)
	section("output", s.Outputs)
	section("trained", s.Parameters)
	section("constant", slices.DeleteFunc(s.Constants, func(v onnx.Value) bool { return !v.DType.IsFloat() }))
	if nodes {
		fmt.Fprint(table, "\nvalue\tcomputed by\n")
		for _, n := range s.Nodes {
			call := n.Op + "(" + strings.Join(n.Inputs, ", ") + ")"
			fmt.Fprintf(table, "%s\t%s\n", message.Printable(strings.Join(n.Outputs, ", ")), message.Printable(call))
		}
	}
	printMetadata(table, s.Metadata)
	return table.Flush()
}
