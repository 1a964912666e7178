package acceptance

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/pdev/pdev/collective"
	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/kernels"
	"github.com/pdev/pdev/internal/runtime/op"
	"github.com/pdev/pdev/internal/testing/contract"
	"github.com/pdev/pdev/internal/testing/rowmixing"
	"github.com/pdev/pdev/internal/testing/testenv"
	"github.com/pdev/pdev/parallel"
	"github.com/pdev/pdev/tape"
)

// essay is a random program for one device, and its batch.
type essay struct {
	seed     uint64
	shape    []int
	careless bool
}

func drawEssay(t *rapid.T) essay {
	g := &generator{t: t}
	shape := list(oneOf(g, 1, 2, 3, 4, 5, 6, 9, 64), oneOf(g, 1, 2, 3, 6, 130))
	if g.chance(2) {
		shape = append(shape, oneOf(g, 1, 2, 4))
	}
	return essay{seed: rapid.Uint64().Draw(t, "seed"), shape: shape}
}

// body gives the loss, the last value, and the gradients for the weights and the batch. It notes its steps.
func (e essay) body(steps *[]string) body {
	weights := eager.NewVariable("weights", noise(1, eager.Float64, 1, weightCount))
	return func(c *eager.Context, in []*tensor) ([]*tensor, error) {
		a := &author{Context: c, random: rand.New(rand.NewPCG(e.seed, 0)), careless: e.careless}
		defer func() { *steps = a.steps }()
		var t tape.Tape
		var loss, last *tensor
		t.Watch(weights, in[0])
		t.Record(c, func() {
			a.weights = c.Read(weights)
			loss, last = a.write(in[0])
			loss = c.Add(loss, c.Mean(in[0]))
		})
		grads, err := t.Gradient(c, loss, weights, in[0])
		return append(list(loss, last), grads...), err
	}
}

// results returns the elements of what the body gives.
func (e essay) results(c *eager.Context, run mode, split bool) (numbers [][]float64, steps []string, err error) {
	x := noise(2, eager.Float64, 1, e.shape...)
	if split {
		x = parallel.Split(c, x)
	}
	out, err := run(e.body(&steps))(c, list(x))
	for i := 0; err == nil && i < len(out); i++ {
		var elements []float64
		elements, err = eager.ToSlice[float64](out[i])
		numbers = append(numbers, elements)
	}
	return numbers, steps, err
}

func sameNumbers(got, want [][]float64) error {
	for i := range want {
		if err := differ(got[i], want[i], 1e-9); err != nil {
			return fmt.Errorf("result %d: %w", i, err)
		}
	}
	return nil
}

func TestOneDeviceProgramsGiveTheirResultOnSplitTensors(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		e := drawEssay(t)
		want, steps, err := e.results(eager.NewContext(), eagerly, false)
		if err != nil {
			t.Fatalf("%v\n%v", err, steps)
		}
		for _, w := range list(world{2}, world{3}, world{e.shape[0] + 2}, drawWorld(t, severalTasks),
			world{1, e.shape[0], 1}) {
			for i, run := range list[mode](eagerly, traced) {
				if err := w.run(func(c *eager.Context, _ int) error {
					got, _, err := e.results(c, run, true)
					if err != nil {
						return err
					}
					return sameNumbers(got, want)
				}); err != nil {
					t.Fatalf("%s on %v: %v\n%v", list("eager", "traced")[i], w, err, steps)
				}
			}
		}
	})
}

// A plan has no barrier between ops that keep to their rows, so a false promise would be a race.
func TestOpsKeepToTheRowsThatTheyPromise(t *testing.T) {
	testenv.Long(t)
	seeds := uint64(100)
	if testenv.Thorough() {
		seeds = 300
	}
	for seed := range seeds {
		random, seen, c := rand.New(rand.NewPCG(seed, 1)), new(contract.Witness), eager.NewContext()
		e := essay{seed: seed}
		for range 2 + random.IntN(3) {
			e.shape = append(e.shape, list(1, 1, 2, 4, 4, 6)[random.IntN(6)])
		}
		c.With(seen, func() {
			if _, steps, err := e.results(c, eagerly, false); err != nil {
				t.Fatalf("%v\n%v", err, steps)
			}
		})
		seen.CheckClaims(t, kernels.Available()[0])
	}
}

