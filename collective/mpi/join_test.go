package mpi

import (
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/pdev/pdev/collective"
	"github.com/pdev/pdev/device"
)

func TestWithoutALauncherJoinLoadsNothing(t *testing.T) {
	t.Setenv("PDEV_MPI_LIB", "/no/such/libmpi.so")
	for range 2 {
		c, err := Join(Config{})
		if err != nil {
			t.Fatal(err)
		}
		if Launched() || c.Task() != 0 || c.Tasks() != 1 || c.Library() != "" || c.Cores() != device.Cores() {
			t.Errorf("task %d of %d with %d cores on %q", c.Task(), c.Tasks(), c.Cores(), c.Library())
		}
		dst := make([]int32, 2)
		err = c.StartAllReduce(dst, []int32{7, 9}, collective.Prod)()
		if err != nil || !slices.Equal(dst, []int32{7, 9}) {
			t.Errorf("all-reduce: %v, %v", dst, err)
		}
		if err := c.Close(); err != nil {
			t.Error(err)
		}
		if err := c.Agree(nil); err == nil || !strings.Contains(err.Error(), "closed") {
			t.Errorf("after Close: %v", err)
		}
	}
}

func TestBadTimeoutsAreRefused(t *testing.T) {
	for _, cfg := range []Config{{PeerTimeout: -time.Second}, {PeerTimeout: 60}, {JoinTimeout: -1}} {
		if _, err := Join(cfg); err == nil || !strings.Contains(err.Error(), "timeout") {
			t.Errorf("%+v: %v", cfg, err)
		}
	}
}

func TestLauncherIsRecognised(t *testing.T) {
	for env, want := range map[string]*launcher{
		"":                                      nil,
		"SLURM_NTASKS=4":                        nil, // a batch script, before srun
		"SLURM_STEP_NUM_TASKS=1":                nil,
		"SLURM_STEP_NUM_TASKS=4 SLURM_PROCID=3": {task: 3, tasks: 4, families: []family{openMPI, mpich}},
		"SLURM_STEP_NUM_TASKS=4 PMI_SIZE=4 PMI_RANK=1": {task: 1, tasks: 4, families: []family{mpich, openMPI}},
		"SLURM_STEP_NUM_TASKS=2 OMPI_COMM_WORLD_SIZE=8 OMPI_COMM_WORLD_RANK=5": {
			task: 5, tasks: 8, families: []family{openMPI},
		},
		"PMI_SIZE=2 PMI_RANK=0 MPI_LOCALNRANKS=2": {task: 0, tasks: 2, families: []family{mpich}},
		// One task under srun --mpi=pmi2, --mpi=pmix and --mpi=cray_shasta.
		"SLURM_STEP_NUM_TASKS=1 SLURM_PROCID=0 PMI_SIZE=1 PMI_RANK=0 PMI_FD=9": nil,
		"SLURM_STEP_NUM_TASKS=1 SLURM_PROCID=0 PMIX_RANK=0":                    nil,
		"SLURM_STEP_NUM_TASKS=1 PMI_SIZE=1 PMI_RANK=0 PALS_RANKID=0":           nil,
		// mpirun in the shell that such an srun started.
		"SLURM_STEP_NUM_TASKS=1 PMI_SIZE=3 PMI_RANK=2 MPI_LOCALNRANKS=3": {
			task: 2, tasks: 3, families: []family{mpich},
		},

		"SLURM_STEP_NUM_TASKS=4 SLURM_PROCID=0 PDEV_MPI=off": nil,
		"OMPI_COMM_WORLD_SIZE=8 PDEV_MPI=off":                nil,

		"PALS_RANKID=3 PMI_RANK=3 PALS_APID=7": {task: 3, tasks: unknown, families: []family{mpich, openMPI}},
		"PALS_RANKID=0 PMIX_RANK=0":            {task: 0, tasks: unknown, families: []family{mpich, openMPI}},
		"PMI_RANK=1":                           {task: 1, tasks: unknown, families: []family{mpich, openMPI}},
		"PMIX_RANK=2":                          {task: 2, tasks: unknown, families: []family{openMPI, mpich}},
	} {
		got, err := findLauncher(environment(env))
		if err != nil || (got == nil) != (want == nil) ||
			got != nil && (got.task != want.task || got.tasks != want.tasks ||
				!slices.Equal(got.families, want.families)) {
			t.Errorf("%q: got %+v, %v; want %+v", env, got, err, want)
		}
	}
	for _, name := range []string{"PMI_SIZE", "PALS_RANKID", "PDEV_MPI"} {
		_, err := findLauncher(environment(name + "=many"))
		if err == nil || !strings.Contains(err.Error(), name+` is "many"`) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestNegativeIntsKeepTheirSign(t *testing.T) {
	if got := cInt(-2); got != ^uintptr(1) {
		t.Errorf("-2 is passed as %#x", got)
	}
}

func environment(assignments string) func(string) string {
	values := map[string]string{}
	for assignment := range strings.FieldsSeq(assignments) {
		name, value, _ := strings.Cut(assignment, "=")
		values[name] = value
	}
	return func(name string) string { return values[name] }
}

func TestUnusableLibrarySaysWhatToDo(t *testing.T) {
	notALibrary := t.TempDir() + "/libmpi.so"
	if err := os.WriteFile(notALibrary, []byte("text"), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, file := range []string{"/no/such/libmpi.so", notALibrary, "libm.so.6"} {
		t.Setenv("PDEV_MPI_LIB", file)
		_, err := openLibrary(&launcher{name: "mpirun", families: []family{openMPI}})
		want := []string{file, "PDEV_MPI_LIB", "apt-get install openmpi-bin"}
		if errNoLoader != nil {
			want = []string{"nompi"}
		}
		for _, part := range want {
			if err == nil || !strings.Contains(err.Error(), part) {
				t.Errorf("%s: %v does not say %q", file, err, part)
			}
		}
	}
}

func TestTasksOfAHostDivideItsCores(t *testing.T) {
	six := []int{0, 1, 2, 3, 4, 5}
	for name, c := range map[string]struct {
		all   []placement
		quota float64
		want  []int
	}{
		"a host each":        {[]placement{{"a", six}, {"b", six[:2]}}, 0, []int{6, 2}},
		"unbound":            {[]placement{{"a", six}, {"a", six}, {"a", six}}, 0, []int{2, 2, 2}},
		"bound to sockets":   {[]placement{{"a", six[:4]}, {"a", six[4:]}, {"a", six[:4]}}, 0, []int{2, 2, 2}},
		"more than CPUs":     {[]placement{{"a", six[:1]}, {"a", six[:1]}}, 0, []int{1, 1}},
		"under a quota of 4": {[]placement{{"a", six}, {"a", six}}, 4, []int{2, 2}},
	} {
		for task, want := range c.want {
			if got := shareOf(c.all, task, c.quota).cores; got != want {
				t.Errorf("%s: task %d has %d cores, want %d", name, task, got, want)
			}
		}
	}
}
