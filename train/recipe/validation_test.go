package recipe_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/testing/expect"
	"github.com/pdev/pdev/train/data"
	"github.com/pdev/pdev/train/recipe"
)

func noiseRows(n int) (lines []string) {
	random := rand.New(rand.NewPCG(1, 2))
	for range n {
		lines = append(lines, fmt.Sprintf("%.5f,%.5f,%c", random.Float64(), random.Float64(), 'p'+random.IntN(2)))
	}
	return lines
}

func writeTable(t *testing.T, lines []string) []string {
	path := filepath.Join(t.TempDir(), "rows.csv")
	expect.Must(0, os.WriteFile(path, []byte("a,b,y\n"+strings.Join(lines, "\n")+"\n"), 0o600))
	return []string{path}
}

// inputsOf returns each row's inputs as text.
func inputsOf(d data.Dataset) (rows []string) {
	for row := 0; d != nil && row < d.Len(); row++ {
		var buffers []eager.Buffer
		for _, field := range d.Fields() {
			field.Shape = append([]int{1}, field.Shape...)
			buffers = append(buffers, expect.Must(eager.NewBuffer(field)))
		}
		expect.Must(0, d.Read([]int{row}, buffers))
		rows = append(rows, fmt.Sprint(eager.Data[float32](buffers[0])))
	}
	return rows
}

func TestARunValidatesOnlyOnRowsThatItsModelWasNotTrainedOn(t *testing.T) {
	lines := noiseRows(400)
	own, longer := writeTable(t, lines[:200]), writeTable(t, lines) // 160 of the 200 are training rows
	reversed, edited := slices.Clone(lines[:200]), slices.Clone(lines[:200])
	slices.Reverse(reversed)
	edited[0] = "0.5,0.5" + edited[0][len(edited[0])-2:]
	type config = recipe.Config
	for name, c := range map[string]struct {
		earlier     []float64 // the share that each earlier run held out
		then        config
		least, most int // validation rows
		refusal     string
	}{
		"none held out":      {earlier: []float64{0}, then: config{Data: own}},
		"none in between":    {earlier: []float64{0.2, 0}, then: config{Data: own}},
		"fewer held out":     {earlier: []float64{0.05}, then: config{Data: own, Seed: 7}, least: 8, most: 8},
		"more held out":      {earlier: []float64{0.5}, then: config{Data: own}, least: 20, most: 20},
		"edited in place":    {earlier: []float64{0.05}, then: config{Data: writeTable(t, edited)}, least: 8, most: 8},
		"the old test rows":  {earlier: []float64{0}, then: config{Data: own, Test: "none"}, least: 4, most: 5},
		"longer":             {earlier: []float64{0}, then: config{Data: longer, Test: "last"}, least: 17, most: 20},
		"asks for a share":   {earlier: []float64{0}, then: config{Data: own, Validation: 0.1}, refusal: "leave out"},
		"asks for patience":  {earlier: []float64{0}, then: config{Data: own, Patience: 2}, refusal: "leave out"},
		"asks for more":      {earlier: []float64{0.05}, then: config{Data: own, Validation: 0.1}, refusal: "0.05 or"},
		"digits, other seed": {earlier: []float64{0.1}, then: config{Validation: 0.1, Seed: 7}, least: 143, most: 144},
		"digits, none held":  {earlier: []float64{0}, then: config{Validation: 0.1}, refusal: "leave out"},
		"reordered": {
			earlier: []float64{0}, least: 20, most: 20,
			then: config{Data: writeTable(t, reversed), Test: "none", Validation: 0.1},
		},
	} {
		t.Run(name, func(t *testing.T) {
			var trained []string
			for _, share := range c.earlier {
				cfg := config{Hidden: []int{2}, Steps: 1, Validation: share, Init: c.then.Init}
				if cfg.Out = filepath.Join(t.TempDir(), "model"); c.then.Data != nil {
					cfg.Data = own
				}
				trained = append(trained, inputsOf(expect.Must(recipe.Train(t.Context(), cfg)).Rows.Train)...)
				c.then.Init = cfg.Out
			}
			run, err := recipe.New(t.Context(), c.then)
			if c.refusal != "" {
				expect.ErrorIs(t, err, recipe.ErrConfig, c.refusal)
				return
			}
			held := inputsOf(expect.Must(run, err).Rows.Validation)
			if len(held) < c.least || len(held) > c.most || len(held) == 0 && run.Patience > 0 {
				t.Errorf("%d validation rows, and a patience of %d", len(held), run.Patience)
			}
			seen := slices.DeleteFunc(held, func(row string) bool { return !slices.Contains(trained, row) })
			if len(seen) > 0 {
				t.Errorf("%d validation rows were trained on", len(seen))
			}
		})
	}
}
