package protocol_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"

	"pgregory.net/rapid"

	"github.com/pdev/pdev/collective"
	"github.com/pdev/pdev/internal/cluster/localcluster"
	"github.com/pdev/pdev/internal/cluster/protocol"
	"github.com/pdev/pdev/internal/testing/clustertest"
)

func onEachTask(tasks int, f func(c *protocol.Cluster) error) []error {
	errs := make([]error, tasks)
	var all sync.WaitGroup
	for task, transport := range localcluster.Transports(tasks) {
		all.Go(func() { errs[task] = f(protocol.New(transport)) })
	}
	all.Wait()
	return errs
}

func TestConforms(t *testing.T) {
	for _, tasks := range []int{2, 3, 4} {
		check := func(c *protocol.Cluster) error { return clustertest.Check(c) }
		if err := errors.Join(onEachTask(tasks, check)...); err != nil {
			t.Errorf("%d tasks: %v", tasks, err)
		}
	}
}

func sum(c collective.Cluster, n int) error {
	return c.StartAllReduce(make([]int32, n), make([]int32, n), collective.Sum)()
}

// Whatever each task does in a step, all get one verdict, and the next step works.
func TestAnyStepEndsTogether(t *testing.T) {
	actions := []func(c collective.Cluster) error{
		func(c collective.Cluster) error { return c.Fail(errors.New("failed")) },
		func(c collective.Cluster) error { return sum(c, 1) },
		func(c collective.Cluster) error { return sum(c, 2) },
		func(c collective.Cluster) error { return c.Broadcast(make([]byte, 3), 0) },
		func(c collective.Cluster) error { _, err := c.AllGather(make([]byte, c.Task())); return err },
	}
	rapid.Check(t, func(t *rapid.T) {
		steps := rapid.SliceOfN(rapid.SliceOfN(rapid.IntRange(0, len(actions)-1), 0, 3), 1, 4).Draw(t, "steps")
		wantSuccess := true
		for _, step := range steps {
			wantSuccess = wantSuccess && fmt.Sprint(step) == fmt.Sprint(steps[0]) &&
				!strings.Contains(fmt.Sprint(step), "0")
		}
		verdicts := make([]error, len(steps))
		afterwards := onEachTask(len(steps), func(c *protocol.Cluster) error {
			var failure error
			for _, action := range steps[c.Task()] {
				failure = errors.Join(failure, actions[action](c))
			}
			verdicts[c.Task()] = c.Agree(failure)
			return errors.Join(sum(c, 5), c.Agree(nil), c.Leave())
		})
		for task, verdict := range verdicts {
			if (verdict == nil) != wantSuccess || fmt.Sprint(verdict) != fmt.Sprint(verdicts[0]) ||
				afterwards[task] != nil {
				t.Fatalf("verdicts %v, and afterwards %v", verdicts, afterwards)
			}
		}
	})
}

func TestLeavingEarlyIsAnErrorForEveryone(t *testing.T) {
	cause := errors.New("no such file")
	errs := onEachTask(3, func(c *protocol.Cluster) error {
		var err error
		switch c.Task() {
		case 0:
			err = sum(c, 1)
		case 1:
			return c.Leave()
		case 2:
			err = c.Agree(cause)
		}
		if sum(c, 1) == nil || c.Agree(nil) == nil || c.Leave() != nil {
			return errors.New("later collectives should fail, and Leave should not")
		}
		return err
	})
	for task, err := range errs {
		const want = "task:2: no such file; task:1 closed the cluster"
		if !errors.Is(err, collective.ErrPeer) || !strings.HasPrefix(err.Error(), want) ||
			errors.Is(err, cause) != (task == 2) {
			t.Errorf("task %d: %v", task, err)
		}
	}
}

func TestAbortReleasesEveryTask(t *testing.T) {
	cause := errors.New("the disk is full")
	for task, err := range onEachTask(3, func(c *protocol.Cluster) error {
		if c.Task() == 1 {
			c.Abort(cause)
			return c.CheckHealth(context.Background())
		}
		return sum(c, 1)
	}) {
		if !errors.Is(err, collective.ErrPeer) || !errors.Is(err, cause) || !strings.Contains(err.Error(), "task:1") {
			t.Errorf("task %d: %v", task, err)
		}
	}
}
