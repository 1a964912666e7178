package philox

import (
	"math"
	"slices"
	"testing"
)

// The vectors are those published with Random123, D. E. Shaw Research's library.
func TestKnownAnswers(t *testing.T) {
	const ones = math.MaxUint64
	for _, row := range []struct {
		key           Key
		counter, want [4]uint64
	}{
		{want: [4]uint64{0x16554d9eca36314c, 0xdb20fe9d672d0fdc, 0xd7e772cee186176b, 0x7e68b68aec7ba23b}},
		{Key{ones, ones}, [4]uint64{ones, ones, ones, ones},
			[4]uint64{0x87b092c3013fe90b, 0x438c3c67be8d0224, 0x9cc7d7c69cd777b6, 0xa09caebf594f0ba0}},
		{Key{0x452821e638d01377, 0xbe5466cf34e90c6c},
			[4]uint64{0x243f6a8885a308d3, 0x13198a2e03707344, 0xa4093822299f31d0, 0x082efa98ec4e6c89},
			[4]uint64{0xa528f45403e61d95, 0x38c72dbd566e9788, 0xa5a1610e72fd18b5, 0x57bd43b5e52b7fe6}},
	} {
		var keys schedule
		var got [4]uint64
		keys.expand(row.key)
		got[0], got[1], got[2], got[3] = keys.block(row.counter[0], row.counter[1], row.counter[2], row.counter[3])
		if got != row.want {
			t.Errorf("key %x, counter %x: got %x, want %x", row.key, row.counter, got, row.want)
		}
	}
}

// The numbers are from NumPy's Generator(Philox(key=42+(7<<64), counter=start-1)).random,
// where start is 0, or 1<<64 for those that went through the Box-Muller transform.
func TestEveryRunOfASequenceMatchesNumPy(t *testing.T) {
	everyRun(t, Uniform[float64], 0, 0.18679404565457447, 0.5581283214608338, 0.10883915244622189,
		0.8794511994100581, 0.649420079613736, 0.8848813535936771)
	everyRun(t, Uniform[float32], 0, 0.17392867803573608, 0.18679404258728027, 0.6456562876701355,
		0.558128297328949, 0.2808818221092224, 0.10883909463882446, 0.8941745162010193, 0.8794511556625366,
		0.30671268701553345, 0.6494200229644775)
	normal := []float64{0.44006871588907626, -1.7174750784537565, 1.31229840652789, 0.052343529909381244,
		0.40319188091186614, -2.2663389195652743}
	everyRun(t, Normal[float64], 1e-14, normal...)
	everyRun(t, Normal[float32], 2e-7, normal...)
}

func everyRun[T float32 | float64](t *testing.T, draw func([]T, Key, uint64), tolerance float64, want ...float64) {
	t.Helper()
	for lo := range want {
		for hi := lo; hi <= len(want); hi++ {
			got := make([]T, hi-lo)
			draw(got, Key{42, 7}, uint64(lo))
			near := func(a T, b float64) bool { return math.Abs(float64(a)-b) <= tolerance }
			if !slices.EqualFunc(got, want[lo:hi], near) {
				t.Errorf("places %d to %d: got %v, want %v", lo, hi, got, want[lo:hi])
			}
		}
	}
}

func BenchmarkUniform(b *testing.B) {
	dst := make([]float32, 4096)
	b.SetBytes(4 * 4096)
	for b.Loop() {
		Uniform(dst, Key{1, 2}, 0)
	}
}

func TestFloat32NormalsAreRoundedFloat64Ones(t *testing.T) {
	narrow, wide := make([]float32, 1<<20+1), make([]float64, 1<<20+1)
	Normal(narrow, Key{1, 2}, 3)
	Normal(wide, Key{1, 2}, 3)
	for i, v := range wide {
		if narrow[i] != float32(v) {
			t.Fatalf("number %d is %v, want %v", i, narrow[i], float32(v))
		}
	}
}
