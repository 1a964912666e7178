package parallel

import (
	"slices"
	"strings"
	"testing"

	"github.com/pdev/pdev/device"
)

func TestWorkersFollowTheEnvironment(t *testing.T) {
	for asked, want := range map[string]int{"": 3, "1": 1, "64": 64, "0": 0, "-2": 0, "many": 0, "4097": 0} {
		t.Setenv("PDEV_WORKERS", asked)
		got, err := countWorkers(3)
		if got != want || (want == 0) != (err != nil && strings.Contains(err.Error(), "PDEV_WORKERS")) {
			t.Errorf("%q gives %d, %v; want %d", asked, got, err, want)
		}
	}
}

func TestWorkersArePinnedToCoresBeforeTheirSiblings(t *testing.T) {
	m := device.Machine{Cores: []device.Core{{CPUs: []int{0, 1}}, {Socket: 1, CPUs: []int{2, 3}}}}
	for _, c := range []struct{ affinity, want []int }{
		{[]int{0, 1, 2, 3}, []int{0, 2, 1, 3}},
		{[]int{0, 1, 3}, []int{0, 3, 1}},
	} {
		m.Affinity = c.affinity
		if got := pinOrder(m); !slices.Equal(got, c.want) {
			t.Errorf("CPUs %v are pinned in the order %v", c.affinity, got)
		}
	}
}
