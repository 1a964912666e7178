package main

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/pdev/pdev/cmd/pdev/internal/terminal"
	"github.com/pdev/pdev/eager"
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
	Constants   []valueReport     `json:"constants"`
	Ops         map[string]int    `json:"ops"`
	Unsupported []string          `json:"unsupported"`
	Metadata    map[string]string `json:"metadata"`
}

type valueReport struct {
	Name   string   `json:"name"`
	DType  string   `json:"dtype,omitempty"`
	Shape  []int    `json:"shape"`
	Axes   []string `json:"axes,omitempty"`
	Origin string   `json:"origin,omitempty"`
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
				if list[i] = (valueReport{v.Name, "", v.Shape, v.Axes, s.Origins[v.Name]}); v.DType != 0 {
					list[i].DType = v.DType.String()
				}
			}
			return list
		}
		return a.emit(graphReport{models.ONNX, s.Producer, s.Opset, report(s.Inputs), report(s.Outputs), report(s.Parameters), report(s.Constants),
			ops, append([]string{}, s.Unsupported...), s.Metadata})
	}
	trained := 0
	for _, v := range s.Parameters {
		trained += eager.Spec{Shape: v.Shape}.Size()
	}
	var counts []string
	for _, op := range slices.Sorted(maps.Keys(ops)) {
		counts = append(counts, fmt.Sprint(shorten(op, 40), " ", ops[op]))
	}
	a.field("Kind", "ONNX of opset %d, written by %s", s.Opset, shorten(cmp.Or(s.Producer, "an unknown program"), 60))
	a.field("Size", "%s in %s; %s", terminal.Plural(trained, "parameter"), terminal.Plural(len(s.Parameters), "tensor"), terminal.Plural(len(s.Nodes), "node"))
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
			fmt.Fprintf(table, "%s\t%v\n", message.Printable(name), v)
		}
	}
	section("input", s.Inputs)
	section("output", s.Outputs)
	section("trained", s.Parameters)
	section("constant", slices.DeleteFunc(s.Constants, func(v onnx.Value) bool { return !v.DType.IsFloat() }))
	if nodes {
		fmt.Fprint(table, "\nvalue\tcomputed by\n")
		for _, n := range s.Nodes {
			fmt.Fprintf(table, "%s\t%s\n", message.Printable(strings.Join(n.Outputs, ", ")), message.Printable(n.Op+"("+strings.Join(n.Inputs, ", ")+")"))
		}
	}
	printMetadata(table, s.Metadata)
	return table.Flush()
}
