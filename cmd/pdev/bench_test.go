package main

import (
	"bytes"
	"encoding/xml"
	"fmt"
	"image/png"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/pdev/pdev/internal/testing/mpitest"
	"github.com/pdev/pdev/internal/testing/testenv"
)

func benchLines(t *testing.T, rows ...string) string {
	var text string
	for _, row := range rows {
		f := strings.Fields(row)
		text += fmt.Sprintf(`{"name": "%s", "peer": "%s", "value": %s, "unit": "%s"}`+"\r\n", f[0], f[1], f[2], f[3])
	}
	return writeFile(t, "lines.jsonl", "\uFEFF"+text)
}

func namesAndPeers(t *testing.T, output string) string {
	t.Helper()
	var found []string
	for _, o := range objects(t, output) {
		if o.number(t, "value") <= 0 || o["unit"] == nil {
			t.Errorf("%v is not a figure", o)
		}
		found = append(found, fmt.Sprint(o["name"], " ", o["peer"]))
	}
	return strings.Join(found, ", ")
}

func squeezed(table string) string { return strings.Join(strings.Fields(table), " ") }

func TestBenchPrintsThePeersFormat(t *testing.T) {
	out := succeed(t, "bench", "--json", "--window", "100us", "--devices", "3", "gemm/nn-64x", "train/tiny", "train/t")
	if got, want := namesAndPeers(t, out),
		"train/tiny pdev, gemm/nn-64x64x64 pdev, gemm/nn-64x64x64 gonum"; got != want {
		t.Fatalf("got %s, want %s", got, want)
	}
	if o := objects(t, out)[0]; o.number(t, "devices") != 3 || o.number(t, "scaling") <= 0 ||
		o.number(t, "ceiling") <= 0 {
		t.Errorf("got %v", o)
	}
	saved := writeFile(t, "saved.jsonl", out)
	if again := succeed(t, "bench", "--json", "--from", saved); again != out {
		t.Errorf("%s came back as %s", out, again)
	}
	expectWords(t, squeezed(succeed(t, "bench", "--from", saved)), "spread GFLOP/s ceiling scaling allocs gonum",
		"train/tiny 3 ", "samples/s")
}

func TestBenchProfiles(t *testing.T) {
	profile := filepath.Join(t.TempDir(), "cpu.prof")
	r := pdev(t, "bench", "--json", "--window", "100us", "--ops", "--cpuprofile", profile, "eager/tiny")
	expectWords(t, r.stderr, "eager/tiny", "MatMul", "per call")
	if r.status != 0 || namesAndPeers(t, r.stdout) != "eager/tiny pdev" ||
		!bytes.HasPrefix(readFile(t, profile), []byte("\x1f\x8b")) {
		t.Errorf("got %+v, want one line and a gzipped profile", r)
	}
}

func TestBenchRatiosOfSavedRounds(t *testing.T) {
	own := benchLines(t, "train/mlp pdev 100 samples/s", "eager/mlp pdev 40 samples/s", "kernel/exp pdev 1 us",
		"kernel/sum pdev 4 us",
		"train/mlp pdev 300 samples/s", "train/mlp pdev 900 samples/s", "fma/one-core pdev 99 GFLOP/s")
	peers := benchLines(t, "train/mlp torch-eager 80 samples/s", "train/mlp jax-jit 200 samples/s",
		"kernel/exp torch 2 us", `kernel/sum <b>&\u001b 32 us`)
	args, dir := []string{"bench", "--from", own, "--against", peers}, t.TempDir()

	table := succeed(t, with(args, "--plot", filepath.Join(dir, "ratios.svg"))...)
	expectWords(t, squeezed(table), "train/mlp 300 samples/s", "jax-jit 200 1.50x", "torch-eager 80.0 0.500x",
		`<b>&\x1b 32.0 8.00x`, "kernel/ 2 4.00x 2.00x")
	var svg struct {
		Texts []string `xml:"g>text"`
	}
	if err := xml.Unmarshal(readFile(t, filepath.Join(dir, "ratios.svg")), &svg); err != nil {
		t.Fatal(err)
	}
	expectWords(t, squeezed(strings.Join(svg.Texts, " ")), "eager/mlp", "1.50x jax-jit", `8.00x <b>&\x1b`)

	o := only(t, objects(t, succeed(t, with(args, "--json", "--plot", filepath.Join(dir, "ratios.PNG"), "eager/")...)))
	if o["rival"] != "torch-eager" || o.number(t, "ratio") != 0.5 {
		t.Errorf("got %v", o)
	}
	if _, err := png.Decode(bytes.NewReader(readFile(t, filepath.Join(dir, "ratios.PNG")))); err != nil {
		t.Error(err)
	}
}

