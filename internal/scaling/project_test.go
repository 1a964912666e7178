package scaling

import (
	"testing"
	"time"

	"github.com/pdev/pdev/internal/testing/expect"
)

func TestAProjectionAddsSlowestSharesSerialWorkAndForks(t *testing.T) {
	const us = time.Microsecond
	steady := Call{100 * us, [][]time.Duration{{100 * us, 300 * us, 200 * us}, {250 * us, 50 * us}}}
	disturbed := Call{900 * us, [][]time.Duration{{9100 * us, 300 * us, 200 * us}, {250 * us, 50 * us}}}
	other := Call{7 * us, [][]time.Duration{{us, us}, {us, us}}}
	p := project([]Call{other, steady, disturbed, {Serial: us}, steady}, 3)
	const computing = (100 + 300 + 200 + 250 + 50) / 3
	expect.Near(t, "microseconds", []float64{1e6 * p.Seconds(), 1e6 * p.Computing, 1e6 * p.Serial, float64(p.Phases)},
		[]float64{300 + 250 + 100 + 2*5, computing, 100, 2}, 1e-6)
}
