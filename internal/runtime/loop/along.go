package loop

import (
	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/op"
)

// Here each element has an index of its own, an int64 that says where it lies along one axis.

// outside returns the error for the index at a position, or nil if the position is negative.
func outside(env *op.Env, indices array.Array, position, n int) error {
	if position < 0 {
		return nil
	}
	_, err := Indices(env, indices, 1, position, position+1, n)
	return err
}

// TakeAlong copies the element of x that each index names. Its units are the elements of dst.
func TakeAlong(env *op.Env, dst, x, indices array.Array, axis int) error {
	lo, hi := op.Range(env)
	z, places, bad := sidesOf(x, dst, axis), elements[int64](indices), -1
	switch {
	case lo == hi:
	case x.DType.Size() == 4:
		bad = take(elements[uint32](dst), elements[uint32](x), places[:hi], lo, z)
	case x.DType.Size() == 8:
		bad = take(elements[uint64](dst), elements[uint64](x), places[:hi], lo, z)
	default:
		bad = take(array.Bytes(dst), array.Bytes(x), places[:hi], lo, z)
	}
	return outside(env, indices, bad, z.n)
}

// take returns the position of the first index that is out of range, or -1.
//
//go:noinline
func take[T any](dst, x []T, places []int64, at int, z sides) int {
	dst = dst[:len(places)]
	if z.inner == 1 {
		return takeInRows(dst, x, places, at, z.n, z.m)
	}
	for row, col := at/(z.m*z.inner), at%z.inner; at < len(places); row++ {
		from := x[row*z.n*z.inner:][:z.n*z.inner]
		for end := min((row+1)*z.m*z.inner, len(places)); at < end; at++ {
			place := places[at]
			if uint64(place) >= uint64(z.n) {
				return at
			}
			dst[at] = from[int(place)*z.inner+col]
			col++
			if col == z.inner {
				col = 0
			}
		}
	}
	return -1
}

//go:noinline
func takeInRows[T any](dst, x []T, places []int64, at, n, m int) int {
	dst = dst[:len(places)]
	for first, end := at/m*n, at/m*m+m; at < len(places); first, end = first+n, end+m {
		row, some := x[first:first+n], places[:min(end, len(places))]
		for ; uint(at) < uint(len(some)); at++ {
			if uint64(some[at]) >= uint64(len(row)) {
				return at
			}
			dst[at] = row[some[at]]
		}
	}
	return -1
}

// Combination is how an update meets the element that it lands on.
type Combination uint8

// The combinations.
const (
	CombineSet Combination = iota
	CombineAdd
	CombineMul
	CombineMax
	CombineMin
)

// PutAlong copies x, and combines each update, in order, with the element that its index names.
// Its units are the lines along the axis.
func PutAlong(env *op.Env, how Combination, dst, x, indices, updates array.Array, axis int) error {
	z, run := sidesOf(x, indices, axis), putLines[uint8]
	if x.DType != array.Bool {
		run = array.ByNumber(x.DType, putLines[float32], putLines[float64], putLines[int32], putLines[int64],
			putLines[uint8])
	}
	return outside(env, indices, run(env, how, z, dst, x, elements[int64](indices), updates), z.n)
}

func putLines[T array.Number](
	env *op.Env, how Combination, z sides, to, from array.Array, places []int64, updates array.Array,
) (bad int) {
	dst, x, size := elements[T](to), elements[T](from), z.n*z.inner
	bad = -1
	eachSpan(env, z.inner, z.n, func(s span) {
		if s.end-s.first == z.inner {
			copy(dst[s.row*size:][:s.rows*size], x[s.row*size:])
		} else {
			for at := s.row * size; at < (s.row+1)*size; at += z.inner {
				copy(dst[at+s.first:at+s.end], x[at+s.first:])
			}
		}
		switch {
		case bad >= 0:
		case z.inner == 1:
			bad = putInRows(how, dst[s.row*z.n:], places[:(s.row+s.rows)*z.m], elements[T](updates),
				s.row*z.m, z.n, z.m)
		default:
			bad = put(how, dst, places, elements[T](updates), z, s)
		}
	})
	return bad
}

// put returns the position of the first index that is out of range, or -1.
//
//go:noinline
func put[T array.Number](how Combination, dst []T, places []int64, updates []T, z sides, s span) int {
	updates = updates[:len(places)]
	for row := s.row; row < s.row+s.rows; row++ {
		to, col := dst[row*z.n*z.inner:][:z.n*z.inner], s.first
		for at, end := row*z.m*z.inner+col, (row+1)*z.m*z.inner; at < end; at++ {
			place := places[at]
			if uint64(place) >= uint64(z.n) {
				return at
			}
			combine(how, &to[int(place)*z.inner+col], updates[at])
			col++
			if col == s.end {
				col, at = s.first, at+z.inner-(s.end-s.first)
			}
		}
	}
	return -1
}

// putInRows is put along the last axis. It has a loop of its own for the two usual combinations.
//
//go:noinline
func putInRows[T array.Number](how Combination, dst []T, places []int64, updates []T, at, n, m int) int {
	for first := 0; at < len(places); first, at = first+n, at+m {
		row, some, from, i := dst[first:first+n], places[at:at+m], updates[at:at+m], 0
		from = from[:len(some)]
		switch how {
		case CombineSet:
			for ; i < len(some) && uint64(some[i]) < uint64(len(row)); i++ {
				row[some[i]] = from[i]
			}
		case CombineAdd:
			for ; i < len(some) && uint64(some[i]) < uint64(len(row)); i++ {
				row[some[i]] += from[i]
			}
		default:
			for ; i < len(some) && uint64(some[i]) < uint64(len(row)); i++ {
				combine(how, &row[some[i]], from[i])
			}
		}
		if i < m {
			return at + i
		}
	}
	return -1
}

func combine[T array.Number](how Combination, element *T, v T) {
	switch how {
	case CombineAdd:
		*element += v
	case CombineMul:
		*element *= v
	case CombineMax:
		*element = max(*element, v)
	case CombineMin:
		*element = min(*element, v)
	default:
		*element = v
	}
}
