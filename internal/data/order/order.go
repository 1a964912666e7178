// Package order draws the orders and the parts of a data set's rows from a seed.
package order

import "math/bits"

// Checkpoints and models record seeds, not orders, so nothing in this file may
// ever give another result.

// Streams keep the orders drawn from one seed apart. Epoch e has stream e.
const (
	TestStream       = 1 << 63
	ValidationStream = 1<<63 + 1
)

// Golden is the step of SplitMix64.
const Golden = 0x9e3779b97f4a7c15

// Mix is the output function of SplitMix64.
func Mix(x uint64) uint64 {
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}

// Permute fills order with a permutation: the inside-out Fisher-Yates shuffle,
// on SplitMix64. Scaling a draw by a multiplication is biased by len(order)/2^64.
func Permute(order []int, seed, stream uint64) {
	state := Mix(Mix(seed+Golden) + stream)
	for i := range order {
		state += Golden
		j, _ := bits.Mul64(Mix(state), uint64(i+1))
		order[i] = order[j]
		order[j] = i
	}
}

// Choose picks count of n rows. Both lists are ascending.
func Choose(n, count int, seed, stream uint64) (rest, chosen []int) {
	order := make([]int, n)
	Permute(order, seed, stream)
	rest, chosen = make([]int, 0, n-count), make([]int, 0, count)
	for row, rank := range order {
		if rank < count {
			chosen = append(chosen, row)
		} else {
			rest = append(rest, row)
		}
	}
	return rest, chosen
}

// Sequence fills rows with first, first+1 and so on, and returns it.
func Sequence(rows []int, first int) []int {
	for i := range rows {
		rows[i] = first + i
	}
	return rows
}
