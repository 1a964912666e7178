package models

import (
	"fmt"
	"slices"
	"strings"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/train/checkpoint"
	"github.com/pdev/pdev/train/nn"
)

// lastLayers returns the linear layers that give a model's outputs. A gpt has none to replace.
func lastLayers(model nn.Module) []nn.Module {
	switch m := model.(type) {
	case stack:
		return m.Sequential[len(m.Sequential)-1:]
	case *tabular:
		return slices.Concat(lastLayers(m.Deep), []nn.Module{m.Linear})
	case *resNet:
		return []nn.Module{m.FC}
	case *embedded:
		return lastLayers(m.Network)
	}
	return nil
}

// LoadBody sets all of a model from [Build] but its last layer, from a file whose last
// layer has any number of outputs. It returns that number. The model is undefined after an error.
func LoadBody(model nn.Module, file *checkpoint.File) (outputs int, err error) {
	all, err := nn.Parameters(model)
	if err != nil {
		return 0, err
	}
	last, err := nn.Parameters(lastLayers(model))
	if err != nil {
		return 0, err
	}
	head := map[string]*eager.Variable{}
	for _, p := range all {
		if slices.ContainsFunc(last, func(q nn.NamedParameter) bool { return q.Variable == p.Variable }) {
			head[p.Name] = p.Variable
		}
	}
	inHead := func(name string) bool { return head[name] != nil || strings.HasPrefix(name, "effects.") }
	found, hasBody := 0, false
	for _, t := range file.Tensors {
		hasBody = hasBody || !t.State && !inHead(t.Name)
		if v := head[t.Name]; v != nil && len(t.Shape) > 0 && slices.Equal(t.Shape[1:], v.Shape()[1:]) {
			found, outputs = found+1, t.Shape[0]
		}
	}
	if found == 0 || found < len(head) || !hasBody {
		return 0, fmt.Errorf("%w: it has no layers to keep below a last one of this width", checkpoint.ErrMismatch)
	}
	report, err := file.LoadPart(model, func(name string) string {
		if inHead(name) {
			return ""
		}
		return name
	})
	if err != nil {
		return 0, err
	}
	for _, name := range slices.Concat(report.Missing, report.Misshapen, report.Unused) {
		if !inHead(name) && !strings.HasSuffix(name, ".num_batches_tracked") {
			return 0, fmt.Errorf("%w: %v", checkpoint.ErrMismatch, report)
		}
	}
	return outputs, nil
}
