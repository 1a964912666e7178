package kernels

// Rotate turns pairs of elements in each head of x, and stores them in dst. A head has twice as many elements as
// there are angles, and its element i is paired with element i+len(cos).
func Rotate[T Float](s *Set, dst, x, cos, sin []T, back bool) {
	half := len(cos)
	require(len(dst) == len(x) && len(sin) == half, "Rotate: the lengths differ")
	heads, first, second := rowCount(len(x), 2*half), 0, half
	if back { // turning back is turning the pair in the other order
		first, second = second, first
	}
	for head, n := 0, 0; head < heads; head += n {
		n = min(max(span/half, 1), heads-head)
		a, b := 2*head*half+first, 2*head*half+second
		tableOf[T](s).rotate(dst[a:], dst[b:], x[a:], x[b:], cos, sin, n)
	}
}

func rotateGo[T Float](u, v, a, b, cos, sin []T, heads int) {
	for head := range heads {
		for i, c := range cos {
			at := 2*head*len(cos) + i
			// The conversions keep a compiler from fusing, so that all sets round alike.
			u[at], v[at] = T(a[at]*c)-T(b[at]*sin[i]), T(b[at]*c)+T(a[at]*sin[i]) //nolint:unconvert
		}
	}
}
