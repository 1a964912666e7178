package train_test

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"path/filepath"
	"runtime"
	"slices"
	"testing"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/testing/expect"
	"github.com/pdev/pdev/parallel"
	"github.com/pdev/pdev/train"
	"github.com/pdev/pdev/train/data"
	"github.com/pdev/pdev/train/nn"
)

// TestMain seeds the property tests; -rapid.seed=0 draws new cases.
func TestMain(m *testing.M) {
	expect.Must(0, errors.Join(flag.Set("rapid.seed", "1"), flag.Set("rapid.nofailfile", "true")))
	m.Run()
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newDevice(t testing.TB, devices int) *parallel.Device {
	dev := expect.Must(parallel.New(parallel.Config{Devices: devices}))
	t.Cleanup(func() { dev.Close() })
	return dev
}

// weights returns every number of a model, in the order of the names.
func weights(model any) (all []float64) {
	state, c := expect.Must(nn.StateDict(model)), eager.NewContext()
	var names []string
	for name := range state {
		names = append(names, name)
	}
	slices.Sort(names)
	for _, name := range names {
		all = append(all, expect.Must(eager.ToSlice[float64](c.Cast(c.Read(state[name]), eager.Float64)))...)
	}
	return all
}

// blobs returns rows of 4 numbers in 3 classes, which overlap a little.
func blobs(rows int, seed uint64) data.Dataset {
	x, y := blobTensors(rows, seed)
	return expect.Must(data.FromTensors(x, y))
}

func blobTensors(rows int, seed uint64) (inputs, labels *eager.Tensor) {
	random := rand.New(rand.NewPCG(seed, 1))
	x, y := make([]float32, 4*rows), make([]int32, rows)
	for i := range rows {
		y[i] = random.Int32N(3)
		for j := range 4 {
			x[4*i+j] = float32(random.NormFloat64())
		}
		x[4*i+int(y[i])] += 2
	}
	return eager.FromSlice(x, rows, 4), eager.FromSlice(y)
}

// classifier returns a model for blobs, with more layers in its middle.
func classifier(seed uint64, middle ...nn.Module) nn.Sequential {
	init := nn.NewInitializer(seed)
	return slices.Concat(nn.Sequential{nn.NewLinear(init, 4, 8), nn.Tanh{}}, middle,
		nn.Sequential{nn.NewLinear(init, 8, 3)})
}

// stateful has every kind of state that a checkpoint must keep.
func stateful(seed uint64) nn.Sequential {
	return classifier(seed, nn.NewBatchNorm(nn.NewInitializer(0), 8), nn.Dropout{Rate: 0.25})
}

// fit returns the loss of each step of a run.
func fit(
	t testing.TB, dev *parallel.Device, model any, cfg train.Config, d data.Dataset, run train.FitConfig,
) (losses []float64, result train.Result, err error) {
	trainer, err := train.New(dev, model, cfg)
	if err != nil {
		return nil, result, err
	}
	onStep := run.OnStep
	run.OnStep = func(e train.StepEvent) error {
		if losses = append(losses, e.Loss); onStep != nil {
			return onStep(e)
		}
		return nil
	}
	result, err = trainer.Fit(t.Context(), d, run)
	return losses, result, err
}

// memoryStore is a user's own store.
type memoryStore struct {
	content []byte
	saves   int
	full    error // returned by Replace
}

func (s *memoryStore) Open() (io.ReadCloser, error) {
	if s.content == nil {
		return nil, fs.ErrNotExist
	}
	return io.NopCloser(bytes.NewReader(s.content)), nil
}

func (s *memoryStore) Replace(write func(io.Writer) error) error {
	var b bytes.Buffer
	if s.full != nil {
		return s.full
	}
	if err := write(&b); err != nil {
		return err
	}
	s.content = b.Bytes()
	s.saves++
	return nil
}

// watched is a data set that reports each read, which may then fail.
type watched struct {
	data.Dataset
	onRead func(rows []int) error
}

func (d watched) Read(rows []int, dst []eager.Buffer) error {
	if err := d.onRead(rows); err != nil {
		return err
	}
	return d.Dataset.Read(rows, dst)
}

func dataOf(fields ...*eager.Tensor) data.Dataset { return expect.Must(data.FromTensors(fields...)) }

// nextLine names the line after its call, as an error would.
func nextLine() string {
	_, file, line, _ := runtime.Caller(1)
	return fmt.Sprintf("%s:%d", filepath.Base(file), line+1)
}

// totalBytes counts all that the process has allocated.
func totalBytes() uint64 {
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return stats.TotalAlloc
}
