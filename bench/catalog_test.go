package bench

import (
	"fmt"
	"math"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/train/models"
	"github.com/pdev/pdev/train/nn"
)

func peerFile(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile("peers/" + name)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestTheDefaultsAreThePeersLines(t *testing.T) {
	want := strings.Fields(`train/tiny train/mlp train/cnn train/gpt
		train/resnet20 train/resnet18 train/mobilenet train/bert train/llama train/lstm train/dlrm
		eager/tiny eager/mlp eager/cnn eager/gpt infer/resnet18 infer/mobilenet infer/bert`)
	for _, m := range regexp.MustCompile(`\("([nt]{2})", (\d+), (\d+), (\d+)\)`).FindAllStringSubmatch(peerFile(t,
		"blas_peer.py"), -1) {
		want = append(want, fmt.Sprintf("gemm/%s-%sx%sx%s", m[1], m[2], m[3], m[4]))
	}
	for _, m := range regexp.MustCompile(`"(\w+)": lambda`).FindAllStringSubmatch(peerFile(t, "torch_peer.py"), -1) {
		want = append(want, "kernel/"+m[1])
	}
	want = append(want, strings.Fields(`dispatch/cpu dispatch/parallel allreduce/1KiB allreduce/4MiB allreduce/64MiB
		fma/one-core fma/all-cores memory/all-cores`)...)
	if got, err := Select(); err != nil || !slices.Equal(got, want) {
		t.Errorf("got %v, %v\nwant %v", got, err, want)
	}
}

func TestSelect(t *testing.T) {
	for prefixes, want := range map[string]string{
		"fma":                          "fma/one-core fma/all-cores",
		"kernel/s train/mlp train/mlp": "train/mlp kernel/softmax kernel/sum",
		"variant/odd":                  "variant/odd-mlp variant/odd-cnn",
	} {
		if got, err := Select(strings.Fields(prefixes)...); err != nil || strings.Join(got, " ") != want {
			t.Errorf("%s: got %v, %v; want %s", prefixes, got, err, want)
		}
	}
	if _, err := Select("train", "mlp"); err == nil || !strings.Contains(err.Error(), `"mlp"`) ||
		!strings.Contains(err.Error(), "variant/x10-gpt") {
		t.Errorf("got %v, want the unknown prefix and the names", err)
	}
}

func TestWorkloadsAreThePeers(t *testing.T) {
	script := peerFile(t, "workloads.py")
	// Multiply-adds per sample, layer by layer; then the weights and biases of torch_peer.py's models.
	const tokens, width = 128, 128
	want := map[string]struct{ first, rest, weights int }{
		"tiny": {64 * 64, 64*64 + 64*10, 8_970},
		"mlp":  {784 * 512, 512*256 + 256*10, 535_818},
		"cnn":  {28 * 28 * 9 * 32, 14*14*9*32*64 + 7*7*64*128 + 128*10, 421_642},
		"gpt":  {0, 4*(tokens*width*(3+1+4+4)*width+2*tokens*tokens*width/2) + tokens*width*256, 875_520},
	}
	for _, w := range peersWorkloads() {
		if !strings.Contains(script, fmt.Sprintf("%q: %d", w.name, w.batch)) {
			t.Errorf("%s: the peers' batch is not %d", w.name, w.batch)
		}
		if flops := float64(4*want[w.name].first + 6*want[w.name].rest); !(math.Abs(w.flopsPerSample()-flops) <= 0.5) {
			t.Errorf("%s: %v FLOPs, want %v", w.name, w.flopsPerSample(), flops)
		}
		model, err := models.Build(w.model, 0)
		if err != nil {
			t.Fatal(err)
		}
		vars, err := nn.Trainable(model)
		weights := 0
		for _, v := range vars {
			weights += eager.Spec{Shape: v.Shape()}.Size()
		}
		if err != nil || weights != want[w.name].weights {
			t.Errorf("%s: %d weights, %v; want %d", w.name, weights, err, want[w.name].weights)
		}
	}
}

func TestBatchesDifferAndTokensPredictTheNext(t *testing.T) {
	w := peersWorkloads()[3]
	batches, seen := w.randomBatches(w.batch), map[string]bool{}
	for _, batch := range batches {
		x, _ := eager.ToSlice[int32](batch[0])
		y, _ := eager.ToSlice[int32](batch[1])
		if len(x) != 16*128 || len(y) != len(x) || !slices.Equal(x[1:128], y[:127]) {
			t.Fatalf("the inputs %v have the targets %v", x, y)
		}
		seen[fmt.Sprint(x)] = true
	}
	if len(seen) != 32 {
		t.Errorf("%d distinct batches, want 32", len(seen))
	}
}
