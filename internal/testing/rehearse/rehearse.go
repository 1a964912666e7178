// Package rehearse checks plans for many workers on any machine, with no luck involved. The lanes of each
// phase run one after another, on poisoned memory. Any two of them run in both orders, so a missing
// barrier changes the result every time.
package rehearse

import (
	"cmp"
	"fmt"
	"hash/maphash"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/kernels"
	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/layout"
	"github.com/pdev/pdev/internal/runtime/mesh"
	"github.com/pdev/pdev/internal/runtime/op"
	"github.com/pdev/pdev/internal/runtime/workers"
	"github.com/pdev/pdev/internal/testing/contract"
	"github.com/pdev/pdev/parallel"
)

// Step makes some calls, and returns what they gave. It may go on from where its last use ended.
type Step func() ([]*eager.Tensor, error)

// Program prepares a step on a device, whose contexts it makes with the options.
type Program func(dev *parallel.Device, options ...eager.Option) (Step, error)

// Options changes what Check does. The zero value is thorough, on the default kernel set.
type Options struct {
	Workers []int // 2, 3, 7 and 64 if nil
	// Devices fixes the number of devices in all runs, for a program whose bits depend on it. With 0 there is
	// one for each worker.
	Devices  int
	ISA      kernels.ISA
	Bfloat16 bool
	// TileBytes, unless it is 0, has small tensors cut for the cache as large ones are.
	TileBytes int
	// Fine has the workers share even the smallest ops.
	Fine bool
	// NoClaims leaves out the check of each op's claim, which takes tens of times as long as the op.
	NoClaims bool
	// Damage, if set, changes the phases of several workers, for a test that the check can fail.
	Damage func([]workers.Phase) []workers.Phase
}

// orders are the ways to run a phase. The step is made once in each.
var orders = []struct {
	name    string
	arrange func(workers.Phase, *rand.Rand) workers.Phase
}{
	{"in order", func(phase workers.Phase, _ *rand.Rand) workers.Phase { return phase }},
	{"in reverse", func(phase workers.Phase, _ *rand.Rand) workers.Phase {
		slices.Reverse(phase)
		return phase
	}},
	{"at random, in pieces", mingle},
}

// mingle returns one lane, which takes the next share of a random lane at a time, in pieces as idle
// workers would.
func mingle(phase workers.Phase, random *rand.Rand) workers.Phase {
	var all []workers.Share
	for len(phase) > 0 {
		lane := random.IntN(len(phase))
		if len(phase[lane]) == 0 {
			phase = slices.Delete(phase, lane, lane+1)
			continue
		}
		share := phase[lane][0]
		phase[lane] = phase[lane][1:]
		if share.Grain == 0 || share.Hi-share.Lo < 2 {
			all = append(all, share)
			continue
		}
		pieces := 1 + random.IntN(3)
		for _, piece := range random.Perm(pieces) {
			if lo, hi := share.Piece(piece, pieces); lo < hi {
				all = append(all, workers.Share{Item: share.Item, Lo: lo, Hi: hi})
			}
		}
	}
	return workers.Phase{all}
}

// Check reports whether a program gives one worker's bits on several, in every order. It also holds
// each op of its plans to its claim, including the ops that only the compiler makes.
func Check(program Program, o Options) error {
	var want []uint64
	err := o.run(program, 1, func(_ int, got uint64) error {
		want = append(want, got)
		return nil
	})
	if err != nil {
		return fmt.Errorf("on one worker: %w", err)
	}
	if o.Workers == nil {
		o.Workers = []int{2, 3, 7, 64}
	}
	for _, count := range o.Workers {
		err := o.run(program, count, func(round int, got uint64) error {
			if got != want[round] {
				return fmt.Errorf("%s, the bits differ from one worker's", orders[round].name)
			}
			return nil
		})
		if err != nil {
			return fmt.Errorf("on %d workers: %w", count, err)
		}
	}
	return nil
}

// run makes the step once in each order, and shows a hash of its results to see.
func (o Options) run(program Program, count int, see func(round int, got uint64) error) error {
	dev, err := parallel.New(parallel.Config{Devices: cmp.Or(o.Devices, count), Bfloat16: o.Bfloat16})
	if err != nil {
		return err
	}
	defer dev.Close()
	round, random, tileBytes := 0, rand.New(rand.NewPCG(uint64(count), 1)), o.TileBytes
	rehearsal := &workers.Rehearsal{Poison: true, Fine: o.Fine}
	var falseClaim error
	if count > 1 {
		rehearsal.Arrange = func(phases []workers.Phase) (arranged []workers.Phase) {
			if o.Damage != nil {
				phases = o.Damage(phases)
			}
			for _, phase := range phases {
				arranged = append(arranged, orders[round].arrange(slices.Clone(phase), random))
			}
			return arranged
		}
	} else if !o.NoClaims {
		tileBytes = math.MaxInt // so that each op runs once, on inputs that are complete
		rehearsal.Inspect = func(env *op.Env, o op.Op, in, out []array.Array) {
			if round == 0 && falseClaim == nil {
				falseClaim = contract.CheckClaim(env, o, in, mesh.SpecsOf(out))
			}
		}
	}
	mesh.RunnerOf(dev.Context()).Mesh.Rehearse(count, rehearsal)
	step, err := program(dev, eager.WithISA(o.ISA), func(c *eager.Context) { mesh.RunnerOf(c).TileBytes = tileBytes })
	for ; err == nil && round < len(orders); round++ {
		var results []*eager.Tensor
		results, err = step()
		var got maphash.Hash
		got.SetSeed(seed)
		for i := 0; err == nil && i < len(results); i++ {
			err = write(&got, results[i])
		}
		err = cmp.Or(falseClaim, err)
		if err == nil {
			err = see(round, got.Sum64())
		}
	}
	return err
}

var seed = maphash.MakeSeed()

func write(h *maphash.Hash, t *eager.Tensor) error {
	if err := t.Err(); err != nil {
		return err
	}
	stored := layout.ValueOf(t).Stored()
	for _, leaf := range stored.Arrays() {
		h.Write(array.Bytes(leaf))
	}
	return nil
}

// Function returns the program that calls a body, as a function, on the inputs.
func Function(body func(*eager.Context, []*eager.Tensor) ([]*eager.Tensor, error), in ...*eager.Tensor) Program {
	return func(dev *parallel.Device, options ...eager.Option) (Step, error) {
		c, f := dev.Context(options...), eager.NewFunction("rehearsed", body)
		return func() ([]*eager.Tensor, error) { return c.Call(f, in...) }, nil
	}
}
