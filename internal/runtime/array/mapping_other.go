//go:build !linux && !darwin

package array

import (
	"errors"
	"os"
)

// Files are read here. On Windows a mapping would keep its file from being replaced.

func duplicate(*os.File) *os.File                  { return nil }
func stampOf(*os.File) stamp                       { return stamp{} }
func mapFile(*os.File, int64, int) ([]byte, error) { return nil, errors.ErrUnsupported }
func unmap([]byte)                                 {}
func discard([]byte)                               {}
