package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/train"
	"github.com/pdev/pdev/train/checkpoint"
	"github.com/pdev/pdev/train/data"
	"github.com/pdev/pdev/train/nn"
)

func newTrainCommand(a *app) *cobra.Command {
	t := &training{app: a}
	cmd := &cobra.Command{
		Use:   "train",
		Short: "Train a model",
		Long: `Train a model on every core, and under mpirun or srun on every machine.

With no flags, train an MLP on the embedded UCI handwritten digits
(E. Alpaydin and C. Kaynak, CC BY 4.0).`,
		Example: `  pdev train
  pdev train --data penguins.csv --label species --out penguins.safetensors
  pdev train --data fashion-mnist --model cnn --checkpoint run.ckpt --plot curves.png
  mpirun -np 4 --host a,b,c,d --bind-to none pdev train --data book.txt --model gpt`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) > 0 {
				return fmt.Errorf("unexpected argument %q: to train on a file, give it as --data", args[0])
			}
			return nil
		},
		ValidArgsFunction: cobra.NoFileCompletions,
		PreRunE: func(cmd *cobra.Command, _ []string) error {
			if a.json && !cmd.Flag("log-every").Changed {
				t.logEvery = 1
			}
			// Before joining the cluster, which takes a while, so that no signal is missed.
			t.stop = stopOnSignals(t.checkpoint != "")
			return t.check()
		},
		RunE: a.onEveryTask(func(ctx context.Context, _ []string) error { return t.run(ctx) }),
	}
	t.trainOptions.addFlags(cmd)
	return cmd
}

// training is one run of pdev train.
type training struct {
	*app
	trainOptions
	stop *stopper

	hasInit    bool // the first task has --init
	earlier    earlierRun
	bundle     *data.Bundle
	network    nn.Module
	parameters int
	profile    eager.Profile
}

func (t *training) run(ctx context.Context) error {
	if err := t.prepare(); err != nil {
		return err
	}
	if err := t.weighClasses(ctx); err != nil {
		return err
	}
	dev, err := t.newDevice(t.device)
	if err != nil {
		return err
	}
	defer dev.Close()

	t.trainer.Optimizer, t.trainer.Schedule = t.algorithm(), t.rateSchedule()
	if t.trace != "" && t.first() {
		t.trainer.Options = []eager.Option{eager.WithProfile(&t.profile)}
	}
	trainer, err := train.New(dev, t.network, t.trainer)
	if err != nil {
		return adviseOnMemory(err, t.smallerModel())
	}
	report := &trainingReport{training: t, dev: dev}
	t.fit.OnStart, t.fit.OnStep, t.fit.OnEpoch = report.start, report.step, report.epoch
	t.fit.Test, t.fit.Stop = t.bundle.Test, t.stop.Done()
	if t.checkpoint != "" {
		t.fit.Checkpoint = checkpoint.Path(t.checkpoint)
	}
	result, err := trainer.Fit(ctx, t.bundle.Train, t.fit)
	if err != nil {
		t.stopped = t.stop.Err() != nil
		return t.explain(err, result)
	}
	if !t.first() {
		return nil
	}
	report.finish(result)
	if err := t.writeFiles(report); err != nil {
		return t.explain(err, result)
	}
	return report.done(result)
}

// weighClasses counts the classes of the training rows, for --class-weights.
func (t *training) weighClasses(ctx context.Context) (err error) {
	switch e := t.bundle.Encoding; {
	case t.classWeights == "":
	case e.Task != data.Classification:
		err = usagef("--class-weights needs classes, and this run predicts a number or a text; leave it out, or give --task classification")
	default:
		t.trainer.ClassWeights, err = data.BalancedWeights(ctx, t.bundle.Train, e.Outputs)
	}
	return err
}

// explain says, in the command's terms, what to do about a run that did not finish.
func (t *training) explain(err error, result train.Result) error {
	switch {
	case errors.Is(err, train.ErrStopped) && t.checkpoint != "":
		return fmt.Errorf("stopped after step %d, which is saved in %s; run the same command to continue", result.Steps, t.checkpoint)
	case errors.Is(err, train.ErrStopped):
		return fmt.Errorf("stopped after step %d with nothing saved; give --checkpoint to be able to continue", result.Steps)
	case errors.Is(err, train.ErrNonFinite):
		return fmt.Errorf("%w (--lr, --clip)", err)
	case errors.Is(err, eager.ErrTooLarge):
		return adviseOnMemory(err, t.smallerStep())
	case errors.Is(err, syscall.ENOSPC):
		return fmt.Errorf("%w; %s", err, diskFullAdvice)
	case errors.Is(err, checkpoint.ErrDamaged):
		return fmt.Errorf("%w; restore it from a copy, or give another --checkpoint to start again", err)
	}
	return err
}

func (t *training) writeFiles(report *trainingReport) error {
	if t.outPath != "" {
		if err := t.writeModel(); err != nil {
			return err
		}
	}
	if t.plot != "" {
		draw := func(w io.Writer) error { return report.history.Plot(w, t.plotFormat(), report.title()) }
		if err := checkpoint.Path(t.plot).Replace(draw); err != nil {
			return err
		}
	}
	if t.trace != "" {
		return checkpoint.Path(t.trace).Replace(t.profile.WriteTrace)
	}
	return nil
}
