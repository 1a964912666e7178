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

// normal32 takes many pairs through one step after another, so that the processor can overlap their arithmetic.
func normal32(dst []float32, keys *schedule, first uint64) {
	var words [64]uint64
	var numbers [len(words)]float32
	var radii [len(words) / 2]float64
	for index, skip := first/4, int(first%4); len(dst) > 0; skip = 0 {
		n := min(len(words), (skip+len(dst)+3)&^3)
		for i := 0; i < n; i, index = i+4, index+1 {
			words[i], words[i+1], words[i+2], words[i+3] = keys.block(index, normalStream, 0, 0)
		}
		findRadii(radii[:n/2], words[:n])
		turnRadii(numbers[:n], radii[:n/2], words[:n])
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

// findRadii stores the radius of boxMuller for each pair of words, to about 2⁻⁴².
func findRadii(radii []float64, words []uint64) {
	const mantissa = 1<<52 - 1
	for i := range radii {
		bits := math.Float64bits(1 - fraction(words[2*i]))
		step := &logSteps[bits&mantissa>>(52-stepBits)]
		r := math.Float64frombits(bits&mantissa|1022<<52)*step[0] - 1
		radii[i] = float64(int64(bits>>52)-1022)*math.Ln2 + step[1] + (r + r*r*(r*(1.0/3)-0.5+r*r*(r*0.2-0.25)))
	}
	for i, log := range radii {
		radii[i] = math.Sqrt(-2 * log)
	}
}

// turnRadii stores boxMuller of each pair of words, rounded to float32. The tables are nearly always
// precise enough to decide the rounding; where they are not, it calls boxMuller itself.
func turnRadii(numbers []float32, radii []float64, words []uint64) {
	var doubtful uint64 // a bit for each pair
	for i, radius := range radii {
		b := words[2*i+1]
		turn := &turnSteps[b>>(64-stepBits)]
		t := float64(int64(b>>11&(1<<(53-stepBits)-1))) * (2 * math.Pi * 0x1p-53)
		t2 := t * t
		sin, cos := radius*t*(1+t2*(t2*(1.0/120)-1.0/6)), radius*(1+t2*(t2*(1.0/24)-0.5))
		x, y, doubt := turn[0]*cos-turn[1]*sin, turn[1]*cos+turn[0]*sin, radius*0x1p-41
		first, second := float32(x-doubt), float32(y-doubt)
		numbers[2*i], numbers[2*i+1] = first, second
		if !(radius > 0x1p-4 && first == float32(x+doubt) && second == float32(y+doubt)) {
			doubtful |= 1 << i
		}
	}
	for i := 0; doubtful != 0; i, doubtful = i+2, doubtful>>1 {
		if doubtful&1 != 0 {
			x, y := boxMuller(words[i], words[i+1])
			numbers[i], numbers[i+1] = float32(x), float32(y)
		}
	}
}
