// Package digest makes the short texts that tell data sets apart. Models and checkpoints keep them.
package digest

import (
	"fmt"
	"hash/crc32"
)

// Sum is two CRC-32s, which processors compute at the speed of memory. The zero value is the sum of nothing.
type Sum struct {
	IEEE, Castagnoli uint32
	Bytes            int64
}

// New returns the sum of nothing.
func New() *Sum { return new(Sum) }

func (d *Sum) Write(p []byte) (int, error) {
	d.Add(p)
	return len(p), nil
}

// Add is Write, which cannot fail.
func (d *Sum) Add(p []byte) {
	d.IEEE = crc32.Update(d.IEEE, crc32.IEEETable, p)
	d.Castagnoli = crc32.Update(d.Castagnoli, crc32.MakeTable(crc32.Castagnoli), p) // which is made once
	d.Bytes += int64(len(p))
}

// Append adds the bytes that other sums were made of, so that tasks can each sum a piece.
func (d *Sum) Append(pieces ...Sum) {
	for _, p := range pieces {
		d.IEEE = shift(d.IEEE, p.Bytes, crc32.IEEE) ^ p.IEEE
		d.Castagnoli = shift(d.Castagnoli, p.Bytes, crc32.Castagnoli) ^ p.Castagnoli
		d.Bytes += p.Bytes
	}
}

// shift multiplies a CRC by x^(8·bytes), modulo its polynomial. The highest bit stands for x^0.
func shift(crc uint32, bytes int64, polynomial uint32) uint32 {
	times := func(a, b uint32) (product uint32) {
		for ; a != 0; a, b = a<<1, b>>1^polynomial*(b&1) {
			product ^= b * (a >> 31)
		}
		return product
	}
	for power := uint32(1 << (31 - 8)); bytes > 0; bytes, power = bytes>>1, times(power, power) {
		if bytes&1 != 0 {
			crc = times(power, crc)
		}
	}
	return crc
}

func (d *Sum) String() string { return fmt.Sprintf("%08x%08x", d.IEEE, d.Castagnoli) }
