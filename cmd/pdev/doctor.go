package main

import (
	"context"
	"fmt"
	"os/exec"
	"strings"

	"github.com/spf13/cobra"

	"github.com/pdev/pdev/cmd/pdev/internal/selftest"
	"github.com/pdev/pdev/cmd/pdev/internal/terminal"
	"github.com/pdev/pdev/device"
	"github.com/pdev/pdev/internal/message"
	"github.com/pdev/pdev/kernels"
	"github.com/pdev/pdev/parallel"
)

func newDoctorCommand(a *app) *cobra.Command {
	var cfg parallel.Config
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Check the kernels, the collectives, the quota, MPI and every peer",
		Long: `Check each kernel set against its portable twin, the collectives and a gradient against
their closed forms, and the cores against the quota. Under a launcher, check every
task's machine and health. The exit status is 1 if a check fails; a warning leaves it 0.`,
		Example: `  pdev doctor
  mpirun -np 2 --host a,b --bind-to none pdev doctor`,
		Args:              arguments(),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              a.onEveryTask(func(ctx context.Context, _ []string) error { return doctor(ctx, a, cfg) }),
	}
	devicesFlag(cmd, &cfg.Devices)
	return cmd
}

type verdict string

const (
	passed  verdict = "ok"
	warned  verdict = "warning"
	failed  verdict = "failed"
	skipped verdict = "skipped"
)

type check struct {
	Name   string  `json:"name"`
	Task   int     `json:"task"`
	Status verdict `json:"status"`
	Detail string  `json:"detail"`
}

func outcome(name string, err error, success string) check {
	if err != nil {
		return check{Name: name, Status: failed, Detail: strings.ReplaceAll(err.Error(), "\n", "; ")}
	}
	return check{Name: name, Status: passed, Detail: success}
}

func doctor(ctx context.Context, a *app, cfg parallel.Config) error {
	mine := append(checkKernels(), checkQuota(device.Detect(), cfg.Devices))
	mine = append(mine, checkParallel(a, cfg)...)
	mine = append(mine, checkCluster(ctx, a)...)
	tasks, err := gather(a, mine)
	if err != nil {
		return err
	}
	var checks []check
	var failure error
	for task, theirs := range tasks {
		for _, c := range theirs {
			c.Task = task
			checks = append(checks, c)
			if c.Status == failed && failure == nil {
				failure = fmt.Errorf("the check of %s failed on task:%d: %s", c.Name, task, c.Detail)
			}
		}
	}
	if a.json {
		if err := a.emit(map[string]any{"ok": failure == nil, "checks": checks}); err != nil {
			return err
		}
		return failure
	}
	styles := map[verdict]terminal.Style{passed: terminal.Green, warned: terminal.Yellow, failed: terminal.Red,
		skipped: terminal.Faint}
	for _, c := range checks {
		if len(tasks) > 1 {
			a.out.Printf("task:%-3d", c.Task)
		}
		a.out.Printf("%s %-16s %s\n",
			a.out.Paint(styles[c.Status], fmt.Sprintf("%-7s", c.Status)), c.Name, message.Printable(c.Detail))
	}
	return failure
}

func checkKernels() []check {
	chosen, err := device.Kernels("")
	if err != nil {
		return []check{outcome("kernels", err, "")}
	}
	checks := []check{outcome("kernels", nil, fmt.Sprintf("%s is in use", chosen.ISA()))}
	if best := kernels.Available()[0]; chosen.ISA() != best {
		checks[0].Status, checks[0].Detail = warned,
			fmt.Sprintf("%s is in use, though %s is faster: unset PDEV_ISA", chosen.ISA(), best)
	}
	for _, isa := range kernels.Available() {
		if isa == kernels.Portable {
			continue
		}
		var count int
		set, err := device.Kernels(isa)
		if err == nil {
			if count, err = selftest.Kernels(set); err != nil {
				err = fmt.Errorf("%w; set PDEV_ISA to another kernel set", err)
			}
		}
		checks = append(checks, outcome("kernels/"+string(isa), err,
			fmt.Sprintf("%d kernels match their portable twins", count)))
	}
	return append(checks, checkBfloat16(chosen))
}

func checkBfloat16(set *kernels.Set) check {
	const name = "kernels/bf16"
	set = device.Bfloat16Kernels(set)
	if !set.Bfloat16() {
		return check{Name: name, Status: skipped,
			Detail: fmt.Sprintf("%s cannot multiply bfloat16 here, so --precision bf16 uses float32", set.ISA())}
	}
	count, err := selftest.Kernels(set)
	if err != nil {
		err = fmt.Errorf("%w; do not use --precision bf16", err)
	}
	return outcome(name, err, fmt.Sprintf("%d kernels match their portable twins in bfloat16", count))
}

func checkQuota(m device.Machine, devices int) check {
	c := check{Name: "quota", Status: warned}
	switch {
	case m.Quota > 0 && m.Quota < 1:
		c.Detail = fmt.Sprintf("a quota of %.3g CPUs throttles even one device: raise it to a whole CPU", m.Quota)
	case m.Quota == 0 && m.MaxProcs < len(m.Affinity):
		c.Detail = fmt.Sprintf("GOMAXPROCS is %d, which idles some of %d CPUs: unset it", m.MaxProcs, len(m.Affinity))
	case devices > m.Usable:
		c.Detail = fmt.Sprintf("%d devices share %s: leave out --devices", devices, terminal.Plural(m.Usable, "core"))
	default:
		c.Status, c.Detail = passed, fmt.Sprintf("%s; %s usable", describeQuota(m), terminal.Plural(m.Usable, "core"))
	}
	return c
}

func checkParallel(a *app, cfg parallel.Config) []check {
	dev, err := a.newDevice(cfg)
	if err != nil {
		return []check{outcome("devices", err, "")}
	}
	defer dev.Close()
	right := "as expected on " + terminal.Plural(dev.Len(), "device")
	return []check{outcome("collectives", selftest.Collectives(dev), right),
		outcome("gradient", selftest.Gradient(dev), right)}
}

func checkCluster(ctx context.Context, a *app) []check {
	if a.cluster.Library() == "" {
		detail := "no mpirun was found; only training on several machines needs one"
		if path, err := exec.LookPath("mpirun"); err == nil {
			detail = "no launcher started this; to check MPI, run " + path + " -np 2 pdev doctor"
		}
		return []check{{Name: "mpi", Status: skipped, Detail: detail}}
	}
	ctx, cancel := context.WithTimeout(ctx, a.peerTimeout)
	defer cancel()
	return []check{
		outcome("mpi", nil, fmt.Sprintf("%s; %s for this task",
			a.cluster.Library(), terminal.Plural(a.cluster.Cores(), "core"))),
		outcome("peers", a.cluster.CheckHealth(ctx),
			fmt.Sprintf("all of %s answer", terminal.Plural(a.cluster.Tasks(), "task"))),
	}
}
