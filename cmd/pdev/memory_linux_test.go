package main

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/pdev/pdev/internal/testing/testenv"
)

func TestARunBeyondTheResourceLimitEndsWithOneLine(t *testing.T) {
	if testenv.Race() {
		t.Skip("the race detector maps far more than the limit")
	}
	text := writeFile(t, "book.txt", strings.Repeat("to be or not\n", 4000))
	table := writeFile(t, "wide.csv", strings.Repeat(strings.Repeat("1,", 200_000)+"2\n", 3))
	limited := func(args string) result {
		return finish(t, exec.CommandContext(t.Context(), "sh", "-c",
			`ulimit -d 262144 && GOMAXPROCS=2 exec "$0" `+args, binary, text, table))
	}
	for args, advice := range map[string]string{
		`train --data "$1" --model gpt --batch 192`:         "--accumulate",
		`train --data "$1" --model gpt --batch 192 --eager`: "--eager",
		`train --data "$2"`:                                 "fewer columns",
		`train --hidden 4000,4001`:                          "--shard weights",
		`train --hidden 4000,4000`:                          "--hidden",
		`train --model resnet --channels 2000`:              "--channels",
		`train --hidden 30000 --batch 1400`:                 "--accumulate",
	} {
		r := limited(args)
		if last := r.stderr[strings.LastIndex(strings.TrimSpace(r.stderr), "\n")+1:]; r.status != 1 ||
			!strings.HasPrefix(last, "pdev: ") {
			t.Errorf("%s: exit %d\n%.2000s", args, r.status, r.stderr)
		} else {
			expectWords(t, last, " MB of memory", advice)
		}
	}
	if r := limited(`train --data "$1" --model gpt --batch 48 --accumulate 6 --steps 1`); r.status != 0 {
		t.Errorf("the advice does not help: %.2000s", r.stderr)
	}
}

// The run needs a limit of 350 MB, and a copy of its weights and moments would take 100 MB more.
func TestSavingAndResumingNeedNoSecondCopy(t *testing.T) {
	if testenv.Race() {
		t.Skip("the race detector maps far more than the limit")
	}
	hidden, state := "1024"+strings.Repeat(",1024", 8), filepath.Join(t.TempDir(), "state")
	for _, steps := range []string{"1", "2"} {
		r := finish(t, exec.CommandContext(t.Context(), "sh", "-c", `ulimit -d 420000 && GOMAXPROCS=2 exec "$0" "$@"`,
			binary, "train", "--hidden", hidden, "--batch", "16", "--checkpoint", state, "--steps", steps))
		if r.status != 0 {
			t.Errorf("up to step %s: %.2000s", steps, r.stderr)
		}
	}
}

func TestATableBeyondTheResourceLimitIsStreamedToTheSameBits(t *testing.T) {
	if testenv.Race() || testing.Short() {
		t.Skip("it takes seconds, and the race detector maps far more than the limit")
	}
	t.Parallel()
	files := map[string]string{}
	for class := range 3 {
		row := strings.Repeat(fmt.Sprint(class, ","), 29) + fmt.Sprint(class, "\n")
		files[fmt.Sprintf("part-%d.csv", class)] = strings.Repeat(row+"7"+row[1:], 30_000)
	}
	folder, temporary := t.TempDir(), t.TempDir()
	args := []string{"train", "--json", "--data", partsOf(t, files), "--hidden", "4", "--batch", "64", "--checkpoint"}
	state, reference := filepath.Join(folder, "streamed"), filepath.Join(folder, "whole")
	succeed(t, with(args, state, "--steps", "5")...)
	succeed(t, with(args, reference, "--steps", "10")...)
	cmd := exec.CommandContext(t.Context(), "sh", with([]string{"-c", `ulimit -d 180000 && exec "$0" "$@"`, binary},
		with(args, state, "--steps", "10")...)...)
	cmd.Env = append(cmd.Environ(), "GOMAXPROCS=2", "TMPDIR="+temporary)
	r := finish(t, cmd)
	expectWords(t, r.stderr, "streamed", temporary)
	expectSameFile(t, state, reference)
}