// In one process the devices change nothing at all.
func TestSplitTensorsGiveTheSameBitsOnAnyDevices(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		e := drawEssay(t)
		e.shape[0] = 64
		var want [][]float64
		for _, w := range list(world{1}, world{2}, world{3}, world{14}) {
			if err := w.run(func(c *eager.Context, _ int) error {
				got, steps, err := e.results(c, traced, true)
				if want == nil {
					want = got
				}
				// A user's op runs on each device's part, which moves the sums of a plan.
				if err == nil && !slices.EqualFunc(got, want, slices.Equal) &&
					!strings.Contains(fmt.Sprint(steps), "user") {
					err = fmt.Errorf("the bits differ from one device's: %v", steps)
				}
				return err
			}); err != nil {
				t.Fatalf("on %v: %v", w, err)
			}
		}
	})
}

// kindOf returns what a program can tell from an error.
func kindOf(err error) string {
	for _, kind := range list(eager.ErrPanic, eager.ErrShape, eager.ErrDType, eager.ErrValue,
		eager.ErrTooLarge, eager.ErrPlacement) {
		if errors.Is(err, kind) {
			return kind.Error()
		}
	}
	return fmt.Sprint(err)
}

func TestWrongProgramsFailAlikeEagerlyAndTraced(t *testing.T) {
	failures, total := 0, 0
	rapid.Check(t, func(t *rapid.T) {
		e := drawEssay(t)
		e.careless, e.shape[0] = true, min(e.shape[0], 9)
		for _, w := range list(world{}, world{3}) {
			if err := w.run(func(c *eager.Context, _ int) error {
				want, steps, eagerErr := e.results(c, eagerly, true)
				got, _, tracedErr := e.results(c, traced, true)
				total++
				if eagerErr == nil && tracedErr == nil {
					// A loss of NaN is the mean of nothing.
					if slices.ContainsFunc(want[0], func(loss float64) bool { return loss != loss }) {
						return nil
					}
					return sameNumbers(got, want)
				}
				failures++
				var a, b *op.Error
				switch {
				case errors.Is(eagerErr, eager.ErrPanic) || errors.Is(tracedErr, eager.ErrPanic) ||
					eagerErr == nil || tracedErr == nil:
				case errors.As(eagerErr, &a) && errors.As(tracedErr, &b) && a.Op == b.Op &&
					a.Cause.Error() == b.Cause.Error():
					return nil
				case a == nil && kindOf(eagerErr) == kindOf(tracedErr):
					return nil
					// A bad element comes first eagerly, while a trace meets a later bad shape before it computes.
				case a != nil && (strings.Contains(a.Cause.Error(), "at position") ||
					strings.HasPrefix(a.Op, "Integer") || strings.Contains(a.Op, "CrossEntropy")):
					if _, _, err := e.results(c, tracedOnly, true); err != nil {
						return nil
					}
				}
				//nolint:errorlint // either may be nil
				return fmt.Errorf("eagerly: %v\ntraced: %v\n%v", eagerErr, tracedErr, steps)
			}); err != nil {
				t.Fatalf("on %v: %v", w, err)
			}
		}
	})
	if failures < total/8 || failures > total*7/8 {
		t.Errorf("%d of %d programs were wrong", failures, total)
	}
}

// tracedOnly gives the error of tracing a step, if there is one, and no results.
func tracedOnly(step body) body {
	return func(c *eager.Context, in []*tensor) ([]*tensor, error) {
		_, err := c.Listing(eager.NewFunction("step", step), in...)
		return nil, err
	}
}

