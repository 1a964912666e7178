package main

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/pdev/pdev/device"
	"github.com/pdev/pdev/kernels"
)

func TestAWrongCallExitsWith2(t *testing.T) {
	for call, cause := range map[string]string{
		"trian":                            "try train",
		"--nonsense":                       "--nonsense",
		"help nonsense":                    "nonsense",
		"completion nonsense":              "nonsense",
		"devices --log-level loud":         "debug, info, warn or error",
		"devices --peer-timeout 0s":        "--peer-timeout",
		"devices --devices 4097":           "4096",
		"train table.csv":                  "--data",
		"train --devices 0":                "--devices",
		"train --batch -1":                 "--batch",
		"train --epochs many":              "--epochs",
		"train --lr NaN":                   "--lr",
		"train --lr -1":                    "--lr",
		"train --hidden 8,,4":              "--hidden",
		"train --hidden 0":                 "--hidden",
		"train --model rnn":                "mlp cnn gpt",
		"train --model gpt":                "--data",
		"train --optimizer lion":           "adam adamw sgd",
		"train --momentum 0.9":             "--optimizer sgd",
		"train --optimizer sgd --nesterov": "--momentum",
		"train --label x":                  "--data",
		"train --patience 2":               "--validation",
		"train --validation 1":             "--validation",
		"train --checkpoint-every 5":       "--checkpoint",
		"train --plot curves.gif":          ".png or .svg",
		"train --out=":                     "--out",
		"train --seed -1":                  "--seed",
		"eval":                             "MODEL",
		"predict m.safetensors":            "--data",
		"generate m.safetensors":           "--prompt",
		"inspect a b":                      `"b"`,
	} {
		t.Run(call, func(t *testing.T) {
			t.Parallel()
			expectRefusal(t, pdev(t, strings.Fields(call)...), 2, cause, "--help")
		})
	}
}

func TestEveryCommandAndFlagIsExplained(t *testing.T) {
	manual := string(readFile(t, "../../docs/cli.md")) + string(readFile(t, "../../docs/serving.md"))
	root := newRootCommand(newApp(os.Stdout, os.Stderr))
	for _, cmd := range append([]*cobra.Command{root}, root.Commands()...) {
		if cmd.Hidden {
			continue
		}
		expectWords(t, succeed(t, append(strings.Fields(cmd.CommandPath())[1:], "--help")...), "Examples:", "--json")
		expectWords(t, manual, cmd.CommandPath())
		if cmd.Name() == "bench" { // it has a page of its own
			continue
		}
		cmd.LocalFlags().VisitAll(func(f *pflag.Flag) {
			if !strings.Contains(manual, "`--"+f.Name) {
				t.Errorf("the manual lacks --%s of %s", f.Name, cmd.CommandPath())
			}
		})
	}
}

func TestVersionAndCompletion(t *testing.T) {
	version, _ := only(t, objects(t, succeed(t, "--version", "--json")))["version"].(string)
	expectWords(t, succeed(t, "--version"), "pdev "+version+" go")
	expectWords(t, succeed(t, "completion", "bash"), "complete ", "__start_pdev")
	expectWords(t, succeed(t, "__complete", "train", "--optimizer", ""), "adam\nadamw\nsgd\n")
}

func withISA(t *testing.T, isa kernels.ISA, args ...string) result {
	cmd := command(t, args...)
	cmd.Env = append(os.Environ(), "PDEV_ISA="+string(isa))
	return finish(t, cmd)
}

func TestDevices(t *testing.T) {
	t.Setenv("PDEV_WORKERS", "")
	report := only(t, objects(t, withISA(t, kernels.Portable, "devices", "--json").stdout))
	devices, _ := report["devices"].([]any)
	if report["isa"] != "portable" || len(devices) != device.Cores() {
		t.Fatalf("got %v", report)
	}
	for i, d := range devices {
		if name := d.(map[string]any)["name"]; name != fmt.Sprint("/job:localhost/replica:0/task:0/device:CPU:", i) {
			t.Errorf("device %d is %v", i, name)
		}
	}
	expectWords(t, succeed(t, "devices", "--devices", "3"), "Caches", "NUMA", "Affinity", "Quota", "device:CPU:2\n")
}

func TestAKernelSetThatTheProcessorLacksIsAnError(t *testing.T) {
	lacking := kernels.NEON
	if kernels.Available()[0] == lacking {
		lacking = kernels.AVX2
	}
	for _, name := range []string{"devices", "train"} {
		expectRefusal(t, withISA(t, lacking, name), 1, "PDEV_ISA", string(lacking))
	}
	r := withISA(t, lacking, "doctor", "--json")
	if r.status != 1 || only(t, objects(t, r.stdout))["ok"] != false {
		t.Errorf("got %+v", r)
	}
}

func TestDoctor(t *testing.T) {
	report := only(t, objects(t, succeed(t, "doctor", "--json", "--devices", "3")))
	statuses := map[any]any{}
	for _, c := range report["checks"].([]any) {
		statuses[c.(map[string]any)["name"]] = c.(map[string]any)["status"]
	}
	if report["ok"] != true || statuses["collectives"] != "ok" || statuses["gradient"] != "ok" ||
		statuses["mpi"] != "skipped" {
		t.Errorf("got %v", report)
	}
	throttled := checkQuota(device.Machine{Quota: 0.5, MaxProcs: 2, Usable: 1}, 0)
	if throttled.Status != warned || !strings.Contains(throttled.Detail, "0.5 CPUs") {
		t.Errorf("got %+v", throttled)
	}
}

func TestAClosedPipeEndsACommandInOrder(t *testing.T) {
	for _, args := range [][]string{{"devices"}, {"train", "--json", "--epochs", "100000"}} {
		reader, writer, err := os.Pipe()
		if err != nil {
			t.Fatal(err)
		}
		reader.Close()
		cmd := command(t, append(args, "--log-level", "warn")...)
		cmd.Stdout = writer
		expectRefusal(t, finish(t, cmd), 1, "standard output")
		writer.Close()
	}
}

func TestDevicesCountsTheWorkers(t *testing.T) {
	cmd := command(t, "devices", "--json", "--devices", "5")
	cmd.Env = append(os.Environ(), "PDEV_WORKERS=3")
	if got := only(t, objects(t, finish(t, cmd).stdout))["workers"]; got != 3.0 {
		t.Errorf("%v workers", got)
	}
}
