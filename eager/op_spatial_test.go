package eager

import (
	"encoding/json"
	"errors"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/op"
)

// spatialCase is a convolution, pool or attention op with the shapes of its inputs.
type spatialCase struct {
	op     Op
	shapes [][]int
	mask   []int
}

func spatialCases(batch int) []spatialCase {
	conv := ConvOptions{Stride: [2]int{2, 1}, Padding: [2]int{1, 2}, Dilation: [2]int{1, 2}, Groups: 2}
	pool := PoolOptions{Window: [2]int{3, 2}, Stride: [2]int{2, 0}, Padding: [2]int{1, 0}}
	x, filter, y, pooled := []int{batch, 5, 6, 4}, []int{40, 2, 3, 2}, []int{batch, 3, 8, 40}, []int{batch, 3, 3, 4}
	q, k, v, out := []int{batch, 2, 5, 3}, []int{batch, 2, 7, 3}, []int{batch, 2, 7, 4}, []int{batch, 2, 5, 4}
	qkv := []int{batch, 5, 18}
	return []spatialCase{
		{op: convOp{ConvOptions: conv}, shapes: [][]int{x, filter}},
		{op: convInputGradOp{ConvOptions: conv}, shapes: [][]int{y, filter, x}},
		{op: convFilterGradOp{conv}, shapes: [][]int{y, x, filter}},
		{op: maxPoolOp{pool}, shapes: [][]int{x}},
		{op: maxPoolGradOp{PoolOptions: pool}, shapes: [][]int{pooled, x}},
		{op: maxPoolTangentOp{pool}, shapes: [][]int{x, x}},
		{op: avgPoolOp{pool}, shapes: [][]int{x}},
		{op: avgPoolGradOp{PoolOptions: pool}, shapes: [][]int{pooled, x}},
		{op: attentionOp{true}, shapes: [][]int{q, k, v}, mask: []int{batch, 1, 5, 7}},
		{op: attentionGradOp{true}, shapes: [][]int{out, q, k, v}, mask: []int{7}},
		{op: selfAttentionOp{2, true}, shapes: [][]int{qkv}},
		{op: selfAttentionGradOp{2, true}, shapes: [][]int{{batch, 5, 6}, qkv}},
		{op: splitHeadsOp{headLayout{3, 2}}, shapes: [][]int{qkv}},
		{op: joinHeadsOp{headLayout{3, 2}}, shapes: [][]int{q, q, q}},
	}
}

func (s spatialCase) specs(dtype DType) (in []Spec) {
	for _, shape := range s.shapes {
		in = append(in, Spec{DType: dtype, Shape: shape})
	}
	if s.mask != nil {
		in = append(in, Spec{DType: Bool, Shape: s.mask})
	}
	return in
}

// spatialBuffers returns buffers with elements from value.
func spatialBuffers(specs []Spec, value func() float64) (buffers []Buffer) {
	for _, spec := range specs {
		b := array.New(spec)
		for i := range array.Len(b) {
			switch v := value(); spec.DType {
			case Float32:
				Data[float32](b)[i] = float32(v)
			case Float64:
				Data[float64](b)[i] = v
			default:
				Data[bool](b)[i] = v > -0.5
			}
		}
		buffers = append(buffers, b)
	}
	return buffers
}

// spatialEval runs an op in some parts on outputs full of NaN, and returns their elements.
func spatialEval(t *testing.T, o Op, in []Buffer, outSpecs []Spec, parts int) (elements []float64) {
	t.Helper()
	env := op.NewEnv(NewContext().runner().Kernels)
	out, traits := spatialBuffers(outSpecs, math.NaN), o.(op.Builtin).Traits()
	in, specs := slices.Clone(in), make([]Spec, len(in))
	for i := range in {
		specs[i] = in[i].Spec
		if !traits.ReadsData(i) {
			in[i] = Buffer{Spec: specs[i]}
		}
	}
	work := op.WorkOf(o, specs, outSpecs)
	allocations := testing.AllocsPerRun(20, func() {
		for part := range parts {
			lo, hi := work.Share(part, parts)
			if err := op.Eval(o, env, lo, hi, in, out); err != nil {
				t.Fatalf("%s: %v", o.Name(), err)
			}
		}
	})
	if allocations != 0 {
		t.Errorf("%s allocates %v times", o.Name(), allocations)
	}
	for _, b := range out {
		for i := range array.Len(b) {
			elements = append(elements, array.Float(b, i))
		}
	}
	return elements
}

