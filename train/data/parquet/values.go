package parquet

import (
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"math/big"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/format"

	pdevformat "github.com/pdev/pdev/internal/format"
	"github.com/pdev/pdev/internal/format/table"
)

// converter returns a value that is not null as a row of package data has it, or an error.
type converter func(parquet.Value) any

const wayOut = "convert the column, or list it in the ignore option"

// converterOf returns nil for a column whose values are just what they are stored as.
func converterOf(c *parquet.Column, element *format.SchemaElement, h hint) (converter, error) {
	if !c.Leaf() || c.Repeated() {
		return nil, errors.New("the column is nested (a Parquet list, map or struct); " +
			"give each part a column of its own, or list the column in the ignore option")
	}
	logical := element.LogicalType.Value
	if t := c.Type().LogicalType(); logical == nil && t != nil { // as an old file's converted type implies
		logical = t.Value
	}
	kind := c.Type().Kind()
	zone, err := h.location()
	switch {
	case err != nil:
		return nil, err
	case h.unit != 0 && kind == parquet.Int64:
		return func(v parquet.Value) any { return table.Duration{Count: v.Int64(), Unit: h.unit} }, nil
	case kind == parquet.Int96:
		return func(v parquet.Value) any { return sparkTime(v).In(zone) }, nil
	}
	switch t := logical.(type) {
	case nil, *format.StringType, *format.EnumType, *format.NullType:
	case *format.IntType:
		if !t.IsSigned && kind == parquet.Int32 {
			return func(v parquet.Value) any { return v.Uint32() }, nil
		} else if !t.IsSigned {
			return func(v parquet.Value) any { return v.Uint64() }, nil
		}
	case *format.DecimalType:
		if t.Scale >= 0 && t.Scale <= 1000 {
			return func(v parquet.Value) any { return json.Number(decimal(v, int(t.Scale))) }, nil
		}
		return nil, fmt.Errorf("the Parquet type %v is not supported; %s", t, wayOut)
	case *format.Float16Type:
		return func(v parquet.Value) any { return pdevformat.Float16(binary.LittleEndian.Uint16(v.ByteArray())) }, nil
	case *format.UUIDType:
		return func(v parquet.Value) any { return uuid(v.ByteArray()) }, nil
	case *format.DateType:
		return func(v parquet.Value) any { return time.Unix(int64(v.Int32())*secondsPerDay, 0).UTC() }, nil
	case *format.TimestampType:
		return func(v parquet.Value) any { return timeOf(v, t.Unit).In(zone) }, nil
	case *format.TimeType:
		return func(v parquet.Value) any { return timeOf(v, t.Unit).Format(time.TimeOnly) }, nil
	default:
		return nil, fmt.Errorf("the Parquet type %v is not supported; %s", t, wayOut)
	}
	if kind == parquet.FixedLenByteArray {
		return nil, fmt.Errorf("the Parquet type %v is not supported; %s", c.Type(), wayOut)
	}
	return nil, nil
}

const secondsPerDay = 24 * 60 * 60

func physical(v parquet.Value) any {
	switch v.Kind() {
	case parquet.Boolean:
		return v.Boolean()
	case parquet.Int32:
		return v.Int32()
	case parquet.Int64:
		return v.Int64()
	case parquet.Float:
		return v.Float()
	case parquet.Double:
		return v.Double()
	}
	if !utf8.Valid(v.ByteArray()) {
		return errors.New("the Parquet type BYTE_ARRAY holds bytes that are not text; " + wayOut)
	}
	return string(v.ByteArray())
}

// sparkTime reads the nanoseconds of a day, and its Julian number.
func sparkTime(v parquet.Value) time.Time {
	const julian1970 = 2_440_588
	n := v.Int96()
	return time.Unix((int64(n[2])-julian1970)*secondsPerDay, int64(n[1])<<32|int64(n[0]))
}

func integer(v parquet.Value) int64 {
	if v.Kind() == parquet.Int32 {
		return int64(v.Int32())
	}
	return v.Int64()
}

func timeOf(v parquet.Value, unit format.TimeUnit) time.Time {
	tick := int64(unit.Value.Duration())
	perSecond := int64(time.Second) / tick
	return time.Unix(integer(v)/perSecond, integer(v)%perSecond*tick).UTC()
}

// decimal spells a number whose last digits, as many as scale says, are its fraction.
func decimal(v parquet.Value, scale int) string {
	n := new(big.Int)
	if v.Kind() == parquet.Int32 || v.Kind() == parquet.Int64 {
		n.SetInt64(integer(v))
	} else if bytes := v.ByteArray(); n.SetBytes(bytes).Bit(max(8*len(bytes)-1, 0)) == 1 { // two's complement
		n.Sub(n, new(big.Int).Lsh(big.NewInt(1), uint(8*len(bytes))))
	}
	return new(big.Rat).SetFrac(n, new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(scale)), nil)).FloatString(scale)
}

func uuid(bytes []byte) string {
	h := hex.EncodeToString(bytes)
	return strings.Join([]string{h[:8], h[8:12], h[12:16], h[16:20], h[20:]}, "-")
}
