package nn_test

import (
	"maps"
	"slices"
	"testing"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/testing/expect"
	"github.com/pdev/pdev/train/nn"
)

type trunk struct{ Norm1 *nn.BatchNorm }

type tiedModel struct {
	trunk
	Token   *nn.Embedding
	LMHead  *nn.Linear
	Experts map[string]nn.Module `nn:"mix"`
	Skipped *nn.Linear           `nn:"-"`
	Absent  *nn.Linear
	Self    *tiedModel
	numbers []float32
}

func TestNamesTiesBuffersAndFreezing(t *testing.T) {
	init := nn.NewInitializer(1)
	m := &tiedModel{
		trunk: trunk{nn.NewBatchNorm(init, 2)}, Token: nn.NewEmbedding(init, 3, 2), Skipped: nn.NewLinear(init, 1, 1),
		Experts: map[string]nn.Module{"a": nn.Sequential{nn.ReLU{}, nn.NewRMSNorm(init, 2)}},
		numbers: make([]float32, 9),
	}
	m.LMHead, m.Self = &nn.Linear{Weight: m.Token.Weight}, m
	state := expect.Must(nn.StateDict(m))
	want := []string{
		"lm_head.weight", "mix.a.1.weight", "norm1.bias", "norm1.num_batches_tracked",
		"norm1.running_mean", "norm1.running_var", "norm1.weight", "token.weight",
	}
	if got := slices.Sorted(maps.Keys(state)); !slices.Equal(got, want) {
		t.Fatalf("the names are %q", got)
	}
	trained := []*eager.Variable{
		state["norm1.weight"], state["norm1.bias"], state["token.weight"], state["mix.a.1.weight"],
	}
	if !slices.Equal(expect.Must(nn.Trainable(m)), trained) {
		t.Error("the trainable variables are not the parameters, once each and in order")
	}
	expect.Must(0, nn.Freeze(m.LMHead, true))
	if !slices.Equal(expect.Must(nn.Trainable(m)), slices.Delete(trained, 2, 3)) {
		t.Error("freezing a layer did not freeze the parameter that it shares")
	}
}

func TestVariablesThatWouldBeLostAreErrors(t *testing.T) {
	layer := nn.NewLinear(nn.NewInitializer(1), 1, 1)
	for want, model := range map[string]any{
		"the model is nil":                        (*tiedModel)(nil),
		`"hidden.0.weight" lies in an unexported`: struct{ hidden nn.Module }{nn.Sequential{layer}},
		"hold a pointer":                          struct{ W nn.Parameter }{*layer.Weight},
		`two variables are named "weight"`: struct {
			*nn.Linear
			Weight *nn.Parameter
		}{layer, layer.Bias},
	} {
		_, err := nn.StateDict(model)
		expect.Error(t, err, want)
	}
}
