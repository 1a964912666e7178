//go:build linux && !nompi

package main

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/pdev/pdev/device"
	"github.com/pdev/pdev/internal/testing/mpitest"
)

// taskNumber is a shell's expression for the number of its task, under either launcher.
const taskNumber = "${OMPI_COMM_WORLD_RANK:-$PMI_RANK}"

// job runs pdev as some tasks, each after a line of shell that may set it apart.
func job(tasks int, setUp string, args ...string) mpitest.Job {
	return mpitest.Job{Tasks: tasks, Command: append([]string{"sh", "-c",
		"task=" + taskNumber + "; " + setUp + `; exec "$0" "$@"`, binary}, args...)}
}

func launch(t *testing.T, m mpitest.MPI, j mpitest.Job) string {
	t.Helper()
	run := m.Start(t, j)
	if status := run.Wait(); status != 0 {
		t.Fatalf("exit %d:\n%s", status, run.Output())
	}
	return run.Stdout()
}

// expectEnd checks that a job fails, and that pdev says why on one line.
func expectEnd(t *testing.T, run *mpitest.Run, words ...string) (status int) {
	t.Helper()
	status = run.Wait()
	lines := regexp.MustCompile(`(?m)^pdev: .*`).FindAllString(run.Stderr(), -1)
	if status == 0 || len(lines) != 1 {
		t.Fatalf("exit %d:\n%s", status, run.Stderr())
	}
	expectWords(t, lines[0], words...)
	return status
}

// unevenRun has 29 training rows, so each epoch ends in a batch of one, which leaves all other tasks empty.
func unevenRun(t *testing.T) []string {
	return []string{"train", "--json", "--data", fruit(t, 36), "--hidden", "16,8", "--batch", "7", "--lr", "0.01"}
}

func TestTasksFollowOneProcess(t *testing.T) {
	t.Parallel()
	args := with(unevenRun(t), "--steps", "12")
	reference := succeed(t, with(args, "--devices", "1")...)
	mpitest.AtOnce(t, func(t *testing.T, m mpitest.MPI) {
		for network, name := range map[mpitest.Network]string{mpitest.SharedMemory: "one host",
			mpitest.TwoHosts: "two hosts"} {
			for tasks, devices := range map[int]string{2: "2", 3: "1"} {
				t.Run(fmt.Sprintf("%d tasks of %s on %s", tasks, devices, name), func(t *testing.T) {
					j := mpitest.Job{Tasks: tasks, Network: network,
						Command: append([]string{binary}, with(args, "--devices", devices)...)}
					expectLosses(t, launch(t, m, j), reference, 12)
				})
			}
		}
	})
}

func TestOnlyTheFirstTaskNeedsTheFilesAndTheClusterMayChange(t *testing.T) {
	t.Parallel()
	args := unevenRun(t)
	start, _ := trainModel(t, with(args[2:], "--seed", "9", "--steps", "2")...)
	reference := succeed(t, with(args, "--init", start, "--steps", "12")...)
	mpitest.AtOnce(t, func(t *testing.T, m mpitest.MPI) {
		first, others := filepath.Dir(writeFile(t, "start", string(readFile(t, start)))), t.TempDir()
		apart := fmt.Sprintf("if [ $task = 0 ]; then cd '%s'; else cd '%s'; fi", first, others)
		files := with(args, "--init", "start", "--checkpoint", "state", "--out", "model", "--trace", "trace")
		launch(t, m, job(3, apart, with(files, "--steps", "4")...))
		fromThree := writeFile(t, "state", string(readFile(t, filepath.Join(first, "state"))))

		expectLosses(t, launch(t, m, job(2, apart, with(files, "--steps", "12")...)), reference, 8)
		expectLosses(t, succeed(t, with(args, "--init", start, "--checkpoint", fromThree, "--steps", "12")...),
			reference, 8)
		if wrote, _ := os.ReadDir(others); len(wrote) > 0 {
			t.Errorf("another task wrote %v", wrote)
		}
	})
}

func TestAFailureOfOneTaskEndsAllWithItsCause(t *testing.T) {
	t.Parallel()
	table, other := fruit(t, 36), fruit(t, 37)
	mpitest.AtOnce(t, func(t *testing.T, m mpitest.MPI) {
		onSecond := func(flags string) *mpitest.Run {
			apart := fmt.Sprintf(`if [ $task = 1 ]; then set -- "$@" %s; else set -- "$@" --data '%s'; fi`,
				flags, table)
			return m.Start(t, job(2, apart, "train", "--hidden", "4"))
		}
		// Open MPI takes seconds to end a job that fails, so three run at a time.
		absent, different, wrong := onSecond("--data absent.csv"), onSecond("--data '"+other+"'"),
			onSecond("--batch none")
		expectEnd(t, absent, "task:1", "absent.csv")
		expectEnd(t, different, "task:1", "disagree")
		expectEnd(t, wrong, "task:1", "--batch")

		j := job(2, ":", "train", "--json")
		j.Env = []string{"PDEV_MPI_LIB=" + filepath.Join(t.TempDir(), "absent.so")}
		bare, nonsense := m.Start(t, j), m.Start(t, job(2, ":", "train", "--nonsense"))
		expectEnd(t, m.Start(t, job(2, ":", "train", "--out", filepath.Join(t.TempDir(), "absent", "m"))), "--out")
		if status := expectEnd(t, nonsense, "--nonsense"); status != 2 {
			t.Errorf("a wrong call exits with %d", status)
		}
		if bare.Wait() == 0 || strings.Contains(bare.Stdout(), "event") ||
			!strings.Contains(bare.Stderr(), "PDEV_MPI_LIB") {
			t.Errorf("without a library:\n%s", bare.Output())
		}
	})
}

