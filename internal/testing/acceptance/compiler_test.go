package acceptance

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/runtime/mesh"
	"github.com/pdev/pdev/internal/runtime/workers"
	"github.com/pdev/pdev/internal/testing/testenv"
	"github.com/pdev/pdev/parallel"
	"github.com/pdev/pdev/tape"
)

// ran returns how often each op of a step ran, and on how many devices, with so many workers.
func ran(t *testing.T, count int, step body, in ...*tensor) (calls, devices map[string]int) {
	t.Helper()
	dev, profile := newDevice(t, count), new(eager.Profile)
	mesh.RunnerOf(dev.Context()).Mesh.Rehearse(count, new(workers.Rehearsal))
	var text bytes.Buffer
	var trace struct {
		TraceEvents []struct {
			Name, Ph string
			Tid      int
		}
	}
	_, err := traced(step)(dev.Context(eager.WithProfile(profile)), in)
	err = errors.Join(err, profile.WriteTrace(&text), json.Unmarshal(text.Bytes(), &trace))
	if err != nil {
		t.Fatal(err)
	}
	calls, devices = map[string]int{}, map[string]int{}
	seen := map[[2]any]bool{}
	for _, e := range trace.TraceEvents {
		if e.Ph == "X" {
			calls[e.Name]++
			if !seen[[2]any{e.Name, e.Tid}] {
				seen[[2]any{e.Name, e.Tid}] = true
				devices[e.Name]++
			}
		}
	}
	return calls, devices
}

func TestOneRowUsesEveryCore(t *testing.T) {
	_, devices := ran(t, 8, func(c *eager.Context, in []*tensor) ([]*tensor, error) {
		return list(c.MatMul(parallel.Split(c, in[0]), in[1]),
			c.Conv2D(parallel.Split(c, in[2]), in[3], eager.ConvOptions{})), nil
	}, noise(1, eager.Float32, 1, 1, 1024), noise(2, eager.Float32, 1, 1024, 2048),
		noise(3, eager.Float32, 1, 1, 4, 4, 256), noise(4, eager.Float32, 1, 256, 256, 3, 3))
	if devices["MatMul"] != 8 || devices["Conv2D"] != 8 {
		t.Errorf("the ops ran on %v devices of 8", devices)
	}
}

// gradientOf returns the step that gives the gradient of a loss for one variable.
func gradientOf(w *eager.Variable, loss func(c *eager.Context, w *tensor, in []*tensor) *tensor) body {
	return func(c *eager.Context, in []*tensor) ([]*tensor, error) {
		_, grads, err := tape.Gradient(c, list(w), func(c *eager.Context) *tensor { return loss(c, c.Read(w), in) })
		return grads, err
	}
}

// allocated returns the bytes that f allocates.
func allocated(t *testing.T, f func() error) int {
	t.Helper()
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	if err := f(); err != nil {
		t.Fatal(err)
	}
	runtime.ReadMemStats(&after)
	return int(after.TotalAlloc - before.TotalAlloc)
}

func TestNoWeightsGradientExistsOncePerDevice(t *testing.T) {
	const devices, weightBytes = 32, 4 << 20
	for name, k := range map[string]struct {
		weight []int
		x      *tensor
		apply  func(c *eager.Context, w, x *tensor) *tensor
	}{
		"MatMul": {list(1024, 1024), noise(1, eager.Float32, 1, devices, 1024),
			func(c *eager.Context, w, x *tensor) *tensor { return c.MatMul(x, w) }},
		"Conv2D": {list(512, 512, 2, 2), noise(1, eager.Float32, 1, devices, 2, 2, 512),
			func(c *eager.Context, w, x *tensor) *tensor {
				return c.Conv2D(x, w, eager.ConvOptions{})
			}},
		"Gather": {list(1<<15, 32), eager.FromSlice(make([]int32, devices)),
			func(c *eager.Context, w, x *tensor) *tensor {
				return c.Gather(w, x, 0)
			}},
	} {
		for placed, place := range map[string]unaryFunc{"split": parallel.Split, "sharded": parallel.Shard} {
			c, w := newDevice(t, devices).Context(), eager.NewVariable("w", noise(2, eager.Float32, 1, k.weight...))
			step := traced(gradientOf(w, func(c *eager.Context, w *tensor, in []*tensor) *tensor {
				return parallel.Mean(c, c.Square(k.apply(c, w, place(c, in[0]))))
			}))
			if used := allocated(t, func() error { _, err := step(c, list(k.x)); return err }); used > 4*weightBytes {
				t.Errorf("the gradient of %s for %s rows takes %d bytes, and the weight %d",
					name, placed, used, weightBytes)
			}
		}
	}
}

func TestMillionsOfLookupsOfOneIDSumAccurately(t *testing.T) {
	testenv.Long(t)
	const lookups = 5_000_000
	ids := eager.FromSlice(slices.Repeat([]int32{1}, lookups))
	inBothModes(t, func(t *testing.T, run mode) {
		c, table := newDevice(t, 2).Context(), eager.NewVariable("table", noise(1, eager.Float32, 1, 3, 1))
		grad := first(run(gradientOf(table, func(c *eager.Context, w *tensor, in []*tensor) *tensor {
			return c.Mean(c.Gather(w, parallel.Split(c, in[0]), 0))
		}))(c, list(ids)))
		expectNear(t, c, 1e-5, grad, 0, 1, 0)
	})
}

