//go:build linux && !nompi

package mpi_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"regexp"
	"runtime"
	"runtime/pprof"
	"slices"
	"syscall"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/pdev/pdev/collective"
	"github.com/pdev/pdev/collective/mpi"
	"github.com/pdev/pdev/internal/testing/clustertest"
)

const peerTimeout = time.Second

// programs are what the tasks run when a test launches this binary with one's name.
var programs = map[string]func(c *mpi.Cluster) error{
	"conform": conform,
	"loop":    loop,
	"slow":    slow,
	"signals": signals,
	"leave":   leaveEarly,
	"abort":   abort,
	"close":   freezeBeforeClose,
	"measure": measure,
	"absent":  step,
	"placed":  addPlacedVariables,
	"mixing":  mixRows,
	"library": func(*mpi.Cluster) error {
		maps, err := os.ReadFile("/proc/self/maps")
		fmt.Printf("%s\n", regexp.MustCompile(`\S*/libmpi\S*`).Find(maps))
		return err
	},
	"cores": func(c *mpi.Cluster) error {
		fmt.Printf("task %d has %d cores\n", c.Task(), c.Cores())
		return nil
	},
}

func TestMain(m *testing.M) {
	if len(os.Args) != 2 || programs[os.Args[1]] == nil {
		os.Exit(m.Run())
	}
	if err := runProgram(os.Args[1]); err != nil {
		fmt.Fprintln(os.Stderr, "failed:", err)
		os.Exit(1)
	}
}

func runProgram(name string) error {
	var cfg mpi.Config
	switch name {
	case "loop", "slow", "close":
		cfg.PeerTimeout = peerTimeout
	case "absent":
		cfg.JoinTimeout = peerTimeout / 2
		if os.Getenv("OMPI_COMM_WORLD_RANK")+os.Getenv("PMI_RANK") == "1" {
			time.Sleep(time.Hour)
		}
	case "cores", "abort":
		cfg.Logger = zap.NewExample()
	}
	c, err := mpi.Join(cfg)
	if err != nil {
		return err
	}
	if err := programs[name](c); err != nil {
		fmt.Fprintf(os.Stderr, "task %d got: %v\n", c.Task(), err)
		return errors.Join(err, c.Close())
	}
	if err := c.Close(); err != nil {
		return err
	}
	if err := c.Agree(nil); err == nil {
		return errors.New("a closed cluster still works")
	}
	time.Sleep(100 * time.Millisecond) // a program lives on after its library is unloaded
	fmt.Printf("task %d of %d is done\n", c.Task(), c.Tasks())
	return c.Close()
}

func step(c *mpi.Cluster) error {
	return c.Agree(c.StartAllReduce(make([]float32, 1000), make([]float32, 1000), collective.Sum)())
}

func conform(c *mpi.Cluster) error {
	if _, err := mpi.Join(mpi.Config{}); err == nil || !mpi.Launched() {
		return errors.New("a second Join worked, or the launcher went unseen")
	}
	host, _ := os.Hostname()
	fmt.Printf("task %d is on %s with %s\n", c.Task(), host, c.Library())
	return clustertest.Check(c)
}

func announce(c *mpi.Cluster) error {
	err := step(c)
	fmt.Printf("task %d is process %d.\n", c.Task(), os.Getpid())
	return err
}

func loop(c *mpi.Cluster) error {
	err := announce(c)
	for ; err == nil; err = step(c) {
		time.Sleep(10 * time.Millisecond)
	}
	return err
}

// slow has task 1 compute on its only core for longer than the timeout.
func slow(c *mpi.Cluster) error {
	if c.Task() == 1 {
		runtime.GOMAXPROCS(1)
		for start := time.Now(); time.Since(start) < 2*peerTimeout; {
			slices.Sort(make([]int, 1000))
		}
	}
	return step(c)
}

func freezeBeforeClose(c *mpi.Cluster) error {
	if err := announce(c); err != nil {
		return err
	}
	if c.Task() == 1 {
		return syscall.Kill(os.Getpid(), syscall.SIGSTOP)
	}
	for {
		ctx, cancel := context.WithTimeout(context.Background(), peerTimeout/4)
		err := c.CheckHealth(ctx)
		cancel()
		if err != nil {
			fmt.Println("health:", err)
			return nil
		}
	}
}

// signals needs each of Go's handlers: for the program's signals, a nil pointer, preemption and profiling.
func signals(c *mpi.Cluster) error {
	received := make(chan os.Signal, 1)
	signal.Notify(received, syscall.SIGUSR1, syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
	for _, sent := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP} {
		if err := syscall.Kill(os.Getpid(), sent); err != nil {
			return err
		}
		if got := <-received; got != sent {
			return fmt.Errorf("sent %v and received %v", sent, got)
		}
	}
	if !panics(func() { *nowhere = 1 }) {
		return errors.New("a nil pointer did not panic")
	}
	if err := pprof.StartCPUProfile(io.Discard); err != nil {
		return err
	}
	defer pprof.StopCPUProfile()
	for range 20 {
		wait := c.StartAllReduce(make([]float32, 1<<18), make([]float32, 1<<18), collective.Sum)
		runtime.GC()
		if err := wait(); err != nil {
			return err
		}
	}
	if err := announce(c); err != nil {
		return err
	}
	fmt.Printf("task %d received %v\n", c.Task(), <-received)
	return step(c)
}

var nowhere *int

func panics(f func()) (panicked bool) {
	defer func() { panicked = recover() != nil }()
	f()
	return false
}

func leaveEarly(c *mpi.Cluster) error {
	if c.Task() == 1 {
		return nil
	}
	return step(c)
}

func abort(c *mpi.Cluster) error {
	if c.Task() == 1 {
		c.Abort(errors.New("the disk is full"))
	}
	return step(c)
}

// measure prints microseconds: per collective, and of processor time in a
// second of idling and in a second with a bucket that nobody waits for.
func measure(c *mpi.Cluster) error {
	median := func(name string, f func() error) error {
		times := make([]time.Duration, 301)
		for i := range times {
			start := time.Now()
			if err := f(); err != nil {
				return err
			}
			times[i] = time.Since(start)
		}
		slices.Sort(times)
		if c.Task() == 0 {
			fmt.Printf("measured %s %d\n", name, times[len(times)/2].Microseconds())
		}
		return nil
	}
	dst, src := make([]float32, 1<<19), slices.Repeat([]float32{1}, 1<<19)
	err := errors.Join(
		median("us/agree", func() error { return c.Agree(nil) }),
		median("us/2MiB", func() error { return c.StartAllReduce(dst, src, collective.Sum)() }))
	sleep := func(name string) error {
		var before, after syscall.Rusage
		err := syscall.Getrusage(syscall.RUSAGE_SELF, &before)
		time.Sleep(time.Second)
		err = errors.Join(err, syscall.Getrusage(syscall.RUSAGE_SELF, &after))
		if used := after.Utime.Nano() + after.Stime.Nano() - before.Utime.Nano() - before.Stime.Nano(); c.Task() == 0 {
			fmt.Printf("measured %s %d\n", name, used/1000)
		}
		return err
	}
	err = errors.Join(err, sleep("cpu-us/idle-s"))
	if c.Task() == 1 {
		time.Sleep(time.Second)
	}
	wait := c.StartAllReduce(dst, src, collective.Sum)
	return errors.Join(err, sleep("cpu-us/in-flight-s"), wait())
}
