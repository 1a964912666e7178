package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// binary is the command: this test binary under another name, which saves building it.
var binary string

const commandName = "pdev.exe" // Windows needs the extension, and other systems do not mind

func TestMain(m *testing.M) {
	if filepath.Base(os.Args[0]) == commandName {
		main()
	}
	dir, err := os.MkdirTemp("", "pdev")
	if err == nil {
		binary = filepath.Join(dir, commandName)
		err = copySelf(binary)
	}
	if err == nil { // otherwise, under the race detector, each process idles for a second as it exits
		err = os.Setenv("GORACE", os.Getenv("GORACE")+" atexit_sleep_ms=0")
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	defer os.RemoveAll(dir)
	m.Run()
}

func copySelf(to string) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	program, err := os.ReadFile(self)
	if err != nil {
		return err
	}
	return os.WriteFile(to, program, 0o700)
}

type result struct {
	stdout, stderr string
	status         int
}

// command returns a run of pdev that cannot outlast the test, or hang it.
func command(t *testing.T, args ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	t.Cleanup(cancel)
	return exec.CommandContext(ctx, binary, args...)
}

func pdev(t *testing.T, args ...string) result {
	t.Helper()
	return finish(t, command(t, args...))
}

func finish(t *testing.T, cmd *exec.Cmd) result {
	t.Helper()
	var stdout, stderr strings.Builder
	cmd.Stderr = &stderr
	if cmd.Stdout == nil {
		cmd.Stdout = &stdout
	}
	if err := cmd.Run(); cmd.ProcessState == nil {
		t.Fatal(err)
	}
	return result{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

// succeed runs pdev and returns its standard output.
func succeed(t *testing.T, args ...string) string {
	t.Helper()
	r := pdev(t, args...)
	if r.status != 0 {
		t.Fatalf("pdev %q: exit %d\n%s", args, r.status, r.stderr)
	}
	return r.stdout
}

// expectRefusal checks for a failure of one line, with no results.
func expectRefusal(t *testing.T, r result, status int, words ...string) {
	t.Helper()
	if r.status != status || r.stdout != "" || !strings.HasPrefix(r.stderr, "pdev: ") ||
		strings.Count(r.stderr, "\n") != 1 {
		t.Errorf("want exit %d and one line, got exit %d\nstdout: %s\nstderr: %s", status, r.status, r.stdout, r.stderr)
	}
	expectWords(t, r.stderr, words...)
}

func expectWords(t *testing.T, text string, words ...string) {
	t.Helper()
	for _, word := range words {
		if !strings.Contains(text, word) {
			t.Errorf("no %q in:\n%s", word, text)
		}
	}
}

// object is a line of JSON. Tests name its fields themselves, so that renaming one fails them.
type object map[string]any

func objects(t *testing.T, output string) (all []object) {
	t.Helper()
	for line := range strings.Lines(output) {
		var o object
		if err := json.Unmarshal([]byte(line), &o); err != nil {
			t.Fatalf("%q: %v", line, err)
		}
		all = append(all, o)
	}
	return all
}

func events(t *testing.T, output, kind string) (found []object) {
	t.Helper()
	for _, o := range objects(t, output) {
		if o["event"] == kind {
			found = append(found, o)
		}
	}
	return found
}

func only(t *testing.T, all []object) object {
	t.Helper()
	if len(all) != 1 {
		t.Fatalf("want one object, got %v", all)
	}
	return all[0]
}

func (o object) number(t *testing.T, field string) float64 {
	t.Helper()
	x, ok := o[field].(float64)
	if !ok {
		t.Fatalf("no number %q in %v", field, o)
	}
	return x
}

// expectLosses checks that a run's steps are the last ones of the reference, with its losses to 1e-4.
func expectLosses(t *testing.T, output, reference string, steps int) {
	t.Helper()
	got, want := events(t, output, "step"), events(t, reference, "step")
	if len(got) != steps || len(want) < steps {
		t.Fatalf("%d steps, want %d; the reference has %d", len(got), steps, len(want))
	}
	for i, w := range want[len(want)-steps:] {
		if got[i]["step"] != w["step"] || !(math.Abs(got[i].number(t, "loss")-w.number(t, "loss")) <= 1e-4) {
			t.Fatalf("got %v, want %v", got[i], w)
		}
	}
	done, wantDone := only(t, events(t, output, "done")), only(t, events(t, reference, "done"))
	if !(math.Abs(done.number(t, "test_loss")-wantDone.number(t, "test_loss")) <= 1e-4) {
		t.Errorf("got %v, want %v", done, wantDone)
	}
}

func writeFile(t *testing.T, name, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func readFile(t *testing.T, path string) []byte {
	t.Helper()
	content, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return content
}

func expectSameFile(t *testing.T, got, want string) {
	t.Helper()
	if !bytes.Equal(readFile(t, got), readFile(t, want)) {
		t.Errorf("%s differs from %s", got, want)
	}
}

// fruit is a table whose kind is told by its size and colour, and whose price is 100 + 10·size.
func fruit(t *testing.T, rows int) string {
	random := rand.New(rand.NewPCG(3, 4))
	table := "size,colour,price,kind\n"
	for i := range rows {
		size := float64(3*(i%3)) + random.Float64()
		table += fmt.Sprintf("%.3f,%s,%.2f,%s\n",
			size, []string{"red", "green", "green"}[i%3], 100+10*size, []string{"cherry", "lime", "melon"}[i%3])
	}
	return writeFile(t, "fruit.csv", table)
}

// with returns a command line with more arguments, and leaves args as it is.
func with(args []string, more ...string) []string {
	return append(args[:len(args):len(args)], more...)
}
