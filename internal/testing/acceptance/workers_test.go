package acceptance

import (
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/kernels"
	"github.com/pdev/pdev/internal/runtime/op"
	"github.com/pdev/pdev/internal/runtime/workers"
	"github.com/pdev/pdev/internal/testing/rehearse"
	"github.com/pdev/pdev/internal/testing/testenv"
	"github.com/pdev/pdev/parallel"
)

// drawRehearsal draws a kernel set, and whether small tensors are cut as large ones are.
func drawRehearsal(t *rapid.T) rehearse.Options {
	g := &generator{t: t}
	return rehearse.Options{
		ISA: oneOf(g, kernels.Available()...), Bfloat16: g.chance(3), TileBytes: oneOf(g, 0, 16, 4096),
		Fine:    g.chance(2),
		Workers: list(2, 3, 7, 64, oneOf(g, 4, 8, 16, 32)), // the last is what a call gets beside others
	}
}

func TestRandomProgramsGiveOneWorkersBits(t *testing.T) {
	testenv.Long(t)
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		g, options := &generator{t: t}, drawRehearsal(t)
		p := drawProgram(t, oneOf(g, eager.Float32, eager.Float64), list(1, 2, 17, 64, 131))
		p.calls, options.Devices = p.calls[:1], oneOf(g, 1, 1, 3) // its tensors are per device
		err := rehearse.Check(func(dev *parallel.Device, options ...eager.Option) (rehearse.Step, error) {
			c := dev.Context(options...)
			m := newMachine(c, p)
			step, x := traced(m.step), parallel.Shard(c, m.input(0))
			return func() ([]*tensor, error) {
				out, err := step(c, list(x))
				for _, v := range slices.Concat(m.weights, m.moments, m.squares, list(m.total)) {
					out = append(out, c.Read(v))
				}
				return out, err
			}, nil
		}, options)
		if err != nil {
			t.Fatalf("%+v: %v\n%v", options, err, p)
		}
	})
}

func TestOneDeviceProgramsGiveOneWorkersBits(t *testing.T) {
	testenv.Long(t)
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		e, options := drawEssay(t), drawRehearsal(t)
		e.shape[0], options.Devices = oneOf(&generator{t: t}, 1, 2, 33, 67), 3
		var steps []string
		err := rehearse.Check(func(dev *parallel.Device, options ...eager.Option) (rehearse.Step, error) {
			c := dev.Context(options...)
			step, x := traced(e.body(&steps)), parallel.Split(c, noise(2, eager.Float64, 1, e.shape...))
			return func() ([]*tensor, error) { return step(c, list(x)) }, nil
		}, options)
		if err != nil {
			t.Fatalf("%+v on %v: %v\n%v", options, e.shape, err, steps)
		}
	})
}

func TestImageProgramsGiveOneWorkersBits(t *testing.T) {
	testenv.Long(t)
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		p, options := drawImageProgram(t), drawRehearsal(t)
		if err := rehearse.Check(p.start, options); err != nil {
			t.Fatalf("%+v: %v\n%v", options, err, p)
		}
	})
}

// A convolution divides one image by tiles or cells, and not by its rows, so the next op must wait.
func TestAnOpAfterAConvolutionOfOneImageWaitsForIt(t *testing.T) {
	for _, dtype := range list(eager.Float32, eager.Float64) {
		for _, side := range list(28, 30) {
			if err := rehearse.Check(oneImage(dtype, side, keepOps), rehearse.Options{}); err != nil {
				t.Errorf("%v, side %d: %v", dtype, side, err)
			}
		}
	}
}

// oneImage applies Silu to a convolution and to a transposed one, whose ops pass through a function.
func oneImage(dtype eager.DType, side int, change swapOps) rehearse.Program {
	return rehearse.Function(func(c *eager.Context, in []*tensor) (out []*tensor, _ error) {
		c.With(change, func() {
			out = list(c.Silu(c.Conv2D(in[0], in[1], eager.ConvOptions{Padding: [2]int{1, 1}})),
				c.Silu(c.ConvTranspose2D(in[0], in[1], eager.ConvOptions{Stride: [2]int{2, 2}}, [2]int{})))
		})
		return out, nil
	}, noise(1, dtype, 1, 1, side, side, 32), noise(2, dtype, 1, 32, 32, 3, 3))
}

