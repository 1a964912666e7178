package loop

import (
	"fmt"

	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/op"
	"github.com/pdev/pdev/kernels"
)

// checkedIndices widens integers, which must lie in [0, n). Every range checks
// all of them, so that the error does not depend on how the work is split.
func checkedIndices(env *op.Env, indices array.Array, n int) ([]int64, error) {
	wide := array.Data[int64](indices)
	if count := array.Len(indices); indices.DType != array.Int64 && count > 0 {
		room := array.Run(op.Scratch(env, count*8), array.Int64, count)
		Cast(env.Kernels, room, indices)
		wide = elements[int64](room)
	}
	for i, index := range wide {
		if index < 0 || index >= int64(n) {
			return nil, fmt.Errorf("%w: index %d at position %d is outside [0, %d)", array.ErrValue, index, i, n)
		}
	}
	return wide, nil
}

// Gather copies the slices of x that the indices name along the axis. Its units
// are the slices of dst.
func Gather(env *op.Env, dst, x, indices array.Array, axis int) error {
	_, n, inner := array.Around(x.Shape, axis)
	places, err := checkedIndices(env, indices, n)
	if err != nil || array.Len(dst) == 0 {
		return err
	}
	switch x.DType.Size() {
	case 4:
		gather(env, elements[uint32](dst), elements[uint32](x), places, n, inner)
	case 8:
		gather(env, elements[uint64](dst), elements[uint64](x), places, n, inner)
	default:
		gather(env, array.Bytes(dst), array.Bytes(x), places, n, inner)
	}
	return nil
}

func gather[T any](env *op.Env, dst, x []T, places []int64, n, size int) {
	lo, hi := op.Range(env)
	for i, outer, j := lo, lo/len(places), lo%len(places); i < hi; i++ {
		if from := outer*n + int(places[j]); size == 1 {
			dst[i] = x[from]
		} else {
			copy(dst[i*size:][:size], x[from*size:])
		}
		if j++; j == len(places) {
			outer, j = outer+1, 0
		}
	}
}

// ScatterAdd adds each slice of updates, in order, to the slice of dst that its
// index names. Its units are the slices of dst, which start as those of base, or
// as zeros if base is empty.
func ScatterAdd(env *op.Env, dst, base, indices, updates array.Array, axis int) error {
	_, n, inner := array.Around(dst.Shape, axis)
	places, err := checkedIndices(env, indices, n)
	if err != nil || array.Len(dst) == 0 {
		return err
	}
	lo, hi := op.Range(env)
	if own := array.Bytes(array.Flat(dst, lo*inner, hi*inner)); array.Len(base) == 0 {
		clear(own)
	} else {
		copy(own, array.Bytes(array.Flat(base, lo*inner, hi*inner)))
	}
	switch dst.DType {
	case array.Float32:
		scatter(env, elements[float32](dst), elements[float32](updates), places, n, inner, kernels.Binary[float32])
	case array.Float64:
		scatter(env, elements[float64](dst), elements[float64](updates), places, n, inner, kernels.Binary[float64])
	case array.Int32:
		scatter(env, elements[int32](dst), elements[int32](updates), places, n, inner, binaryIntegers[int32])
	case array.Int64:
		scatter(env, elements[int64](dst), elements[int64](updates), places, n, inner, binaryIntegers[int64])
	default:
		scatter(env, elements[uint8](dst), elements[uint8](updates), places, n, inner, binaryIntegers[uint8])
	}
	return nil
}

func scatter[T array.Number](env *op.Env, dst, updates []T, places []int64, n, inner int,
	binary func(s *kernels.Set, f kernels.BinaryOp, dst, a, b []T)) {
	lo, hi := op.Range(env)
	for outer := lo / n; outer*n < hi; outer++ {
		for j, place := range places {
			switch to, from := outer*n+int(place), outer*len(places)+j; {
			case to < lo || to >= hi:
			case inner == 1:
				dst[to] += updates[from]
			default:
				row := dst[to*inner:][:inner]
				binary(env.Kernels, kernels.Add, row, row, updates[from*inner:][:inner])
			}
		}
	}
}

// OneHot stores a row for each index, with 1 at that place and 0 elsewhere. Its
// units are the rows.
func OneHot(env *op.Env, dst, indices array.Array, depth int) error {
	places, err := checkedIndices(env, indices, depth)
	if err != nil {
		return err
	}
	lo, hi := op.Range(env)
	clear(array.Bytes(array.Flat(dst, lo*depth, hi*depth)))
	for i := lo; i < hi; i++ {
		Set(dst, i*depth+int(places[i]), 1)
	}
	return nil
}
