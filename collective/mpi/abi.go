package mpi

import (
	"fmt"
	"path/filepath"
	"strings"
)

// family says which launchers a library works with.
type family string

const (
	openMPI family = "Open MPI"
	mpich   family = "MPICH" // and its descendants, such as MVAPICH, Intel MPI and Cray MPICH
)

func (f family) debianPackage() string {
	if f == openMPI {
		return "openmpi-bin"
	}
	return "mpich"
}

// constants are the values that a C program would get from mpi.h. They differ with the ABI.
type constants struct {
	world          uintptr // MPI_COMM_WORLD
	byteType       uintptr // MPI_BYTE
	errorsReturn   uintptr // MPI_ERRORS_RETURN
	anySource      uintptr // MPI_ANY_SOURCE
	statusIgnore   uintptr // MPI_STATUS_IGNORE
	threadFunneled uintptr // MPI_THREAD_FUNNELED
}

var (
	mpichABI = constants{
		world: 0x44000000, byteType: 0x4c00010d, errorsReturn: 0x54000001,
		anySource: cInt(-2), statusIgnore: 1, threadFunneled: 1,
	}
	// standardABI is version 1 of the ABI that MPI 5.0 defines.
	standardABI = constants{
		world: 0x101, byteType: 0x247, errorsReturn: 0x143,
		anySource: cInt(-1), statusIgnore: 0, threadFunneled: 1024,
	}
)

// openMPIABI has the addresses of the library's own variables as its handles.
func openMPIABI(handle uintptr) constants {
	return constants{
		world:        dlsym(handle, "ompi_mpi_comm_world"),
		byteType:     dlsym(handle, "ompi_mpi_byte"),
		errorsReturn: dlsym(handle, "ompi_mpi_errors_return"),
		anySource:    cInt(-1), statusIgnore: 0, threadFunneled: 1,
	}
}

// identify finds the library's family and constants. A wrong guess would crash the
// process, and the version text is no guide to the ABI: MPICH has two with one text.
func (lib *library) identify(version string) error {
	mentions := func(name string) bool { return strings.Contains(version, name) }
	own := openMPIABI(lib.handle)
	switch {
	case own.world != 0 && own.byteType != 0 && own.errorsReturn != 0:
		lib.family, lib.constants = openMPI, own
	case mentions("MPICH") || mentions("MVAPICH") || mentions("Intel(R) MPI"):
		lib.family, lib.constants = mpich, mpichABI
	default:
		return fmt.Errorf("%s (%s) descends from neither Open MPI nor MPICH", lib.file, lib.version)
	}
	switch major := lib.standardABIVersion(); {
	case major == 1:
		lib.constants = standardABI
	case major >= 0 || lib.namedForStandardABI():
		return fmt.Errorf("%s (%s) has a version of MPI's standard ABI other than that of MPI 5.0: "+
			"use the libmpi beside it", lib.file, lib.version)
	}
	return nil
}

// standardABIVersion returns the major version, or -1 if the library claims none.
func (lib *library) standardABIVersion() int32 {
	const name = "MPI_Abi_get_version"
	f, get := lib.frame, function{name, dlsym(lib.handle, name)}
	if get.address == 0 || f.call(get, f.first, f.second) != 0 {
		return -1
	}
	return int32(f.results[0])
}

// namedForStandardABI catches the drafts of that ABI, which cannot be asked for their version.
func (lib *library) namedForStandardABI() bool {
	target, _ := filepath.EvalSymlinks(lib.file) // "" for a name that the system's loader looked up
	return strings.Contains(filepath.Base(lib.file), "mpi_abi") || strings.Contains(filepath.Base(target), "mpi_abi")
}