func TestLossesThatMixRows(t *testing.T) {
	for _, w := range list(world{1}, world{2}, world{3}, world{16}, world{1, 1}, world{2, 1, 8}) {
		if err := w.run(func(c *eager.Context, _ int) error { return rowmixing.Check(c) }); err != nil {
			t.Errorf("on %v: %v", w, err)
		}
	}
}

func TestListingsAndProfilesShowEachJoin(t *testing.T) {
	step := func(c *eager.Context, in []*tensor) ([]*tensor, error) {
		return list(c.Softmax(c.Softmax(in[0], 1), 0), c.Sum(in[0], 0)), nil
	}
	dev := newDevice(t, 2)
	c := dev.Context()
	x := parallel.Split(c, noise(1, eager.Float64, 1, 4, 3))
	listing, err := c.Listing(eager.NewFunction("step", step), x)
	drawing, _ := c.Graphviz(eager.NewFunction("step", step), x)
	if err != nil || strings.Count(listing, "Join(%1)") != 1 || strings.Count(listing+drawing, "Join") != 2 ||
		!strings.Contains(listing, "float64[4 3] split along axis 0") {
		t.Errorf("%v\n%s", err, listing)
	}
	inBothModes(t, func(t *testing.T, run mode) {
		var profile eager.Profile
		var table strings.Builder
		_, err := run(step)(dev.Context(eager.WithProfile(&profile)), list(x))
		err = errors.Join(err, profile.WriteTable(&table))
		if err != nil || !slices.Contains(lineWith(table.String(), "Join"), "1") {
			t.Errorf("%v\n%s", err, &table)
		}
	})
}

func lineWith(text, word string) []string {
	_, rest, _ := strings.Cut(text, "\n"+word)
	line, _, _ := strings.Cut(rest, "\n")
	return strings.Fields(line)
}

func TestASplitTensorThatMeetsAParallelOneIsItsParts(t *testing.T) {
	for _, w := range list(world{2}, world{1, 1}) {
		for _, run := range list[mode](eagerly, traced) {
			if err := w.run(func(c *eager.Context, _ int) error {
				v := eager.NewVariable("x", eager.FromSlice([]float64{1, 2, 3, 4, 5, 6}, 3, 2))
				out, err := run(func(c *eager.Context, _ []*tensor) ([]*tensor, error) {
					loss, grads, err := tape.Gradient(c, list(v), func(c *eager.Context) *tensor {
						return parallel.Sum(c, c.Mul(c.Transpose(parallel.Split(c, c.Read(v))), pair(c, 10, 100)))
					})
					return append(grads, loss), err
				})(c, nil)
				if err != nil {
					return err
				}
				got, err := floats(c, c.Concat(0, c.Flatten(out[0], 0), c.Flatten(out[1], 0)))
				return errors.Join(err, differ(got, list(10.0, 10, 10, 10, 100, 100, 1200), 0))
			}); err != nil {
				t.Errorf("on %v: %v", w, err)
			}
		}
	}
}

// columnSum is a user's op that adds up rows. It notes how many it was given at once.
type columnSum struct{ rows func(int) }

func (columnSum) Name() string { return "ColumnSum" }

func (columnSum) Infer(in []eager.Spec) ([]eager.Spec, error) {
	return list(eager.Spec{DType: eager.Float64, Shape: in[0].Shape[1:]}), nil
}

func (o columnSum) Eval(_ *eager.Env, in, out []eager.Buffer) error {
	o.rows(in[0].Shape[0])
	for i, v := range eager.Data[float64](in[0]) {
		eager.Data[float64](out[0])[i%out[0].Size()] += v
	}
	return nil
}

type statedColumnSum struct {
	columnSum
	out int
}

func (o statedColumnSum) SplitAxes(_ []eager.Spec, _, axis int) (inAxes, outAxes []int, ok bool) {
	return list(0), list(o.out), axis == 0
}

// statedVisit says that any axis may be cut.
type statedVisit struct{ visit }

