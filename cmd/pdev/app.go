package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/pdev/pdev/cmd/pdev/internal/terminal"
	"github.com/pdev/pdev/collective"
	"github.com/pdev/pdev/collective/mpi"
	"github.com/pdev/pdev/internal/message"
	"github.com/pdev/pdev/parallel"
	"github.com/pdev/pdev/train"
	"github.com/pdev/pdev/train/recipe"
)

// app is what all commands share. Its fields are ready inside [app.onEveryTask]
// and [app.onFirstTask].
type app struct {
	json    bool
	out     *terminal.Stream // results; silent on all tasks but the first
	status  *terminal.Stream // progress and logs
	log     *zap.Logger      // silent on all tasks but the first
	cluster *mpi.Cluster     // of one task without a launcher

	logLevel    zapcore.Level
	peerTimeout time.Duration
	started     bool // the call was well formed, and a command has begun
	stopped     bool // a run ended unfinished, after it was asked to stop
}

func newApp(stdout, stderr io.Writer) *app {
	if mpi.Launched() { // Open MPI gives each task a terminal, wherever its own output goes
		stdout, stderr = io.MultiWriter(stdout), io.MultiWriter(stderr)
	}
	return &app{out: terminal.New(stdout), status: terminal.New(stderr), log: zap.NewNop()}
}

func (a *app) addFlags(root *cobra.Command) {
	flags := root.PersistentFlags()
	flags.BoolVar(&a.json, "json", false, "print JSON in place of text")
	flags.Var(levelFlag{&a.logLevel}, "log-level", "the least severe log lines to print: debug, info, warn or error")
	flags.DurationVar(&a.peerTimeout, "peer-timeout", time.Minute,
		"under MPI, how long a task may stay silent before the job is ended")
	completeWith(root, "log-level", "debug", "info", "warn", "error")
}

// onEveryTask makes a command's RunE of a function that all tasks run. It may
// return an error on one task alone, which then ends all of them with that cause.
func (a *app) onEveryTask(run func(ctx context.Context, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		if a.peerTimeout < minPeerTimeout {
			return fmt.Errorf("--peer-timeout must be at least %v", minPeerTimeout)
		}
		a.started = true
		if err := a.join(); err != nil {
			return err
		}
		return run(cmd.Context(), args)
	}
}

const minPeerTimeout = 100 * time.Millisecond

// onFirstTask is onEveryTask for work that one machine does.
func (a *app) onFirstTask(run func(ctx context.Context, args []string) error) func(*cobra.Command, []string) error {
	return a.onEveryTask(func(ctx context.Context, args []string) error {
		if !a.first() {
			return nil
		}
		return run(ctx, args)
	})
}

// first reports whether this is the task that prints and writes files.
func (a *app) first() bool { return a.cluster == nil || a.cluster.Task() == 0 }

func (a *app) join() (err error) {
	// The cluster logs on every task: the first may be the one that froze.
	log := newLogger(a.status, a.logLevel, a.json)
	a.cluster, err = mpi.Join(mpi.Config{PeerTimeout: max(a.peerTimeout, minPeerTimeout), Logger: log})
	if a.first() {
		a.log = log
	} else {
		a.out, a.status = terminal.New(io.Discard), terminal.New(io.Discard)
	}
	return err
}

// newDevice starts a parallel device that spans all tasks. Every task calls it.
func (a *app) newDevice(cfg parallel.Config) (*parallel.Device, error) {
	if a.cluster.Tasks() > 1 {
		cfg.Cluster = a.cluster
	}
	return a.startDevice(cfg)
}

// emit prints v as one line of JSON.
func (a *app) emit(v any) error { return writeJSON(a.out, v) }

func writeJSON(w io.Writer, v any) error {
	line, err := json.Marshal(v)
	if err != nil {
		return err
	}
	_, err = w.Write(append(terminal.EscapeJSON(line), '\n'))
	return err
}

// usageError is a wrong call, which exits with status 2.
type usageError struct{ error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// execute runs the command that args name, and returns the exit status.
func (a *app) execute(root *cobra.Command, args []string) (status int) {
	root.SetArgs(joinCrop(args))
	root.SetOut(a.out)
	root.SetErr(a.status)
	cmd, err := root.ExecuteC()
	if broken := a.out.Err(); broken != nil {
		err = fmt.Errorf("cannot write the results: %w; check where standard output goes", broken)
	} else if err != nil && !a.started {
		err = usageError{err}
		if mpi.Launched() {
			_ = a.join() // only so that one task reports the wrong call, and none waits for this one
		}
	}
	if a.cluster != nil && a.cluster.Tasks() > 1 && !errors.Is(err, collective.ErrPeer) {
		if agreed := a.cluster.Agree(err); err == nil {
			err = agreed
		}
	}
	// Report before closing: once any task has exited with a failure, the launcher kills the rest.
	status = a.report(cmd, err)
	if a.cluster != nil {
		// Once it has passed on a signal, MPICH's mpirun may take an orderly exit for
		// a success whatever its status. It does report an abort.
		if a.stopped && a.first() && strings.Contains(a.cluster.Library(), "MPICH") {
			a.cluster.Abort(train.ErrStopped)
		}
		if err := a.cluster.Close(); status == 0 {
			status = a.report(cmd, err)
		}
	}
	return status
}

// report prints a failure as one line, and returns its exit status.
func (a *app) report(cmd *cobra.Command, err error) (status int) {
	if err == nil {
		return 0
	}
	text, status := err.Error(), 1
	if errors.As(err, new(usageError)) || errors.Is(err, recipe.ErrConfig) {
		// Cobra lists its suggestions on lines of their own.
		oneLine := strings.NewReplacer("\n\nDid you mean this?\n\t", "; try ", "\n\t", " or ")
		text = oneLine.Replace(strings.TrimSpace(text))
		text, status = fmt.Sprintf("%s (see '%s --help')", text, cmd.CommandPath()), 2
	}
	a.status.ClearLine()
	a.status.Printf("%s %s\n", a.status.Paint(terminal.Red, "pdev:"), message.Printable(text))
	return status
}
