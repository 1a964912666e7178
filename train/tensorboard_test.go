package train_test

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"math"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"testing/fstest"

	"github.com/pdev/pdev/internal/testing/expect"
	"github.com/pdev/pdev/train"
	"github.com/pdev/pdev/train/checkpoint"
	"github.com/pdev/pdev/train/data"
	"github.com/pdev/pdev/train/metric"
	"github.com/pdev/pdev/train/nn"
	"github.com/pdev/pdev/train/optim"
	"google.golang.org/protobuf/encoding/protowire"
)

// fieldsOf returns each field of a protocol buffer, as it is encoded after its tag and any length.
func fieldsOf(message []byte) map[protowire.Number][]byte {
	fields := map[protowire.Number][]byte{}
	for len(message) > 0 {
		number, kind, n := protowire.ConsumeTag(message)
		end := n + protowire.ConsumeFieldValue(number, kind, message[n:])
		if fields[number] = message[n:end]; kind == protowire.BytesType {
			fields[number], _ = protowire.ConsumeBytes(message[n:])
		}
		message = message[end:]
	}
	return fields
}

// curves reads a folder as TensorBoard does: a session's start drops the points from its step on.
func curves(t *testing.T, folder string) (steps, values map[string][]float64) {
	steps, values = map[string][]float64{}, map[string][]float64{}
	for _, entry := range expect.Must(os.ReadDir(folder)) {
		if entry.IsDir() {
			continue
		}
		content := expect.Must(os.ReadFile(filepath.Join(folder, entry.Name())))
		take := func(n int) (part []byte) {
			crc := crc32.Checksum(content[:n], crc32.MakeTable(crc32.Castagnoli))
			if binary.LittleEndian.Uint32(content[n:]) != (crc>>15|crc<<17)+0xa282ead8 {
				t.Fatal("a checksum is wrong")
			}
			part, content = content[:n], content[n+4:]
			return part
		}
		for len(content) > 0 {
			event := fieldsOf(take(int(binary.LittleEndian.Uint64(take(8)))))
			step, _ := protowire.ConsumeVarint(event[2])
			if event[7] != nil {
				for tag := range steps {
					kept, _ := slices.BinarySearch(steps[tag], float64(step))
					steps[tag], values[tag] = steps[tag][:kept], values[tag][:kept]
				}
			} else if event[5] != nil {
				point := fieldsOf(fieldsOf(event[5])[1])
				tag, value := string(point[1]), math.Float32frombits(binary.LittleEndian.Uint32(point[2]))
				steps[tag], values[tag] = append(steps[tag], float64(step)), append(values[tag], float64(value))
			}
		}
	}
	return steps, values
}

func TestTensorBoardGetsEachStepOnceThoughTheRunIsResumed(t *testing.T) {
	folder, store := filepath.Join(t.TempDir(), "new", "run"), new(memoryStore)
	setUp := func(j *job) {
		j.cfg.Schedule, j.cfg.Metrics = optim.Warmup{Steps: 4}, []metric.Metric{metric.AUC()}
		j.run.Steps, j.run.TensorBoard, j.run.Checkpoint = 7, folder, store
	}
	killed := launch(t, []int{1, 1}, func(j *job) {
		setUp(j)
		j.run.OnStep = killAt(5)
	})[0]
	resumed := launch(t, []int{1, 1}, setUp)[0]
	check(t, resumed.err)
	steps, values := curves(t, folder)
	expect.Near(t, "steps", steps["loss"], []float64{1, 2, 3, 4, 5, 6, 7}, 0)
	expect.Near(t, "losses", values["loss"], slices.Concat(killed.losses[:3], resumed.losses), 1e-6)
	expect.Near(t, "rates", values["lr"], []float64{0.025, 0.05, 0.075, 0.1, 0.1, 0.1, 0.1}, 1e-8)
	expect.Near(t, "scored steps", steps["test/accuracy"], []float64{3, 6, 7}, 0)
	expect.Near(t, "the last AUC", values["test/auc"][2:], []float64{resumed.result.Test.Scores["auc"]}, 1e-7)

	_, _, err := fit(t, nil, classifier(1), train.Config{}, blobs(4, 1),
		train.FitConfig{TensorBoard: "tensorboard_test.go"})
	expect.Error(t, err, "TensorBoard", "tensorboard_test.go")
}

func TestEachRunInOneFolderKeepsItsCurves(t *testing.T) {
	folder, store := t.TempDir(), new(memoryStore)
	run := func(folder string, steps int, store checkpoint.Store) {
		cfg := train.FitConfig{Steps: steps, TensorBoard: folder, Checkpoint: store}
		_, _, err := fit(t, nil, classifier(1), train.Config{}, blobs(4, 1), cfg)
		check(t, err)
	}
	elsewhere := new(memoryStore)
	run(t.TempDir(), 1, elsewhere)
	run(folder, 3, nil)
	run(folder, 2, store)
	run(folder, 1, nil)
	run(folder, 4, store)
	run(folder, 2, elsewhere)
	for own, want := range map[string][]float64{".": {1, 2, 3}, "run-2": {1, 2, 3, 4}, "run-3": {1}, "run-4": {2}} {
		steps, _ := curves(t, filepath.Join(folder, own))
		expect.Near(t, own, steps["loss"], want, 0)
	}
}

func TestTensorBoardHasErrorsInTheDatasUnits(t *testing.T) {
	table := "x,y\n"
	for i := range 40 {
		table += fmt.Sprintf("%d,%d.5\n", i%7, 1000*i)
	}
	rows := expect.Must(data.Open(fstest.MapFS{"t.csv": {Data: []byte(table)}}, "t.csv", data.Options{}))
	model, folder := nn.NewLinear(nn.NewInitializer(1), rows.Encoding.Shape[0], 1), t.TempDir()
	run := train.FitConfig{TensorBoard: folder, Test: rows.Test, About: checkpoint.About{Encoding: rows.Encoding}}
	inUnits := metric.Mean("miss", func(output, target []float64) float64 {
		return math.Abs(rows.Encoding.Value(float32(output[0])) - rows.Encoding.Value(float32(target[0])))
	})
	_, result, err := fit(t, nil, model, train.Config{Metrics: []metric.Metric{inUnits}}, rows.Train, run)
	check(t, err)
	misses := result.Test.Scores["miss"]
	if _, values := curves(t, folder); misses < 100 || !(math.Abs(values["test/mae"][0]/misses-1) < 1e-5) {
		t.Errorf("the curve has %v, and the mean error is %v", values["test/mae"], misses)
	}
}
