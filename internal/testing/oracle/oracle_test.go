package oracle

import (
	"cmp"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/kernels"
	"github.com/pdev/pdev/internal/testing/testenv"
	"github.com/pdev/pdev/parallel"
)

const storedCases = "testdata/ops.jsonl.gz"

func mustLoad(t *testing.T, path string) []*opCase {
	t.Helper()
	cases, err := load(path)
	if err != nil {
		t.Fatal(err)
	}
	return cases
}

// modesOf returns every way to run a case on a kernel set.
func modesOf(t *testing.T, isa kernels.ISA) []mode {
	t.Helper()
	dev, err := parallel.New(parallel.Config{Devices: len(factors)})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { dev.Close() })
	one, three := eager.NewContext(eager.WithISA(isa)), dev.Context(eager.WithISA(isa))
	var modes []mode
	for _, m := range []mode{
		{name: "one device", c: one},
		{name: "shared by three", c: three},
		{name: "first input packed", c: three, packed: 1},
		{name: "packed", c: three, packed: math.MaxInt},
	} {
		for _, float := range []eager.DType{eager.Float32, eager.Float64} {
			modes = append(modes,
				mode{fmt.Sprintf("%v, eager, %s", float, m.name), m.c, float, false, m.packed},
				mode{fmt.Sprintf("%v, traced, %s", float, m.name), m.c, float, true, m.packed})
		}
	}
	return modes
}

func TestOracle(t *testing.T) {
	cases := mustLoad(t, cmp.Or(os.Getenv("PDEV_ORACLE"), storedCases))
	for _, isa := range kernels.Available() {
		t.Run(string(isa), func(t *testing.T) {
			t.Parallel()
			modes := modesOf(t, isa)
			all := isa == kernels.Available()[0] || testenv.Thorough() || os.Getenv("PDEV_ORACLE") != ""
			for i, k := range cases {
				for j, m := range modes {
					// Four modes in a row have one placement, and the placements meet the same kernels.
					if !all && j/4 != i%(len(modes)/4) || ops[k.Op].sized && (m.traced || m.packed > 0) {
						continue
					}
					if err := m.check(k); err != nil {
						t.Errorf("%s (%s): %v", k.ID, m.name, err)
						break
					}
				}
			}
		})
	}
}

func TestEveryOpHasStoredCases(t *testing.T) {
	cases := mustLoad(t, storedCases)
	for name := range ops {
		if !slices.ContainsFunc(cases, func(k *opCase) bool { return k.Op == name }) {
			t.Errorf("%s has no case", name)
		}
	}
}

// Every check must be able to fail, in every mode.
func TestAlteredCasesFail(t *testing.T) {
	const product = `{"id":"Mul","op":"Mul",
		"inputs":[{"dtype":"float","shape":[2],"data":[1,2]},{"dtype":"float","shape":[],"data":[3]}],
		"output":{"dtype":"float","shape":[2],"data":[3,6]},"upstream":{"dtype":"float","shape":[2],"data":[5,7]},
		"grads":[{"dtype":"float","shape":[2],"data":[15,21]},{"dtype":"float","shape":[],"data":[19]}]}`
	alterations := []struct {
		blame string
		alter func(k *opCase)
	}{
		{"VJP: input 0: element 1", func(k *opCase) { k.Grads[0].Data[1] += 0.01 }},
		{"VJP: input 1: element 0", func(k *opCase) { k.Grads[1].Data[0] += 0.01 }},
		{"output: element 0", func(k *opCase) { k.Output.Data[0] += 0.001 }},
		{"want NaN", func(k *opCase) { k.Output.Data[0] = element(math.NaN()) }},
		{"want +Inf", func(k *opCase) { k.Output.Data[0] = element(math.Inf(1)) }},
		{"[1 2]", func(k *opCase) { k.Output.Shape = []int{1, 2} }},
		{"no error", func(k *opCase) { k.Output, k.Error = nil, true }},
	}
	path := writeCases(t, product)
	for _, m := range modesOf(t, kernels.Available()[0]) {
		if err := m.check(mustLoad(t, path)[0]); err != nil {
			t.Fatalf("%s: unaltered: %v", m.name, err)
		}
		for _, a := range alterations {
			k := mustLoad(t, path)[0]
			a.alter(k)
			if err := m.check(k); err == nil || !strings.Contains(err.Error(), a.blame) {
				t.Errorf("%s: got %v, want a failure with %q", m.name, err, a.blame)
			}
		}
		k := mustLoad(t, path)[0]
		k.Grads[0].Data[0]++
		in := []*tensor{m.spread(k.Inputs[0], m.packed > 0, false), m.spread(k.Inputs[1], m.packed > 1, false)}
		if err := m.checkJVP(k, in); err == nil || !strings.Contains(err.Error(), "⟨grads, v⟩") {
			t.Errorf("%s: the JVP against an altered gradient: got %v", m.name, err)
		}
	}
}

func TestBadFilesFail(t *testing.T) {
	const x = `{"dtype":"float","shape":[1],"data":[1]}`
	for content, blame := range map[string]string{
		"":     "no cases",
		"\n\n": "no cases",
		`{"op":"Cosh","inputs":[` + x + `],"output":` + x + `}`:                         `unknown op "Cosh"`,
		`{"op":"Neg","attrs":{"twice":true},"inputs":[` + x + `],"error":true}`:         "twice",
		`{"op":"Neg","inputs":[` + x + `]}`:                                             "either an output or an error",
		`{"op":"Neg","inputs":[{"dtype":"float","shape":[2],"data":[1]}],"error":true}`: "do not fill",
		`{"op":"Neg","inputs":[`:                                                        "unexpected EOF",
	} {
		if _, err := load(writeCases(t, content)); err == nil || !strings.Contains(err.Error(), blame) {
			t.Errorf("%q: got %v, want an error with %q", content, err, blame)
		}
	}
}

func writeCases(t *testing.T, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "ops.jsonl")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}
