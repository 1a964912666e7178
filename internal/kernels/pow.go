package kernels

import "math"

// A float32 power is rounded from a more exact one, which is found faster than by math.Pow: by a product for the usual
// exponents, and else from tables, to about 2⁻⁴⁴, which nearly always decides the rounding.

// useFastPowers replaces the power and the remainder in a table whose other routines are final.
func useFastPowers(t *table[float32]) {
	t.binary[Pow], t.binary[Mod] = completed(t, t.quickPow, pow32), completed(t, t.quickMod, mod[float32])
	general := t.binary[Pow].scalarRight
	inverseSquare := completed(t, func(dst, a, _ []float32) { t.inverseSquare(dst, a) }, pow32).scalarRight
	t.binary[Pow].scalarRight = func(dst, a []float32, b float32) {
		switch b {
		case -1:
			t.binary[Div].scalarLeft(dst, 1, a)
		case 1:
			copy(dst, a)
		case 2:
			t.unary[Square](dst, a)
		case 3:
			t.cube(dst, a)
		case -2:
			inverseSquare(dst, a, b)
		default:
			general(dst, a, b)
		}
	}
}

// completed returns a function that is quick where that routine is sure, and exact elsewhere.
func completed(
	t *table[float32], quick func(dst, a, b []float32), exact func(a, b float32) float32,
) binaryForms[float32] {
	if quick == nil {
		return zipped(exact)
	}
	const block = 256
	vectors := func(dst, a, b []float32) {
		var memory [block]float32 // since dst may be an operand
		for i := 0; i < len(dst); i += block {
			results := onStack(memory[:min(block, len(dst)-i)])
			quick(results, a[i:], b[i:])
			if sum := t.sum(results); sum != sum {
				for j, v := range results {
					if v != v {
						results[j] = exact(a[i+j], b[i+j])
					}
				}
			}
			copy(dst[i:], results)
		}
	}
	withScalar := func(dst, x []float32, v float32, left bool) {
		var memory [block]float32
		repeated := onStack(memory[:min(block, len(dst))])
		t.fill(repeated, v)
		for i := 0; i < len(dst); i += block {
			if part := dst[i:min(i+block, len(dst))]; left {
				vectors(part, repeated, x[i:])
			} else {
				vectors(part, x[i:], repeated)
			}
		}
	}
	return binaryForms[float32]{
		vectors:     vectors,
		scalarLeft:  func(dst []float32, a float32, b []float32) { withScalar(dst, b, a, true) },
		scalarRight: func(dst, a []float32, b float32) { withScalar(dst, a, b, false) },
	}
}

// mod returns the remainder with the sign of b.
func mod[T Float](a, b T) T {
	r := math.Mod(float64(a), float64(b))
	if r != 0 && (r < 0) != (b < 0) {
		r += float64(b)
	}
	return T(r)
}

// cubeGo is correctly rounded in all but about one case in 2²³, as the assembly is.
func cubeGo[T Float](dst, x []T) {
	for i, v := range x {
		dst[i] = T(float64(v) * float64(v) * float64(v))
	}
}

func inverseSquareGo[T Float](dst, x []T) {
	for i := range dst {
		dst[i] = T(1 / (float64(x[i]) * float64(x[i])))
	}
}

const powSteps = 128 // of each table, per doubling

// logSteps has 1/c and log₂ c for each c = 1/2 + i/powSteps, and expSteps has 2^(i/powSteps).
var logSteps, expSteps = powTables()

func powTables() (logs [powSteps][2]float64, exps [powSteps]float64) {
	for i := range powSteps {
		c := 0.5 + float64(i)/powSteps
		logs[i], exps[i] = [2]float64{1 / c, math.Log(c) * math.Log2E}, math.Exp2(float64(i)/powSteps)
	}
	return logs, exps
}

func pow32(a, b float32) float32 {
	const (
		rounder    = 3 << 51            // adding it leaves the nearest integer in the low bits
		lowestBits = 0x3fe6a09e667f3bcd // of √½
		doubt      = 0x1p-42
	)
	if whole := int32(b); a < 0 && b > -1<<24 && b < 1<<24 && float32(whole) == b {
		return float32(1-2*(whole&1)) * pow32(-a, b)
	}
	if !(a > 0 && a <= math.MaxFloat32) {
		return float32(math.Pow(float64(a), float64(b)))
	}
	// a is 2^e·m with m near 1, and m is c·(1 + r) with r tiny.
	bits := math.Float64bits(float64(a))
	e := int64(bits-lowestBits) >> 52
	m := math.Float64frombits(bits - uint64(e)<<52)
	steps := m*powSteps + rounder
	c := &logSteps[(math.Float64bits(steps)-powSteps/2)%powSteps]
	r := (m - (steps-rounder)*(1.0/powSteps)) * c[0]
	r2 := r * r
	log := r + r2*((r*(1.0/3)-0.5)+r2*((r*0.2-0.25)+r2*(r*(1.0/7)-1.0/6)))
	y := float64(b) * (float64(e) + c[1] + log*math.Log2E)
	if math.Abs(y) < 160 {
		steps = y*powSteps + rounder
		k := int64(int32(math.Float64bits(steps)))
		z := (y - (steps-rounder)*(1.0/powSteps)) * math.Ln2
		scale := math.Float64frombits(math.Float64bits(expSteps[k&(powSteps-1)]) + uint64(k>>7)<<52)
		power := scale + scale*(z+z*z*(0.5+z*(1.0/6)+z*z*(1.0/24)))
		if rounded := float32(power * (1 - doubt)); rounded == float32(power*(1+doubt)) {
			return rounded
		}
	}
	return float32(math.Pow(float64(a), float64(b)))
}
