package recipe

import (
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/message"
	"github.com/pdev/pdev/train/checkpoint"
	"github.com/pdev/pdev/train/nn"
	"github.com/pdev/pdev/train/onnx"
)

// graphChanges is what the weights of Init change in a graph, apart from its parameters' values.
// The trainer gives those to the other tasks.
type graphChanges struct {
	Outputs int                  // of the last layer, or 0 if that keeps its size
	Buffers map[string][]float64 // such as BatchNorm's statistics
}

// startFromInit gives the graph the weights of Init, which the first task has read.
func (g *graphRecipe) startFromInit(r *Run) (err error) {
	if r.start.Init == nil {
		return nil
	}
	model := g.graph.Model
	var changes graphChanges
	if r.first() {
		model, changes, err = withWeights(model, r.initFile)
		if err != nil {
			return err
		}
	}
	if err := r.shareFromFirst(&changes); err != nil {
		return err
	}
	if !r.first() {
		if model, err = changes.apply(model); err != nil {
			return err
		}
	}
	if len(changes.Buffers) > 0 {
		text, err := json.Marshal(changes.Buffers)
		if err != nil {
			return fmt.Errorf("a buffer is not finite: %w", err)
		}
		g.record.Constants = fmt.Sprintf("%08x", crc32.ChecksumIEEE(text))
	}
	if e := r.start.Init.Encoding; e != nil {
		g.graph.encoding, g.graph.classes = e, e.Classes
	} else if changes.Outputs > 0 {
		g.graph.classes = nil
	}
	g.graph.Model = model
	return nil
}

// shareFromFirst gives every task the first one's value. Every task must call it.
func (r *Run) shareFromFirst(value any) error {
	if r.Cluster == nil {
		return nil
	}
	mine, err := json.Marshal(value)
	if err != nil {
		return err
	}
	all, err := r.Cluster.AllGather(mine)
	if err != nil || r.first() {
		return err
	}
	return json.Unmarshal(all[0], value)
}

// withWeights returns a graph with a file's weights, which have PyTorch's names or else the graph's.
func withWeights(model *onnx.Model, file *checkpoint.File) (_ *onnx.Model, changes graphChanges, err error) {
	var record graphRecord
	_ = json.Unmarshal(file.Description, &record) // another program's file has none
	if file.Kind == checkpoint.KindCheckpoint && record.Constants != "" {
		return nil, changes, errors.New("the checkpoint lacks the buffers that its run had from its own --init; " +
			"start from that run's --out")
	}
	shapes := map[string][]int{}
	for _, t := range file.Tensors {
		shapes[t.Name] = t.Shape
	}
	hasGraphNames := file.Kind == checkpoint.KindCheckpoint || isOldRecord(file.Description)
	state, errState := model.StateDict()
	if !hasGraphNames && errState != nil && file.Kind == checkpoint.KindWeights {
		if err := file.LoadModel(model); err != nil {
			return nil, changes, errState
		}
		return model, changes, nil
	}
	if hasGraphNames || errState != nil {
		state, _ = nn.StateDict(model.Parameters) // a map of parameters cannot fail
	}
	changes.Outputs = otherSize(state, shapes)
	if changes.Outputs > 0 {
		resized, err := model.WithHead(nn.NewInitializer(0), changes.Outputs)
		if err == nil { // or else the load names the tensor that does not fit
			model = resized
		}
	}
	if hasGraphNames || errState != nil {
		if err := file.LoadModel(model); err != nil {
			return nil, changes, fmt.Errorf("%w; check --model", err)
		}
		return model, changes, nil
	}
	model, changes.Buffers, err = withStateDict(model, file)
	return model, changes, err
}

// otherSize returns the size that a file has in place of a model's, as a head for other classes has, or 0.
func otherSize(state map[string]*eager.Variable, shapes map[string][]int) (size int) {
	for name, v := range state {
		for axis, have := range v.Shape() {
			if want := shapes[name]; len(want) == len(v.Shape()) && want[axis] != have {
				size = max(size, want[axis])
			}
		}
	}
	return size
}

// withStateDict loads PyTorch's weights, and returns the buffers that they change. The file may
// have more than the graph uses, and need not have the buffers, nor both names of a tied weight.
func withStateDict(model *onnx.Model, file *checkpoint.File) (*onnx.Model, map[string][]float64, error) {
	state, err := model.StateDict()
	if err != nil {
		return nil, nil, err
	}
	isWeight := map[string]bool{}
	for name, p := range model.Parameters {
		for _, name := range append([]string{name}, p.Aliases...) {
			isWeight[name] = true
		}
	}
	before := map[string][]float64{}
	for name, v := range state {
		if !isWeight[name] {
			before[name] = numbersOf(v)
		}
	}
	report, err := file.LoadPart(state, nil)
	if err != nil {
		return nil, nil, fmt.Errorf("%w; check --model", err)
	}
	loaded, buffers := map[*eager.Variable]bool{}, map[string][]float64{}
	for _, name := range report.Loaded {
		loaded[state[name]] = true
		if was, isBuffer := before[name]; isBuffer && !slices.Equal(was, numbersOf(state[name])) {
			buffers[name] = numbersOf(state[name])
		}
	}
	missing := slices.DeleteFunc(report.Missing, func(name string) bool {
		return !isWeight[name] || loaded[state[name]]
	})
	switch {
	case len(report.Misshapen) > 0:
		return nil, nil, fmt.Errorf("%w: it has other shapes of %s; check --model",
			checkpoint.ErrMismatch, message.QuoteList(report.Misshapen))
	case len(missing) > 0:
		return nil, nil,
			fmt.Errorf("%w: it lacks %s; check --model", checkpoint.ErrMismatch, message.QuoteList(missing))
	}
	model, err = model.WithStateDict(state)
	return model, buffers, err
}

func numbersOf(v *eager.Variable) []float64 {
	c := eager.NewContext()
	numbers, _ := eager.ToSlice[float64](c.Cast(c.Read(v), eager.Float64)) // a valid variable can be read
	return numbers
}

func (c graphChanges) apply(model *onnx.Model) (_ *onnx.Model, err error) {
	if c.Outputs > 0 {
		if model, err = model.WithHead(nn.NewInitializer(0), c.Outputs); err != nil {
			return nil, err
		}
	}
	if len(c.Buffers) == 0 {
		return model, nil
	}
	state, err := model.StateDict()
	if err != nil {
		return nil, err
	}
	ops := eager.NewContext()
	for name, numbers := range c.Buffers {
		v := state[name]
		if v == nil {
			return nil, errors.New("the tasks have different files for --model")
		}
		if err := ops.Assign(v, ops.Cast(ops.Reshape(eager.FromSlice(numbers), v.Shape()...), v.DType())); err != nil {
			return nil, err
		}
	}
	return model.WithStateDict(state)
}