func TestSGDTouchesOnlyTheRowsInUse(t *testing.T) {
	const rows, width = 5000, 4
	start := noise(1, eager.Float64, 1, rows, width)
	descend := func(table *eager.Variable) body {
		return func(c *eager.Context, in []*tensor) ([]*tensor, error) {
			grads, err := gradientOf(table, func(c *eager.Context, w *tensor, in []*tensor) *tensor {
				return c.Sum(c.Square(c.Gather(w, parallel.Split(c, in[0]), 0)))
			})(c, in)
			if err != nil {
				return nil, err
			}
			next, _ := c.SGDStep(c.Read(table), nil, grads[0], scalar(0.125), eager.SGDOptions{})
			return nil, c.Assign(table, next)
		}
	}
	ids := []int32{7, 4999, 7, 0, 7}
	want, _ := eager.ToSlice[float64](start)
	for id, uses := range map[int]float64{0: 1, 7: 3, 4999: 1} {
		for j := range width {
			want[id*width+j] *= 1 - 0.125*2*uses
		}
	}
	for _, w := range list(world{1}, world{3}, world{2, 1}) {
		for _, run := range list[mode](eagerly, traced) {
			if err := w.run(func(c *eager.Context, _ int) error {
				table := eager.NewVariable("table", start)
				step := run(descend(table))
				_, err := step(c, list(eager.FromSlice([]int32{1, 2, 3, 4, rows})))
				if !errors.Is(err, eager.ErrValue) && !strings.Contains(fmt.Sprint(err), "index 5000") {
					return fmt.Errorf("a bad id gave %w", err)
				}
				_, err = step(c, list(eager.FromSlice(ids)))
				got, _ := eager.ToSlice[float64](c.Read(table))
				return errors.Join(err, differ(got, want, 1e-15))
			}); err != nil {
				t.Errorf("on %v: %v", w, err)
			}
		}
	}
	calls, _ := ran(t, 2, descend(eager.NewVariable("table", start)), eager.FromSlice(ids))
	if calls["SGDStepRows"] == 0 || calls["Dense"] > 0 || calls["SGDStep"] > 0 {
		t.Errorf("the step ran %v", calls)
	}
}

func TestTheGradientOfManySlicesTakesLinearMemory(t *testing.T) {
	inBothModes(t, func(t *testing.T, run mode) {
		cost := func(steps int) int {
			c, x := newDevice(t, 2).Context(), eager.NewVariable("x", noise(1, eager.Float64, 1, 8, steps, 256))
			var grad *tensor
			used := allocated(t, func() error {
				grad = first(run(gradientOf(x, func(c *eager.Context, x *tensor, _ []*tensor) *tensor {
					x, total := parallel.Split(c, x), scalar(0)
					for i := range steps {
						total = c.Add(total, c.Sum(c.Square(c.Slice(x, 1, i, i+1))))
					}
					return total
				}))(c, nil))
				return grad.Err()
			})
			want, _ := eager.ToSlice[float64](c.Scale(c.Read(x), 2))
			expect(t, c, grad, want...)
			return used
		}
		if short, long := cost(20), cost(200); long > 15*short {
			t.Errorf("20 slices take %d bytes, and 200 take %d", short, long)
		}
	})
}

// softSign is a fused op of a user's, x/√(1+x²), with no derivative of its own.
type softSign struct{}

func (softSign) Name() string                                { return "SoftSign" }
func (softSign) Infer(in []eager.Spec) ([]eager.Spec, error) { return in, nil }

func (softSign) Eval(_ *eager.Env, in, out []eager.Buffer) error {
	for i, x := range eager.Data[float64](in[0]) {
		eager.Data[float64](out[0])[i] = x / math.Sqrt(1+x*x)
	}
	return nil
}

func (softSign) Composite(c *eager.Context, in []*tensor) []*tensor {
	return list(c.Mul(in[0], c.Rsqrt(c.AddScalar(c.Square(in[0]), 1))))
}

func TestACompositeFormGivesDerivativesOfEveryOrder(t *testing.T) {
	inBothModes(t, func(t *testing.T, run mode) {
		c, x := newDevice(t, 2).Context(), eager.NewVariable("x", vector(0, 0.75, -0.75))
		loss := func(c *eager.Context, x *tensor, _ []*tensor) *tensor {
			return c.Sum(c.Apply(softSign{}, parallel.Split(c, x))[0])
		}
		slope := gradientOf(x, loss)
		// The derivatives are (1+x²)^-1.5 and -3x(1+x²)^-2.5, and √(1+0.75²) is 1.25.
		expect(t, c, first(run(slope)(c, nil)), 1, 0.512, 0.512)
		expect(t, c, first(run(gradientOf(x, func(c *eager.Context, _ *tensor, _ []*tensor) *tensor {
			return c.Sum(first(slope(c, nil)))
		}))(c, nil)), 0, -0.73728, 0.73728)
		expect(t, c, run.of(c, func(c *eager.Context, _ []*tensor) *tensor {
			_, tangents, err := tape.JVP(c, tape.Sources(list(x)), list(vector(1, 10, 100)),
				func(c *eager.Context) []*tensor {
					return list(loss(c, c.Read(x), nil))
				})
			return first(tangents, err)
		}), 1+5.12+51.2)
	})
}
