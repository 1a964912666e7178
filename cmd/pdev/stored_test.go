package main

import (
	"math"
	"os"
	"path/filepath"
	"reflect"
	"strconv"
	"strings"
	"testing"
)

// stored has files that earlier releases wrote, with what those releases printed. Its make.sh says how.
const stored = "testdata/stored"

// storedRun is a line of a release's list of runs.
type storedRun struct {
	stem  string   // of its files' names, from the folder stored
	train []string // the arguments of the run
	rows  []string // those that give eval and predict its data
}

// eachStoredRun tests the runs that have a file with this extension.
func eachStoredRun(t *testing.T, extension string, test func(*testing.T, storedRun)) {
	t.Parallel()
	for _, release := range []string{"v1", "v2", "v3"} {
		for line := range strings.Lines(string(readFile(t, filepath.Join(stored, release, "runs")))) {
			words := strings.Fields(line)
			run := storedRun{release + "/" + words[0], nil, []string{"--digits"}}
			if !run.has(extension) {
				continue
			}
			run.train = with([]string{"train", "--json", "--devices", "1"}, words[2:]...)
			if words[1] != "digits" {
				run.rows = []string{"--data", words[1]}
				run.train = with(run.train, run.rows...)
			}
			t.Run(run.stem, func(t *testing.T) {
				t.Parallel()
				test(t, run)
			})
		}
	}
}

func (s storedRun) has(extension string) bool {
	_, err := os.Stat(filepath.Join(stored, s.stem+extension))
	return err == nil
}

// printed returns what the run's release printed to the file with this extension.
func (s storedRun) printed(t *testing.T, extension string) []object {
	return objects(t, string(readFile(t, filepath.Join(stored, s.stem+extension))))
}

func (storedRun) succeed(t *testing.T, args ...string) string {
	t.Helper()
	cmd := command(t, args...)
	cmd.Dir = stored
	r := finish(t, cmd)
	if r.status != 0 {
		t.Fatalf("pdev %q: exit %d\n%s", args, r.status, r.stderr)
	}
	return r.stdout
}

func TestStoredModelsPredictAsTheyDid(t *testing.T) {
	eachStoredRun(t, ".predictions", func(t *testing.T, s storedRun) {
		found := 0
		for _, extension := range []string{".safetensors", ".onnx", ".folder"} {
			if !s.has(extension) {
				continue
			}
			model := s.stem + extension
			found++
			args := with([]string{"predict"}, s.rows...)
			if strings.HasSuffix(s.stem, "gpt") {
				args = []string{"generate", "--prompt", "1 and ", "--length", "20", "--temperature", "1"}
			}
			got := objects(t, s.succeed(t, with(args, model, "--json")...))
			for i, want := range s.printed(t, ".predictions") {
				expectAlike(t, got[i], want, 1e-5)
			}
			score := only(t, objects(t, s.succeed(t, with([]string{"eval", model, "--json"}, s.rows...)...)))
			expectAlike(t, score, only(t, s.printed(t, ".score")), 1e-4)
		}
		if found == 0 {
			t.Error("the run has no model")
		}
	})
}

func TestStoredCheckpointsResumeAsTheyDid(t *testing.T) {
	eachStoredRun(t, ".events", func(t *testing.T, s storedRun) {
		state := writeFile(t, "state", string(readFile(t, filepath.Join(stored, s.stem+".ckpt"))))
		args, want := with(s.train, "--checkpoint", state), s.printed(t, ".events")
		// The run stops once on its way, so that it also continues from the migrated checkpoint.
		stop := strconv.Itoa(int(want[1].number(t, "step")))
		got := events(t, s.succeed(t, with(args, "--steps", stop)...), "step")
		rest := s.succeed(t, args...)
		got = append(got, events(t, rest, "step")...)
		for i, step := range want[:len(want)-1] {
			expectAlike(t, got[i], step, 1e-5)
		}
		// After hundreds of steps, on any processor.
		expectAlike(t, only(t, events(t, rest, "done")), want[len(want)-1], 1e-3)
	})
}

// expectAlike checks that got has the fields of want, its numbers within a relative tolerance.
func expectAlike(t *testing.T, got, want object, tolerance float64) {
	t.Helper()
	for field, value := range want {
		alike := reflect.DeepEqual(got[field], value)
		if v, ok := value.(float64); ok {
			alike = math.Abs(got.number(t, field)-v) <= tolerance*math.Abs(v)
		}
		if !alike {
			t.Errorf("%s: got %v, want %v", field, got, want)
		}
	}
}
