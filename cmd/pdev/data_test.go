package main

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/testing/expect"
	"github.com/pdev/pdev/train/models"
	"github.com/pdev/pdev/train/nn"
	"github.com/pdev/pdev/train/onnx"
)

func evalJSON(t *testing.T, model string, args ...string) object {
	t.Helper()
	return only(t, objects(t, succeed(t, with([]string{"eval", model, "--json"}, args...)...)))
}

// logOf trains for a step, and returns the log.
func logOf(t *testing.T, args ...string) string {
	t.Helper()
	r := pdev(t, with([]string{"train", "--steps", "1"}, args...)...)
	if r.status != 0 {
		t.Fatalf("pdev train %q: exit %d\n%s", args, r.status, r.stderr)
	}
	return r.stderr
}

// noise is a table whose label has nothing to do with its other columns.
func noise(t *testing.T, label string, classes ...string) string {
	random := rand.New(rand.NewPCG(1, 2))
	table := "a,b,c,d," + label + "\n"
	for range 100 {
		for range 4 {
			table += fmt.Sprintf("%.3f,", random.NormFloat64())
		}
		table += classes[random.IntN(len(classes))] + "\n"
	}
	return writeFile(t, "noise.csv", table)
}

func TestInitOnItsOwnTableKeepsTheHeldOutRows(t *testing.T) {
	args := []string{"--data", noise(t, "y", "p", "q"), "--validation", "0.2"}
	model, first := trainModel(t, with(args, "--hidden", "32", "--lr", "0.03", "--steps", "200")...)
	_, again := trainModel(t, with(args, "--init", model, "--seed", "7", "--lr", "0", "--steps", "1")...)
	expectAlike(t, again, object{"test_loss": first["test_loss"], "validation_loss": first["validation_loss"]}, 1e-5)
}

func TestSeveralFilesAreOneSet(t *testing.T) {
	a, b := fruit(t, 30), fruit(t, 45)
	joined := writeFile(t, "all.csv", string(readFile(t, a))+strings.SplitN(string(readFile(t, b)), "\n", 2)[1])
	model, _ := trainModel(t, "--data", a, "--data", b, "--steps", "3")
	want, _ := trainModel(t, "--data", joined, "--steps", "3")
	expectSameFile(t, model, want)
	if got := succeed(t, "predict", model, "--data", a, "--data", b); strings.Count(got, "\n") != 75 {
		t.Errorf("got %s", got)
	}
	expectRefusal(t, pdev(t, "train", "--data", a, "--data", b, "--out", b), 2, "overwrite")
	expectRefusal(t, pdev(t, "train", "--data", a, "--test", b, "--out", b), 2, "overwrite", "--test")
	expectRefusal(t, pdev(t, "train", "--data", a, "--test", b, "--test", a), 2, "--test", "one file")
}

func TestTheTestRowsMayBeChosen(t *testing.T) {
	table, folder := fruit(t, 50), photos(t, "grass", "sky")
	for want, args := range map[string][]string{
		"50 training rows, 9 test rows":  {"--data", table, "--test", fruit(t, 9)},
		"50 training rows;":              {"--data", table, "--test", "none"},
		"20 training rows;":              {"--data", folder, "--test", "none"},
		"20 training rows, 10 test rows": {"--data", folder, "--test", photos(t, "sky")},
	} {
		expectWords(t, logOf(t, args...), want)
	}
}

// The first 60 days are of one class, and the last 40 of another.
func TestATableInTheOrderOfTimeHoldsOutItsLastRows(t *testing.T) {
	table := "day,x,era\n"
	for i := range 100 {
		day := time.Date(2020, 1, 1+i, 0, 0, 0, 0, time.UTC).Format(time.DateOnly)
		table += fmt.Sprintf("%s,%d,%s\n", day, i%3, []string{"early", "late"}[i/60])
	}
	path := writeFile(t, "days.csv", table)
	for _, args := range [][]string{nil, {"--ignore", "day", "--test", "last"}} {
		// With the last 20 rows to test and the 20 before them to validate, the model sees one class alone.
		model, done := trainModel(t, with(args, "--data", path, "--validation", "0.25", "--steps", "100")...)
		score := evalJSON(t, model, "--data", path)
		if done["validation_accuracy"] != 0.0 || fmt.Sprint(score["confusion"]) != "[[0 0] [20 0]]" {
			t.Errorf("%v: the run ended in %v, and eval gives %v", args, done, score)
		}
	}
}

func TestEncodingNamesATablesCharacterSet(t *testing.T) {
	// In Windows-1251 these bytes are да and нет.
	path := writeFile(t, "t.csv", "x,y\n"+strings.Repeat("1,\xe4\xe0\n2,\xed\xe5\xf2\n", 10))
	args := []string{"--data", path, "--encoding", "windows-1251"}
	model, _ := trainModel(t, with(args, "--steps", "100", "--lr", "0.02")...)
	expectWords(t, succeed(t, with([]string{"predict", model}, args...)...), "да\nнет\n")
}

