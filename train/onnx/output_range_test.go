package onnx_test

import (
	"testing"

	"github.com/pdev/pdev/eager"
)

func TestASigmoidIsKnownHoweverItIsSpelled(t *testing.T) {
	for nodes, want := range map[string]string{
		"a = Sigmoid x; b = Sigmoid z; s = Add a b; y = Div s two":             "Sigmoid",
		"a = Sigmoid x; b = Sigmoid z; y = Mean a b":                           "Sigmoid",
		"a = Sigmoid x; b = Sigmoid z; y = Mul a b":                            "Sigmoid",
		"a = Sigmoid x; y = Sub one a":                                         "Sigmoid",
		"n = Neg x; e = Exp n; s = Add e one; y = Div one s":                   "Sigmoid",
		"n = Neg x; e = Exp n; s = Add one e; r = Reciprocal s; y = Mul r one": "Sigmoid",
		"a = Tanh x; s = Add a one; y = Div s two":                             "Sigmoid",
		"y = HardSigmoid x":                                                    "Sigmoid",
		"a = Sigmoid x; y = Mul a two":                                         "",
		"a = Sigmoid x; y = Mul a x":                                           "",
		"a = Sigmoid x; b = Sigmoid z; y = Sub a b":                            "",
		"a = Sigmoid x; y = Mul a scales":                                      "",
		"y = Tanh x":                                                           "",
		"y = Exp x":                                                            "",
	} {
		m := newGraph().input("x", eager.Float32, -1, 2).input("z", eager.Float32, -1, 2).stored("one", number(1)).
			stored("two", number(2)).stored("scales", floats(1, 9)).nodes(nodes).output("y").load(t)
		if got := m.Activation(); got != want {
			t.Errorf("%s ends in %q, want %q", nodes, got, want)
		}
	}
}
