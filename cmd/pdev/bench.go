package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime/pprof"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/pdev/pdev/bench"
	"github.com/pdev/pdev/eager"
)

type benchOptions struct {
	bench.Config
	against, from, plot, cpuProfile string
	list, ops                       bool
}

func newBenchCommand(a *app) *cobra.Command {
	var o benchOptions
	cmd := &cobra.Command{
		Use:   "bench [PREFIX...]",
		Short: "Measure training, kernels and collectives on this machine",
		Long: `Run the benchmarks whose names begin with a prefix, or all that have a peer: train/, eager/,
infer/, gemm/, kernel/, dispatch/, allreduce/ and fma/. The prefix variant/ adds odd sizes and large
batches, and op/ a sweep of every op. Under a launcher the devices span all tasks.

A figure is the median of five windows after a warm-up. Beside it are:
  spread   the range of the windows (with --from, of the rounds) over the median
  ceiling  the share of the measured FMA ceiling of the cores in use
  scaling  the rate on all devices over the rate on one
  allocs   the objects that a call or step allocates
  gonum    the GFLOP/s of gonum's Sgemm, the pure-Go baseline
  ratio    with --against, how many times as fast as the best peer pdev is

--project N times each of N workers' shares of a step alone, and adds up the slowest of each phase,
the serial work and 5 µs a phase. It ignores memory bandwidth, so it is an upper estimate.`,
		Example: `  pdev bench train/ gemm/
  bench/peers/run best mlp >peers.jsonl
  pdev bench train/mlp eager/mlp --against peers.jsonl --plot ratios.svg
  pdev bench --project 64 --batch 256 train/gpt`,
		ValidArgsFunction: func(_ *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
			names, _ := bench.Select(typed) // no match, no offer
			return names, cobra.ShellCompDirectiveNoFileComp
		},
		RunE: a.onEveryTask(func(ctx context.Context, prefixes []string) error {
			return runBench(ctx, a, o, prefixes)
		}),
	}
	flags := cmd.Flags()
	devicesFlag(cmd, &o.Devices)
	precisionFlag(cmd, &o.Bfloat16)
	flags.IntVar(&o.Batch, "batch", 0, "the rows of a training step (default: each workload's own)")
	flags.IntVar(&o.Project, "project", 0,
		"estimate the models' rates on this many cores, from each worker's share of the plan")
	pathFlag(cmd, &o.against, "against", "show ratios to the peers' JSON lines in this file")
	pathFlag(cmd, &o.from, "from",
		"measure nothing, and report the medians of the lines that --json wrote to this file")
	pathFlag(cmd, &o.plot, "plot", "draw the ratios of --against in this .png or .svg file")
	pathFlag(cmd, &o.cpuProfile, "cpuprofile", "write a profile for 'go tool pprof' to this file; implies --brief")
	flags.BoolVar(&o.ops, "ops", false, "print each training benchmark's time per op to standard error")
	flags.BoolVar(&o.Brief, "brief", false, "leave out the ceiling, the scaling and gonum, which take as long again")
	flags.BoolVar(&o.list, "list", false, "print the names, and measure nothing")
	flags.DurationVar(&o.Window, "window", 400*time.Millisecond, "about how long each of a figure's five windows lasts")
	for _, measuring := range []string{"devices", "batch", "cpuprofile", "ops", "brief", "window", "list", "project"} {
		cmd.MarkFlagsMutuallyExclusive("from", measuring)
	}
	for _, measuring := range []string{"devices", "against", "ops"} {
		cmd.MarkFlagsMutuallyExclusive("project", measuring)
	}
	return cmd
}

func runBench(ctx context.Context, a *app, o benchOptions, prefixes []string) error {
	if o.Project > 0 && len(prefixes) == 0 {
		prefixes = []string{"train/"}
	}
	names, err := bench.Select(prefixes...)
	switch {
	case err != nil:
		return usageError{err}
	case o.Window <= 0:
		return usagef("--window must be positive, such as 400ms")
	case o.Batch < 0:
		return usagef("--batch must be positive")
	case o.Project < 0:
		return usagef("--project must be a number of cores")
	case o.plot != "" && o.against == "":
		return usagef("--plot draws ratios, so it needs the peers' lines: add --against FILE")
	case o.plot != "" && ratioPlotFormat(o.plot) == "":
		return usagef("--plot needs a file name that ends in .png or .svg")
	case o.list:
		return listBenchmarks(a, names)
	}

	// Only the first task needs to see the files.
	report := &benchReport{app: a}
	if a.first() {
		err = report.prepare(o)
	}
	if a.cluster.Tasks() > 1 {
		err = a.cluster.Agree(err)
	}
	switch {
	case err != nil:
	case o.from == "":
		err = measureBenchmarks(ctx, a, o, names, report.add)
	case a.first():
		err = replayBenchmarks(o.from, prefixes, report.add)
	}
	if err != nil || !a.first() {
		return err
	}
	return report.finish(o)
}

func listBenchmarks(a *app, names []string) error {
	for _, name := range names {
		if !a.json {
			a.out.Printf("%s\n", name)
		} else if err := a.emit(map[string]string{"name": name}); err != nil {
			return err
		}
	}
	return nil
}

func measureBenchmarks(ctx context.Context, a *app, o benchOptions, names []string,
	report func(bench.Line) error) (err error) {
	o.Cluster = a.cluster
	o.Brief = o.Brief || o.cpuProfile != ""
	if o.ops {
		o.Profile = func(name string, p *eager.Profile) error {
			a.status.Printf("\nTime per op in %s, summed over devices:\n", name)
			defer a.status.Printf("\n")
			return p.WriteTable(a.status)
		}
	}
	if o.cpuProfile != "" && a.first() {
		file, createErr := os.Create(o.cpuProfile)
		if createErr != nil {
			return fmt.Errorf("--cpuprofile: %w", createErr)
		}
		defer func() { err = errors.Join(err, file.Close()) }()
		if err := pprof.StartCPUProfile(file); err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}
	return bench.Run(ctx, names, o.Config, func(l bench.Line) error {
		if o.Bfloat16 && l.Precision == "" {
			a.noteFloat32()
			o.Bfloat16 = false // once is enough
		}
		return report(l)
	})
}

// replayBenchmarks reports pdev's saved lines: those that begin with a prefix, or else all.
func replayBenchmarks(path string, prefixes []string, report func(bench.Line) error) error {
	lines, err := readBenchLines("--from", path)
	if err != nil {
		return err
	}
	found := false
	for _, line := range lines {
		chosen := len(prefixes) == 0
		for _, prefix := range prefixes {
			chosen = chosen || strings.HasPrefix(line.Name, prefix)
		}
		if chosen && line.Peer == "pdev" {
			found = true
			if err := report(line); err != nil {
				return err
			}
		}
	}
	if !found {
		return fmt.Errorf("--from %s: it has no line of pdev for these benchmarks; write them with 'pdev bench --json'",
			path)
	}
	return nil
}

// readBenchLines returns the medians of a file's lines.
func readBenchLines(flag, path string) ([]bench.Line, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", flag, err)
	}
	defer file.Close()
	lines, err := bench.Read(file)
	if err == nil {
		lines, err = bench.Medians(lines)
	}
	if err != nil {
		return nil, fmt.Errorf("%s %s: %w", flag, path, err)
	}
	return lines, nil
}
