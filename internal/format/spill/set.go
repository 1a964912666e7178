package spill

import (
	"iter"
	"math/bits"
)

// Set is some of the numbers from 0 on, such as a table's training rows, as a bit for each.
type Set struct {
	words       *Array[uint64]
	last        uint64 // the bits after those
	size, count int
}

// NewSet returns the numbers below size that are in. It asks about each once, in order.
func NewSet(s *Store, size int, in func(i int) bool) *Set {
	set := &Set{words: NewArray[uint64](s), size: size}
	for i := range size {
		if in(i) {
			set.last, set.count = set.last|1<<(i&63), set.count+1
		}
		if i&63 == 63 {
			set.words.Append(set.last)
			set.last = 0
		}
	}
	set.words.Flush()
	return set
}

// Every returns all numbers below size.
func Every(s *Store, size int) *Set { return NewSet(s, size, func(int) bool { return true }) }

// Others returns the numbers below the set's size that it lacks.
func (s *Set) Others() *Set {
	return NewSet(s.words.store, s.size, func(i int) bool { return !s.Has(i) })
}

// Len returns how many numbers are in the set.
func (s *Set) Len() int { return s.count }

// Has reports whether a number is in the set. It is for one goroutine, and quick if the numbers rise.
func (s *Set) Has(i int) bool {
	word := s.last
	if i>>6 < s.words.Len() {
		word = s.words.At(i >> 6)
	}
	return word>>(i&63)&1 != 0
}

// Filter returns the numbers to keep. It asks about each once, in order, with its rank in the set.
func (s *Set) Filter(keep func(rank, i int) bool) *Set {
	rank := -1
	return NewSet(s.words.store, s.size, func(i int) bool {
		if !s.Has(i) {
			return false
		}
		rank++
		return keep(rank, i)
	})
}

// Blocks yields the numbers in order, a few hundred at a time. A block is valid until the next.
func (s *Set) Blocks() iter.Seq[[]int] {
	return func(yield func([]int) bool) {
		const blockSize = 256
		block, words := make([]int, 0, min(s.count, blockSize+64)), s.words.Cursor()
		for k := 0; k <= s.words.Len(); k++ {
			word, isLast := s.last, k == s.words.Len()
			if !isLast {
				word = words.From(k)[0]
			}
			for ; word != 0; word &= word - 1 {
				block = append(block, k<<6+bits.TrailingZeros64(word))
			}
			if len(block) >= blockSize || isLast && len(block) > 0 {
				if !yield(block) {
					return
				}
				block = block[:0]
			}
		}
	}
}

// All yields the numbers in order.
func (s *Set) All() iter.Seq[int] {
	return func(yield func(int) bool) {
		for block := range s.Blocks() {
			for _, i := range block {
				if !yield(i) {
					return
				}
			}
		}
	}
}

// Any reports whether any number of the set matches.
func (s *Set) Any(matches func(i int) bool) bool {
	for i := range s.All() {
		if matches(i) {
			return true
		}
	}
	return false
}
