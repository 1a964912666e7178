//go:build linux && !nompi

package mpi_test

import (
	"os"
	"strings"
	"testing"

	"github.com/pdev/pdev/internal/testing/expect"
	"github.com/pdev/pdev/internal/testing/mpitest"
)

// A shell lies between each launcher and the program, and PATH leads to the other version.
func TestEachLauncherGetsItsOwnLibrary(t *testing.T) {
	for _, c := range []struct {
		system, newer mpitest.MPI
		name          string
	}{{mpitest.OpenMPI, mpitest.OpenMPI5, "with Open MPI v5."}, {mpitest.MPICH, mpitest.MPICH5, "with MPICH 5."}} {
		t.Run(string(c.newer), func(t *testing.T) {
			script := []string{"sh", "-c", `"$0" conform; exit $?`, expect.Must(os.Executable())}
			succeeds(t, c.newer.Start(t, mpitest.Job{Tasks: 2, Command: script}), c.name, "task 1 of 2 is done")

			script[2] = `PATH=$1/bin:$PATH "$0" library; exit $?`
			run := c.system.Start(t, mpitest.Job{Tasks: 2, Command: append(script, c.newer.Prefix(t))})
			succeeds(t, run, "/libmpi", "task 1 of 2 is done")
			if strings.Contains(run.Output(), c.newer.Prefix(t)) {
				t.Errorf("the system's launcher got another's library:\n%s", run.Output())
			}
		})
	}
}

func TestStandardABIConforms(t *testing.T) {
	library := "PDEV_MPI_LIB=" + mpitest.MPICH5.Prefix(t) + "/lib/libmpi_abi.so"
	succeeds(t, launch(t, mpitest.MPICH5, "conform", mpitest.Job{Tasks: 3, Env: []string{library}}),
		"task 2 of 3 is done")
	fails(t, launch(t, mpitest.MPICH5, "abort", mpitest.Job{Tasks: 2, Env: []string{library}}),
		"task 0 got: task:1 aborted the job")
}

// A library of that name that claims no version has a draft's handles.
func TestDraftOfTheStandardABIIsRefusedByName(t *testing.T) {
	t.Parallel()
	draft := t.TempDir() + "/libmpi_abi.so"
	if err := os.Symlink(mpitest.MPICH5.Prefix(t)+"/lib/libmpi.so.12", draft); err != nil {
		t.Fatal(err)
	}
	fails(t, launch(t, mpitest.MPICH5, "cores", mpitest.Job{Tasks: 1, Env: []string{"PDEV_MPI_LIB=" + draft}}),
		"libmpi_abi.so", "standard ABI")
}

// Under PALS, a rank whose library does not know the launcher must not train alone.
func TestRankOfPALSNeverRunsAlone(t *testing.T) {
	t.Parallel()
	run := mpitest.MPICH.Start(t, mpitest.Job{Tasks: 1, Command: []string{"env", "-u", "PMI_FD", "-u", "PMI_SIZE",
		"PALS_RANKID=1", "PMI_RANK=1", "PDEV_MPI_LIB=libmpich.so.12", expect.Must(os.Executable()), "cores"}})
	fails(t, run, "sees a job of 1, but Cray's PALS started more tasks")
}

func TestTasksRunAloneWhenDetectionIsOff(t *testing.T) {
	t.Parallel()
	run := launch(t, mpitest.MPICH, "cores", mpitest.Job{
		Tasks: 2, Env: []string{"PDEV_MPI=off", "PDEV_MPI_LIB=/no/such/libmpi.so"},
	})
	succeeds(t, run)
	if strings.Count(run.Stdout(), "task 0 of 1 is done") != 2 {
		t.Errorf("want two jobs of one task:\n%s", run.Output())
	}
}
