//go:build !linux

package cpus

import (
	"errors"
	"fmt"
)

// Allowed returns every CPU.
func Allowed() []int { return all() }

// GoPinned starts a goroutine that calls f with the error that pinning needs Linux.
func GoPinned(_ int, f func(error)) {
	go f(fmt.Errorf("pinning needs Linux: %w", errors.ErrUnsupported))
}

// Yield does nothing.
func Yield() {}

// Current returns -1.
func Current() int { return -1 }

// Avoid does nothing.
func Avoid([]int) {}