func (statedVisit) SplitAxes(_ []eager.Spec, _, axis int) (inAxes, outAxes []int, ok bool) {
	return list(axis), list(axis), true
}

// runningSum is a user's op that keeps the shape, and yet mixes rows of two numbers.
type runningSum struct{ visit }

func (runningSum) Eval(_ *eager.Env, in, out []eager.Buffer) error {
	sums := eager.Data[float64](out[0])
	for i := copy(sums, eager.Data[float64](in[0])[:2]); i < len(sums); i++ {
		sums[i] = sums[i-2] + eager.Data[float64](in[0])[i]
	}
	return nil
}

func TestAUsersOpRunsOnPartsOnlyIfItSaysThatItMay(t *testing.T) {
	inBothModes(t, func(t *testing.T, run mode) {
		c := newDevice(t, 3).Context()
		x := parallel.Split(c, eager.FromSlice([]float64{1, 2, 3, 4, 5, 6, 7, 8}, 4, 2))
		seen := make(chan int, 8)
		apply := func(o eager.Op, want ...int) *tensor {
			t.Helper()
			y := run.of(c, func(c *eager.Context, in []*tensor) *tensor { return c.Apply(o, in[0])[0] }, x)
			var got []int
			for len(seen) > 0 {
				got = append(got, <-seen)
			}
			slices.Sort(got)
			if !slices.Equal(got, want) {
				t.Errorf("%T saw %v, want %v", o, got, want)
			}
			return y
		}
		copies := visit{func(device int) error { seen <- device; return nil }}
		expect(t, c, c.Mean(apply(copies, 0)), 4.5)
		expect(t, c, c.Mean(apply(statedVisit{copies}, 0, 1, 2)), 4.5)
		expect(t, c, apply(runningSum{}), 1, 2, 4, 6, 9, 12, 16, 20)
		sum := columnSum{func(rows int) { seen <- rows }}
		expect(t, c, apply(sum, 4), 16, 20)
		expect(t, c, apply(statedColumnSum{sum, -1}, 1, 1, 2), 16, 20)
		expectError(t, apply(statedColumnSum{sum, 5}).Err(), eager.ErrValue, "SplitAxes gave [0] and [5]")
	})
}

func TestAProgramForOneDeviceSeesOne(t *testing.T) {
	inBothModes(t, func(t *testing.T, run mode) {
		c := newDevice(t, 3).Context(parallel.AsOneDevice())
		expect(t, c, run.of(c, func(c *eager.Context, in []*tensor) *tensor {
			x := parallel.Shard(c, parallel.Split(c, in[0]))
			return c.Scale(parallel.AllReduce(c, c.Mean(x), collective.Sum), 1/float64(parallel.Len(c)))
		}, vector(1, 2, 3, 10)), 4)
	})
}

func TestABadIndexIsNamedWithItsPlaceInTheBatch(t *testing.T) {
	ids := eager.FromSlice([]int32{0, 1, 0, 1, 0, 1, 0, 7, 0, 1}, 5, 2)
	for name, k := range map[string]struct {
		place unaryFunc
		want  string
	}{
		"split":   {parallel.Split, "position 7"},
		"sharded": {parallel.Shard, "position 7"},
		"time first": {func(c *eager.Context, x *tensor) *tensor {
			return c.Transpose(parallel.Split(c, x))
		}, "position 8"},
	} {
		for _, w := range list(world{2}, world{1, 2}) {
			for _, run := range list[mode](eagerly, traced) {
				if err := w.run(func(c *eager.Context, _ int) error {
					y := run.of(c, func(c *eager.Context, _ []*tensor) *tensor {
						return c.Gather(vector(1, 2), k.place(c, ids), 0)
					})
					if y.Err() == nil || !strings.Contains(y.Err().Error(), "index 7 at "+k.want) {
						return fmt.Errorf("got %w", y.Err())
					}
					return nil
				}); err != nil {
					t.Errorf("%s on %v: %v", name, w, err)
				}
			}
		}
	}
}
