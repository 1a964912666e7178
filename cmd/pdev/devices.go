package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/pdev/pdev/cmd/pdev/internal/terminal"
	"github.com/pdev/pdev/device"
	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/message"
	"github.com/pdev/pdev/kernels"
	"github.com/pdev/pdev/parallel"
)

func newDevicesCommand(a *app) *cobra.Command {
	var cfg parallel.Config
	cmd := &cobra.Command{
		Use:   "devices",
		Short: "Show the processor, the kernel set and the devices",
		Long: `Show the processor with its caches, cores and NUMA nodes, how much of it pdev may use,
the kernel set and its precisions, and the devices by name. Under a launcher, show those
of every task.

PDEV_ISA=portable|avx2|avx512|neon forces a kernel set, and PDEV_WORKERS=N the number of workers.`,
		Example: `  pdev devices
  mpirun -np 2 --host a,b --bind-to none pdev devices --json`,
		Args:              arguments(),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              a.onEveryTask(func(context.Context, []string) error { return showDevices(a, cfg) }),
	}
	devicesFlag(cmd, &cfg.Devices)
	return cmd
}

type taskInfo struct {
	Task    int            `json:"task"`
	Host    string         `json:"host"`
	Machine device.Machine `json:"machine"`
}

type deviceInfo struct {
	Name string `json:"name"`
	Task int    `json:"task"`
}

func showDevices(a *app, cfg parallel.Config) error {
	dev, err := a.newDevice(cfg)
	if err != nil {
		return err
	}
	defer dev.Close()
	host, _ := os.Hostname() // an empty name is shown as such
	tasks, err := gather(a, taskInfo{a.cluster.Task(), host, device.Detect()})
	if err != nil {
		return err
	}
	isa, precisions := dev.Context().ISA(), []string{"float32"}
	bfloat16 := dev.Context(eager.WithBfloat16()).Bfloat16()
	if bfloat16 {
		precisions = append(precisions, "bf16")
	}
	var devices []deviceInfo
	for _, name := range dev.Names() {
		devices = append(devices, deviceInfo{name.String(), name.Task})
	}
	if a.json {
		return a.emit(struct {
			ISA      kernels.ISA  `json:"isa"`
			Bfloat16 bool         `json:"bf16"`
			Workers  int          `json:"workers"`
			Devices  []deviceInfo `json:"devices"`
			Tasks    []taskInfo   `json:"tasks"`
			MPI      string       `json:"mpi,omitempty"`
		}{isa, bfloat16, dev.Workers(), devices, tasks, a.cluster.Library()})
	}
	for _, task := range tasks {
		if len(tasks) > 1 {
			a.field("Task", "task:%d on %s", task.Task, task.Host)
		}
		describeMachine(a, task.Machine)
		a.out.Printf("\n")
	}
	if library := a.cluster.Library(); library != "" {
		a.field("MPI", "%s", library)
	}
	a.field("Kernels", "%s", isa)
	a.field("Precision", "%s", strings.Join(precisions, " "))
	a.field("Workers", "%d", dev.Workers())
	a.field("Devices", "%d", len(devices))
	for _, d := range devices {
		a.out.Printf("  %s\n", a.out.Paint(terminal.Cyan, d.Name))
	}
	return nil
}

// gather returns every task's value, by task. All tasks call it.
func gather[T any](a *app, mine T) ([]T, error) {
	encoded, err := json.Marshal(mine)
	if err != nil {
		return nil, err
	}
	all, err := a.cluster.AllGather(encoded)
	if err != nil {
		return nil, err
	}
	values := make([]T, len(all))
	for task := range all {
		if err := json.Unmarshal(all[task], &values[task]); err != nil {
			return nil, fmt.Errorf("task:%d runs another command or version of pdev: %w", task, err)
		}
	}
	return values, nil
}

// field prints a line of a two-column report.
func (a *app) field(name, layout string, args ...any) {
	a.out.Printf("%s %s\n", a.out.Paint(terminal.Bold, fmt.Sprintf("%-10s", name)),
		message.Printable(fmt.Sprintf(layout, args...)))
}

func describeMachine(a *app, m device.Machine) {
	a.field("CPU", "%s", strings.TrimSpace(fmt.Sprintf("%s (%s/%s)", m.Brand, m.OS, m.Arch)))
	a.field("Supports", "%s", strings.Trim(fmt.Sprint(m.ISAs), "[]"))
	size := func(bytes int) string {
		if bytes == 0 {
			return "unknown"
		}
		return terminal.Bytes(int64(bytes))
	}
	a.field("Caches", "L1 %s, L2 %s, L3 %s", size(m.Caches.L1), size(m.Caches.L2), size(m.Caches.L3))

	cpus, sockets := 0, map[int]bool{}
	var siblings []string
	for _, core := range m.Cores {
		cpus += len(core.CPUs)
		sockets[core.Socket] = true
		if len(core.CPUs) > 1 {
			siblings = append(siblings, terminal.Ranges(core.CPUs))
		}
	}
	a.field("Cores", "%s, %s, %s", terminal.Plural(len(sockets), "socket"), terminal.Plural(len(m.Cores), "core"),
		terminal.Plural(cpus, "CPU"))
	const shown = 8 // enough to see the pattern; the JSON has all
	switch {
	case len(siblings) == 0:
		siblings = []string{"none"}
	case len(siblings) > shown:
		siblings = append(siblings[:shown-1], "...", siblings[len(siblings)-1])
	}
	a.field("Siblings", "%s", strings.Join(siblings, "  "))
	for _, node := range m.Nodes {
		a.field("NUMA", "node %d: CPUs %s", node.ID, terminal.Ranges(node.CPUs))
	}
	a.field("Affinity", "CPUs %s", terminal.Ranges(m.Affinity))
	a.field("Quota", "%s", describeQuota(m))
	a.field("Usable", "%s, %s of memory", terminal.Plural(m.Usable, "core"), terminal.Bytes(m.Memory))
}

func describeQuota(m device.Machine) string {
	if m.Quota == 0 {
		return fmt.Sprintf("none; GOMAXPROCS is %d", m.MaxProcs)
	}
	return fmt.Sprintf("%.3g CPUs; GOMAXPROCS is %d", m.Quota, m.MaxProcs)
}
