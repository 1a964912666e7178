package device

import (
	"strings"
	"testing"
)

func TestWorkersFollowTheEnvironment(t *testing.T) {
	for asked, want := range map[string]int{"": 3, "1": 1, "64": 64, "0": 0, "-2": 0, "many": 0, "4097": 0} {
		t.Setenv("PDEV_WORKERS", asked)
		got, err := Workers(3)
		if got != want || (want == 0) != (err != nil && strings.Contains(err.Error(), "PDEV_WORKERS")) {
			t.Errorf("%q gives %d, %v; want %d", asked, got, err, want)
		}
	}
}