func TestBenchRefusesBeforeMeasuring(t *testing.T) {
	peers, own := benchLines(t, "train/mlp jax-jit 200 samples/s"), benchLines(t, "kernel/exp pdev 1 us")
	missing := filepath.Join(t.TempDir(), "missing", "file.svg")
	expectRefusal(t, pdev(t, "bench", "train/", "gem/"), 2, `"gem/"`, "gemm/nn-64x64x64", "fma/all-cores")
	expectRefusal(t, pdev(t, "bench", "--window", "0s"), 2, "--window")
	expectRefusal(t, pdev(t, "bench", "--plot", "x.svg"), 2, "--against")
	expectRefusal(t, pdev(t, "bench", "--against", peers, "--plot", "x.gif"), 2, ".png or .svg")
	expectRefusal(t, pdev(t, "bench", "--from", own, "--devices", "2"), 2, "from", "devices")
	expectRefusal(t, pdev(t, "bench", "--against", peers, "--plot", missing), 1, "missing")
	expectRefusal(t, pdev(t, "bench", "--cpuprofile", missing), 1, "--cpuprofile")
	expectRefusal(t, pdev(t, "bench", "--against", missing), 1, "--against", "missing")
	expectRefusal(t, pdev(t, "bench", "--against", writeFile(t, "notes", "\nhello\n")), 1, "notes", "line 2", "JSON")
	expectRefusal(t, pdev(t, "bench", "--against", own), 1, "no line of a peer")
	expectRefusal(t, pdev(t, "bench", "--from", peers), 1, "no line of pdev")
}

func TestBenchAcrossTasks(t *testing.T) {
	mpitest.Each(t, func(t *testing.T, m mpitest.MPI) {
		run := m.Start(t, mpitest.Job{Tasks: 2, Command: []string{binary, "bench", "--json", "--window", "1ms",
			"--devices", "2", "train/tiny", "kernel/sum", "allreduce/1KiB"}})
		if status := run.Wait(); status != 0 {
			t.Fatalf("exit %d:\n%s", status, run.Output())
		}
		if got, want := namesAndPeers(t, run.Stdout()),
			"train/tiny pdev, kernel/sum pdev, allreduce/1KiB pdev"; got != want {
			t.Fatalf("got %s, want %s", got, want)
		}
		for i, o := range objects(t, run.Stdout()) {
			if want := []float64{4, 1, 4}[i]; o.number(t, "devices") != want {
				t.Errorf("got %v, want %v devices", o, want)
			}
		}
	})
}

func TestTheCompareScriptAlternates(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("the peers' scripts are for Unix")
	}
	if _, err := exec.LookPath("bash"); err != nil {
		testenv.Missing(t, "bash is not installed")
	}
	dir := t.TempDir()
	standIns := map[string]string{
		"pdev": `case $2 in
  --json) echo "pdev $3" >>"$DIR/order"; exec "$BINARY" "$@" --window 100us ;;
  *) exec "$BINARY" "$@" ;;
esac`,
		"peers": `echo "peers $*" >>"$DIR/order"; echo a notice
echo '{"name": "train/tiny", "peer": "torch-eager", "value": 12345, "unit": "samples/s"}'`,
	}
	for name, script := range standIns {
		if err := os.WriteFile(filepath.Join(dir, name), []byte("#!/bin/sh\n"+script+"\n"), 0o700); err != nil {
			t.Fatal(err)
		}
	}
	cmd := exec.CommandContext(t.Context(), "bash", "../../bench/compare", "-r", "2", "-o", dir, "kernel/sum",
		"eager/tiny")
	cmd.Env = append(os.Environ(), "DIR="+dir, "BINARY="+binary, "PDEV="+filepath.Join(dir, "pdev"),
		"PDEV_PEERS_RUN="+filepath.Join(dir, "peers"))
	r := finish(t, cmd)
	if r.status != 0 {
		t.Fatalf("exit %d:\n%s", r.status, r.stderr)
	}
	round := "pdev eager/tiny\npeers best tiny\npdev kernel/sum\npeers kernels\n"
	if got := string(readFile(t, filepath.Join(dir, "order"))); got != round+round {
		t.Errorf("it ran\n%swant twice\n%s", got, round)
	}
	expectWords(t, squeezed(r.stdout), "torch-eager 12345", "geometric mean")
	expectWords(t, string(readFile(t, filepath.Join(dir, "ratios.svg"))), "eager/tiny")
}
