// Package philox draws random numbers by their place in a sequence, so that any
// core can compute any part of it. The generator is Philox4x64-10 (Salmon, Moraes,
// Dror and Shaw, 2011). Seeds and saved functions rely on these exact numbers.
package philox

import "math/bits"

// Key chooses a sequence, whose places are counted from 0.
type Key [2]uint64

// The second word of the counter keeps the distributions of one key independent.
const (
	uniformStream = iota
	normalStream
	dropoutStream
)

// schedule is the key of each round.
type schedule [10]Key

func (s *schedule) expand(key Key) {
	for i := range s {
		s[i] = key
		key[0], key[1] = key[0]+0x9E3779B97F4A7C15, key[1]+0xBB67AE8584CAA73B
	}
}

func round(key *Key, a, b, c, d uint64) (_, _, _, _ uint64) {
	high0, low0 := bits.Mul64(0xD2E7470EE14C6C93, a)
	high1, low1 := bits.Mul64(0xCA5A826395121157, c)
	return high1 ^ (b ^ key[0]), low1, high0 ^ (d ^ key[1]), low0
}

// block returns the random words for the counter (a, b, c, d). It is unrolled
// because a loop spends many instructions on moves between registers.
func (s *schedule) block(a, b, c, d uint64) (_, _, _, _ uint64) {
	a, b, c, d = round(&s[0], a, b, c, d)
	a, b, c, d = round(&s[1], a, b, c, d)
	a, b, c, d = round(&s[2], a, b, c, d)
	a, b, c, d = round(&s[3], a, b, c, d)
	a, b, c, d = round(&s[4], a, b, c, d)
	a, b, c, d = round(&s[5], a, b, c, d)
	a, b, c, d = round(&s[6], a, b, c, d)
	a, b, c, d = round(&s[7], a, b, c, d)
	a, b, c, d = round(&s[8], a, b, c, d)
	return round(&s[9], a, b, c, d)
}

// Uniform fills dst with the numbers in [0, 1) from place first on. A float64 takes
// the top 53 bits of a word, and a float32 the top 24 of a half, the low half first.
func Uniform[T float32 | float64](dst []T, key Key, first uint64) {
	var keys schedule
	keys.expand(key)
	switch dst := any(dst).(type) {
	case []float32:
		uniform32(dst, &keys, first)
	case []float64:
		for index, skip := first/4, first%4; len(dst) > 0; index, skip = index+1, 0 {
			a, b, c, d := keys.block(index, uniformStream, 0, 0)
			numbers := [4]float64{fraction(a), fraction(b), fraction(c), fraction(d)}
			dst = dst[copy(dst, numbers[skip:]):]
		}
	}
}

func fraction(word uint64) float64 { return float64(int64(word>>11)) * 0x1p-53 }

func uniform32(dst []float32, keys *schedule, first uint64) {
	var spare [8]float32
	for index, skip := first/8, first%8; len(dst) > 0; index, skip = index+1, 0 {
		numbers, whole := &spare, skip == 0 && len(dst) >= 8
		if whole {
			numbers = (*[8]float32)(dst)
		}
		a, b, c, d := keys.block(index, uniformStream, 0, 0)
		numbers[0], numbers[1] = halves(a)
		numbers[2], numbers[3] = halves(b)
		numbers[4], numbers[5] = halves(c)
		numbers[6], numbers[7] = halves(d)
		if whole {
			dst = dst[8:]
		} else {
			dst = dst[copy(dst, spare[skip:]):]
		}
	}
}

func halves(word uint64) (low, high float32) {
	return float32(int32(uint32(word)>>8)) * 0x1p-24, float32(int32(word>>40)) * 0x1p-24
}
