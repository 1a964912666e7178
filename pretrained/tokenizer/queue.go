package tokenizer

import "slices"

// A mergeQueue yields merges by rank, and from left to right within a rank.
//
// A short word keeps them in a heap. In a heap of millions each step would miss the processor's cache, so a long word
// has a list for each rank, and its heap holds only what is offered for a rank that has been reached.
type mergeQueue struct {
	heap []uint64
	// later has the places by rank. It is nil for a short word.
	later [][]int32
	// current is what remains of the list of the rank that has been reached.
	current []int32
	reached int32
}

func (q *mergeQueue) reset(symbols, ranks int) {
	*q = mergeQueue{heap: q.heap[:0], reached: -1}
	if symbols > ranks/4+256 {
		q.later = make([][]int32, ranks)
	}
}

func (q *mergeQueue) push(rank, at int32) {
	if q.later != nil && rank > q.reached {
		q.later[rank] = append(q.later[rank], at)
		return
	}
	key := pairKey(rank, at)
	i := len(q.heap)
	q.heap = append(q.heap, key)
	for ; i > 0 && q.heap[(i-1)/2] > key; i = (i - 1) / 2 {
		q.heap[i] = q.heap[(i-1)/2]
	}
	q.heap[i] = key
}

func (q *mergeQueue) pop() (rank, at int32, ok bool) {
	for len(q.heap) == 0 && len(q.current) == 0 {
		q.reached++
		if int(q.reached) >= len(q.later) {
			return 0, 0, false
		}
		q.current, q.later[q.reached] = q.later[q.reached], nil
		slices.Sort(q.current)
	}
	if len(q.current) > 0 && (len(q.heap) == 0 || pairKey(q.reached, q.current[0]) < q.heap[0]) {
		at, q.current = q.current[0], q.current[1:]
		return q.reached, at, true
	}
	n := len(q.heap) - 1
	first, last := q.heap[0], q.heap[n]
	i := 0
	for child := 1; child < n; child = 2*i + 1 {
		if child+1 < n && q.heap[child+1] < q.heap[child] {
			child++
		}
		if last <= q.heap[child] {
			break
		}
		q.heap[i], i = q.heap[child], child
	}
	q.heap[i] = last
	q.heap = q.heap[:n]
	return int32(first >> 32), int32(first), true
}
