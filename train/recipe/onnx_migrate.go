package recipe

import (
	"encoding/json"

	"github.com/pdev/pdev/train/checkpoint"
	"github.com/pdev/pdev/train/models"
	"github.com/pdev/pdev/train/onnx"
)

// This file lets the checkpoints and weights that the releases up to 322bf27 wrote for an ONNX
// file mean what they did. Those had the exporter's tensors as they stand, and took any output for logits.

func isOldRecord(description json.RawMessage) bool {
	var record graphRecord
	return json.Unmarshal(description, &record) == nil && record.Kind == models.ONNX && record.Version == 0
}

// oldOptions returns the options that give a graph the parameters of such a file, or nil if the run has none.
func (g *graphRecipe) oldOptions(r *Run) ([]onnx.Option, error) {
	resumes := r.start.Earlier.Exists && isOldRecord(r.start.Earlier.Description)
	if !resumes && (r.start.Init == nil || !isOldRecord(r.start.Init.Description)) {
		return nil, nil
	}
	stored := map[string]bool{}
	if r.first() {
		var s *checkpoint.Summary
		if resumes {
			var err error
			if s, err = checkpoint.Inspect(r.store); err != nil {
				return nil, err
			}
		} else {
			s = &r.initFile.Summary
		}
		for _, t := range s.Tensors {
			stored[t.Name] = !t.State
		}
		for name := range s.Omitted {
			stored[name] = true
		}
	}
	err := r.shareFromFirst(&stored)
	choose := func(name string, _ bool) bool { return stored[name] }
	return []onnx.Option{onnx.Verbatim(), onnx.WithParameters(choose)}, err
}

// keepOldReading gives a run that such a release began its rows, its classes and its loss.
func (g *graphRecipe) keepOldReading(r *Run, source *Source) {
	if !r.start.Earlier.Old {
		return
	}
	g.graph.Metadata[models.OutputKey] = models.Logits
	source.Encoding, g.graph.classes, g.graph.retargets = r.start.Earlier.Encoding, nil, false
}