// swapOps is a layer that runs another op in the place of each.
type swapOps func(eager.Op) eager.Op

func keepOps(o eager.Op) eager.Op { return o }

func (f swapOps) Apply(c *eager.Context, o eager.Op, in []*tensor) []*tensor {
	return c.Apply(f(o), in...)
}
func (swapOps) Read(c *eager.Context, v *eager.Variable) *tensor            { return c.Read(v) }
func (swapOps) Tracks(*tensor) bool                                         { return false }
func (swapOps) Assign(c *eager.Context, v *eager.Variable, x *tensor) error { return c.Assign(v, x) }

// boastful is an op on one image that claims to write its rows in order, for which it needs all of its inputs.
type boastful struct{ eager.Op }

func (o boastful) Traits() op.Traits                 { return o.Op.(op.Builtin).Traits() }
func (o boastful) Work(in, out []eager.Spec) op.Work { return op.WorkOf(o.Op, in, out) }

func (boastful) Along(in, _ []eager.Spec, _, _ int) (op.Along, bool) {
	return op.Axes(len(in), append(slices.Repeat(list(op.Whole), len(in)), 1)...), true
}

func TestAFalseClaimIsCaughtByBothChecks(t *testing.T) {
	for name, dtype := range map[string]eager.DType{"Conv2D": eager.Float32, "Conv2DInputGrad": eager.Float64} {
		program := oneImage(dtype, 29, func(o eager.Op) eager.Op {
			if o.Name() == name {
				return boastful{o}
			}
			return o
		})
		if err := rehearse.Check(program, rehearse.Options{}); err == nil || !strings.Contains(err.Error(), name+"[") {
			t.Errorf("the check of the claim of %s gave %v", name, err)
		}
		for _, count := range list(2, 3, 7, 64) {
			if rehearse.Check(program, rehearse.Options{Workers: list(count), NoClaims: true}) == nil {
				t.Errorf("the plan for %d workers passes with the false claim of %s", count, name)
			}
		}
	}
}

// withoutBarrier returns phases in which the lanes of one go straight on into the next.
func withoutBarrier(phases []workers.Phase, after int) []workers.Phase {
	joined := make(workers.Phase, max(len(phases[after]), len(phases[after+1])))
	for _, phase := range phases[after : after+2] {
		for lane, shares := range phase {
			joined[lane] = append(joined[lane], shares...)
		}
	}
	return slices.Concat(phases[:after], list(joined), phases[after+2:])
}

func TestEveryMissingBarrierIsCaught(t *testing.T) {
	testenv.Long(t)
	filter, matrix := noise(1, eager.Float32, 0.1, 32, 32, 3, 3), noise(2, eager.Float32, 0.1, 320, 320)
	for name, program := range map[string]rehearse.Program{
		"convolutions of one image": rehearse.Function(func(c *eager.Context, in []*tensor) ([]*tensor, error) {
			x := in[0]
			for range 4 {
				x = c.Silu(c.Conv2D(x, filter, eager.ConvOptions{Padding: [2]int{1, 1}}))
			}
			return list(x), nil
		}, noise(3, eager.Float32, 1, 1, 30, 30, 32)),
		"the gradient of products": rehearse.Function(gradientOf(eager.NewVariable("w", matrix),
			func(c *eager.Context, w *tensor, in []*tensor) *tensor {
				x := in[0]
				for range 3 {
					x = c.Softmax(c.MatMul(x, w), 1)
				}
				return c.Sum(c.Sin(x))
			}), noise(4, eager.Float32, 1, 129, 320)),
	} {
		for _, count := range list(2, 3, 7, 64) {
			barriers := 1 // until a run has shown how many there are
			for removed := 0; removed < barriers; removed++ {
				damage := func(phases []workers.Phase) []workers.Phase {
					barriers = max(barriers, len(phases)-1)
					if removed+1 >= len(phases) {
						return phases
					}
					return withoutBarrier(phases, removed)
				}
				options := rehearse.Options{Workers: list(count), NoClaims: true, Damage: damage}
				if rehearse.Check(program, options) == nil {
					t.Errorf("%s on %d workers passes without barrier %d of %d", name, count, removed, barriers)
				}
			}
			if barriers < 6 {
				t.Errorf("%s on %d workers has only %d barriers", name, count, barriers)
			}
		}
	}
}
