//go:build linux

package mpi

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestWhichLibraryIsTriedFirst(t *testing.T) {
	root, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	for _, file := range strings.Fields(`ompi/bin/mpirun ompi/bin/orted ompi/lib64/libmpi.so.40 ompi5/lib/libmpi.so.40
		intel/bin/hydra_pmi_proxy intel/lib/release/libmpi.so.12 bare/bin/hydra_pmi_proxy`) {
		file = filepath.Join(root, file)
		if err := os.MkdirAll(filepath.Dir(file), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(file, nil, 0o700); err != nil {
			t.Fatal(err)
		}
	}
	t.Setenv("PATH", root+"/ompi/bin")
	const hydra, srun = "PMI_SIZE=2 MPI_LOCALNRANKS=2 ", "SLURM_STEP_NUM_TASKS=2 "
	for _, c := range []struct{ env, program, own, first string }{
		{env: "OMPI_COMM_WORLD_SIZE=2 LD_LIBRARY_PATH=@/ompi5/lib", program: "@/ompi/bin/orted",
			own: "@/ompi/lib64/libmpi.so.40"},
		{env: "OMPI_COMM_WORLD_SIZE=2 OMPI_LIBDIR_LOC=@/ompi5/lib", own: "@/ompi5/lib/libmpi.so.40"},
		{env: hydra, program: "@/intel/bin/hydra_pmi_proxy", own: "@/intel/lib/release/libmpi.so.12"},
		{env: hydra, program: "@/bare/bin/hydra_pmi_proxy", first: "libmpi.so.12"},
		{env: hydra + "LD_LIBRARY_PATH=:@/ompi5/lib:@/intel/lib/release", first: "@/intel/lib/release/libmpi.so.12"},
		{env: srun + "LD_LIBRARY_PATH=@/intel/lib/release", first: "@/intel/lib/release/libmpi.so.12"},
		{env: srun, first: "@/ompi/lib64/libmpi.so.40"},
	} {
		place := strings.NewReplacer("@", root).Replace
		getenv := environment(place(c.env))
		l, err := findLauncher(getenv)
		if err != nil {
			t.Fatal(err)
		}
		own, others := libraryFiles(l, getenv, place(c.program))
		if own != place(c.own) || own == "" && others[0] != place(c.first) {
			t.Errorf("%+v: its own is %q, and the others are %q", c, own, others)
		}
	}
}
