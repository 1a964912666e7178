//go:build linux && !nompi

package mpi_test

import (
	"fmt"
	"testing"

	"github.com/pdev/pdev/collective/mpi"
	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/testing/mpitest"
	"github.com/pdev/pdev/internal/testing/rowmixing"
	"github.com/pdev/pdev/parallel"
	"github.com/pdev/pdev/tape"
)

// With variables of 1, 2 and 3, the loss is (1 + 2·2 + 3·3)², and gradient i is 2·14·i.
func TestAFunctionAddsVariablesOfThreeTasks(t *testing.T) {
	mpitest.Each(t, func(t *testing.T, m mpitest.MPI) {
		var want []string
		for task := range 3 {
			want = append(want,
				fmt.Sprintf("task %d: sum [14], gradient outside [196 28 56 84], inside [196 28 56 84]", task))
		}
		succeeds(t, launch(t, m, "placed", mpitest.Job{Tasks: 3, Env: []string{"GOMAXPROCS=1"}}), want...)
	})
}

func addPlacedVariables(cluster *mpi.Cluster) error {
	dev, err := parallel.New(parallel.Config{Devices: 1, Cluster: cluster})
	if err != nil {
		return err
	}
	defer dev.Close()
	c := dev.Context()
	var vars []*eager.Variable
	for task, name := range dev.Names() {
		placed := parallel.CopyTo(c, eager.Scalar(float64(task+1)), name.String())
		vars = append(vars, eager.NewVariable(name.String(), placed))
	}
	add := eager.NewFunction("add", func(c *eager.Context, _ []*eager.Tensor) ([]*eager.Tensor, error) {
		return []*eager.Tensor{
			c.Add(c.Add(c.Read(vars[0]), c.Scale(c.Read(vars[1]), 2)), c.Scale(c.Read(vars[2]), 3)),
		}, nil
	})
	differentiate := func(c *eager.Context, _ []*eager.Tensor) ([]*eager.Tensor, error) {
		loss, grads, err := tape.Gradient(c, vars, func(c *eager.Context) *eager.Tensor {
			out, err := c.Call(add)
			if err != nil {
				return eager.Fail(err)
			}
			return c.Square(out[0])
		})
		for task, g := range grads {
			if name, placed := parallel.DeviceOf(g); !placed || name.Task != task {
				return nil, fmt.Errorf("gradient %d is not on its variable's task", task)
			}
		}
		return append([]*eager.Tensor{loss}, grads...), err
	}
	show := func(results []*eager.Tensor, err error) string {
		numbers := make([]float64, len(results))
		for i := 0; i < len(results) && err == nil; i++ {
			numbers[i], err = parallel.Share(c, results[i]).Item()
		}
		if err != nil {
			return err.Error()
		}
		return fmt.Sprint(numbers)
	}
	fmt.Printf("task %d: sum %s, gradient outside %s, inside %s\n", dev.Task(),
		show(c.Call(add)), show(differentiate(c, nil)), show(c.Call(eager.NewFunction("gradient", differentiate))))
	return nil
}

func TestLossesThatMixRowsOnTwoTasks(t *testing.T) {
	mpitest.Each(t, func(t *testing.T, m mpitest.MPI) {
		succeeds(t, launch(t, m, "mixing", mpitest.Job{Tasks: 2, Env: []string{"GOMAXPROCS=1"}}),
			"task 0 agrees", "task 1 agrees")
	})
}

func mixRows(cluster *mpi.Cluster) error {
	dev, err := parallel.New(parallel.Config{Devices: 1 + cluster.Task(), Cluster: cluster})
	if err != nil {
		return err
	}
	defer dev.Close()
	if err := rowmixing.Check(dev.Context()); err != nil {
		return err
	}
	fmt.Printf("task %d agrees\n", dev.Task())
	return nil
}
