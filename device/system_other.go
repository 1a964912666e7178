//go:build !linux

package device

import (
	"errors"
	"fmt"
)

func affinity() []int { return allCPUs() }

func onPinnedThread(_ int, f func(error)) {
	go f(fmt.Errorf("pinning needs Linux: %w", errors.ErrUnsupported))
}
