package eager_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/pdev/pdev/eager"
)

func wantFloats(t *testing.T, x *eager.Tensor, want ...float32) {
	t.Helper()
	if got, err := eager.ToSlice[float32](x); err != nil || !slices.Equal(got, want) {
		t.Errorf("got %v, %v; want %v", got, err, want)
	}
}

func filled(v float32, n int) *eager.Tensor { return eager.FromSlice(slices.Repeat([]float32{v}, n)) }

func functionOf(f func(c *eager.Context, in []*eager.Tensor) *eager.Tensor) *eager.Function {
	return eager.NewFunction("f", func(c *eager.Context, in []*eager.Tensor) ([]*eager.Tensor, error) {
		return []*eager.Tensor{f(c, in)}, nil
	})
}

func callOne(c *eager.Context, f *eager.Function, in ...*eager.Tensor) *eager.Tensor {
	out, err := c.Call(f, in...)
	if err != nil {
		return eager.Fail(err)
	}
	return out[0]
}

func TestAnErrorNamesTheOpItsInputsAndTheCallersLine(t *testing.T) {
	c := eager.NewContext()
	bad := func(c *eager.Context, _ []*eager.Tensor) *eager.Tensor {
		return c.Exp(c.SparseSoftmaxCrossEntropy(eager.FromSlice([]float32{1, 2}, 1, 2), eager.FromSlice([]int32{7})))
	}
	_, _, here, _ := runtime.Caller(0)
	line := fmt.Sprintf("context_test.go:%d:", here-2)
	nested := functionOf(func(c *eager.Context, _ []*eager.Tensor) *eager.Tensor { return callOne(c, functionOf(bad)) })
	replayed := eager.Fail(c.Transaction(func() error { return callOne(c, nested).Err() }))
	for _, x := range []*eager.Tensor{bad(c, nil), callOne(c, functionOf(bad)), callOne(c, nested), replayed} {
		for _, part := range []string{"SparseSoftmaxCrossEntropy(float32[1 2], int32[1])", line, "label 7"} {
			if err := x.Err(); !errors.Is(err, eager.ErrValue) || !strings.Contains(err.Error(), part) {
				t.Errorf("%v lacks %q", err, part)
			}
		}
	}
}

func TestZeroAndNilValuesGiveErrorsNotPanics(t *testing.T) {
	var c eager.Context
	wantFloats(t, c.Neg(filled(1, 1)), -1)
	_, callErr := c.Call(new(eager.Function))
	for i, err := range []error{
		c.Neg(nil).Err(), c.Neg(new(eager.Tensor)).Err(), c.Read(nil).Err(), c.Read(new(eager.Variable)).Err(),
		c.Scope(nil), c.Transaction(nil), c.Assign(nil, filled(1, 1)), c.Apply(nil)[0].Err(),
		eager.Fail(nil).Err(), callErr,
		eager.FromSlice([]float32{1}, 2).Err(), eager.FromSlice([]float32{1}, -1).Err(),
		eager.Borrow(eager.Buffer{}).Err(),
		eager.NewContext(eager.WithISA("z80")).Neg(filled(1, 1)).Err(),
	} {
		if err == nil {
			t.Errorf("case %d has no error", i)
		}
	}
}

func TestATransactionCommitsAllOrNothing(t *testing.T) {
	c := eager.NewContext()
	a, b := eager.NewVariable("a", filled(1, 1)), eager.NewVariable("b", filled(2, 1))
	err := c.Transaction(func() error {
		_ = c.Assign(a, filled(5, 1))
		wantFloats(t, c.Read(a), 5)
		wantFloats(t, eager.NewContext().Read(a), 1)
		_ = c.Assign(b, filled(5, 2)) // fails the step, though its error is dropped
		return nil
	})
	if !errors.Is(err, eager.ErrShape) {
		t.Errorf("got %v", err)
	}
	wantFloats(t, c.Read(a), 1)
}

