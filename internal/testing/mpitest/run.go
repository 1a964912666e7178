package mpitest

import (
	"context"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

// hangLimit turns a hang into a failure.
const hangLimit = 90 * time.Second

// Run is a launched job.
type Run struct {
	t              testing.TB
	cmd            *exec.Cmd
	stdout, stderr output
	ended          chan struct{}
}

type output struct {
	mu   sync.Mutex
	text strings.Builder
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(p)
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}

func start(t testing.TB, args []string, dir string, env ...string) *Run {
	t.Helper()
	ctx, cancel := context.WithCancel(context.Background())
	r := &Run{t: t, cmd: exec.CommandContext(ctx, args[0], args[1:]...), ended: make(chan struct{})}
	r.cmd.Dir, r.cmd.Env = dir, append(os.Environ(), env...)
	r.cmd.Stdout, r.cmd.Stderr = &r.stdout, &r.stderr
	// A launcher that is asked to stop takes its tasks with it; a killed one may not.
	r.cmd.Cancel = func() error { return r.cmd.Process.Signal(syscall.SIGTERM) }
	r.cmd.WaitDelay = 5 * time.Second
	if err := r.cmd.Start(); err != nil {
		cancel()
		t.Fatal(err)
	}
	go func() {
		_ = r.cmd.Wait() // Run.Wait reports the exit status
		close(r.ended)
	}()
	t.Cleanup(func() {
		cancel()
		<-r.ended
	})
	return r
}

// Stdout returns what the job has written to standard output so far.
func (r *Run) Stdout() string { return r.stdout.String() }

// Stderr returns what the job has written to standard error so far.
func (r *Run) Stderr() string { return r.stderr.String() }

// Output returns Stdout followed by Stderr.
func (r *Run) Output() string { return r.Stdout() + r.Stderr() }

// Signal sends a signal to the launcher.
func (r *Run) Signal(signal os.Signal) {
	r.t.Helper()
	if err := r.cmd.Process.Signal(signal); err != nil {
		r.t.Fatal(err)
	}
}

// Wait returns the launcher's exit status, which is -1 if a signal ended it.
func (r *Run) Wait() int {
	r.t.Helper()
	select {
	case <-r.ended:
	case <-time.After(hangLimit):
		r.t.Fatalf("the job hangs:\n%s", r.Output())
	}
	return r.cmd.ProcessState.ExitCode()
}

// Await waits until the output matches the regular expression, and returns the match and its groups.
func (r *Run) Await(pattern string) []string {
	r.t.Helper()
	expression, deadline := regexp.MustCompile(pattern), time.Now().Add(hangLimit)
	for over := false; ; {
		if match := expression.FindStringSubmatch(r.Output()); match != nil {
			return match
		}
		if over || time.Now().After(deadline) {
			r.t.Fatalf("the job never wrote %q:\n%s", pattern, r.Output())
		}
		select {
		case <-r.ended:
			over = true
		case <-time.After(5 * time.Millisecond):
		}
	}
}
