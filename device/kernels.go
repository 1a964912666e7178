package device

import (
	"fmt"
	"os"
	"strings"
	"sync"

	"github.com/pdev/pdev/internal/kernels"
)

// Kernels returns the kernel set for an instruction set, tuned to this
// machine's caches. The empty ISA means the one that the environment variable
// PDEV_ISA names, or else the fastest. Sets are built once and shared.
func Kernels(isa kernels.ISA) (*kernels.Set, error) {
	source := ""
	if isa == "" {
		isa, source = kernels.ISA(strings.ToLower(strings.TrimSpace(os.Getenv("PDEV_ISA")))), "PDEV_ISA: "
	}
	if build, ok := kernelSets()[isa]; ok {
		return build()
	}
	set, err := kernels.New(isa, kernels.Caches(caches()))
	if err != nil {
		return nil, fmt.Errorf("%s%w", source, err)
	}
	return set, nil
}

// kernelSets has an entry for each set that runs here, and the fastest again under "".
var kernelSets = sync.OnceValue(func() map[kernels.ISA]func() (*kernels.Set, error) {
	sets := map[kernels.ISA]func() (*kernels.Set, error){}
	available := kernels.Available()
	for _, isa := range available {
		sets[isa] = sync.OnceValues(func() (*kernels.Set, error) {
			return kernels.New(isa, kernels.Caches(caches()))
		})
	}
	sets[""] = sets[available[0]]
	return sets
})

// Bfloat16Kernels returns the shared set that is like one from [Kernels] but multiplies in
// bfloat16. If this processor has no instruction for that, it returns the set that it was given.
func Bfloat16Kernels(set *kernels.Set) *kernels.Set {
	if rounding := bfloat16Sets()[set.ISA()]; rounding != nil {
		return rounding
	}
	return set
}

var bfloat16Sets = sync.OnceValue(func() map[kernels.ISA]*kernels.Set {
	sets := map[kernels.ISA]*kernels.Set{}
	for _, isa := range kernels.Available() {
		if set, err := Kernels(isa); err == nil && kernels.HasBfloat16(isa) {
			sets[isa], _ = set.WithBfloat16() // it cannot fail on such a processor
		}
	}
	return sets
})
