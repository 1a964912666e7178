package philox

import "math"

// Normal fills dst with the standard normal numbers from place first on. They are
// computed in float64, two from each two words.
func Normal[T float32 | float64](dst []T, key Key, first uint64) {
	var keys schedule
	keys.expand(key)
	if narrow, ok := any(dst).([]float32); ok {
		normal32(narrow, &keys, first)
		return
	}
	for index, skip := first/4, first%4; len(dst) > 0; index, skip = index+1, 0 {
		a, b, c, d := keys.block(index, normalStream, 0, 0)
		w, x := boxMuller(a, b)
		y, z := boxMuller(c, d)
		numbers := [4]T{T(w), T(x), T(y), T(z)}
		dst = dst[copy(dst, numbers[skip:]):]
	}
}

func boxMuller(a, b uint64) (float64, float64) {
	radius := math.Sqrt(-2 * math.Log(1-fraction(a)))
	sin, cos := math.Sincos(2 * math.Pi * fraction(b))
	return radius * cos, radius * sin
}

// normal32 draws the words of many pairs first, so that the processor can overlap their arithmetic.
func normal32(dst []float32, keys *schedule, first uint64) {
	var words [64]uint64
	var numbers [len(words)]float32
	for index, skip := first/4, int(first%4); len(dst) > 0; skip = 0 {
		n := min(len(words), (skip+len(dst)+3)&^3)
		for i := 0; i < n; i, index = i+4, index+1 {
			words[i], words[i+1], words[i+2], words[i+3] = keys.block(index, normalStream, 0, 0)
		}
		for i := 0; i < n; i += 2 {
			numbers[i], numbers[i+1] = boxMuller32(words[i], words[i+1])
		}
		dst = dst[copy(dst, numbers[skip:n]):]
	}
}

const stepBits, steps = 9, 1 << 9

// logSteps has 1/c and log c for each c = (steps + i + 1)/(2·steps), and turnSteps the cosine
// and sine of i/steps of a turn.
var logSteps, turnSteps = normalTables()

func normalTables() (logs, turns [steps][2]float64) {
	for i := range steps {
		c := float64(steps+i+1) / (2 * steps)
		logs[i] = [2]float64{1 / c, math.Log(c)}
		turns[i][1], turns[i][0] = math.Sincos(2 * math.Pi * float64(i) / steps)
	}
	return logs, turns
}

// boxMuller32 is boxMuller rounded to float32. Tables give it to about 2⁻⁴², which nearly always
// decides the rounding.
func boxMuller32(a, b uint64) (float32, float32) {
	const mantissa = 1<<52 - 1
	bits := math.Float64bits(1 - fraction(a))
	step := &logSteps[bits&mantissa>>(52-stepBits)]
	r := math.Float64frombits(bits&mantissa|1022<<52)*step[0] - 1
	log := float64(int64(bits>>52)-1022)*math.Ln2 + step[1] + (r + r*r*(r*(1.0/3)-0.5+r*r*(r*0.2-0.25)))
	radius := math.Sqrt(-2 * log)

	turn := &turnSteps[b>>(64-stepBits)]
	t := float64(int64(b>>11&(1<<(53-stepBits)-1))) * (2 * math.Pi * 0x1p-53)
	t2 := t * t
	sin, cos := radius*t*(1+t2*(t2*(1.0/120)-1.0/6)), radius*(1+t2*(t2*(1.0/24)-0.5))
	x, y := turn[0]*cos-turn[1]*sin, turn[1]*cos+turn[0]*sin
	if doubt := radius * 0x1p-41; radius > 0x1p-4 && float32(x-doubt) == float32(x+doubt) && float32(y-doubt) == float32(y+doubt) {
		return float32(x), float32(y)
	}
	x, y = boxMuller(a, b)
	return float32(x), float32(y)
}