func TestSpatialOpsSplitWithoutAllocating(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for _, s := range append(spatialCases(4), spatialCases(0)...) {
		for _, dtype := range []DType{Float32, Float64} {
			out, err := s.op.Infer(s.specs(dtype))
			if err != nil {
				t.Fatalf("%s: %v", s.op.Name(), err)
			}
			// An element that was left as NaN equals nothing.
			in := spatialBuffers(s.specs(dtype), r.NormFloat64)
			if !slices.Equal(spatialEval(t, s.op, in, out, 1), spatialEval(t, s.op, in, out, 3)) {
				t.Errorf("%s%v gives other bits in three parts", s.op.Name(), s.specs(dtype))
			}
		}
	}
}

func TestSpatialEpiloguesEqualTheirSteps(t *testing.T) {
	r, hosted := rand.New(rand.NewPCG(1, 2)), 0
	for _, s := range spatialCases(4) {
		host, ok := s.op.(op.Host)
		for bits := 0; ok && bits < 16; bits++ {
			e := op.Epilogue{Bias: bits&1 != 0, Add: bits&2 != 0, Relu: bits&4 != 0, Mask: bits&8 != 0}
			fused, accepted := host.WithEpilogue(e)
			if !accepted {
				continue
			}
			hosted++
			out, _ := s.op.Infer(s.specs(Float64))
			in := spatialBuffers(s.specs(Float64), r.NormFloat64)
			want := spatialEval(t, s.op, in, out, 1)
			step := func(on bool, shape []int, f func(v, operand float64) float64) {
				if !on {
					return
				}
				operand := spatialBuffers([]Spec{{DType: Float64, Shape: shape}}, r.NormFloat64)[0]
				if shape != nil {
					in = append(in, operand)
				}
				for i := range want {
					want[i] = f(want[i], array.Float(operand, i%array.Len(operand)))
				}
			}
			step(e.Bias, out[0].Shape[3:], func(v, bias float64) float64 { return v + bias })
			step(e.Add, out[0].Shape, func(v, addend float64) float64 { return v + addend })
			step(e.Relu, nil, func(v, _ float64) float64 { return max(v, 0) })
			step(e.Mask, out[0].Shape, func(v, mask float64) float64 { return v * max(math.Copysign(1, mask), 0) })
			if fused.(op.Host).Epilogue() != e || !slices.Equal(spatialEval(t, fused, in, out, 3), want) {
				t.Errorf("%s is wrong with %+v", s.op.Name(), e)
			}
		}
	}
	if want := 16 + 16 + 2 + 2; hosted != want {
		t.Errorf("%d epilogues were accepted, want %d", hosted, want)
	}
}

func TestSpatialOpsTakeUnknownSizes(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for _, s := range slices.Repeat(spatialCases(4), 30) {
		in := s.specs(Float32)
		want, _ := s.op.Infer(slices.Clone(in))
		for i := range in {
			for axis := range in[i].Shape {
				if r.IntN(3) == 0 {
					in[i].Shape = array.WithDim(in[i].Shape, axis, array.Unknown)
				}
			}
		}
		got, err := op.Infer(s.op, in)
		compatible := func(a, b Spec) bool { return array.Compatible(a.Shape, b.Shape) }
		if err != nil || !slices.EqualFunc(got, want, compatible) {
			t.Fatalf("%s%v is %v, %v; want %v", s.op.Name(), in, got, err, want)
		}
	}
}

