//go:build nompi || android || ios || !(linux || darwin) || !(amd64 || arm64)

package mpi

import "errors"

// errNoLoader is returned before any of the functions below is reached.
var errNoLoader = errors.New("this build cannot load libmpi: " +
	"build for Linux or macOS on amd64 or arm64 without the nompi tag")

func dlopen(string) (uintptr, error)   { return 0, errNoLoader }
func dlclose(uintptr)                  {}
func dlsym(uintptr, string) uintptr    { return 0 }
func libcFunction(string) function     { return function{} }
func ccall(uintptr, []uintptr) uintptr { return 0 }
