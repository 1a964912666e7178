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

// appendTime spells a time as its own clock shows it, and midnight as a date alone.
func appendTime(cell []byte, t time.Time) []byte {
	if h, m, s := t.Clock(); h+m+s+t.Nanosecond() == 0 {
		return t.AppendFormat(cell, time.DateOnly)
	}
	return t.AppendFormat(cell, "2006-01-02 15:04:05.999999999")
}