func TestInitGetsANewLastLayerForOtherTargets(t *testing.T) {
	rows, folder := noise(t, "y", "p", "q"), photos(t, "grass", "sky")
	small := []string{"--image-size", "8", "--channels", "2,3", "--data", folder}
	for name, c := range map[string]struct {
		first, then []string
		kept        string // a layer
		classes     string
	}{
		"more classes": {[]string{"--data", rows}, []string{"--data", noise(t, "y", "p", "q", "r")}, "deep.0",
			"[p q r]"},
		"other classes": {[]string{"--data", rows}, []string{"--data", noise(t, "y", "u", "v")}, "deep.0", "[u v]"},
		"other label": {[]string{"--data", rows, "--hidden", "4"},
			[]string{"--data", noise(t, "z", "0.5", "1.5"), "--label", "z"}, "0", "<nil>"},
		"resnet": {small, []string{"--data", photos(t, "a", "b", "sky"), "--test", "none"}, "conv1", "[a b sky]"},
		"cnn":    {with(small, "--model", "cnn"), []string{"--data", photos(t, "a", "sky")}, "7", "[a sky]"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			first, _ := trainModel(t, with(c.first, "--steps", "2")...)
			tuned := filepath.Join(t.TempDir(), "tuned")
			expectWords(t, logOf(t, with(c.then, "--init", first, "--seed", "5", "--lr", "0", "--out", tuned)...),
				"a new one")
			if got := evalJSON(t, tuned, c.then[:2]...)["classes"]; fmt.Sprint(got) != c.classes {
				t.Errorf("the classes are %v", got)
			}
			expect.Near(t, "the kept layer", weightOf(t, tuned, c.kept), weightOf(t, first, c.kept), 0)
		})
	}
	model, _ := trainModel(t, "--data", rows, "--hidden", "4", "--steps", "1")
	expectRefusal(t, pdev(t, "train", "--init", model, "--data", rows, "--label", "a"), 1, `"a"`, "input")
	for _, flag := range []string{"--ignore", "--categorical"} {
		expectRefusal(t, pdev(t, "train", "--init", model, "--data", rows, flag, "A"), 2, flag, `"a"`)
	}
	logOf(t, "--init", model, "--data", rows, "--numeric", "a")
}

func weightOf(t *testing.T, path, layer string) []float64 {
	t.Helper()
	c := eager.NewContext()
	state := expect.Must(nn.StateDict(expect.Must(models.Open(path)).Module()))
	return expect.Must(eager.ToSlice[float64](c.Cast(c.Read(state[layer+".weight"]), eager.Float64)))
}

func TestAFolderThatLacksAClassKeepsTheOthersNumbers(t *testing.T) {
	model, _ := trainModel(t, with(imageRun(photos(t, "grass", "sky")), "--steps", "60")...)
	if got := evalJSON(t, model, "--data", photos(t, "sky")); fmt.Sprint(got["confusion"]) != "[[0 0] [0 10]]" {
		t.Errorf("got %v", got)
	}
}

func TestNormalizeAndCropStayWithTheModel(t *testing.T) {
	folder := photos(t, "grass", "sky")
	losses := map[float64]bool{}
	for _, flags := range [][]string{nil, {"--normalize", "imagenet"},
		{"--crop", "--normalize=0.5/0.25"}, {"--crop", "0.5", "--normalize=0.5/0.3,0.3,0.1"}} {
		args := with(flags, "--data", folder, "--image-size", "6", "--hidden", "4", "--steps", "5")
		model, done := trainModel(t, args...)
		losses[done.number(t, "test_loss")] = true
		expectAlike(t, evalJSON(t, model, "--data", folder), object{"loss": done["test_loss"]}, 1e-5)
		_, again := trainModel(t, "--data", folder, "--init", model, "--lr", "0", "--steps", "1")
		expectAlike(t, again, object{"test_loss": done["test_loss"]}, 1e-5)

		photo := filepath.Join(folder, "sky", "0.png")
		served := expect.Must(expect.Must(models.Open(model)).PredictImageFiles(t.Context(),
			bytes.NewReader(readFile(t, photo))))
		printed := only(t, objects(t, succeed(t, "predict", model, "--data", photo, "--json")))
		expectAlike(t, printed, object{"probability": float64(served[0].Probability)}, 1e-5)
	}
	if len(losses) != 4 {
		t.Errorf("the losses are %v", losses)
	}
}

func TestTaskOverridesWhatPredictPrints(t *testing.T) {
	pairs := small("two-targets.npz")
	model, _ := trainModel(t, "--data", pairs, "--hidden", "4", "--steps", "2")
	values := objects(t, succeed(t, "predict", model, "--data", pairs, "--json"))
	for i, class := range objects(t,
		succeed(t, "predict", model, "--data", pairs, "--json", "--task", "classification")) {
		pair := values[i]["prediction"].([]any)
		if secondIsLarger := pair[1].(float64) > pair[0].(float64); secondIsLarger != (class["prediction"] == 1.0) {
			t.Errorf("%v gives %v", pair, class)
		}
	}
	expectRefusal(t, pdev(t, "eval", model, "--data", pairs, "--task", "classification"), 1, "trained for regression")
}

func TestGenerateSaysWhyItCannotUseAnotherProgramsGraph(t *testing.T) {
	graph := expect.Must(onnx.Load(filepath.Join(stored, "v2", "gpt.onnx")))
	graph.Metadata = nil
	var content bytes.Buffer
	expect.Must(0, graph.Save(&content))
	expectRefusal(t, pdev(t, "generate", writeFile(t, "g.onnx", content.String()), "--prompt", "a"), 1, "tokens",
		"pdev run")
}