func TestAScopeReusesMemoryButNotOfWhatIsKept(t *testing.T) {
	const n = 4096
	c, v := eager.NewContext(), eager.NewVariable("v", filled(0, n))
	var kept, view, lost *eager.Tensor
	for round := range 3 {
		err := c.Scope(func() error {
			x := filled(float32(round+1), n)
			lost = c.Neg(x)
			if round > 0 {
				c.Neg(c.Neg(c.Neg(x)))
				return nil
			}
			kept, view = c.Keep(c.Add(x, x)), c.Keep(c.Slice(c.Scale(x, 3), 0, n-1, n))
			return c.Assign(v, c.Scale(x, 4))
		})
		if err != nil {
			t.Fatal(err)
		}
	}
	wantFloats(t, c.Sum(kept), 2*n)
	wantFloats(t, view, 3)
	wantFloats(t, c.Sum(c.Read(v)), 4*n)
	if err := c.Neg(lost).Err(); !errors.Is(err, eager.ErrReleased) {
		t.Errorf("a released tensor gave %v", err)
	}
}

func TestAnotherContextKeepsNoMemoryOfAScope(t *testing.T) {
	c, other, v := eager.NewContext(), eager.NewContext(), eager.NewVariable("v", filled(0, 2))
	var x, view *eager.Tensor
	f := functionOf(func(c *eager.Context, in []*eager.Tensor) *eager.Tensor { return c.Add(in[0], x) })
	_ = c.Scope(func() error {
		x = c.Neg(filled(1, 2))
		view = other.Reshape(x, 1, 2)
		wantFloats(t, callOne(other, f, filled(0, 2)), -1, -1)
		return other.Assign(v, x)
	})
	_ = c.Scope(func() error { return c.Neg(filled(7, 2)).Err() })
	wantFloats(t, view, -1, -1)
	wantFloats(t, c.Read(v), -1, -1)
	if err := callOne(other, f, filled(0, 2)).Err(); !errors.Is(err, eager.ErrReleased) {
		t.Errorf("a function that captured a released tensor gave %v", err)
	}
}

func TestCallsThatCaptureBorrowedMemoryTakeTurns(t *testing.T) {
	const n, goroutines, calls = 1 << 14, 4, 100
	buffer, _ := eager.BufferOf(slices.Repeat([]float32{1}, n))
	ones, v := eager.Borrow(buffer), eager.NewVariable("v", filled(0, n))
	f := eager.NewFunction("f", func(c *eager.Context, _ []*eager.Tensor) ([]*eager.Tensor, error) {
		return []*eager.Tensor{ones}, c.Assign(v, c.Add(c.Read(v), ones))
	})
	var group sync.WaitGroup
	for range goroutines {
		group.Go(func() {
			for range calls {
				callOne(eager.NewContext(), f)
			}
		})
	}
	group.Wait()
	c := eager.NewContext()
	wantFloats(t, c.Max(c.Read(v)), goroutines*calls)
	out := callOne(c, f)
	clear(eager.Data[float32](buffer))
	wantFloats(t, c.Sum(out), n)
}

func TestBorrowedMemoryIsNotKept(t *testing.T) {
	c, data := eager.NewContext(), []float32{1, 2}
	buffer, _ := eager.BufferOf(data)
	v := eager.NewVariable("v", filled(0, 2))
	if err := c.Assign(v, c.Reshape(eager.Borrow(buffer), 2)); err != nil {
		t.Fatal(err)
	}
	out := callOne(c, functionOf(func(_ *eager.Context, in []*eager.Tensor) *eager.Tensor { return in[0] }),
		eager.Borrow(buffer))
	data[0] = 9
	wantFloats(t, c.Read(v), 1, 2)
	wantFloats(t, out, 1, 2)
}

