package order

import (
	"encoding/binary"
	"math"
	"math/bits"

	"github.com/pdev/pdev/internal/format/spill"
)

// This file gives the results of [Permute] and [Choose] for more rows than memory holds.

// Places returns the function that tells where [Permute] puts a row. It is quick if the rows rise.
func Places(store *spill.Store, n int, seed, stream uint64) func(row int) int {
	return sorted(store, n, func(put func(key, value int)) { pairs(store, n, blockSize(n), seed, stream, put) })
}

// Chosen returns the rows that [Choose] picks.
func Chosen(store *spill.Store, n, count int, seed, stream uint64) *spill.Set {
	rank := sorted(store, n, func(put func(key, value int)) {
		pairs(store, n, blockSize(n), seed, stream, func(rank, row int) { put(row, rank) })
	})
	return spill.NewSet(store, n, func(row int) bool { return rank(row) < count })
}

// Tested returns which count of n rows are tested on: "random" ones, the "last", the "first", or else none.
func Tested(store *spill.Store, which string, n, count int, seed uint64) *spill.Set {
	if which == "random" {
		return Chosen(store, n, count, seed, TestStream)
	}
	return spill.NewSet(store, n, func(row int) bool {
		return which == "last" && row >= n-count || which == "first" && row < count
	})
}

// memory is for each of a block of labels, the messages' pages, and the sorting.
func memory() int { return spill.Working() / 4 }

// blockSize grows for very many rows, so that the blocks stay few.
func blockSize(n int) int { return max(memory()/8, 64*int(math.Sqrt(float64(n)))) }

// sorted returns the function that gives the value which was put for each key below n.
func sorted(store *spill.Store, n int, fill func(put func(key, value int))) func(key int) int {
	values := spill.NewScatter(store, n, 8, memory())
	fill(func(key, value int) { binary.LittleEndian.PutUint64(values.Put(key), uint64(value)) })
	return func(key int) int { return int(binary.LittleEndian.Uint64(values.Get(key))) }
}

// pairs calls put with each row and its place in the order of [Permute].
//
// It undoes that function's steps from the last to the first. Each position has a label: the place where what
// it holds ends up. Undoing step i, which drew j, finds that row i ends at j's label, and gives j the label of i.
// Only one block of labels is in memory, from the highest down. If j lies in a lower block, the step waits in that
// block's messages, which are in the right order as they come.
func pairs(store *spill.Store, n, block int, seed, stream uint64, put func(row, place int)) {
	start := Mix(Mix(seed+Golden) + stream)
	draw := func(i int) int {
		j, _ := bits.Mul64(Mix(start+uint64(i+1)*Golden), uint64(i+1))
		return int(j)
	}
	messages, labels := spill.Buckets[int](store, n/block+1, memory()), make([]int, min(block, n))
	for k := len(messages) - 1; k >= 0; k-- {
		first := k * block
		undo := func(i, j, label int) {
			put(i, labels[j-first])
			labels[j-first] = label
		}
		Sequence(labels, first)
		for at, waiting := 0, messages[k].Cursor(); at < messages[k].Len(); at += 2 {
			m := waiting.From(at)
			undo(m[0], draw(m[0]), m[1])
		}
		messages[k] = spill.Array[int]{}
		for i := min(first+block, n) - 1; i >= first; i-- {
			if j := draw(i); j >= first {
				undo(i, j, labels[i-first])
			} else {
				m := messages[j/block].Grow(2)
				m[0], m[1] = i, labels[i-first]
			}
		}
	}
}
