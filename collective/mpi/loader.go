//go:build !nompi && !android && !ios && (linux || darwin) && (amd64 || arm64)

package mpi

import "github.com/ebitengine/purego"

// errNoLoader says why a build cannot load libraries. This one can.
var errNoLoader error

// dlopen makes the symbols global, because Open MPI's plug-ins look for them there.
func dlopen(file string) (uintptr, error) {
	return purego.Dlopen(file, purego.RTLD_NOW|purego.RTLD_GLOBAL)
}

func dlclose(handle uintptr) { _ = purego.Dlclose(handle) } // a library that stays loaded does no harm

// dlsym returns 0 for a missing symbol.
func dlsym(handle uintptr, name string) uintptr {
	address, _ := purego.Dlsym(handle, name)
	return address
}

func libcFunction(name string) function { return function{name, dlsym(purego.RTLD_DEFAULT, name)} }

func ccall(fn uintptr, args []uintptr) uintptr {
	result, _, _ := purego.SyscallN(fn, args...)
	return result
}
