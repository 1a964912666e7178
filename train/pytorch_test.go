package train_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"testing"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/format/safetensors"
	"github.com/pdev/pdev/internal/testing/expect"
	"github.com/pdev/pdev/train"
	"github.com/pdev/pdev/train/checkpoint"
	"github.com/pdev/pdev/train/data"
	"github.com/pdev/pdev/train/models"
	"github.com/pdev/pdev/train/nn"
	"github.com/pdev/pdev/train/optim"
)

// These mirror testdata/make_reference.py.
var (
	referenceModels = []models.Description{
		{Kind: models.MLP, Input: []int{9}, Hidden: []int{17, 8}, Outputs: 4},
		{
			Kind: models.CNN, Input: []int{9, 8, 2}, Channels: []int{5, 6}, Hidden: []int{10}, Outputs: 4,
			Flatten: models.FlattenNHWC,
		},
		{Kind: models.GPT, Input: []int{6}, Width: 12, Heads: 3, Blocks: 2, Outputs: 11},
	}
	referenceConfigs = map[string]train.Config{
		"sgd":   {Optimizer: optim.SGD{Rate: 0.1, Momentum: 0.9}},
		"adam":  {Optimizer: optim.Adam{Rate: 0.01, WeightDecay: 0.05}},
		"adamw": {Optimizer: optim.AdamW{Rate: 0.01, WeightDecay: 0.5}},
		"nesterov-clip-cosine": {
			Optimizer: optim.SGD{Rate: 0.3, Momentum: 0.8, Nesterov: true, WeightDecay: 0.01},
			Clip:      0.5, Schedule: optim.Cosine{},
		},
	}
	referenceRun = train.FitConfig{Epochs: 3, Batch: 7, NoShuffle: true}
)

// reference returns PyTorch's model, its data and its losses under a configuration.
func reference(d models.Description, config string) (model nn.Module, rows data.Dataset, losses []float64) {
	model = expect.Must(models.Build(d, 0))
	expect.Must(0, expect.Must(checkpoint.Open(checkpoint.Path("testdata/"+d.Kind+".safetensors"))).LoadModel(model))
	content := expect.Must(os.ReadFile("testdata/" + d.Kind + "-run.safetensors"))
	file := expect.Must(safetensors.Open(bytes.NewReader(content), int64(len(content))))
	field := func(name string) *eager.Tensor {
		t := expect.Must(file.Read(name))
		if t.DType == safetensors.I64 {
			return eager.FromSlice(expect.Must(safetensors.Values[int64](t)), t.Shape...)
		}
		return eager.FromSlice(expect.Must(t.Float32()), t.Shape...)
	}
	expect.Must(0, json.Unmarshal([]byte(file.Metadata[config]), &losses))
	return model, expect.Must(data.FromTensors(field("x"), field("y"))), losses
}

func TestLossesFollowPyTorchThroughABatchOfOneRow(t *testing.T) {
	expect.BothModes(t, func(t *testing.T, eagerly bool) {
		for _, d := range referenceModels {
			for name, cfg := range referenceConfigs {
				for _, split := range [][2]int{{1, 1}, {2, 1}, {3, 1}, {2, 3}} {
					t.Run(fmt.Sprintf("%s/%s/%d devices/%d pieces", d.Kind, name, split[0], split[1]),
						func(t *testing.T) {
							model, rows, want := reference(d, name)
							cfg.Eager, cfg.Accumulate = eagerly, split[1]
							got, _, err := fit(t, newDevice(t, split[0]), model, cfg, rows, referenceRun)
							check(t, err)
							expect.Near(t, "losses", got, want, 1e-4)
						})
				}
			}
		}
	})
}
