package spill

import (
	"cmp"
	"iter"
	"slices"
	"sort"
	"unsafe"

	"github.com/pdev/pdev/collective"
)

// Element is what an array may hold: nothing that has a pointer.
type Element interface {
	byte | int32 | uint32 | int | uint64 | float64
}

// Array is a list that only grows. Once it has been written, any number of goroutines may use
// its methods, except for At and Gather, which share a cursor.
type Array[T Element] struct {
	store     *Store
	pageBytes int // if it is not the store's
	pages     []page[T]
	flushed   int // the elements in pages
	tail      []T // those after them
	cursor    *Cursor[T]
}

type page[T Element] struct {
	place
	held []T // nil if it is in a file
}

type place struct {
	End    int // the index after a page's last element
	Task   int // whose file has it
	Offset int64
}

// NewArray returns an empty array.
func NewArray[T Element](s *Store) *Array[T] { return &Array[T]{store: s} }

// bytesOf is safe since elements have no pointers, and any bits are a value.
func bytesOf[T Element](values []T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(values))), len(values)*sizeOf[T]())
}

func sizeOf[T Element]() int { return int(unsafe.Sizeof(*new(T))) }

// Store returns the store that has the pages.
func (a *Array[T]) Store() *Store { return a.store }

// Len returns the number of elements.
func (a *Array[T]) Len() int { return a.flushed + len(a.tail) }

// Append adds an element.
func (a *Array[T]) Append(v T) {
	if len(a.tail) == cap(a.tail) {
		a.makeRoom(1)
	}
	a.tail = append(a.tail, v)
}

// Grow adds n elements in one page, and returns them to be written before the next call.
func (a *Array[T]) Grow(n int) []T {
	if len(a.tail)+n > cap(a.tail) {
		a.makeRoom(n)
	}
	a.tail = a.tail[:len(a.tail)+n]
	return a.tail[len(a.tail)-n:]
}

func (a *Array[T]) makeRoom(n int) {
	limit := cmp.Or(a.pageBytes, int(a.store.pageBytes.Load())) / sizeOf[T]()
	size := 2 * cap(a.tail)
	if len(a.tail)+n > limit {
		a.flush()
	}
	if len(a.tail)+n > cap(a.tail) {
		a.tail = append(make([]T, 0, max(min(max(size, 8), limit), len(a.tail)+n)), a.tail...)
	}
}

func (a *Array[T]) flush() {
	if len(a.tail) == 0 {
		return
	}
	a.flushed, a.cursor = a.Len(), nil
	p := page[T]{place: place{End: a.flushed, Task: a.store.task}}
	if a.store.hold(cap(a.tail) * sizeOf[T]()) {
		p.held, a.tail = a.tail, nil
	} else {
		p.Offset, a.tail = a.store.write(bytesOf(a.tail)), a.tail[:0]
	}
	a.pages = append(a.pages, p)
}

// Flush hands the last elements to the store, so that the array takes next to no memory of its own.
func (a *Array[T]) Flush() {
	a.flush()
	a.tail = nil
}

// Extend adds the elements of a flushed array of the same store, without copying them.
func (a *Array[T]) Extend(more *Array[T]) {
	a.Flush()
	for _, p := range more.pages {
		p.End += a.flushed
		a.pages = append(a.pages, p)
	}
	a.flushed += more.flushed
}

// locate returns the page that has element i, and the index of its first.
func (a *Array[T]) locate(i int) (p page[T], first int) {
	if i >= a.flushed {
		return page[T]{place{End: a.Len()}, a.tail}, a.flushed
	}
	k := sort.Search(len(a.pages), func(k int) bool { return a.pages[k].End > i })
	if k > 0 {
		first = a.pages[k-1].End
	}
	return a.pages[k], first
}

// Read copies the elements from i on. It reads no more of the file than those, so it suits any order.
func (a *Array[T]) Read(dst []T, i int) { a.store.fetch(a.readOwn(nil, dst, i)) }

// ReadAll is Read for several runs, of which it fetches at once those that other tasks have.
func (a *Array[T]) ReadAll(dst [][]T, firsts []int) {
	var others []collective.Piece
	for k, i := range firsts {
		others = a.readOwn(others, dst[k], i)
	}
	a.store.fetch(others)
}

