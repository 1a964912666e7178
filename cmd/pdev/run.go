package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/elements"
	"github.com/pdev/pdev/internal/format/npy"
	"github.com/pdev/pdev/internal/format/source"
	"github.com/pdev/pdev/internal/message"
	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/parallel"
	"github.com/pdev/pdev/train/checkpoint"
	"github.com/pdev/pdev/train/onnx"
	"github.com/pdev/pdev/train/recipe"
)

func newRunCommand(a *app) *cobra.Command {
	r := &running{app: a}
	cmd := &cobra.Command{
		Use:   "run MODEL --inputs PATH",
		Short: "Run an ONNX model once",
		Long: `Run an ONNX model on the arrays of an npz file, which have the names of the graph's inputs.
A model of one input also takes an npy file. Without --out, print a summary of each output.`,
		Example: "  pdev run resnet.onnx --inputs in.npz --out out.npz",
		Args:    arguments("MODEL"),
		RunE:    a.onFirstTask(func(_ context.Context, args []string) error { return r.run(args[0]) }),
	}
	pathFlag(cmd, &r.inputsPath, "inputs", "the inputs, as np.savez writes them")
	onlyOneFile(cmd, "inputs")
	pathFlag(cmd, &r.outPath, "out", "write the outputs to this npz file, under the graph's names")
	weightsFlag(cmd, &r.weights)
	devicesFlag(cmd, &r.device.Devices)
	precisionFlag(cmd, &r.device.Bfloat16)
	return cmd
}

// running is one run of pdev run.
type running struct {
	*app
	inputsPath, outPath string
	weights             eager.DType
	device              parallel.Config
}

func (r *running) run(path string) error {
	files := append(recipe.GraphFiles("the model", path), recipe.File{Flag: "--inputs", Path: r.inputsPath})
	if err := checkOut(r.outPath, files...); err != nil {
		return err
	}
	model, err := onnx.Load(path, onnx.WithWeights(r.weights))
	if err != nil {
		return recipe.Advise(err)
	}
	inputs, err := r.readInputs(model.Inputs(), model.Optional())
	if err != nil {
		return err
	}
	dev, err := r.startDevice(r.device)
	if err != nil {
		return err
	}
	defer dev.Close()
	outputs, err := model.Run(dev.Context(), inputs)
	if errors.Is(err, eager.ErrTooLarge) {
		return fmt.Errorf("%w; give it fewer rows at a time", err)
	}
	if err != nil {
		return err
	}
	arrays := map[string]eager.Buffer{}
	for name, t := range outputs {
		if arrays[name], err = elements.Shared(t); err != nil {
			return err
		}
	}
	if r.outPath != "" {
		types := map[string]string{}
		for _, v := range model.Outputs() {
			types[v.Name] = v.Type
		}
		write := func(w io.Writer) error { return npy.WriteArchiveAs(w, arrays, types) }
		err := checkpoint.Path(r.outPath).Replace(write)
		if err != nil || !r.json {
			return err
		}
	}
	return r.summarize(model.Outputs(), arrays)
}

func (r *running) readInputs(wanted, optional []onnx.Value) (map[string]*eager.Tensor, error) {
	var arrays map[string]eager.Buffer
	if r.inputsPath != "" {
		var err error
		if arrays, err = readArrays(r.inputsPath); err != nil {
			return nil, recipe.Advise(fmt.Errorf("--inputs %s: %w", r.inputsPath, err))
		}
	}
	if only, ok := arrays[""]; ok && len(wanted) == 1 {
		arrays = map[string]eager.Buffer{wanted[0].Name: only}
	}
	given, inputs := slices.Sorted(maps.Keys(arrays)), map[string]*eager.Tensor{}
	for _, v := range wanted {
		a, ok := arrays[v.Name]
		switch {
		case r.inputsPath == "":
			return nil, usagef("--inputs is missing: the model takes %s, which is %v", message.Quote(v.Name), v)
		case !ok:
			return nil, fmt.Errorf("%s has no array %s, which the model takes as %v; it has [%s]", r.inputsPath,
				message.Quote(v.Name), v, message.QuoteList(given))
		}
		inputs[v.Name] = asDType(eager.Borrow(a), v.DType)
		delete(arrays, v.Name)
	}
	for _, v := range optional {
		if a, ok := arrays[v.Name]; ok {
			inputs[v.Name] = asDType(eager.Borrow(a), v.DType)
			delete(arrays, v.Name)
		}
	}
	if len(arrays) > 0 {
		r.log.Warn("the model does not take " + message.QuoteList(slices.Sorted(maps.Keys(arrays))))
	}
	return inputs, nil
}

func readArrays(path string) (map[string]eager.Buffer, error) {
	budget := source.ProcessBudget()
	file, err := source.Open(os.DirFS(filepath.Dir(path)), filepath.Base(path), budget)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return npy.ReadArrays(file, budget)
}

// asDType converts what NumPy makes by default, such as float64, where that keeps its meaning.
// Bytes do not become floats, since the model may or may not want them scaled.
func asDType(x *eager.Tensor, dtype eager.DType) *eager.Tensor {
	if dtype == 0 || x.DType() == dtype || x.DType() == eager.Uint8 && dtype.IsFloat() {
		return x
	}
	c := eager.NewContext()
	y := c.Cast(x, dtype)
	if !dtype.IsFloat() && c.Assert(c.Equal(c.Cast(y, x.DType()), x), "") != nil {
		return x
	}
	return y
}

// outputSummary is an output's line. The numbers are nil unless it has finite elements.
type outputSummary struct {
	Name      string   `json:"name"`
	DType     string   `json:"dtype"`
	Shape     []int    `json:"shape"`
	Min       *float64 `json:"min"`
	Mean      *float64 `json:"mean"`
	Max       *float64 `json:"max"`
	NonFinite int      `json:"non_finite"`
}

func summaryOf(name string, a eager.Buffer) outputSummary {
	s := outputSummary{Name: name, DType: a.DType.String(), Shape: a.Shape}
	least, mean, greatest := math.Inf(1), 0.0, math.Inf(-1)
	for i := range a.Size() {
		if v := array.Float(a, i); math.IsNaN(v) || math.IsInf(v, 0) {
			s.NonFinite++
		} else {
			count := float64(i + 1 - s.NonFinite)
			least, mean, greatest = min(least, v), mean+v/count-mean/count, max(greatest, v)
		}
	}
	if s.NonFinite < a.Size() {
		s.Min, s.Mean, s.Max = &least, &mean, &greatest
	}
	return s
}

func (r *running) summarize(outputs []onnx.Value, arrays map[string]eager.Buffer) error {
	summaries := make([]outputSummary, len(outputs))
	for i, v := range outputs {
		summaries[i] = summaryOf(v.Name, arrays[v.Name])
	}
	if r.json {
		return r.emit(map[string]any{"outputs": summaries})
	}
	number := func(v *float64) string {
		if v == nil {
			return "-"
		}
		return fmt.Sprintf("%.6g", *v)
	}
	table := tabwriter.NewWriter(r.out, 0, 0, 2, ' ', 0)
	fmt.Fprint(table, "output\tdtype\tshape\tmin\tmean\tmax\tnot finite\n")
	for _, s := range summaries {
		fmt.Fprintf(table, "%s\t%s\t%v\t%s\t%s\t%s\t%d\n", message.Printable(s.Name), s.DType, s.Shape, number(s.Min),
			number(s.Mean), number(s.Max), s.NonFinite)
	}
	return table.Flush()
}
