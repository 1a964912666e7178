//go:build linux && !nompi

package mpi_test

import (
	"fmt"
	"os"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/pdev/pdev/internal/testing/mpitest"
)

func launch(t testing.TB, m mpitest.MPI, program string, job mpitest.Job) *mpitest.Run {
	t.Helper()
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	job.Command = []string{self, program}
	job.Env = append(job.Env, "GORACE=atexit_sleep_ms=0")
	return m.Start(t, job)
}

// each runs a test on both MPIs, beside other tests.
func each(t *testing.T, test func(t *testing.T, m mpitest.MPI)) {
	t.Parallel()
	mpitest.AtOnce(t, test)
}

func says(t testing.TB, run *mpitest.Run, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(run.Output(), part) {
			t.Errorf("the output lacks %q:\n%s", part, run.Output())
		}
	}
}

func succeeds(t testing.TB, run *mpitest.Run, parts ...string) {
	t.Helper()
	if code := run.Wait(); code != 0 || strings.Contains(run.Output(), "UCX") {
		t.Fatalf("exit status %d, or a complaint from MPI:\n%s", code, run.Output())
	}
	says(t, run, parts...)
}

func fails(t testing.TB, run *mpitest.Run, parts ...string) {
	t.Helper()
	if run.Wait() == 0 {
		t.Errorf("exit status 0:\n%s", run.Output())
	}
	says(t, run, parts...)
}

// processes waits until every task is running, and returns their process IDs.
func processes(run *mpitest.Run, tasks int) (pids []int) {
	for task := range tasks {
		pid, _ := strconv.Atoi(run.Await(fmt.Sprintf(`task %d is process (\d+)\.`, task))[1])
		pids = append(pids, pid)
	}
	return pids
}

func send(t *testing.T, signal syscall.Signal, pids ...int) {
	t.Helper()
	for _, pid := range pids {
		if err := syscall.Kill(pid, signal); err != nil {
			t.Fatal(err)
		}
	}
}

// This test keeps every core busy, so it runs before those that keep time.
func TestCollectivesConformOnEveryNetwork(t *testing.T) {
	mpitest.Each(t, func(t *testing.T, m mpitest.MPI) {
		library := map[mpitest.MPI]string{mpitest.OpenMPI: "with Open MPI", mpitest.MPICH: "with MPICH"}[m]
		t.Run("two tasks of one core", func(t *testing.T) {
			run := launch(t, m, "conform", mpitest.Job{Tasks: 2, Env: []string{"GOMAXPROCS=1"}})
			succeeds(t, run, "task 0 of 2 is done", "task 1 of 2 is done", library)
		})
		t.Run("three tasks", func(t *testing.T) {
			succeeds(t, launch(t, m, "conform", mpitest.Job{Tasks: 3}), "task 2 of 3 is done")
		})
		t.Run("three tasks on two hosts", func(t *testing.T) {
			run := launch(t, m, "conform", mpitest.Job{Tasks: 3, Network: mpitest.TwoHosts})
			succeeds(t, run, "task 0 is on host-a", "task 1 is on host-b", "task 2 of 3 is done")
		})
	})
}

func TestFrozenTaskEndsTheJobAndIsNamed(t *testing.T) {
	t.Parallel()
	for frozen, job := range []mpitest.Job{{Tasks: 2}, {Tasks: 3, Network: mpitest.LoopbackTCP}} {
		t.Run(fmt.Sprint("task ", frozen), func(t *testing.T) {
			each(t, func(t *testing.T, m mpitest.MPI) {
				run := launch(t, m, "loop", job)
				send(t, syscall.SIGSTOP, processes(run, job.Tasks)[frozen])
				start := time.Now()
				fails(t, run, fmt.Sprintf("ending the job: task:%d has been silent", frozen))
				if took := time.Since(start); took > peerTimeout+5*time.Second {
					t.Errorf("the job took %v to end", took)
				}
				silent := regexp.MustCompile(`task:(\d+) has been silent`)
				for _, blamed := range silent.FindAllStringSubmatch(run.Output(), -1) {
					if blamed[1] != strconv.Itoa(frozen) {
						t.Errorf("a living task was blamed:\n%s", run.Output())
					}
				}
			})
		})
	}
}

func TestFrozenTaskFailsTheHealthCheckAndClose(t *testing.T) {
	each(t, func(t *testing.T, m mpitest.MPI) {
		fails(t, launch(t, m, "close", mpitest.Job{Tasks: 2}), "no answer from task:1", "task:1 has been silent")
	})
}

func TestTaskThatNeverJoinsEndsTheJob(t *testing.T) {
	each(t, func(t *testing.T, m mpitest.MPI) {
		fails(t, launch(t, m, "absent", mpitest.Job{Tasks: 2}), "task:0 waited 500ms for the other tasks to join")
	})
}

