//go:build unix

package main

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

// interrupt runs pdev until it has printed some lines, and after a pause sends it a signal.
func interrupt(t *testing.T, args []string, lines int, pause time.Duration, signal syscall.Signal) result {
	t.Helper()
	var stdout, stderr strings.Builder
	cmd := command(t, args...)
	cmd.Stderr = &stderr
	pipe, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	scanner := bufio.NewScanner(io.TeeReader(pipe, &stdout))
	for lines > 0 && scanner.Scan() {
		lines--
	}
	time.Sleep(pause)
	if err := cmd.Process.Signal(signal); err != nil {
		t.Fatal(err)
	}
	_, _ = io.Copy(&stdout, pipe)
	_ = cmd.Wait() // the result has the status
	return result{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

// endless is more steps than a test can wait for, so that a signal always finds the run under way.
const endless = "1000000000"

func savedStep(t *testing.T, path string) int {
	t.Helper()
	progress, _ := only(t, objects(t, succeed(t, "inspect", path, "--json")))["progress"].(map[string]any)
	return int(object(progress).number(t, "step"))
}

func TestARunThatIsKilledAgainAndAgainEndsWithTheSameBits(t *testing.T) {
	dir := t.TempDir()
	path := func(name string) string { return filepath.Join(dir, name) }
	args := []string{"train", "--json", "--data", fruit(t, 100), "--hidden", "32,16", "--batch", "7", "--devices", "3",
		"--optimizer", "adamw", "--weight-decay", "0.1", "--warmup", "20", "--seed", "5"}
	// Saving after every step makes most kills land during a save.
	broken := with(args, "--checkpoint", path("broken.ckpt"), "--checkpoint-every", "1", "--out", path("broken"))
	step := 0
	for i, signal := range []syscall.Signal{
		syscall.SIGKILL, syscall.SIGINT, syscall.SIGKILL, syscall.SIGKILL, syscall.SIGTERM,
		syscall.SIGKILL, syscall.SIGUSR1, syscall.SIGKILL, syscall.SIGKILL, syscall.SIGKILL,
	} {
		r := interrupt(t, with(broken, "--steps", endless), 4, time.Duration(i)*300*time.Microsecond, signal)
		steps := events(t, r.stdout, "step")
		if len(steps) == 0 || steps[0]["step"] != float64(step+1) {
			t.Fatalf("after step %d was saved: %+v", step, r)
		}
		step = savedStep(t, path("broken.ckpt"))
		if _, err := os.Stat(path("broken")); err == nil {
			t.Fatalf("a run that got %v wrote its model", signal)
		}
		if signal != syscall.SIGKILL && (r.status != 1 || steps[len(steps)-1]["step"] != float64(step)) {
			t.Errorf("%v saved step %d: %+v", signal, step, r)
		}
	}
	total := fmt.Sprint(step + 15)
	resumed := succeed(t, with(broken, "--steps", total)...)
	unbroken := succeed(t, with(args, "--steps", total, "--checkpoint", path("whole.ckpt"), "--out", path("whole"))...)
	expectLosses(t, resumed, unbroken, 15)
	expectSameFile(t, path("broken"), path("whole"))
	expectSameFile(t, path("broken.ckpt"), path("whole.ckpt"))

	// A run that is complete has only its model to write.
	expectLosses(t, succeed(t, with(broken, "--steps", total, "--out", path("again"))...), unbroken, 0)
	expectSameFile(t, path("again"), path("whole"))
	if left, _ := os.ReadDir(dir); len(left) != 5 {
		t.Errorf("temporary files are left: %v", left)
	}
}

func TestASignalSavesAStepThatWasNotDue(t *testing.T) {
	state := filepath.Join(t.TempDir(), "c")
	args := []string{"train", "--json", "--hidden", "8", "--steps", endless, "--log-level", "warn"}
	r := interrupt(t, with(args, "--checkpoint", state, "--checkpoint-every", endless), 3, 0, syscall.SIGTERM)
	steps := len(events(t, r.stdout, "step"))
	r.stdout = ""
	if savedStep(t, state) != steps {
		t.Errorf("step %d was not saved", steps)
	}
	expectRefusal(t, r, 1, fmt.Sprint("step ", steps), "same command")

	r = interrupt(t, args, 3, 0, syscall.SIGINT)
	r.stdout = ""
	expectRefusal(t, r, 1, "nothing saved", "--checkpoint")
}

func TestABadCheckpointIsRefusedAndLeftUntouched(t *testing.T) {
	args := []string{"train", "--data", fruit(t, 30), "--hidden", "4", "--steps", "3"}
	state := filepath.Join(t.TempDir(), "good.ckpt")
	succeed(t, with(args, "--checkpoint", state)...)
	good := readFile(t, state)
	refused := func(content []byte, more ...string) {
		t.Helper()
		path := writeFile(t, "bad.ckpt", string(content))
		expectRefusal(t, pdev(t, with(with(args, "--checkpoint", path, "--steps", "6"), more...)...), 1, "bad.ckpt")
		if !bytes.Equal(readFile(t, path), content) {
			t.Error("the file was changed")
		}
	}
	for at := len(good) - 1; at >= 0; at -= len(good) / 9 {
		flipped := bytes.Clone(good)
		flipped[at] ^= 1 << (at % 8)
		refused(flipped)
	}
	refused(good[:len(good)/2])
	refused(good, "--hidden", "5")
	args[2] = fruit(t, 31)
	refused(good)
}
