package mpi

import (
	"errors"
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
	// MPI_COMM_WORLD, MPI_BYTE, MPI_ERRORS_RETURN, MPI_ANY_SOURCE, MPI_STATUS_IGNORE
	world, byteType, errorsReturn, anySource, statusIgnore uintptr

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
		return nil, fmt.Errorf("%s started this program, but %w", l.name, errNoLoader)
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
	var reason error
	for _, f := range l.families {
		for _, file := range f.files() {
			lib, err := load(file, l)
			if err == nil {
				return lib, nil
			}
			if reason == nil {
				reason = err
			}
		}
	}
	return nil, fmt.Errorf("found no libmpi for %s (%w): %s", l.name, reason, fix)
}

func load(file string, l *launcher) (*library, error) {
	lib := &library{file: file, frame: newFrame()}
	lib.signals = saveSignalHandlers(lib.frame)
	defer lib.signals.restore(lib.frame) // UCX installs its handlers as it is loaded
	disableRegistrationCaches(lib.frame)
	var err error
	if lib.handle, err = dlopen(file); err == nil {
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
	symbol := func(name string) uintptr {
		address := dlsym(lib.handle, name)
		if address == 0 {
			missing = append(missing, name)
		}
		return address
	}
	find := func(name string) function { return function{name, symbol(name)} }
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
	mentions := func(name string) bool { return strings.Contains(version, name) }
	switch {
	case dlsym(lib.handle, "ompi_mpi_comm_world") != 0:
		lib.family = openMPI
		lib.world, lib.byteType = symbol("ompi_mpi_comm_world"), symbol("ompi_mpi_byte")
		lib.errorsReturn = symbol("ompi_mpi_errors_return")
		lib.anySource, lib.statusIgnore = cInt(-1), 0
	case mentions("MPICH") || mentions("MVAPICH") || mentions("Intel(R) MPI"):
		lib.family = mpich
		lib.world, lib.byteType, lib.errorsReturn = 0x44000000, 0x4c00010d, 0x54000001
		lib.anySource, lib.statusIgnore = cInt(-2), 1
	}
	if lib.family == "" || missing != nil {
		return errors.New(lib.file + " (" + lib.version + ") has neither Open MPI's ABI nor MPICH's")
	}
	return nil
}

func cInt(i int32) uintptr { return uintptr(uint32(i)) }

// unload also keeps MPICH's exit handlers from running, which would crash.
func (lib *library) unload() {
	if lib.handle != 0 {
		dlclose(lib.handle)
	}
}
