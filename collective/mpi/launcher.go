package mpi

import (
	"fmt"
	"strconv"
)

// launcher is what the environment says about the program that started this one.
type launcher struct {
	name        string
	task, tasks int      // unknown where it does not say
	families    []family // the libraries that can work with it, the likeliest first
	isMPIRun    bool     // it is part of an MPI installation, as a batch system's launcher is not
	doubtful    bool     // it offers MPI no connection, so its variables may only be inherited
}

const unknown = -1

// runAlone is the way out for a program that only seems to have a launcher.
const runAlone = "set PDEV_MPI=off to run as a single task"

// findLauncher returns nil if there is none. The order of the cases matters: when
// mpirun runs inside a Slurm allocation, Slurm's variables describe mpirun's daemons.
func findLauncher(getenv func(string) string) (*launcher, error) {
	has := func(name string) bool { return getenv(name) != "" }
	var l launcher
	var taskVar, tasksVar string
	switch {
	case getenv("PDEV_MPI") == "off":
		return nil, nil
	case has("PDEV_MPI"):
		return nil, fmt.Errorf("PDEV_MPI is %q: unset it, or %s", getenv("PDEV_MPI"), runAlone)
	case has("OMPI_COMM_WORLD_SIZE"):
		l = launcher{name: "Open MPI's mpirun", families: []family{openMPI}, isMPIRun: true}
		taskVar, tasksVar = "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"
	case has("PMI_SIZE") && has("MPI_LOCALNRANKS"):
		l = launcher{name: "MPICH's mpirun", families: []family{mpich}, isMPIRun: true}
		taskVar, tasksVar = "PMI_RANK", "PMI_SIZE"
	case has("PMI_PORT") && has("PMI_ID"):
		l = launcher{name: "MPICH's mpirun", families: []family{mpich}, isMPIRun: true}
		taskVar = "PMI_ID"
	case has("PALS_RANKID"):
		l = launcher{name: "Cray's PALS", families: []family{mpich, openMPI}}
		taskVar, tasksVar = "PALS_RANKID", "PMI_SIZE"
	case has("PMI_SIZE") || has("PMI_RANK") && !has("SLURM_STEP_NUM_TASKS"):
		l = launcher{name: "a PMI launcher", families: []family{mpich, openMPI}}
		taskVar, tasksVar = "PMI_RANK", "PMI_SIZE"
	case has("SLURM_STEP_NUM_TASKS"):
		connected := has("PMIX_RANK") || has("PMI_RANK")
		l = launcher{name: "Slurm's srun", families: []family{openMPI, mpich}, doubtful: !connected}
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
			return nil, fmt.Errorf("%s is %q, which is not a count: unset it, or %s", name, getenv(name), runAlone)
		}
		*field = int(n)
	}
	if l.tasks == 1 && !l.isMPIRun {
		return nil, nil // such as an interactive shell under srun, whose commands must not need MPI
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
	return fmt.Errorf("%s (%s) sees a job of %d, but %s started %s tasks: "+
		"set PDEV_MPI_LIB to the launcher's own libmpi, "+
		"or under srun choose --mpi=pmix for Open MPI and --mpi=pmi2 for MPICH, or %s",
		lib.file, lib.version, tasks, l.name, started, runAlone)
}