func TestAKilledOrFrozenTaskEndsTheJob(t *testing.T) {
	t.Parallel()
	const timeout = 2 * time.Second
	args := with(unevenRun(t), "--steps", endless, "--log-every", "0", "--peer-timeout", timeout.String())
	mpitest.AtOnce(t, func(t *testing.T, m mpitest.MPI) {
		for _, signal := range []syscall.Signal{syscall.SIGKILL, syscall.SIGSTOP} {
			run := m.Start(t, job(2, `echo "task $task is process $$." >&2`, args...))
			pid, _ := strconv.Atoi(run.Await(`task 1 is process (\d+)\.`)[1])
			run.Await(`"event":"epoch"`)
			if err := syscall.Kill(pid, signal); err != nil {
				t.Fatal(err)
			}
			sent := time.Now()
			if status := run.Wait(); status == 0 || time.Since(sent) > timeout+5*time.Second {
				t.Errorf("%v: exit %d after %v:\n%s", signal, status, time.Since(sent), run.Stderr())
			}
			if signal == syscall.SIGSTOP {
				expectWords(t, run.Stderr(), "task:1")
			}
		}
	})
}

func TestASlowTaskIsLeftAlone(t *testing.T) {
	t.Parallel()
	mpitest.AtOnce(t, func(t *testing.T, m mpitest.MPI) {
		// The second task's data comes through a pipe, later than the timeout.
		table, pipe := fruit(t, 36), filepath.Join(t.TempDir(), "pipe")
		slow := fmt.Sprintf(`rows='%s'; if [ $task = 1 ]; then mkfifo '%s'; `+
			`(sleep 3; cat "$rows") >'%[2]s' & rows='%[2]s'; fi; set -- "$@" --data "$rows"`, table, pipe)
		output := launch(t, m, job(2, slow, "train", "--json", "--hidden", "4", "--steps", "2",
			"--peer-timeout", "1500ms"))
		only(t, events(t, output, "done"))
	})
}

func TestSIGUSR1ToTheLauncherSavesAndTheRunResumesExactly(t *testing.T) {
	t.Parallel()
	args := with(unevenRun(t), "--devices", "1")
	mpitest.AtOnce(t, func(t *testing.T, m mpitest.MPI) {
		dir := t.TempDir()
		state, resumed, whole := filepath.Join(dir, "state"), filepath.Join(dir, "resumed"), filepath.Join(dir, "whole")
		saving := with(args, "--checkpoint", state, "--checkpoint-every", endless, "--out", resumed)
		run := m.Start(t, job(2, ":", with(saving, "--steps", endless)...))
		run.Await(`"step":3,`)
		run.Signal(syscall.SIGUSR1)
		expectEnd(t, run, "stopped after step", "same command")
		if _, err := os.Stat(resumed); err == nil {
			t.Error("a stopped run wrote its model")
		}
		total := fmt.Sprint(savedStep(t, state) + 6)
		output := launch(t, m, job(2, ":", with(saving, "--steps", total)...))
		expectLosses(t, output, launch(t, m, job(2, ":", with(args, "--steps", total, "--out", whole)...)), 6)
		expectSameFile(t, resumed, whole)
	})
}

func TestDevicesAndDoctorCoverEveryTask(t *testing.T) {
	t.Parallel()
	mpitest.AtOnce(t, func(t *testing.T, m mpitest.MPI) {
		const unequal = `set -- "$@" --devices $((task+1))`
		var names []any
		for _, d := range only(t, objects(t, launch(t, m, job(2, unequal, "devices", "--json"))))["devices"].([]any) {
			names = append(names, d.(map[string]any)["name"])
		}
		const worker = "/job:worker/replica:0/"
		if got := fmt.Sprint(names); got != "["+worker+"task:0/device:CPU:0 "+worker+"task:1/device:CPU:0 "+
			""+worker+"task:1/device:CPU:1]" {
			t.Errorf("got %s", got)
		}
		report := launch(t, m, job(2, unequal, "doctor"))
		expectWords(t, strings.Join(strings.Fields(report), " "), "task:0 ok peers", "task:1 ok peers",
			"task:1 ok collectives as expected on 3 devices")
		if strings.Contains(report, "\x1b") {
			t.Errorf("colour in a pipe: %q", report)
		}
	})
}

func TestABindingThatIdlesCoresIsWarnedOf(t *testing.T) {
	t.Parallel()
	if machine := device.Detect(); machine.Quota > 0 || len(machine.Cores) < 2 ||
		len(machine.Affinity) < len(machine.Cores) {
		t.Skip("one bound task idles no core here")
	}
	mpitest.Each(t, func(t *testing.T, m mpitest.MPI) {
		run := m.Start(t, mpitest.Job{Tasks: 1, Bind: true, Command: []string{binary, "devices"}})
		run.Wait()
		expectWords(t, run.Stderr(), "--bind-to none")
	})
}
