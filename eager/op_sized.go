package eager

import (
	"cmp"
	"fmt"
	"math/bits"
	"runtime"
	"slices"

	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/layout"
)

// The size of these results depends on the elements, and a plan has fixed sizes. So the places are found at once,
// beside the layers, and only what is then gathered from them is an op.

// NonZero returns the indices of the elements that are not zero, or are true, as int64 [count, rank] in
// row-major order.
//
// It reads the elements as [ToSlice] does: in a cluster every task must make the call, and a traced tensor gives
// [ErrTraced]. The same holds for the masks of [Context.MaskedSelect] and [Context.Compress], and for
// [Context.Unique] and [Context.NMS].
func (c *Context) NonZero(x *Tensor) *Tensor {
	places, err := c.truePlaces(x)
	if err != nil {
		return c.refuse("NonZero", err, x)
	}
	shape := x.spec().Shape
	indices, err := integers(len(places) * len(shape))
	if err != nil {
		return c.refuse("NonZero", err, x)
	}
	// The places rise, so the axes before the last are worked out once for each line.
	rank, start, end := len(shape), int64(0), int64(0)
	for i := 0; i < len(places) && rank > 0; i++ {
		place, row := places[i], indices[i*rank:][:rank]
		if place < end {
			copy(row, indices[(i-1)*rank:])
		} else {
			rest := place
			for axis, size := range slices.Backward(shape) {
				row[axis], rest = rest%int64(size), rest/int64(size)
			}
			start = place - row[rank-1]
			end = start + int64(shape[rank-1])
		}
		row[rank-1] = place - start
	}
	return owning(indices, len(places), rank)
}

// MaskedSelect returns, as a vector, the elements of x where a mask of bools is true. The two broadcast
// against each other.
func (c *Context) MaskedSelect(x, mask *Tensor) *Tensor {
	shape, err := array.Broadcast(x.spec().Shape, mask.spec().Shape)
	if err = cmp.Or(err, x.Err(), checkMask(mask)); err != nil {
		return c.refuse("MaskedSelect", err, x, mask)
	}
	whole := mask
	if !slices.Equal(shape, mask.spec().Shape) {
		whole = c.broadcastNow(mask, shape)
	}
	places, err := c.truePlaces(whole)
	if err != nil {
		return c.refuse("MaskedSelect", err, x, mask)
	}
	if !slices.Equal(shape, x.spec().Shape) {
		x = c.BroadcastTo(x, shape...)
	}
	return c.Gather(c.Reshape(x, array.Size(shape)), owning(places, len(places)), 0)
}

// broadcastNow works on a context of its own, so that a constant stays one within a trace.
func (c *Context) broadcastNow(t *Tensor, shape []int) *Tensor {
	b, err := c.readNow(t)
	if err != nil {
		return Fail(err)
	}
	defer runtime.KeepAlive(t)
	return NewContext().BroadcastTo(newTensor(layout.Shared(b)), shape...)
}

// Compress returns the slices of x along the axis for which a vector of bools is true. Along axis 0
// that is x[mask].
func (c *Context) Compress(x, mask *Tensor, axis int) *Tensor {
	size, err := sizeAlong(x, axis)
	if err == nil && !array.Compatible(mask.spec().Shape, []int{size}) {
		err = fmt.Errorf("%w: the mask must be a vector as long as axis %d", ErrShape, axis)
	}
	var places []int64
	if err = cmp.Or(err, checkMask(mask)); err == nil {
		places, err = c.truePlaces(mask)
	}
	if err != nil {
		return c.refuse("Compress", err, x, mask)
	}
	return c.Gather(x, owning(places, len(places)), axis)
}

// Unique returns the different slices of x along the axis, in rising order; flatten x to get its different elements.
// As int64, inverse has each slice's place among them, and counts how often each occurs. All NaNs count as one
// value, which is the greatest. The gradient goes to the first of equal slices.
func (c *Context) Unique(x *Tensor, axis int) (values, inverse, counts *Tensor) {
	b, err := c.readNow(x)
	if err == nil {
		axis, err = array.Axis(axis, len(b.Shape))
	}
	var memory []int64
	if err == nil {
		memory, err = integers(b.Size() + 2*b.Shape[axis])
	}
	if err != nil {
		failure := c.refuse("Unique", err, x)
		return failure, failure, failure
	}
	n, width := b.Shape[axis], b.Size()/max(b.Shape[axis], 1)
	keys, scratch := memory[:n*width], memory[n*width:]
	b = asNumbers(b)
	array.ByNumber(b.DType, sliceKeys[float32], sliceKeys[float64], sliceKeys[int32], sliceKeys[int64],
		sliceKeys[uint8])(keys, b, axis)
	runtime.KeepAlive(x) // and so its mapping
	places := make([]int64, n)
	firsts, ok := rankByMarks(places, keys, scratch)
	if !ok {
		firsts = rankBySorting(places, keys, scratch, width)
	}
	sizes := make([]int64, len(firsts))
	for _, place := range places {
		sizes[place]++
	}
	return c.Gather(x, owning(firsts, len(firsts)), axis), owning(places, n), owning(sizes, len(sizes))
}

