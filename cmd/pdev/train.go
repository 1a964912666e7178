package main

import (
	"context"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/train/checkpoint"
	"github.com/pdev/pdev/train/recipe"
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
  pdev train --model hf:sentence-transformers/all-MiniLM-L6-v2 --data tickets.csv --label team --out router
  pdev train --data fashion-mnist --model cnn --checkpoint run.ckpt --plot curves.png
  pdev train --data fashion-mnist --model cnn --scaling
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
			t.stop = stopOnSignals(t.config.Checkpoint != "")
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
}

func (t *training) run(ctx context.Context) error {
	cfg := t.config
	cfg.Cluster, cfg.Logger, cfg.Stop, cfg.Progress = t.cluster, t.log, t.stop.Done(), t.downloadBar()
	cfg.OtherOutputs = []recipe.File{{Flag: "--plot", Path: t.plot}, {Flag: "--trace", Path: t.trace}}
	if t.scaling {
		return t.measureScaling(ctx, cfg)
	}
	run, err := recipe.New(ctx, cfg)
	if err != nil {
		return err
	}
	dev, err := t.newDevice(t.device)
	if err != nil {
		return err
	}
	defer dev.Close()

	report := &trainingReport{training: t, run: run, dev: dev}
	run.OnStart, run.OnStep, run.OnEpoch = report.start, report.step, report.epoch
	var profile eager.Profile
	if t.trace != "" && t.first() {
		run.Trainer.Options = append(run.Trainer.Options, eager.WithProfile(&profile))
	}
	if err := run.Fit(ctx, dev); err != nil {
		t.stopped = t.stop.Err() != nil
		return err
	}
	if !t.first() {
		return nil
	}
	report.finish(run.Result)
	if err := run.Save(); err != nil {
		return err
	}
	if t.plot != "" {
		draw := func(w io.Writer) error { return report.history.Plot(w, t.plotFormat(), report.title()) }
		if err := checkpoint.Path(t.plot).Replace(draw); err != nil {
			return recipe.Advise(err)
		}
	}
	if t.trace != "" {
		if err := checkpoint.Path(t.trace).Replace(profile.WriteTrace); err != nil {
			return recipe.Advise(err)
		}
	}
	return report.done(run.Result)
}
