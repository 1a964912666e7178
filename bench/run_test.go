package bench

import (
	"errors"
	"math"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/cluster/localcluster"
	"github.com/pdev/pdev/internal/kernels"
	"github.com/pdev/pdev/internal/testing/expect"
	"github.com/pdev/pdev/train/models"
)

const tinyWindow = 100 * time.Microsecond

func collect(t *testing.T, cfg Config, prefixes ...string) (lines []Line, err error) {
	names, err := Select(prefixes...)
	if err != nil {
		return nil, err
	}
	cfg.Window = tinyWindow
	err = Run(t.Context(), names, cfg, func(l Line) error {
		lines = append(lines, l)
		return nil
	})
	return lines, err
}

func TestEveryFamilyReportsItsFields(t *testing.T) {
	procs := runtime.GOMAXPROCS(0)
	lines, err := collect(t, Config{Devices: 3}, "train/tiny", "eager/tiny", "gemm/nn-64x",
		"kernel/", "dispatch/", "allreduce/1KiB", "fma/")
	if err != nil || len(lines) != 14 {
		t.Fatalf("%d lines, %v; want 14", len(lines), err)
	}
	for _, l := range lines {
		family, _, _ := strings.Cut(l.Name, "/")
		trains, gemm := family == "train" || family == "eager", family == "gemm"
		unit, devices := "us", 1
		switch {
		case trains:
			unit, devices = "samples/s", 3
		case gemm || family == "fma":
			unit = "GFLOP/s"
		case family == "allreduce" || l.Name == "dispatch/parallel":
			devices = 3
		}
		if l.Peer != "pdev" || l.Unit != unit || l.ISA == "" || !(l.Value > 0) || math.IsInf(l.Value, 0) ||
			l.Devices != devices && l.Name != "fma/all-cores" ||
			(l.Scaling > 0) != trains || (l.Ceiling > 0) != (trains || gemm) || (l.Gonum > 0) != gemm {
			t.Errorf("%+v", l)
		}
		if trains && !near(l.GFLOPS, l.Value*44_800e-9) {
			t.Errorf("%s: %v samples/s are not %v GFLOP/s", l.Name, l.Value, l.GFLOPS)
		}
	}
	if oneCore := lines[12]; !near(lines[2].Ceiling, lines[2].Value/oneCore.Value) {
		t.Errorf("%+v does not give its share of %+v", lines[2], oneCore)
	}
	if runtime.GOMAXPROCS(0) != procs {
		t.Errorf("GOMAXPROCS went from %d to %d", procs, runtime.GOMAXPROCS(0))
	}
}

func TestBriefAndProfile(t *testing.T) {
	tables := map[string]string{}
	lines, err := collect(t, Config{Brief: true, Profile: func(name string, p *eager.Profile) error {
		var table strings.Builder
		err := p.WriteTable(&table)
		tables[name] = table.String()
		return err
	}}, "train/tiny", "eager/tiny", "gemm/nn-64x")
	hasExtras := func(l Line) bool { return l.Ceiling+l.Scaling+l.Gonum != 0 }
	if err != nil || len(lines) != 3 || slices.ContainsFunc(lines, hasExtras) {
		t.Errorf("got %+v, %v; want three lines with no further measurements", lines, err)
	}
	if len(tables) != 2 || !strings.Contains(tables["train/tiny"], "MatMul") ||
		!strings.Contains(tables["eager/tiny"], "MatMul") {
		t.Errorf("the profiles are %q", tables)
	}
}

// The real sizes take too long for a test.
func TestSmallImagesAndTextTrain(t *testing.T) {
	gpt := models.Description{Kind: models.GPT, Input: []int{6}, Outputs: 7, Width: 8, Heads: 2, Blocks: 1}
	for _, w := range []described{{"cnn", cnn(4, 8, 3), 3}, {"gpt", gpt, 3}} {
		line, err := training{workload: w.workload()}.measure(testRunner(t, Config{Window: tinyWindow, Brief: true}))
		if err != nil || !(line.Value > 0) || !(line.GFLOPS > 0) {
			t.Errorf("%s: %+v, %v", w.name, line, err)
		}
	}
}

func TestGonumGetsTheSameProduct(t *testing.T) {
	set := testRunner(t, Config{}).set
	for _, form := range []string{"nn", "tn", "nt"} {
		c, a, b := product{form, 3, 5, 7}.matrices()
		if a.Transposed != (form == "tn") || b.Transposed != (form == "nt") {
			t.Errorf("%s: the factors are %+v and %+v", form, a, b)
		}
		kernels.Gemm(set, new(kernels.Workspace), c, a, b, kernels.Epilogue[float32]{})
		own := slices.Clone(c.Data)
		clear(c.Data)
		gonumGemm(c, a, b)
		if !slices.EqualFunc(own, c.Data, func(a, b float32) bool { return near(float64(a), float64(b)) }) {
			t.Errorf("%s: pdev gives %v, and gonum %v", form, own, c.Data)
		}
	}
}

// onTasks runs f on tasks with the given numbers of devices.
func onTasks(devices []int, f func(task int, cfg Config)) {
	var tasks sync.WaitGroup
	for task, cluster := range localcluster.New(len(devices)) {
		tasks.Go(func() { f(task, Config{Devices: devices[task], Cluster: cluster}) })
	}
	tasks.Wait()
}

func TestAllReduceSumsOverAllDevices(t *testing.T) {
	for _, devices := range [][]int{{3}, {1, 2}, {1, 1, 1}} {
		onTasks(devices, func(task int, cfg Config) {
			dev := expect.Must(expect.Must(newRunner(t.Context(), cfg)).newDevice())
			defer dev.Close()
			a := newAllReduce(dev.Context(), 100)
			if err := a.loop(4); err != nil {
				t.Error(err)
			}
			sum := expect.Must(eager.ToSlice[float32](expect.Must(a.c.Call(a.sum, a.in...))[0]))
			if len(sum) != 100 || slices.Min(sum) != 1+2+3 || slices.Max(sum) != 1+2+3 {
				t.Errorf("devices %v: task %d has the sum %v, want 6s", devices, task, sum)
			}
		})
	}
}

func TestOnlyTheFirstTaskReports(t *testing.T) {
	onTasks([]int{1, 2}, func(task int, cfg Config) {
		lines, err := collect(t, cfg, "train/tiny", "eager/tiny", "kernel/sum", "dispatch/parallel", "allreduce/1KiB")
		var devices []int
		for _, l := range lines {
			devices = append(devices, l.Devices)
		}
		if want := [][]int{{3, 3, 1, 3, 3}, nil}[task]; err != nil || !slices.Equal(devices, want) {
			t.Errorf("task %d: lines for %v devices, %v; want %v", task, devices, err, want)
		}
	})
}

func TestAFailedReportEndsEveryTask(t *testing.T) {
	onTasks([]int{1, 1}, func(task int, cfg Config) {
		cfg.Window = tinyWindow
		err := Run(t.Context(), []string{"kernel/sum", "allreduce/1KiB"}, cfg, func(Line) error {
			return errors.New("the disk is full")
		})
		if err == nil || !strings.Contains(err.Error(), "the disk is full") {
			t.Errorf("task %d: got %v, want the cause", task, err)
		}
	})
}

func TestBadCallsAreRefusedBeforeMeasuring(t *testing.T) {
	for want, cfg := range map[string]Config{
		"-1 devices": {Devices: -1}, "negative": {Window: -1}, "-2 rows": {Batch: -2}, `"gemm"`: {},
	} {
		err := Run(t.Context(), []string{"kernel/sum", "gemm"}, cfg, nil)
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
