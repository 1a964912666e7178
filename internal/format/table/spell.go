package table

import (
	"fmt"
	"math"
	"reflect"
	"strconv"
	"time"
)

// Duration is a length of time as a file stores it: so many units.
type Duration struct {
	Count int64
	Unit  time.Duration
}

// Seconds returns the length in the one unit that durations are read in.
func (d Duration) Seconds() float64 { return float64(d.Count) / float64(time.Second/d.Unit) }

// AppendValue spells a Go value as a cell: a string, number, bool, time.Time or time.Duration,
// a pointer to one, or nil for a missing value.
func AppendValue(cell []byte, value any) ([]byte, error) {
	v := reflect.ValueOf(value)
	if v.Kind() == reflect.Pointer {
		v = v.Elem()
	}
	switch {
	case !v.IsValid():
		return cell, nil
	case v.Kind() == reflect.String:
		return append(cell, v.String()...), nil
	case v.Kind() == reflect.Bool:
		return strconv.AppendBool(cell, v.Bool()), nil
	case v.Type() == reflect.TypeFor[time.Duration]():
		return appendFloat(cell, time.Duration(v.Int()).Seconds(), 64), nil
	case v.CanInt():
		return strconv.AppendInt(cell, v.Int(), 10), nil
	case v.CanUint():
		return strconv.AppendUint(cell, v.Uint(), 10), nil
	case v.CanFloat():
		return appendFloat(cell, v.Float(), v.Type().Bits()), nil
	}
	if t, ok := v.Interface().(time.Time); ok {
		return appendTime(cell, t), nil
	}
	return cell, fmt.Errorf("a %T is no cell of a table; give a string, a number, a bool, a time.Time or nil", value)
}

// appendFloat spells a number of 32 or 64 bits with the fewest digits that identify it.
func appendFloat(cell []byte, v float64, bits int) []byte {
	if size := math.Abs(v); size != 0 && (size < 1e-9 || size >= 1e21) {
		return strconv.AppendFloat(cell, v, 'e', -1, bits)
	}
	return strconv.AppendFloat(cell, v, 'f', -1, bits)
}

// spellNumber spells a cell of a column of numbers, in which NaN is missing.
func spellNumber(v float64) string {
	if math.IsNaN(v) {
		return ""
	}
	return view(appendFloat(nil, v, 64))
}

// widen returns the number that a float32 is spelled as: 0.1, and not 0.10000000149. For the usual sizes it
// tries more and more digits, which is several times as quick as spelling it. Those products are exact.
func widen(v float32) float64 {
	wide := float64(v)
	size := math.Abs(wide)
	const fraction = 1<<23 - 1 // a power of two has none, and its neighbours are not equally far
	if size >= 1e-4 && size < 1e5 && math.Float32bits(v)&fraction != 0 {
		// A shorter spelling is also what six digits round to, so they are the most to begin with.
		exponent := int(math.Float32bits(v)>>23&0xff) - 126
		const log2 = 1233 // times 4096
		for decimals := 5 - exponent*log2>>12; decimals <= 12; decimals++ {
			scale := math.Pow10(decimals)
			if rounded := math.RoundToEven(wide*scale) / scale; float32(rounded) == v {
				return rounded
			}
		}
	}
	if size > 0 && size <= math.MaxFloat32 {
		wide, _ = strconv.ParseFloat(view(strconv.AppendFloat(make([]byte, 0, 24), wide, 'e', -1, 32)), 64)
	}
	return wide
}

// appendTime spells a time as its own clock shows it, and midnight as a date alone.
func appendTime(cell []byte, t time.Time) []byte {
	if h, m, s := t.Clock(); h+m+s+t.Nanosecond() == 0 {
		return t.AppendFormat(cell, time.DateOnly)
	}
	return t.AppendFormat(cell, "2006-01-02 15:04:05.999999999")
}
