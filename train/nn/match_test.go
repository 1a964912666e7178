package nn_test

import (
	"strings"
	"testing"

	"github.com/pdev/pdev/internal/testing/expect"
	"github.com/pdev/pdev/train/nn"
)

func TestMatchTakesNamesLayersWildcardsAndAliases(t *testing.T) {
	init := nn.NewInitializer(1)
	folded := nn.NewParameter("", init.Fill(0, 1))
	folded.Aliases = []string{"layer1.fc.weight"}
	model := struct {
		Body        map[string]*nn.Parameter
		Head, Head2 *nn.Linear
	}{
		map[string]*nn.Parameter{"/a/b.7": folded, "w[": nn.NewParameter("", init.Fill(0, 1))},
		nn.NewLinear(init, 1, 1), nn.NewLinear(init, 1, 1),
	}
	for pattern, want := range map[string]string{
		"head":        "head.weight head.bias",
		"head?":       "head2.weight head2.bias",
		"*.bias":      "head.bias head2.bias",
		"body.layer*": "body./a/b.7",
		"*b.7":        "body./a/b.7",
		"body.w[":     "body.w[",
	} {
		var names []string
		for _, p := range expect.Must(nn.Match(model, pattern)) {
			names = append(names, p.Name)
		}
		if got := strings.Join(names, " "); got != want {
			t.Errorf("%q matches %q, want %q", pattern, got, want)
		}
	}
	for pattern, want := range map[string]string{
		"hea": "no parameter's name", "layer1": "no parameter's name", "[": "not a pattern",
	} {
		_, err := nn.Match(model, pattern)
		expect.Error(t, err, want)
	}
}
