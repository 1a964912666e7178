package main

import (
	"fmt"
	"math"
	"math/rand/v2"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/pdev/pdev/internal/testing/testenv"
)

// small returns the path of an invented file, each of which the first release got wrong.
func small(name string) string { return filepath.Join("testdata", "tables", name) }

// trainSmall trains on such a file with no other flag, and returns the model, the last event and the logs.
func trainSmall(t *testing.T, name string, flags ...string) (model string, done object, logs string) {
	t.Helper()
	model = filepath.Join(t.TempDir(), "model")
	r := pdev(t, with([]string{"train", "--data", small(name), "--out", model, "--json", "--log-every", "0",
		"--devices", "1"}, flags...)...)
	if r.status != 0 {
		t.Fatalf("%s: %s", name, r.stderr)
	}
	return model, only(t, events(t, r.stdout, "done")), fmt.Sprint(objects(t, r.stderr))
}

func TestSmallTablesScoreAsTheyShould(t *testing.T) {
	for _, c := range []struct {
		name, field string
		least, most float64
		logs        []string
	}{
		// The prices' deviation is 45,000.
		{"integer-prices.csv", "test_rmse", 0, 6000, []string{`"price" has many distinct whole numbers`}},
		{"overfits.csv", "test_loss", 0, 0.52, []string{"kept the model of epoch"}},
		{"identifier.csv", "test_accuracy", 0.75, 1, []string{`"id"`, "left out"}},
		{"dates.csv", "test_rmse", 0, 1.15, []string{`calendar features: "date"`}},
		{"month-names.csv", "test_accuracy", 0.8, 1, []string{`calendar features: "picked"`}},
		{"sentences.csv", "test_accuracy", 0.97, 1, []string{`hashed words: "text"`}},
		{"mixed-codes.csv", "test_accuracy", 0.9, 1, []string{`"booking"`, "read as text"}},
		{"quote-in-tsv.tsv", "test_accuracy", 1, 1, []string{"16 training rows, 4 test rows"}},
		{"rows.jsonl", "test_loss", 0, math.Ln2, []string{`numbers: "a", "b"`, `2 classes of "kind"`}},
		{"spaces-then-tab.data", "steps", 1, math.MaxInt32,
			[]string{"no header", `"column 3", "column 4"`, `label "column 5" has another value in nearly every row`}},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			_, done, logs := trainSmall(t, c.name)
			if got := done.number(t, c.field); !(got >= c.least && got <= c.most) {
				t.Errorf("%s is %v, want %v to %v", c.field, got, c.least, c.most)
			}
			expectWords(t, logs, c.logs...)
		})
	}
}

func TestSmallTablesPredictAsTheyShould(t *testing.T) {
	predictions := func(name string) []string {
		model, _, _ := trainSmall(t, name+".csv")
		return strings.Fields(succeed(t, "predict", model, "--data", small(name+"-new.csv")))
	}
	if got := predictions("shops"); len(got) != 4 || got[2] != "yearly" {
		t.Errorf("shops: %q", got)
	}
	for name, want := range map[string][]float64{"missing-means-none": {100, 140}, "near-constant": {3, 3}} {
		got := predictions(name)
		for i := range want {
			if v, _ := strconv.ParseFloat(got[i], 64); len(got) != len(want) ||
				!(math.Abs(v-want[i]) <= 0.2+want[i]/100) {
				t.Errorf("%s: got %q, want %v", name, got, want)
			}
		}
	}
}

func TestALinearTargetIsFittedToItsNoise(t *testing.T) {
	testenv.Long(t)
	const noise = 0.02
	random, table := rand.New(rand.NewPCG(1, 2)), []byte("a,b,c,d,y\n")
	for range 4000 {
		y := noise * random.NormFloat64()
		for _, weight := range []float64{2, -1.5, 1, 0.5} {
			x := random.NormFloat64()
			y, table = y+weight*x, fmt.Appendf(table, "%.5f,", x)
		}
		table = fmt.Appendf(table, "%.5f\n", y)
	}
	output := succeed(t, "train", "--data", writeFile(t, "t.csv", string(table)), "--json", "--log-every", "0",
		"--devices", "1")
	if rmse := only(t, events(t, output, "done")).number(t, "test_rmse"); !(rmse < 1.15*noise) {
		t.Errorf("the RMSE is %v, and the noise %v", rmse, noise)
	}
}

func TestSmallFilesOfOtherFormats(t *testing.T) {
	expectRefusal(t, pdev(t, "train", "--data", small("sparse.libsvm")), 1, "LIBSVM")
	expectRefusal(t, pdev(t, "train", "--data", small("table.arff")), 1, "ARFF")
	_, _, logs := trainSmall(t, "medmnist-names.npz", "--steps", "1")
	expectWords(t, logs, "32 training rows, 8 test rows; 2 classes")
	model, _, logs := trainSmall(t, "two-targets.npz", "--steps", "1")
	expectWords(t, logs, "regression of 2 targets")
	rows := objects(t, succeed(t, "predict", model, "--data", small("two-targets.npz"), "--json"))
	if pair, _ := rows[0]["prediction"].([]any); len(rows) != 100 || len(pair) != 2 {
		t.Errorf("%d rows, the first %v", len(rows), rows[0])
	}
}

func TestATablesRunStopsEarlyUnlessItIsGivenALength(t *testing.T) {
	state := filepath.Join(t.TempDir(), "state")
	_, whole, _ := trainSmall(t, "overfits.csv")
	_, told, logs := trainSmall(t, "overfits.csv", "--epochs", "2")
	expectWords(t, logs, "320 training rows, 80 test rows")
	if told["steps"] != 40.0 || told["best_epoch"] != nil || whole["validation_loss"] == nil {
		t.Errorf("with a length: %v; with none: %v", told, whole)
	}
	if _, _, logs := trainSmall(t, "overfits.csv", "--patience", "2"); !strings.Contains(logs, "40 validation rows") ||
		!strings.Contains(logs, "for 2 epochs") {
		t.Errorf("with a patience: %s", logs)
	}
	// A checkpoint goes on as it began, whether or not the command now has a length.
	trainSmall(t, "overfits.csv", "--checkpoint", state)
	if _, again, _ := trainSmall(t, "overfits.csv", "--checkpoint", state, "--epochs",
		"999"); again["test_loss"] != whole["test_loss"] {
		t.Errorf("continued: %v; whole: %v", again, whole)
	}
}

func TestCodesAndWordsGiveOneResultHoweverAStepRuns(t *testing.T) {
	table := "code,text,y\n"
	for i := range 300 {
		table += fmt.Sprintf("K%d,a w%d b c d e,%d\n", i%90, i%70, i%3)
	}
	for _, model := range []string{"tabular", "mlp"} {
		args := []string{"train", "--json", "--data", writeFile(t, "t.csv", table), "--steps", "8", "--batch", "25",
			"--model", model, "--hidden", "8"}
		reference := succeed(t, with(args, "--devices", "1")...)
		expectLosses(t, succeed(t, with(args, "--devices", "3", "--accumulate", "2")...), reference, 8)
		expectLosses(t, succeed(t, with(args, "--devices", "2", "--eager")...), reference, 8)
	}
}

func TestAModelOfACSVPredictsItsParquetAlike(t *testing.T) {
	const table = "../../train/data/parquet/testdata/"
	model, _ := trainModel(t, "--data", table+"table.csv", "--steps", "3")
	want := succeed(t, "predict", model, "--json", "--data", table+"table.csv")
	if got := succeed(t, "predict", model, "--json", "--data", table+"zstd.parquet"); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
