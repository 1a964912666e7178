package acceptance

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"

	"github.com/pdev/pdev/device"
	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/testing/testenv"
	"github.com/pdev/pdev/train/checkpoint"
	"github.com/pdev/pdev/train/nn"
)

// underLimit runs the calling test again in a process of its own under ulimit -d, and
// reports whether this is that process.
func underLimit(t *testing.T) bool {
	const variable = "PDEV_TEST_UNDER_LIMIT"
	if os.Getenv(variable) != "" {
		return true
	}
	if testenv.Race() {
		t.Skip("the race detector maps far more than the limit")
	}
	// Go moves no object, so about one process in a hundred has a small one in the middle of its
	// heap, and rightly refuses a large block. Any other failure counts at once.
	for triesLeft := 2; ; triesLeft-- {
		cmd := exec.CommandContext(t.Context(), "sh", "-c", `ulimit -d "$`+variable+`" && exec "$@"`,
			"sh", os.Args[0], "-test.run=^"+t.Name()+"$")
		cmd.Env = append(os.Environ(), variable+"=262144", "GOMAXPROCS=2")
		output, err := cmd.CombinedOutput()
		if err == nil {
			return false
		}
		if triesLeft == 0 || cmd.ProcessState.ExitCode() != 1 || !bytes.Contains(output, []byte("no such gap")) {
			t.Fatalf("%v\n%.3000s", err, output)
		}
	}
}

// share returns how many float32 fill a share of the memory.
func share(of float64) int { return int(of * float64(device.Memory()) / 4) }

// Go never unmaps its heap, so gaps that are too small for the next block count against the limit.
func TestNoOrderOfSizesExhaustsTheMemory(t *testing.T) {
	if !underLimit(t) {
		return
	}
	var goroutines sync.WaitGroup
	sum := eager.NewFunction("sum", func(c *eager.Context, in []*tensor) ([]*tensor, error) {
		return list(c.Max(c.CumSum(in[0], 0))), nil
	})
	for seed := range uint64(3) {
		goroutines.Go(func() {
			c, random, held, refused := eager.NewContext(), rand.New(rand.NewPCG(seed, 1)), make([]any, 3), 0
			for range 20 {
				x := c.Fill(eager.Float32, 1, share(list(0.002, 0.05, 0.2, 0.5)[random.IntN(4)]*random.Float64()))
				var result any
				err := x.Err()
				switch random.IntN(4) {
				case 0:
					result, err = eager.ToSlice[float32](x)
				case 1:
					result, err = c.Call(sum, x)
				case 2:
					v := eager.NewVariable("v", x)
					result, err = v, v.Err()
				}
				held[random.IntN(len(held))] = result
				if err != nil {
					refused++
				}
				if err != nil && !errors.Is(err, eager.ErrTooLarge) {
					t.Error(err)
				}
			}
			if refused > 17 {
				t.Errorf("%d of 20 were refused", refused)
			}
		})
	}
	goroutines.Wait()
}

// The rising sizes add up to more than the limit. Larger ones may be refused, since Go moves no
// object, and a small one that lives on may divide the heap.
func TestMemoryThatWasFreedCanBeUsedAgainInOnePiece(t *testing.T) {
	if !underLimit(t) {
		return
	}
	c := eager.NewContext()
	for _, size := range list(0.1, 0.15, 0.2, 0.25, 0.3, 0.25, 0.3) {
		if err := c.Fill(eager.Float32, 1, share(size)).Err(); err != nil {
			t.Fatal(size, err)
		}
	}
}

func TestPlansVariablesAndFilesShareOneBudget(t *testing.T) {
	if !underLimit(t) {
		return
	}
	c, init, store := eager.NewContext(), nn.NewInitializer(1), checkpoint.Path(filepath.Join(t.TempDir(), "m"))
	plan := func() error {
		return mode(traced).of(c, func(c *eager.Context, in []*tensor) *tensor {
			return c.Max(c.CumSum(c.BroadcastTo(in[0], share(0.15)), 0))
		}, eager.Scalar[float32](1)).Err()
	}
	planned := plan() // first, since the model may come to lie in the middle of the heap
	model := nn.NewLinear(init, share(0.2), 1)
	if err := errors.Join(planned, checkpoint.SaveModel(store, model, checkpoint.About{})); err != nil {
		t.Fatal(err)
	}
	var others []*eager.Variable
	for range 12 {
		others = append(others, eager.NewVariable("other", init.Fill(0, share(0.06))))
	}
	_, openErr := checkpoint.Open(store)
	for _, err := range list(others[11].Err(), plan(), openErr) {
		expectError(t, err, eager.ErrTooLarge, " MB of memory")
	}
	if err := checkpoint.SaveModel(store, model, checkpoint.About{}); err != nil { // It makes no copy.
		t.Error(err)
	}
	// Small garbage must be collected too, though it is far less than what is in use.
	for range 20_000 {
		c.Fill(eager.Float32, 0, 4096)
	}
	expect(t, c, c.Slice(c.Read(others[0]), 0, 0, 1), 0)
	if _, err := nn.StateDict(model); err != nil {
		t.Error(err)
	}
}
