package mpi

import (
	"cmp"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
)

// library is a loaded libmpi. Only the link's thread calls it.
type library struct {
	file    string
	version string
	family  family
	handle  uintptr

	fn struct {
		initThread, finalize, abort, errorString           function
		commRank, commSize, commDup, commSetErrhandler     function
		isend, irecv, iallgather, ibcast, test, schedYield function
	}
	constants

	frame   *frame
	signals signalHandlers
}

type function struct {
	name    string
	address uintptr
}

// openLibrary loads the library that goes with the launcher.
func openLibrary(l *launcher) (*library, error) {
	if errNoLoader != nil {
		return nil, fmt.Errorf("%s started this program, but %w, or %s", l.name, errNoLoader, runAlone)
	}
	want := l.families[0]
	fix := fmt.Sprintf("install %s (on Debian: apt-get install %s), or set PDEV_MPI_LIB to the path of its libmpi",
		want, want.debianPackage())
	if file := os.Getenv("PDEV_MPI_LIB"); file != "" {
		lib, err := load(file, l)
		if err != nil {
			return nil, fmt.Errorf("PDEV_MPI_LIB: %w: unset it, %s", err, fix)
		}
		return lib, nil
	}
	own, others := libraryFiles(l, os.Getenv, launcherProgram())
	if own != "" {
		others = []string{own} // another library in its place could hang or crash
	}
	var reason error
	for _, file := range others {
		lib, err := load(file, l)
		if err == nil {
			return lib, nil
		}
		reason = cmp.Or(reason, err)
	}
	if !l.isMPIRun {
		fix += ", or " + runAlone
	}
	return nil, fmt.Errorf("found no libmpi for %s (%w): %s", l.name, reason, fix)
}

func load(file string, l *launcher) (*library, error) {
	lib := &library{file: file, frame: newFrame()}
	lib.signals = saveSignalHandlers(lib.frame)
	defer lib.signals.restore(lib.frame) // UCX installs its handlers as it is loaded
	disableRegistrationCaches(lib.frame)
	var err error
	lib.handle, err = dlopen(file)
	if err == nil {
		err = lib.bind()
	}
	if err == nil && !slices.Contains(l.families, lib.family) {
		err = fmt.Errorf("%s is %s, which does not work with %s", file, lib.family, l.name)
	}
	if err != nil {
		lib.unload()
		return nil, err
	}
	return lib, nil
}

// disableRegistrationCaches keeps RDMA transports from remembering which pages
// lie behind an address. They learn of changes by hooking libc, which Go
// bypasses when it returns memory to the system. The user's own settings win.
func disableRegistrationCaches(f *frame) {
	var pins runtime.Pinner
	defer pins.Unpin()
	setenv := libcFunction("setenv")
	for name, value := range map[string]string{
		"OMPI_MCA_mpi_leave_pinned": "0",
		"UCX_MEM_EVENTS":            "no",
		"FI_MR_CACHE_MAX_COUNT":     "0",
	} {
		const keepExisting = 0
		f.call(setenv, address(&pins, []byte(name+"\x00")), address(&pins, []byte(value+"\x00")), keepExisting)
	}
}

// bind finds the functions, and the constants of whichever ABI the library has.
func (lib *library) bind() error {
	var missing []string
	find := func(name string) function {
		address := dlsym(lib.handle, name)
		if address == 0 {
			missing = append(missing, name)
		}
		return function{name, address}
	}
	getVersion, fn := find("MPI_Get_library_version"), &lib.fn
	fn.initThread, fn.finalize, fn.abort = find("MPI_Init_thread"), find("MPI_Finalize"), find("MPI_Abort")
	fn.commRank, fn.commSize, fn.commDup = find("MPI_Comm_rank"), find("MPI_Comm_size"), find("MPI_Comm_dup")
	fn.commSetErrhandler, fn.errorString = find("MPI_Comm_set_errhandler"), find("MPI_Error_string")
	fn.isend, fn.irecv, fn.test = find("MPI_Isend"), find("MPI_Irecv"), find("MPI_Test")
	fn.iallgather, fn.ibcast = find("MPI_Iallgather"), find("MPI_Ibcast")
	fn.schedYield = libcFunction("sched_yield")
	if missing != nil {
		return fmt.Errorf("%s is not an MPI 3 library: it lacks %s", lib.file, missing[0])
	}

	version := lib.text(getVersion)
	firstLine, _, _ := strings.Cut(version, "\n")
	firstLine, _, _ = strings.Cut(firstLine, ",")
	lib.version = strings.Join(strings.Fields(strings.Replace(firstLine, "Version:", "", 1)), " ")
	return lib.identify(version)
}

// unload closes the library. That also keeps MPICH's exit handlers from running, which would crash.
func (lib *library) unload() {
	if lib.handle != 0 {
		dlclose(lib.handle)
	}
}
