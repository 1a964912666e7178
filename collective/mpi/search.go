package mpi

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
)

// files returns the versioned names of the family's library. Debian alone calls MPICH's libmpich.
func (f family) files() []string {
	if f == openMPI {
		return []string{"libmpi.so.40", "libmpi.40.dylib"}
	}
	return []string{"libmpi.so.12", "libmpich.so.12", "libmpi.12.dylib"}
}

// libraryFiles says where the launcher's library may be. Own is the one that was
// installed with it, if that can be told. Otherwise the others are to be tried in
// order: first the user's choices, and then names for the system's loader to look up.
// Program is the file of the launcher's process on this host, or "".
func libraryFiles(l *launcher, getenv func(string) string, program string) (own string, others []string) {
	if l.isMPIRun {
		dirs := libraryDirs(program)
		if l.families[0] == openMPI {
			dirs = slices.Insert(dirs, 0, getenv("OMPI_LIBDIR_LOC")) // since Open MPI 5
		}
		if found := findIn(dirs, l.families); found != nil {
			return found[0], nil
		}
	}
	onPath, _ := exec.LookPath("mpirun")
	others = findIn(slices.Concat(filepath.SplitList(getenv("LD_LIBRARY_PATH")), libraryDirs(onPath)), l.families)
	for _, f := range l.families {
		others = append(others, f.files()...)
	}
	return "", append(append(others, "libmpi.so"), findIn([]string{"/opt/homebrew/lib"}, l.families)...)
}

// findIn returns the libraries of the families that the folders hold.
func findIn(dirs []string, families []family) (found []string) {
	for _, dir := range dirs {
		for _, f := range families {
			for _, name := range f.files() {
				file := filepath.Join(dir, name)
				if _, err := os.Stat(file); err == nil && dir != "" {
					found = append(found, file)
				}
			}
		}
	}
	return found
}

// libraryDirs returns where an installation with PREFIX/bin/program keeps its libraries.
func libraryDirs(program string) (dirs []string) {
	program, err := filepath.EvalSymlinks(program)
	if err != nil || !filepath.IsAbs(program) {
		return nil
	}
	debian := map[string]string{"amd64": "lib/x86_64-linux-gnu", "arm64": "lib/aarch64-linux-gnu"}[runtime.GOARCH]
	const intel = "lib/release"
	for _, dir := range []string{debian, "lib64", "lib", intel} {
		dirs = append(dirs, filepath.Join(filepath.Dir(program), "..", dir))
	}
	return dirs
}

// launcherPrograms are the processes that start tasks on a host: Open MPI 4's, Open MPI 5's and MPICH's.
var launcherPrograms = []string{"orterun", "orted", "prte", "prted", "hydra_pmi_proxy"}

// launcherProgram returns the file of the nearest ancestor that is a launcher, or "" if there is
// none to be seen. That need not be the parent, since a script or a profiler may lie between.
func launcherProgram() string {
	for pid := os.Getppid(); pid > 0; pid, _ = strconv.Atoi(processStatus(pid, "PPid")) {
		file, _ := os.Readlink(fmt.Sprintf("/proc/%d/exe", pid))
		if slices.Contains(launcherPrograms, filepath.Base(file)) {
			return file
		}
	}
	return ""
}

// processStatus returns a field of a process's status on Linux, or "".
func processStatus(pid int, field string) string {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	_, rest, _ := strings.Cut(string(status), "\n"+field+":")
	value, _, _ := strings.Cut(rest, "\n")
	return strings.TrimSpace(value)
}
