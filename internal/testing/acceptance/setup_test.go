package acceptance

import (
	"errors"
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/pdev/pdev/collective"
	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/cluster/localcluster"
	"github.com/pdev/pdev/internal/runtime/mesh"
	"github.com/pdev/pdev/internal/runtime/workers"
	"github.com/pdev/pdev/internal/testing/testenv"
	"github.com/pdev/pdev/parallel"
)

func TestMain(m *testing.M) {
	flag.Parse()
	defaults := map[string]string{"rapid.seed": "1", "rapid.nofailfile": "true"}
	if !testenv.Thorough() && !testing.Short() { // under -short, rapid takes a fifth of its own 100
		defaults["rapid.checks"] = "30"
	}
	flag.Visit(func(given *flag.Flag) { delete(defaults, given.Name) })
	for name, value := range defaults {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	os.Exit(m.Run())
}

type (
	tensor = eager.Tensor
	// body is a step, as a function takes it.
	body = func(c *eager.Context, in []*tensor) ([]*tensor, error)
	// mode prepares a body to be run, many times.
	mode func(body) body
)

func list[T any](items ...T) []T  { return items }
func scalar(v float64) *tensor    { return eager.Scalar(v) }
func vector(v ...float64) *tensor { return eager.FromSlice(v) }

func eagerly(step body) body {
	return func(c *eager.Context, in []*tensor) (out []*tensor, err error) {
		err = c.Transaction(func() error {
			out, err = step(c, in)
			for _, y := range out {
				if err == nil {
					err = y.Err()
				}
			}
			return err
		})
		return out, err
	}
}

func traced(step body) body {
	f := eager.NewFunction("step", step)
	return func(c *eager.Context, in []*tensor) ([]*tensor, error) { return c.Call(f, in...) }
}

func inBothModes(t *testing.T, test func(t *testing.T, run mode)) {
	t.Helper()
	t.Run("eager", func(t *testing.T) { test(t, eagerly) })
	t.Run("traced", func(t *testing.T) { test(t, traced) })
}

// of runs a step with one result, which carries any error.
func (run mode) of(c *eager.Context, f func(c *eager.Context, in []*tensor) *tensor, in ...*tensor) *tensor {
	return first(run(func(c *eager.Context, in []*tensor) ([]*tensor, error) { return list(f(c, in)), nil })(c, in))
}

func first(results []*tensor, err error) *tensor {
	if err != nil {
		return eager.Fail(err)
	}
	return results[0]
}

func newDevice(t testing.TB, devices int) *parallel.Device {
	t.Helper()
	dev, err := parallel.New(parallel.Config{Devices: devices})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { dev.Close() })
	return dev
}

// world is the devices of each task, with the workers of a large machine, whatever the
// cores of this one. With no tasks it is a context that has no parallel device.
type world []int

// workersFor gives a few devices a worker each, and makes more of them share.
func workersFor(devices int) int {
	if devices > 4 {
		return (devices + 1) / 2
	}
	return devices
}

// run calls f on every task at once, and joins their errors.
func (w world) run(f func(c *eager.Context, task int) error) error {
	if len(w) == 0 {
		return f(eager.NewContext(), 0)
	}
	clusters := make([]collective.Cluster, 1)
	if len(w) > 1 {
		clusters = localcluster.New(len(w))
	}
	errs := make([]error, len(w))
	var tasks sync.WaitGroup
	for task, devices := range w {
		pool, err := workers.New(workersFor(devices), nil)
		if err != nil {
			return err
		}
		m, c := mesh.New(w, clusters[task], pool), eager.NewContext()
		mesh.RunnerOf(c).Attach(m)
		mesh.RunnerOf(c).TileBytes = 16 // so that small tensors are cut as large ones are
		tasks.Go(func() {
			defer m.Close()
			if err := f(c, task); err != nil {
				errs[task] = fmt.Errorf("task %d: %w", task, err)
				m.Abort(err) // the others may be waiting for this task
			}
		})
	}
	return errors.Join(append(errs, finishes(tasks.Wait))...)
}