// readOwn appends what is left to fetch.
func (a *Array[T]) readOwn(others []collective.Piece, dst []T, i int) []collective.Piece {
	if i < 0 || i+len(dst) > a.Len() {
		panic("spill: reading beyond an array")
	}
	for len(dst) > 0 {
		p, first := a.locate(i)
		n := min(len(dst), p.End-i)
		if p.held != nil {
			copy(dst, p.held[i-first:])
		} else {
			others = a.store.read(others, bytesOf(dst[:n]), p.Task, p.Offset+int64((i-first)*sizeOf[T]()))
		}
		dst, i = dst[n:], i+n
	}
	return others
}

// Cursor reads an array a page at a time, so it is quick if the indices rise.
type Cursor[T Element] struct {
	array  *Array[T]
	page   []T
	first  int
	buffer []T
	ahead  int // the most elements that it fetches at once
}

// Cursor returns a new cursor.
func (a *Array[T]) Cursor() *Cursor[T] {
	return &Cursor[T]{array: a, ahead: Working() / 4 / sizeOf[T]()}
}

// From returns the elements from i to the end of its page, or of a later one. They are valid until the next call.
func (c *Cursor[T]) From(i int) []T {
	if uint(i-c.first) >= uint(len(c.page)) {
		c.turn(i)
	}
	return c.page[i-c.first:]
}

func (c *Cursor[T]) turn(i int) {
	p, first := c.array.locate(i)
	// A fetch waits for all tasks, so a cursor that keeps going asks for ever more.
	for more := min(2*len(c.page), c.ahead); p.held == nil && p.Task != c.array.store.task && p.End < c.array.flushed; {
		next, _ := c.array.locate(p.End)
		if next.End-first > more {
			break
		}
		p.End = next.End
	}
	c.page, c.first = p.held, first
	if p.held == nil {
		c.buffer = slices.Grow(c.buffer[:0], p.End-first)[:p.End-first]
		c.array.Read(c.buffer, first)
		c.page = c.buffer
	}
}

// Gather appends the elements at some indices to dst.
func (c *Cursor[T]) Gather(dst []T, indices []int) []T {
	for _, i := range indices {
		if uint(i-c.first) >= uint(len(c.page)) {
			c.turn(i)
		}
		dst = append(dst, c.page[i-c.first])
	}
	return dst
}

func (a *Array[T]) own() *Cursor[T] {
	if a.cursor == nil {
		a.cursor = &Cursor[T]{array: a} // of which thousands may be in use
	}
	return a.cursor
}

// At returns element i, through the array's own cursor.
func (a *Array[T]) At(i int) T { return a.own().From(i)[0] }

// Gather is [Cursor.Gather] with the array's own cursor.
func (a *Array[T]) Gather(dst []T, indices []int) []T { return a.own().Gather(dst, indices) }

// All yields the elements with their indices.
func (a *Array[T]) All() iter.Seq2[int, T] {
	return func(yield func(int, T) bool) {
		c := a.Cursor()
		for i := 0; i < a.Len(); {
			for _, v := range c.From(i) {
				if !yield(i, v) {
					return
				}
				i++
			}
		}
	}
}

// Index returns the index of the first element that matches, or -1.
func (a *Array[T]) Index(matches func(T) bool) int {
	for i, v := range a.All() {
		if matches(v) {
			return i
		}
	}
	return -1
}

// Map returns a new array of what f makes of each element.
func (a *Array[T]) Map(f func(T) T) *Array[T] {
	mapped := NewArray[T](a.store)
	for _, v := range a.All() {
		mapped.Append(f(v))
	}
	mapped.Flush()
	return mapped
}

// Blocks yields some of a set's indices at a time, with their elements. Both are valid until the next.
func (a *Array[T]) Blocks(set *Set) iter.Seq2[[]int, []T] {
	return func(yield func([]int, []T) bool) {
		var values []T
		c := a.Cursor()
		for indices := range set.Blocks() {
			values = c.Gather(slices.Grow(values[:0], len(indices)), indices)
			if !yield(indices, values) {
				return
			}
		}
	}
}

// Pick yields a set's indices with their elements.
func (a *Array[T]) Pick(set *Set) iter.Seq2[int, T] {
	return func(yield func(int, T) bool) {
		for indices, values := range a.Blocks(set) {
			for k, v := range values {
				if !yield(indices[k], v) {
					return
				}
			}
		}
	}
}
