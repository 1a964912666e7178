// Package digest makes the short texts that tell data sets apart. Models and checkpoints keep them.
package digest

import (
	"fmt"
	"hash"
	"hash/crc32"
)

// Sum is two CRC-32s, which processors compute at the speed of memory.
type Sum [2]hash.Hash32

// New returns the sum of nothing.
func New() Sum { return Sum{crc32.NewIEEE(), crc32.New(crc32.MakeTable(crc32.Castagnoli))} }

func (d Sum) Write(p []byte) (int, error) {
	d.Add(p)
	return len(p), nil
}

// Add is Write, which cannot fail.
func (d Sum) Add(p []byte) {
	d[0].Write(p)
	d[1].Write(p)
}

func (d Sum) String() string { return fmt.Sprintf("%08x%08x", d[0].Sum32(), d[1].Sum32()) }
