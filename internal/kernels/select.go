package kernels

// Clip sets dst[i] to x[i] limited to [lo, hi], or to NaN if x[i] is. dst may be x.
func Clip[T Float](s *Set, dst, x []T, lo, hi T) {
	require(len(dst) == len(x) && lo <= hi, "Clip: the lengths differ, or the limits are out of order")
	f := tableOf[T](s).clip
	for i := 0; i < len(dst); i += span {
		end := min(i+span, len(dst))
		f(dst[i:end], x[i:end], lo, hi)
	}
}

// ClipGrad sets dst[i] to g[i] where lo <= x[i] <= hi, and else to 0. dst may be g or x.
func ClipGrad[T Float](s *Set, dst, g, x []T, lo, hi T) {
	require(len(dst) == len(x) && len(g) == len(x) && lo <= hi,
		"ClipGrad: the lengths differ, or the limits are out of order")
	f := tableOf[T](s).clipGrad
	for i := 0; i < len(dst); i += span {
		end := min(i+span, len(dst))
		f(dst[i:end], g[i:end], x[i:end], lo, hi)
	}
}

// Relation is a comparison of two elements, for [Compare].
type Relation uint8

// The relations. Only NotEqual holds for NaN.
const (
	Equal Relation = iota
	NotEqual
	Less
	LessEqual
	relations
)

// Compare sets dst[i] to 1 where the relation holds between a[i] and b[i], and else
// to 0. Each operand has the length of dst, or one of them has length 1 and is broadcast.
func Compare[T Float](s *Set, r Relation, dst []uint8, a, b []T) {
	t, form := tableOf[T](s), formOf(len(dst), a, b)
	require(form != bothSingle, "Compare: neither operand has the length of dst")
	whole := len(dst) & -t.lanes // AVX2 cannot mask a store of bytes
	for i := 0; i < whole; i += span {
		end := min(i+span, whole)
		t.compare[r][form](dst[i:end], runOf(a, i, end), runOf(b, i, end))
	}
	compareGo(r, dst[whole:], runOf(a, whole, len(dst)), runOf(b, whole, len(dst)))
}

// Where sets dst[i] to a[i] where cond[i] is not 0, and else to b[i], bit for bit. Either
// of those has the length of dst, which may be the same slice, or has length 1.
func Where[T Float](s *Set, dst []T, cond []uint8, a, b []T) {
	require(len(cond) == len(dst), "Where: the lengths differ")
	t, form := tableOf[T](s), formOf(len(dst), a, b)
	whole := len(dst) & -t.lanes
	for i := 0; i < whole; i += span {
		end := min(i+span, whole)
		t.where[form](dst[i:end], cond[i:end], runOf(a, i, end), runOf(b, i, end))
	}
	whereGo(dst[whole:], cond[whole:], runOf(a, whole, len(dst)), runOf(b, whole, len(dst)))
}

// A form has a bit for each of two operands that is a single number.
const bothSingle = 3

func formOf[T Float](n int, a, b []T) (form int) {
	for i, length := range [...]int{len(a), len(b)} {
		if length != n {
			require(length == 1, "an operand's length is neither dst's nor 1")
			form |= 1 << i
		}
	}
	return form
}

// runOf returns what elements lo to hi-1 of a result read of an operand.
func runOf[T Float](x []T, lo, hi int) []T {
	if len(x) == 1 {
		return x
	}
	return x[lo:hi]
}

// selectRoutines is the part of a table that limits, compares and chooses elements.
type selectRoutines[T Float] struct {
	clip                   func(dst, x []T, lo, hi T)
	clipGrad               func(dst, g, x []T, lo, hi T)
	maxColumns, minColumns func(dst, x []T, rows, stride int)
	cube                   func(dst, x []T)
	inverseSquare          func(dst, x []T) // NaN where it is not sure
	// These give NaN where they are not sure. The portable tables have none.
	quickPow, quickMod func(dst, a, b []T)
	// These take whole vectors, and are listed by form.
	compare [relations][bothSingle]func(dst []uint8, a, b []T)
	where   [bothSingle + 1]func(dst []T, cond []uint8, a, b []T)
}

func portableSelect[T Float]() selectRoutines[T] {
	t := selectRoutines[T]{
		clip: clipGo[T], clipGrad: clipGradGo[T], cube: cubeGo[T], inverseSquare: inverseSquareGo[T],
		maxColumns: extremeColumnsGo[T](true), minColumns: extremeColumnsGo[T](false),
	}
	for form := range t.where {
		t.where[form] = whereGo[T]
	}
	for r := range relations {
		for form := range t.compare[r] {
			t.compare[r][form] = func(dst []uint8, a, b []T) { compareGo(r, dst, a, b) }
		}
	}
	return t
}

func clipGo[T Float](dst, x []T, lo, hi T) {
	for i, v := range x {
		dst[i] = min(max(v, lo), hi)
	}
}

func gate[T Float](g, x, lo, hi T) T {
	if lo <= x && x <= hi {
		return g
	}
	return 0
}

func clipGradGo[T Float](dst, g, x []T, lo, hi T) {
	for i, v := range x {
		dst[i] = gate(g[i], v, lo, hi)
	}
}

// indexMask turns an index into a result into one into an operand.
func indexMask[T Float](x []T) int {
	if len(x) == 1 {
		return 0
	}
	return -1
}

// bit compiles to no branch, which data would make unpredictable.
func bit(b bool) uint8 {
	if b {
		return 1
	}
	return 0
}

func compareGo[T Float](r Relation, dst []uint8, a, b []T) {
	ma, mb := indexMask(a), indexMask(b)
	ifLess, ifEqual, flip := bit(r == Less || r == LessEqual), bit(r != Less), bit(r == NotEqual)
	for i := range dst {
		u, v := a[i&ma], b[i&mb]
		dst[i] = (bit(u < v)&ifLess | bit(u == v)&ifEqual) ^ flip
	}
}

func whereGo[T Float](dst []T, cond []uint8, a, b []T) {
	ma, mb := indexMask(a), indexMask(b)
	for i := range dst {
		dst[i] = [2]T{b[i&mb], a[i&ma]}[bit(cond[i] != 0)]
	}
}