// finishes reports a hang, with every goroutine's stack.
func finishes(f func()) error {
	done := make(chan struct{})
	go func() {
		defer close(done)
		f()
	}()
	select {
	case <-done:
		return nil
	case <-time.After(2 * time.Minute):
		stacks := make([]byte, 1<<20)
		return fmt.Errorf("hung:\n%s", stacks[:runtime.Stack(stacks, true)])
	}
}

// expectNoLeak fails the test if it ends with more goroutines than it has now.
func expectNoLeak(t *testing.T) {
	before := runtime.NumGoroutine()
	t.Cleanup(func() {
		deadline := time.Now().Add(10 * time.Second)
		for ; runtime.NumGoroutine() > before; time.Sleep(time.Millisecond) {
			if time.Now().After(deadline) {
				t.Errorf("%d goroutines are left of %d at the start", runtime.NumGoroutine(), before)
				return
			}
		}
	})
}

// floats returns the elements of a tensor, or the rows of all its components.
func floats(c *eager.Context, x *tensor) ([]float64, error) {
	return eager.ToSlice[float64](c.Cast(parallel.AllGather(c, x), eager.Float64))
}

var errDiffers = errors.New("the numbers differ")

// differ compares to within a tolerance, times the largest element if that is over 1.
func differ(got, want []float64, tolerance float64) error {
	if len(got) != len(want) {
		return fmt.Errorf("got %d elements, want %d", len(got), len(want))
	}
	scale := 1.0
	for _, v := range want {
		scale = max(scale, math.Abs(v))
	}
	for i := range got {
		if !(math.Abs(got[i]-want[i]) <= tolerance*scale) {
			return fmt.Errorf("%w: element %d of %d is %v, want %v", errDiffers, i, len(got), got[i], want[i])
		}
	}
	return nil
}

func expect(t *testing.T, c *eager.Context, x *tensor, want ...float64) {
	t.Helper()
	expectNear(t, c, 1e-12, x, want...)
}

func expectNear(t *testing.T, c *eager.Context, tolerance float64, x *tensor, want ...float64) {
	t.Helper()
	got, err := floats(c, x)
	if err == nil {
		err = differ(got, want, tolerance)
	}
	if err != nil {
		t.Fatal(err)
	}
}

func expectError(t *testing.T, err, kind error, words ...string) {
	t.Helper()
	if !errors.Is(err, kind) {
		t.Fatalf("got %v, want %v", err, kind)
	}
	for _, word := range words {
		if !strings.Contains(err.Error(), word) {
			t.Errorf("%q lacks %q", err, word)
		}
	}
}

// noise returns a tensor of numbers between -bound and bound, which the seed decides.
func noise(seed uint64, dtype eager.DType, bound float64, shape ...int) *tensor {
	size := 1
	for _, n := range shape {
		size *= n
	}
	random, data := rand.New(rand.NewPCG(seed, 1)), make([]float64, size)
	for i := range data {
		data[i] = bound * (2*random.Float64() - 1)
	}
	c := eager.NewContext()
	if len(shape) == 0 {
		return eager.Constant(dtype, data[0])
	}
	return c.Cast(eager.FromSlice(data, shape...), dtype)
}

// visit is a user's op that copies its input, after calling a function on the device.
type visit struct{ on func(device int) error }

func (visit) Name() string                                { return "Visit" }
func (visit) Infer(in []eager.Spec) ([]eager.Spec, error) { return in, nil }

func (v visit) Eval(env *eager.Env, in, out []eager.Buffer) error {
	copy(eager.Data[float64](out[0]), eager.Data[float64](in[0]))
	copy(eager.Data[float32](out[0]), eager.Data[float32](in[0]))
	if v.on == nil {
		return nil
	}
	return v.on(env.Device)
}

func (v visit) VJP(c *eager.Context, _ eager.Application, upstream []*tensor) []*tensor {
	return c.Apply(v, upstream...)
}
