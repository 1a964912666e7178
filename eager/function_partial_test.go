package eager_test

import (
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/parallel"
	"github.com/pdev/pdev/tape"
)

// stagedFunction gives 2a and 2a·b·w, adds the sum of the latter to w, and asserts b > 0.
func stagedFunction(evals *atomic.Int32) (*eager.Function, *eager.Variable) {
	w := eager.NewVariable("w", eager.Scalar(1.0))
	return eager.NewFunction("staged", func(c *eager.Context, in []*eager.Tensor) ([]*eager.Tensor, error) {
		_ = c.Assert(c.Greater(in[1], eager.Scalar(0.0)), "b is positive")
		twice := c.Apply(savedScale{Factor: 2, OnEval: func() { evals.Add(1) }}, in[0])[0]
		product := c.Mul(c.Mul(twice, in[1]), c.Read(w))
		return []*eager.Tensor{twice, product}, c.Assign(w, c.Add(c.Read(w), parallel.Sum(c, product)))
	}), w
}

func startStaged(
	t *testing.T, c *eager.Context, f *eager.Function, like *eager.Tensor, fed ...*eager.Tensor,
) *eager.PartialRun {
	t.Helper()
	run, err := c.Partial(f, like, like)
	for i := 0; err == nil && i < len(fed); i++ {
		err = run.Feed(i, fed[i])
	}
	if err != nil {
		t.Fatal(err)
	}
	return run
}

func TestAPartialRunComputesNothingTwiceAndCommitsAtTheEnd(t *testing.T) {
	for _, c := range []*eager.Context{eager.NewContext(), denseDevices(t, 2)} {
		var evals atomic.Int32
		f, w := stagedFunction(&evals)
		a, b := parallel.Shard(c, denseOf(nil, 1, 2, 3)), parallel.Shard(c, denseOf(nil, 10, 20, 30))
		run := startStaged(t, c, f, c.ZerosLike(a), a)
		fetch := func(output int, want ...float64) {
			if err := c.Scope(func() error {
				y, err := run.Fetch(output)
				expectDense(t, parallel.AllGather(c, y), want...)
				return err
			}); err != nil {
				t.Fatal(err)
			}
		}
		fetch(0, 2, 4, 6)
		_, early := run.Fetch(1)
		_, unfinished := run.Finish()
		for _, err := range []error{early, unfinished} {
			if !errors.Is(err, eager.ErrValue) || !strings.Contains(err.Error(), "needs the inputs [1]") {
				t.Errorf("got %v", err)
			}
		}
		if err := run.Feed(1, b); err != nil {
			t.Fatal(err)
		}
		fetch(1, 20, 80, 180)
		fetch(0, 2, 4, 6)
		expectDense(t, c.Read(w), 1)
		out, err := run.Finish()
		if err != nil {
			t.Fatal(err)
		}
		expectDense(t, parallel.AllGather(c, out[1]), 20, 80, 180)
		if _, err := run.Finish(); err == nil {
			t.Error("the run finished twice")
		}
		expectDense(t, c.Read(w), 281)
		if int(evals.Load()) != parallel.Len(c) {
			t.Errorf("the op ran %d times on %d devices", evals.Load(), parallel.Len(c))
		}
	}
}

func TestAPartialRunRefusesBadFeedsAndFailsWhole(t *testing.T) {
	c, x := denseDevices(t, 2), denseOf(nil, 1, 2)
	f, w := stagedFunction(new(atomic.Int32))
	run := startStaged(t, c, f, x, x)
	_, noOutput := run.Fetch(2)
	_, noFunction := c.Partial(new(eager.Function))
	for kind, failures := range map[error][]error{
		eager.ErrValue: {
			run.Feed(0, x), run.Feed(2, x), run.Feed(-1, x), noOutput, noFunction, new(eager.PartialRun).Feed(0, x),
		},
		eager.ErrShape:     {run.Feed(1, denseOf(nil, 1))},
		eager.ErrDType:     {run.Feed(1, c.Cast(x, eager.Float32))},
		eager.ErrPlacement: {run.Feed(1, parallel.Replicate(c, x))},
		nil:                {run.Feed(1, c.Neg(x))},
	} {
		for _, err := range failures {
			if !errors.Is(err, kind) {
				t.Errorf("got %v, want %v", err, kind)
			}
		}
	}
	_, fetched := run.Fetch(0)
	_, finished := run.Finish()
	_, unfetched := startStaged(t, c, f, x, x, c.Neg(x)).Finish()
	for _, err := range []error{fetched, finished, unfetched} {
		if !errors.Is(err, eager.ErrAssertion) {
			t.Errorf("got %v", err)
		}
	}
	expectDense(t, c.Read(w), 1)
}

func TestAPartialRunIsDifferentiated(t *testing.T) {
	f, w := stagedFunction(new(atomic.Int32))
	_, grads, err := tape.Gradient(eager.NewContext(), []*eager.Variable{w}, func(c *eager.Context) *eager.Tensor {
		y, _ := startStaged(t, c, f, eager.Scalar(0.0), eager.Scalar(3.0), eager.Scalar(5.0)).Fetch(1)
		return y
	})
	if err != nil {
		t.Fatal(err)
	}
	expectDense(t, grads[0], 30)
}

func TestInferringAndListingRunNothing(t *testing.T) {
	var evals atomic.Int32
	f, w := stagedFunction(&evals)
	out, err := f.Infer(eager.Spec{DType: eager.Float64, Shape: []int{-1, 1}},
		eager.Spec{DType: eager.Float64, Shape: []int{4}})
	if err != nil || !slices.Equal(out[0].Shape, []int{-1, 1}) || !slices.Equal(out[1].Shape, []int{-1, 4}) {
		t.Errorf("got %v, %v", out, err)
	}
	if _, err := f.Infer(eager.Spec{}, eager.Spec{}); !errors.Is(err, eager.ErrDType) {
		t.Errorf("got %v", err)
	}
	c := denseDevices(t, 2)
	x := parallel.Shard(c, denseOf(nil, 1, 2, 3))
	text, err := c.Listing(f, x, x)
	for _, want := range []string{
		"%0 = input 0 : float64[-1] parallel on 2 devices\n", `SavedScale{"Factor":2}(%0)`,
		"= AllReduce", `assign "w" = %`,
	} {
		if !strings.Contains(text, want) {
			t.Errorf("%q is not in:\n%s%v", want, text, err)
		}
	}
	expectDense(t, c.Read(w), 1)
	if evals.Load() != 0 {
		t.Error("an op ran")
	}
}

func TestListingsKeepUsersNamesAsText(t *testing.T) {
	const name = "a\"];\n\x1b\\N&lt;"
	c, v := eager.NewContext(), eager.NewVariable(name, eager.Scalar(true))
	f := eager.NewFunction(name, func(c *eager.Context, _ []*eager.Tensor) ([]*eager.Tensor, error) {
		return nil, c.Assert(c.Read(v), name)
	})
	listing, err := c.Listing(f)
	if err != nil || strings.Count(listing, "\n") != 4 || strings.Contains(listing, "\x1b") {
		t.Errorf("got %q, %v", listing, err)
	}
	drawing, err := c.Graphviz(f)
	if err != nil || strings.Count(drawing, "\n") != 8 ||
		!strings.Contains(drawing, `label="a\"];\\n\\x1b\\N&amp;lt;";`) {
		t.Errorf("got %s%v", drawing, err)
	}
}
