package acceptance

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/parallel"
	"github.com/pdev/pdev/tape"
	"github.com/pdev/pdev/train/optim"
)

const (
	features = 24
	classes  = 10
)

// network is a two-layer classifier with its optimizer: the step that the stress tests run.
type network struct {
	weights []*eager.Variable
	state   []*eager.Variable // every variable that a step changes
	opt     *optim.Optimizer
	reader  body
	// hook, if set, runs on each device between the layers, forwards and backwards.
	hook func(device int) error
}

func newNetwork(c *eager.Context, hidden int) (*network, error) {
	n := new(network)
	n.reader = traced(n.flatten)
	for i, shape := range [][]int{{features, hidden}, {hidden}, {hidden, classes}, {classes}} {
		n.weights = append(n.weights,
			eager.NewVariable(fmt.Sprint("w", i), noise(uint64(i), eager.Float64, 0.2, shape...)))
	}
	var err error
	n.opt, err = optim.New(c, optim.Adam{Rate: 0.01, Eps: 1e-3}, n.weights)
	if err != nil {
		return nil, err
	}
	n.state = append(n.state, n.weights...)
	for _, name := range slices.Sorted(maps.Keys(n.opt.State())) {
		n.state = append(n.state, n.opt.State()[name])
	}
	return n, nil
}

func mustNetwork(t testing.TB, c *eager.Context, hidden int) *network {
	t.Helper()
	n, err := newNetwork(c, hidden)
	if err != nil {
		t.Fatal(err)
	}
	return n
}

// examples returns a batch of inputs and labels.
func examples(seed, rows int) []*tensor {
	labels := make([]int32, rows)
	for i := range labels {
		labels[i] = int32((seed + 3*i) % classes)
	}
	return list(noise(uint64(100+seed), eager.Float64, 1, rows, features), eager.FromSlice(labels))
}

func (n *network) logits(c *eager.Context, x *tensor) *tensor {
	hidden := c.Relu(c.Add(c.MatMul(parallel.Shard(c, x), c.Read(n.weights[0])), c.Read(n.weights[1])))
	if n.hook != nil {
		hidden = c.Apply(visit{n.hook}, hidden)[0]
	}
	return c.Add(c.MatMul(hidden, c.Read(n.weights[2])), c.Read(n.weights[3]))
}

func (n *network) step(c *eager.Context, in []*tensor) ([]*tensor, error) {
	loss, grads, err := tape.Gradient(c, n.weights, func(c *eager.Context) *tensor {
		return parallel.Mean(c, c.SparseSoftmaxCrossEntropy(n.logits(c, in[0]), parallel.Shard(c, in[1])))
	})
	if err != nil {
		return nil, err
	}
	return list(loss), n.opt.Step(c, grads)
}

func (n *network) flatten(c *eager.Context, _ []*tensor) ([]*tensor, error) {
	var parts []*tensor
	for _, v := range n.state {
		parts = append(parts, c.Reshape(c.Cast(c.Read(v), eager.Float64), -1))
	}
	return list(c.Concat(0, parts...)), nil
}

// numbers returns the whole state. It reads through a function, whose outputs are
// copies, so that the next step still updates in place.
func (n *network) numbers() ([]float64, error) {
	return eager.ToSlice[float64](first(n.reader(eager.NewContext(), nil)))
}

// trainNetwork returns the state after a few steps.
func trainNetwork(c *eager.Context, run mode, hidden, rows int) ([]float64, error) {
	n, err := newNetwork(c, hidden)
	if err != nil {
		return nil, err
	}
	step := run(n.step)
	for i := range 4 {
		if _, err := step(c, examples(i, rows)); err != nil {
			return nil, err
		}
	}
	return n.numbers()
}

// trainsAsOneDevice compares training on c with eager training on one device.
func trainsAsOneDevice(c *eager.Context, run mode, hidden, rows int) error {
	want, err := trainNetwork(eager.NewContext(), eagerly, hidden, rows)
	if err != nil {
		return err
	}
	got, err := trainNetwork(c, run, hidden, rows)
	if err != nil {
		return err
	}
	return differ(got, want, 1e-11)
}

func expectOneDevicesTraining(t *testing.T, c *eager.Context, run mode) {
	t.Helper()
	if err := trainsAsOneDevice(c, run, 96, 101); err != nil {
		t.Error(err)
	}
}
