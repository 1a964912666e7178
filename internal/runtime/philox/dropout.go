package philox

import "math"

// Dropout decides which elements of rows are kept, by each row's name and the element's column. It
// takes 16 bits for each, which is the precision of its rate.
type Dropout struct {
	keys  schedule
	below uint16 // an element is dropped if its bits are less
	scale float64
}

// NewDropout returns the dropout of a key, for a rate from 0 to 1.
func NewDropout(key Key, rate float64) (d Dropout) {
	d.keys.expand(key)
	const steps = 1 << 16
	if dropped := math.Round(rate * steps); dropped < steps {
		d.below, d.scale = uint16(dropped), steps/(steps-dropped)
	}
	return d
}

// Factors fills dst with the factors for a row: 0 for each dropped element, and for the others the scale that
// keeps the mean. It begins at a column that is a multiple of 16.
func Factors[T float32 | float64](dst []T, d *Dropout, row [2]uint64, column int) {
	choice := [2]T{T(d.scale), 0}
	below := uint64(d.below)
	var spare [16]T
	for index := uint64(column / 16); len(dst) > 0; index++ {
		factors := &spare
		if len(dst) >= 16 {
			factors = (*[16]T)(dst)
		}
		a, b, c, e := d.keys.block(index, dropoutStream, row[0], row[1])
		for i, word := range [4]uint64{a, b, c, e} {
			four := (*[4]T)(factors[4*i:])
			four[0], four[1] = choice[(word&0xffff-below)>>63], choice[(word>>16&0xffff-below)>>63]
			four[2], four[3] = choice[(word>>32&0xffff-below)>>63], choice[(word>>48-below)>>63]
		}
		if len(dst) < 16 {
			copy(dst, spare[:])
		}
		dst = dst[min(16, len(dst)):]
	}
}