func TestAFunctionIsTracedOncePerSignatureWithinItsCache(t *testing.T) {
	traces := 0
	f := functionOf(func(c *eager.Context, in []*eager.Tensor) *eager.Tensor { traces++; return c.Sum(in[0]) })
	var calls sync.WaitGroup
	for range 8 {
		calls.Go(func() { wantFloats(t, callOne(eager.NewContext(), f, filled(2, 100)), 200) })
	}
	calls.Wait()
	c := eager.NewContext()
	for _, step := range []struct{ from, to, traces int }{
		{100, 100, 1}, {1, 95, 96}, {100, 100, 96}, {96, 96, 97}, {1, 1, 98}, // the least recently used goes
		{1001, 1400, 498}, {1001, 1400, 801}, {1001, 1400, 801}, // a cycle that repeats comes to stay
	} {
		for n := step.from; n <= step.to; n++ {
			wantFloats(t, callOne(c, f, filled(1, n)), float32(n))
		}
		if traces != step.traces {
			t.Fatalf("%d traces after %v", traces, step)
		}
	}
}

func TestTracedTensorsDoNotLeaveTheirBody(t *testing.T) {
	c := eager.NewContext()
	var leaked *eager.Tensor
	callOne(c, functionOf(func(c *eager.Context, in []*eager.Tensor) *eager.Tensor {
		leaked = c.Neg(in[0])
		if _, err := eager.ToSlice[float32](leaked); !errors.Is(err, eager.ErrTraced) {
			t.Errorf("ToSlice gave %v", err)
		}
		return leaked
	}), filled(1, 1))
	if err := c.Neg(leaked).Err(); !errors.Is(err, eager.ErrTraced) {
		t.Errorf("an op gave %v", err)
	}
}

func TestNestedFunctionsMayCaptureAndEndlessOnesFail(t *testing.T) {
	c := eager.NewContext()
	var captured *eager.Tensor
	inner := functionOf(func(c *eager.Context, in []*eager.Tensor) *eager.Tensor { return c.Mul(in[0], captured) })
	outer := functionOf(func(c *eager.Context, in []*eager.Tensor) *eager.Tensor {
		captured = in[0]
		first := callOne(c, inner, in[0])
		captured = first
		return callOne(c, inner, first)
	})
	wantFloats(t, callOne(c, outer, filled(3, 1)), 81)

	var endless *eager.Function
	endless = functionOf(func(c *eager.Context, in []*eager.Tensor) *eager.Tensor { return callOne(c, endless, in...) })
	if err := callOne(c, endless, filled(1, 1)).Err(); !errors.Is(err, eager.ErrValue) {
		t.Errorf("endless recursion gave %v", err)
	}
}

func TestProfileShowsFusedOpsOnATimeline(t *testing.T) {
	var profile eager.Profile
	c, x := eager.NewContext(eager.WithProfile(&profile)), eager.FromSlice([]float32{1, -2, 3, 4}, 2, 2)
	f := functionOf(func(c *eager.Context, in []*eager.Tensor) *eager.Tensor {
		c.Exp(in[0]) // dead
		y := c.Relu(c.Add(c.MatMul(in[0], in[0]), filled(1, 2)))
		return c.Sub(c.Tanh(y), c.Tanh(y))
	})
	wantFloats(t, callOne(c, f, x), 0, 0, 0, 0)

	var text bytes.Buffer
	var timeline struct{ TraceEvents []struct{ Name, Ph string } }
	if err := errors.Join(profile.WriteTrace(&text), json.Unmarshal(text.Bytes(), &timeline)); err != nil {
		t.Fatal(err)
	}
	var ran []string
	for _, e := range timeline.TraceEvents {
		if e.Ph == "X" {
			ran = append(ran, e.Name)
		}
	}
	if want := []string{"MatMul+Bias+Relu", "Tanh", "Sub"}; !slices.Equal(ran, want) {
		t.Errorf("ran %v, want %v", ran, want)
	}
	if err := profile.WriteTable(&text); err != nil || !strings.Contains(text.String(), "share") {
		t.Errorf("table: %v, %s", err, &text)
	}
}