func TestSpatialOpsSurviveSavingAndDamage(t *testing.T) {
	for _, s := range spatialCases(4) {
		loaded := reflect.New(reflect.TypeOf(builtins[s.op.Name()]))
		text, err := json.Marshal(s.op)
		if err != nil || json.Unmarshal(text, loaded.Interface()) != nil || loaded.Elem().Interface() != s.op {
			t.Errorf("%s does not come back from %s: %v", s.op.Name(), text, err)
		}
		in := s.specs(Float32)
		damaged := [][]Spec{nil, s.specs(Int32), slices.Concat(in, in, in)}
		for i := range s.shapes {
			damaged = append(damaged, slices.Replace(slices.Clone(in), i, i+1, Spec{DType: Float32, Shape: []int{2}}))
		}
		for _, in := range damaged {
			if _, err := s.op.Infer(in); !errors.Is(err, ErrShape) && !errors.Is(err, ErrDType) {
				t.Errorf("%s%v gave %v", s.op.Name(), in, err)
			}
		}
	}
}

func TestSpatialOpsNameTheirFaults(t *testing.T) {
	c := NewContext()
	ones := func(shape ...int) *Tensor { return c.Fill(Float32, 1, shape...) }
	x, filter, q, two := ones(1, 4, 4, 4), ones(6, 4, 3, 3), ones(2, 3, 4), [2]int{2, 2}
	for _, fault := range []struct {
		result *Tensor
		kind   error
		words  string
	}{
		{c.Conv2D(x, filter, ConvOptions{Stride: [2]int{1, -1}}), ErrValue, "stride"},
		{c.Conv2D(x, filter, ConvOptions{Padding: [2]int{-1, 0}}), ErrValue, "padding"},
		{c.Conv2D(x, filter, ConvOptions{Dilation: [2]int{math.MaxInt, 1}}), ErrValue, "dilation"},
		{c.Conv2D(x, filter, ConvOptions{Groups: -1}), ErrValue, "groups"},
		{c.Conv2D(x, filter, ConvOptions{Groups: 4}), ErrShape, "do not divide"},
		{c.Conv2D(x, filter, ConvOptions{Groups: 2}), ErrShape, "takes 4 channels"},
		{c.Conv2D(x, filter, ConvOptions{Dilation: two}), ErrShape, "spans 5"},
		{c.Conv2D(x, ones(6, 4, 0, 3), ConvOptions{}), ErrShape, "at least one row"},
		{c.Conv2D(x, filter, ConvOptions{Stride: [2]int{1 << 30, 1 << 30}, Padding: [2]int{1 << 28, 1 << 28}}),
			ErrTooLarge, "padded"},
		{c.Conv2D(x, c.Cast(filter, Float64), ConvOptions{}), ErrDType, "float64"},
		{c.Conv2D(x, nil, ConvOptions{}), errNilTensor, "nil"},
		{c.MaxPool2D(x, PoolOptions{}), ErrValue, "window"},
		{c.MaxPool2D(x, PoolOptions{Window: two, Padding: two}), ErrValue, "half"},
		{c.MaxPool2D(x, PoolOptions{Window: two, Stride: [2]int{-2, 1}}), ErrValue, "stride"},
		{c.AvgPool2D(x, PoolOptions{Window: [2]int{1, 5}}), ErrShape, "width"},
		{c.AvgPool2D(ones(1, 0, 4, 1), PoolOptions{Window: two, Padding: [2]int{1, 1}}), ErrShape, "nothing to pool"},
		{c.Attention(q, ones(2, 3, 5), q, nil, false), ErrShape, "depth"},
		{c.Attention(q, q, ones(2, 5, 4), nil, false), ErrShape, "keys"},
		{c.Attention(q, q, q, c.Fill(Int32, 1, 3, 3), false), ErrDType, "bool"},
		{c.Attention(q, q, q, c.Fill(Bool, 1, 3, 2), false), ErrShape, "broadcast"},
		{c.Attention(q, q, q, c.Fill(Bool, 1, 1, 1, 3, 3), false), ErrShape, "broadcast"},
		{c.SelfAttention(ones(1, 2, 12), 0, true), ErrValue, "heads"},
		{c.SelfAttention(ones(1, 2, 12), 3, true), ErrShape, "3 heads"},
	} {
		if err := fault.result.Err(); !errors.Is(err, fault.kind) || !strings.Contains(err.Error(), fault.words) {
			t.Errorf("got %v, want %v about %q", err, fault.kind, fault.words)
		}
	}
}
