package main

import (
	"fmt"
	"math"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/pdev/pdev/internal/testing/mpitest"
)

// With this variable set, the test binary is the example.
const asProgram = "PDEV_EXAMPLE_MAIN"

func TestMain(m *testing.M) {
	if os.Getenv(asProgram) != "" {
		main()
		return
	}
	os.Exit(m.Run())
}

func loss(t *testing.T, printed string, wantTasks int) (loss float64) {
	t.Helper()
	var tasks int
	if _, err := fmt.Sscanf(printed, "tasks: %d, test loss: %g", &tasks, &loss); err != nil ||
		tasks != wantTasks || strings.Count(printed, "\n") != 1 {
		t.Fatalf("it printed %q (%v); want one line for %d tasks", printed, err, wantTasks)
	}
	return loss
}

func TestTwoTasksGiveTheLossOfOne(t *testing.T) {
	program, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	alone := exec.Command(program)
	alone.Env, alone.Stderr = append(os.Environ(), asProgram+"=1"), os.Stderr
	printed, err := alone.Output()
	if err != nil {
		t.Fatal(err)
	}
	want := loss(t, string(printed), 1)
	if guessing := math.Log(10); !(want < guessing/3) {
		t.Errorf("the loss is %v, where guessing gives %v", want, guessing)
	}
	mpitest.Each(t, func(t *testing.T, m mpitest.MPI) {
		run := m.Start(t, mpitest.Job{Tasks: 2, Command: []string{program}, Env: []string{asProgram + "=1"}})
		if status := run.Wait(); status != 0 {
			t.Fatalf("exit %d:\n%s", status, run.Output())
		}
		if got := loss(t, run.Stdout(), 2); !(math.Abs(got-want) < 1e-4) {
			t.Errorf("two tasks end at %v, and one at %v", got, want)
		}
	})
}
