package eager

import (
	"fmt"
	"math"

	"github.com/pdev/pdev/device"
	"github.com/pdev/pdev/internal/kernels"
	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/op"
)

// castStored is Cast from or to a stored dtype. What has no direct way goes by way of a float.
func (c *Context) castStored(x *Tensor, dtype DType) *Tensor {
	switch from := x.DType(); {
	case from == dtype || x.Err() != nil:
		return c.IdentityN(x)[0]
	case !dtype.IsStored():
		return c.Cast(c.apply(storedCastOp{Float32}, x), dtype)
	case !from.IsStored() && !from.IsFloat():
		x = c.Cast(x, Float64)
	}
	return c.apply(storedCastOp{dtype}, x)
}

// storedCastOp converts floats or a stored dtype to a stored dtype, or that to float32. It works on a
// few rows at a time, and gives up the pages of a mapped input as it goes, so that loading a model takes
// little more memory than the result.
type storedCastOp struct {
	DType DType `json:"dtype"`
}

var _ = register(storedCastOp{})

func (storedCastOp) Name() string        { return "StoredCast" }
func (o storedCastOp) Traits() op.Traits { return op.Traits{Fallible: o.DType.IsQuantized()} }

func (o storedCastOp) Infer(in []Spec) ([]Spec, error) {
	err := checkStored(in, 1, 0)
	if err != nil && o.DType.IsStored() {
		err = floatTypes.checkAll(in, 1)
	}
	if err != nil {
		return nil, err
	}
	if !o.DType.IsStored() && o.DType != Float32 {
		return nil, fmt.Errorf("%w: it cannot give %v", ErrDType, o.DType)
	}
	return []Spec{{DType: o.DType, Shape: in[0].Shape}}, nil
}

// unitSize returns the elements in a unit of the work, which is a panel if either side is quantized.
func (o storedCastOp) unitSize(x Spec) int {
	if x.DType.IsQuantized() || o.DType.IsQuantized() {
		return max(kernels.PanelRows*x.Shape[1], 1)
	}
	return 4096
}

func (o storedCastOp) Work(in, _ []Spec) op.Work {
	size := o.unitSize(in[0])
	return op.Work{Units: (in[0].Size() + size - 1) / size, Cost: in[0].Size() * costScalar}
}

func (o storedCastOp) Eval(env *Env, in, out []Buffer) error {
	const releasedBytes = 4 << 20
	x, y, released := in[0], out[0], 0
	size := o.unitSize(x.Spec)
	lo, hi := op.Range(env)
	for unit := lo; unit < hi; unit++ {
		first, end := unit*size, min((unit+1)*size, x.Size())
		floats := Data[float32](y)
		if floats == nil {
			floats = op.ScratchOf[float32](env, end-first)
		} else {
			floats = floats[first:end]
		}
		floats = decode(env.Kernels, floats, x, first)
		switch {
		case o.DType.IsQuantized():
			rows := kernels.Dense(floats, len(floats)/x.Shape[1], x.Shape[1])
			if !kernels.Quantize(env.Kernels, env.Workspace, array.Stored(y), unit, rows) {
				return fmt.Errorf("%w: a NaN or an infinity cannot be quantized", ErrValue)
			}
		case o.DType != Float32:
			kernels.ToHalves(array.Bytes(y)[2*first:2*end], floats, array.Format(o.DType))
		}
		if unit == lo {
			released = first * x.DType.Size()
		}
		done := end * x.DType.Size()
		if !x.DType.IsQuantized() && (unit == hi-1 || done-released >= releasedBytes) {
			array.ReleaseBytes(x, released, done)
			released = done
		}
	}
	return nil
}

// decode returns as many elements of x as fit in room, from the first on, as float32. They are whole rows
// if x is quantized.
func decode(set *kernels.Set, room []float32, x Buffer, first int) []float32 {
	switch x.DType {
	case Float32:
		return Data[float32](x)[first:][:len(room)]
	case Float64:
		for i, v := range Data[float64](x)[first:][:len(room)] {
			room[i] = roundToOdd(v)
		}
	case Float16, Bfloat16:
		kernels.FromHalves(set, room, array.Bytes(x)[2*first:][:2*len(room)], array.Format(x.DType))
	default:
		for at, cols := 0, x.Shape[1]; at < len(room); at += cols {
			kernels.DecodeRow(set, room[at:][:cols], array.Stored(x), (first+at)/cols)
		}
	}
	return room
}

// roundToOdd gives an inexact result the last bit 1. Rounding that again, to fewer bits, is then the same
// as rounding v.
func roundToOdd(v float64) float32 {
	near := float32(v)
	bits := math.Float32bits(near)
	if float64(near) == v || math.IsNaN(v) || math.IsInf(float64(near), 0) {
		return near
	}
	if math.Abs(float64(near)) > math.Abs(v) {
		bits--
	}
	return math.Float32frombits(bits | 1)
}

func (storedCastOp) VJP(*Context, Application, []*Tensor) []*Tensor { return []*Tensor{nil} }
func (storedCastOp) JVP(*Context, Application, []*Tensor) []*Tensor { return []*Tensor{nil} }

// readable returns a small buffer in a dtype whose elements can be read one by one.
func readable(b Buffer) Buffer {
	if !b.DType.IsQuantized() {
		return b
	}
	set, _ := device.Kernels(kernels.Portable) // which every processor has
	floats := array.New(Spec{DType: Float32, Shape: b.Shape})
	decode(set, Data[float32](floats), b, 0)
	return floats
}
