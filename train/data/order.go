package data

import "math/bits"

// Checkpoints and models record seeds, not orders, so nothing in this file may
// ever give another result.

// Streams keep the orders drawn from one seed apart. Epoch e has stream e.
const (
	testStream       = 1 << 63
	validationStream = 1<<63 + 1
)

const golden = 0x9e3779b97f4a7c15

// mix is the output function of SplitMix64.
func mix(x uint64) uint64 {
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}

// permute fills order with a permutation: the inside-out Fisher-Yates shuffle,
// on SplitMix64. Scaling a draw by a multiplication is biased by len(order)/2^64.
func permute(order []int, seed, stream uint64) {
	state := mix(mix(seed+golden) + stream)
	for i := range order {
		state += golden
		j, _ := bits.Mul64(mix(state), uint64(i+1))
		order[i] = order[j]
		order[j] = i
	}
}

// choose picks count of n rows. Both lists are ascending.
func choose(n, count int, seed, stream uint64) (rest, chosen []int) {
	order := make([]int, n)
	permute(order, seed, stream)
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

// sequence fills rows with first, first+1 and so on, and returns it.
func sequence(rows []int, first int) []int {
	for i := range rows {
		rows[i] = first + i
	}
	return rows
}
