package device

import (
	"fmt"
	"os"
	"strconv"
)

// MaxDevices is the most devices, and the most workers, that one process may have.
const MaxDevices = 4096

// Workers returns how many workers a parallel device runs on so many cores: one for each,
// unless PDEV_WORKERS asks for another number. That lets a program be tried as on a larger machine.
func Workers(cores int) (int, error) {
	asked := os.Getenv("PDEV_WORKERS")
	if asked == "" {
		return cores, nil
	}
	n, err := strconv.Atoi(asked)
	if err != nil || n < 1 || n > MaxDevices {
		return 0, fmt.Errorf("PDEV_WORKERS is %q, and must be a number from 1 to %d", asked, MaxDevices)
	}
	return n, nil
}
