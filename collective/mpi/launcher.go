package mpi

import (
	"fmt"
	"strconv"
)

// family is one of the two ABIs that MPI libraries have.
type family string

const (
	openMPI family = "Open MPI"
	mpich   family = "MPICH" // and its descendants, such as MVAPICH and Intel MPI
)

// files returns the names under which the family's library is installed.
func (f family) files() []string {
	if f == openMPI {
		return []string{"libmpi.so.40", "libmpi.so", "libmpi.40.dylib", "/opt/homebrew/lib/libmpi.40.dylib"}
	}
	return []string{"libmpich.so.12", "libmpi.so.12", "libmpi.so", "libmpi.12.dylib", "/opt/homebrew/lib/libmpi.12.dylib"}
}

func (f family) debianPackage() string {
	if f == openMPI {
		return "openmpi-bin"
	}
	return "mpich"
}

// launcher is what the environment says about the program that started this one.
type launcher struct {
	name        string
	task, tasks int      // unknown where it does not say
	families    []family // the libraries that can work with it, the likeliest first
}

const unknown = -1

// findLauncher returns nil if there is none. The order matters, because mpirun
// inside a Slurm allocation leaves Slurm's variables describing its own daemons.
func findLauncher(getenv func(string) string) (*launcher, error) {
	has := func(name string) bool { return getenv(name) != "" }
	var l launcher
	var taskVar, tasksVar string
	switch {
	case has("OMPI_COMM_WORLD_SIZE"):
		l = launcher{name: "Open MPI's mpirun", families: []family{openMPI}}
		taskVar, tasksVar = "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"
	case has("PMI_SIZE") && has("MPI_LOCALNRANKS"):
		l = launcher{name: "MPICH's mpirun", families: []family{mpich}}
		taskVar, tasksVar = "PMI_RANK", "PMI_SIZE"
	case has("PMI_SIZE"):
		l = launcher{name: "a PMI launcher", families: []family{mpich, openMPI}}
		taskVar, tasksVar = "PMI_RANK", "PMI_SIZE"
	case has("PMI_PORT") && has("PMI_ID"):
		l = launcher{name: "MPICH's mpirun", families: []family{mpich}}
		taskVar = "PMI_ID"
	case has("SLURM_STEP_NUM_TASKS"):
		if getenv("SLURM_STEP_NUM_TASKS") == "1" {
			return nil, nil // such as an interactive shell, whose commands must not need MPI
		}
		l = launcher{name: "Slurm's srun", families: []family{openMPI, mpich}}
		taskVar, tasksVar = "SLURM_PROCID", "SLURM_STEP_NUM_TASKS"
	case has("PMIX_RANK"):
		l = launcher{name: "a PMIx launcher", families: []family{openMPI, mpich}}
		taskVar = "PMIX_RANK"
	default:
		return nil, nil
	}
	for name, field := range map[string]*int{taskVar: &l.task, tasksVar: &l.tasks} {
		*field = unknown
		if name == "" || !has(name) {
			continue
		}
		n, err := strconv.ParseUint(getenv(name), 10, 31)
		if err != nil {
			return nil, fmt.Errorf("%s is %q, which is not a count: unset it if no launcher started this program", name, getenv(name))
		}
		*field = int(n)
	}
	return &l, nil
}

// check catches a library that did not recognise the launcher, and so started a job of its own.
func (l *launcher) check(lib *library, task, tasks int) error {
	if (l.tasks == unknown || l.tasks == tasks) && (l.task == unknown || l.task == task) {
		return nil
	}
	started := "more"
	if l.tasks != unknown {
		started = strconv.Itoa(l.tasks)
	}
	return fmt.Errorf("%s (%s) sees a job of %d, but %s started %s tasks: set PDEV_MPI_LIB to the launcher's own libmpi, "+
		"or under srun choose --mpi=pmix for Open MPI and --mpi=pmi2 for MPICH", lib.file, lib.version, tasks, l.name, started)
}
