package selftest

import (
	"math"
	"slices"
	"testing"

	"github.com/pdev/pdev/internal/kernels"
)

func TestAFaultyKernelIsCaught(t *testing.T) {
	twin, err := kernels.New(kernels.Portable, kernels.Caches{})
	if err != nil {
		t.Fatal(err)
	}
	for _, p := range probes() {
		for _, fault := range []float32{1.01, float32(math.NaN())} {
			runs := 0
			faulty := probe{run: func(s *kernels.Set, dst, a, b []float32) error {
				err := p.run(s, dst, a, b)
				runs++
				if runs == 1 {
					largest := slices.Index(dst, slices.Max(dst))
					dst[largest] *= fault
				}
				return err
			}}
			if compare(p, twin, twin) != nil || compare(faulty, twin, twin) == nil {
				t.Errorf("%s does not tell a result from one that is %v times as large", p.name, fault)
			}
		}
	}
}