// rankBySorting stores the place of each slice of keys among the different ones, and returns where each of those
// first occurs. That list lies in the scratch memory, which is twice as long as the places.
func rankBySorting(places, keys, scratch []int64, width int) (firsts []int64) {
	slice := func(i int64) []int64 { return keys[int(i)*width:][:width] }
	order := scratch[:len(places)]
	if width == 1 && len(places) > 0 {
		order = stableOrder(keys, scratch, len(places))
	} else {
		for i := range order {
			order[i] = int64(i)
		}
		slices.SortFunc(order, func(i, j int64) int {
			return cmp.Or(slices.Compare(slice(i), slice(j)), cmp.Compare(i, j))
		})
	}
	firsts = order[:0] // behind where the order is read
	for _, at := range order {
		if last := len(firsts) - 1; last < 0 || !slices.Equal(slice(at), slice(firsts[last])) {
			firsts = append(firsts, at)
		}
		places[at] = int64(len(firsts) - 1)
	}
	return firsts
}

// rankByMarks is rankBySorting for single keys that lie close together, as labels and ids do, and reports whether
// they are such. Each key marks a bit in the scratch memory, which must be zeros, and its place is the marks below it.
func rankByMarks(places, keys, scratch []int64) (firsts []int64, ok bool) {
	if len(keys) != len(places) || len(keys) == 0 {
		return nil, false
	}
	least, greatest := keys[0], keys[0]
	for _, key := range keys {
		least, greatest = min(least, key), max(greatest, key)
	}
	words := uint64(greatest-least)/64 + 1
	if words > uint64(len(keys)) {
		return nil, false
	}
	marks, below, count := scratch[:words], scratch[words:][:words], 0
	for _, key := range keys {
		marks[(key-least)>>6] |= 1 << ((key - least) & 63)
	}
	for i, word := range marks {
		below[i] = int64(count)
		count += bits.OnesCount64(uint64(word))
	}
	for i, key := range keys {
		word, lower := (key-least)>>6, uint64(1)<<((key-least)&63)-1
		places[i] = below[word] + int64(bits.OnesCount64(uint64(marks[word])&lower))
	}
	firsts = scratch[:count]
	for i, place := range slices.Backward(places) {
		firsts[place] = int64(i)
	}
	return firsts, true
}

// sliceKeys stores the sort keys of each slice along an axis, one slice after another.
func sliceKeys[T array.Number](keys []int64, b Buffer, axis int) {
	outer, n, inner := array.Around(b.Shape, axis)
	x := Data[T](b)
	if outer == 1 {
		n, inner = 1, len(x) // the slices already lie in order
	}
	for line := 0; line < outer && len(x) > 0; line++ {
		for slice := range n {
			for i, v := range x[(line*n+slice)*inner:][:inner] {
				keys[(slice*outer+line)*inner+i] = sortKey(v, b.DType)
			}
		}
	}
}

func checkMask(mask *Tensor) error {
	if mask.DType() != Bool {
		return fmt.Errorf("%w: the mask must be bools, not %v", ErrDType, mask.DType())
	}
	return nil
}

// readNow returns the elements, which are not to be changed. The caller keeps t alive while it reads them.
func (c *Context) readNow(t *Tensor) (Buffer, error) {
	if err := cmp.Or(t.Err(), c.Err(), allTypes.check(t.DType())); err != nil {
		return Buffer{}, err
	}
	if t.traced() != nil || t.lent && c.trace != nil {
		return Buffer{}, fmt.Errorf("%w, and the size of this result depends on them: call it outside the "+
			"function, or keep the size and mask with Where", ErrTraced)
	}
	return t.buffer()
}

// truePlaces returns where the elements are not zero, counted through all of t.
func (c *Context) truePlaces(t *Tensor) ([]int64, error) {
	defer runtime.KeepAlive(t)
	b, err := c.readNow(t)
	if err != nil {
		return nil, err
	}
	b = asNumbers(b)
	return array.ByNumber(b.DType, placesOfNonZeros[float32], placesOfNonZeros[float64], placesOfNonZeros[int32],
		placesOfNonZeros[int64], placesOfNonZeros[uint8])(b)
}

// asNumbers views bools as bytes, and leaves other elements as they are.
func asNumbers(b Buffer) Buffer {
	if b.DType != Bool {
		return b
	}
	bytes, _ := array.Of(array.Bytes(b), b.Shape) // which fill the shape, as the bools did
	return bytes
}

// placesOfNonZeros has no branch on the elements, since it would be unpredictable.
func placesOfNonZeros[T array.Number](b Buffer) ([]int64, error) {
	x, count := Data[T](b), 0
	for _, v := range x {
		count += bit(v != 0)
	}
	places, err := integers(count + 1)
	if err != nil {
		return nil, err
	}
	next := 0
	for i, v := range x {
		places[next] = int64(i)
		next += bit(v != 0)
	}
	return places[:count], nil
}

func bit(b bool) int {
	if b {
		return 1
	}
	return 0
}

// integers returns zeros, within the memory's budget.
func integers(n int) ([]int64, error) {
	b, err := NewBuffer(Spec{DType: Int64, Shape: []int{n}})
	return Data[int64](b), err
}

// owning returns a shared tensor on integers that nothing else keeps.
func owning(data []int64, shape ...int) *Tensor {
	b, err := array.Of(data, shape)
	if err != nil {
		return Fail(err)
	}
	return newTensor(layout.Shared(b))
}