func TestSlowTaskIsLeftAlone(t *testing.T) {
	each(t, func(t *testing.T, m mpitest.MPI) {
		succeeds(t, launch(t, m, "slow", mpitest.Job{Tasks: 2}), "task 0 of 2 is done")
	})
}

func TestSuspendedJobCarriesOnUntilATaskIsKilled(t *testing.T) {
	each(t, func(t *testing.T, m mpitest.MPI) {
		run := launch(t, m, "loop", mpitest.Job{Tasks: 2})
		pids := processes(run, 2)
		send(t, syscall.SIGSTOP, pids...)
		time.Sleep(peerTimeout * 5 / 4)
		send(t, syscall.SIGCONT, pids...)
		time.Sleep(peerTimeout / 4)
		if strings.Contains(run.Output(), "silent") {
			t.Fatalf("a task was blamed for a pause of the whole job:\n%s", run.Output())
		}
		send(t, syscall.SIGKILL, pids[1])
		fails(t, run)
	})
}

func TestSignalsWorkAfterJoin(t *testing.T) {
	each(t, func(t *testing.T, m mpitest.MPI) {
		run := launch(t, m, "signals", mpitest.Job{Tasks: 2})
		processes(run, 2)
		run.Signal(syscall.SIGUSR1)
		succeeds(t, run, "task 0 received user defined signal 1", "task 1 received user defined signal 1")
	})
}

func TestEarlyCloseIsAnErrorForTheOthers(t *testing.T) {
	each(t, func(t *testing.T, m mpitest.MPI) {
		fails(t, launch(t, m, "leave", mpitest.Job{Tasks: 2}), "task 0 got: task:1 closed the cluster")
	})
}

func TestAbortReachesEveryTaskAndEndsTheJob(t *testing.T) {
	each(t, func(t *testing.T, m mpitest.MPI) {
		const cause = "task:1 aborted the job: the disk is full"
		fails(t, launch(t, m, "abort", mpitest.Job{Tasks: 2}), "task 0 got: "+cause,
			"task 1 got: "+cause, `"error":"`+cause)
	})
}

func TestWrongLibraryNeverStartsSeparateJobs(t *testing.T) {
	each(t, func(t *testing.T, m mpitest.MPI) {
		other := map[mpitest.MPI]string{mpitest.OpenMPI: "libmpich.so.12", mpitest.MPICH: "libmpi.so.40"}[m]
		run := launch(t, m, "cores", mpitest.Job{Tasks: 2, Env: []string{"PDEV_MPI_LIB=" + other}})
		fails(t, run, "PDEV_MPI_LIB", other, "apt-get install "+string(m))
		if strings.Contains(run.Stdout(), "task 0 has") {
			t.Errorf("the program ran:\n%s", run.Output())
		}
	})
}

func TestBindingThatIdlesCoresIsWarnedOf(t *testing.T) {
	if runtime.NumCPU() < 2 {
		t.Skip("binding idles nothing on one CPU")
	}
	each(t, func(t *testing.T, m mpitest.MPI) {
		run := launch(t, m, "cores", mpitest.Job{Tasks: 1, Bind: true})
		succeeds(t, run)
		if strings.Contains(run.Output(), fmt.Sprintf("has %d cores", runtime.NumCPU())) {
			t.Skip("one core has all of this machine's CPUs")
		}
		says(t, run, "--bind-to none")
	})
}

func BenchmarkTwoTasksOfOneCore(b *testing.B) {
	for _, m := range []mpitest.MPI{mpitest.OpenMPI, mpitest.MPICH} {
		b.Run(string(m), func(b *testing.B) {
			run := launch(b, m, "measure", mpitest.Job{Tasks: 2, Bind: true, Env: []string{"GOMAXPROCS=1"}})
			succeeds(b, run)
			for _, line := range regexp.MustCompile(`measured (\S+) (\d+)`).FindAllStringSubmatch(run.Stdout(), -1) {
				value, _ := strconv.ParseFloat(line[2], 64)
				b.ReportMetric(value, line[1])
			}
		})
	}
}

func TestLibraryThatIgnoresTheLauncherIsCaught(t *testing.T) {
	t.Parallel()
	// As under an srun whose --mpi does not suit the library, which then starts a job of one.
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	run := mpitest.MPICH.Start(t, mpitest.Job{Tasks: 1, Command: []string{"env", "-u", "PMI_FD", "-u", "PMI_SIZE",
		"-u", "PMI_RANK", "SLURM_STEP_NUM_TASKS=2", "PDEV_MPI_LIB=libmpich.so.12", self, "cores"}})
	fails(t, run, "sees a job of 1, but Slurm's srun started 2 tasks", "--mpi=pmi2")
}
