package recipe

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"go.uber.org/zap"

	"github.com/pdev/pdev/collective"
	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/cluster/localcluster"
	"github.com/pdev/pdev/internal/format/spill"
	"github.com/pdev/pdev/internal/testing/expect"
	"github.com/pdev/pdev/pretrained"
	"github.com/pdev/pdev/train/data"
)

// tokenized returns all that a model of the zoo gets of some texts.
func tokenized(t *testing.T, model, path string, c collective.Cluster) (all []any, err error) {
	p := published{options: pretrained.Options{Train: true}}
	p.origin.Name = "../../pretrained/testdata/zoo/" + model
	expect.Must(0, p.describe(t.Context()))
	s := Source{Paths: []string{path}, Logger: zap.NewNop(), Options: data.Options{Cluster: c, StreamAbove: 1}}
	if model == "bert-embedder" {
		s.Task, s.Label = MultiLabel, "tags"
	}
	b, err := p.read(t.Context(), s)
	if err != nil {
		return nil, err
	}
	all = []any{b.Encoding, b.Notes, b.Parts, p.examples.meanLength(), p.sets.targets}
	for _, d := range []data.Dataset{b.Train, b.Test} {
		if d != nil {
			loader := expect.Must(data.NewLoader(t.Context(), d, data.LoaderConfig{Batch: d.Len()}))
			numbers := eager.Data[int32](expect.Must(loader.Next()).Fields[0])
			all = append(all, expect.Must(data.Fingerprint(d)), expect.Must(p.examples.load(numbers)))
			loader.Close()
		}
	}
	return all, nil
}

func onThreeTasks(run func(c collective.Cluster)) {
	var all sync.WaitGroup
	for _, c := range localcluster.New(3) {
		all.Go(func() {
			defer c.Agree(nil) //nolint:errcheck // it answers until all have ended
			run(c)
		})
	}
	all.Wait()
}

func TestTasksDivideTheTokenizing(t *testing.T) {
	for model, row := range map[string]string{
		"llama":           `{"prompt":"the %d of","completion":"%s and %d"}`,
		"bert-classifier": `{"text":"the %d of %s","label":%d}`,
		"bert-embedder":   `{"text":"the %d of %s","tags":"t%[3]d|n%[1]d"}`,
	} {
		const parts, rows = 6, 40
		write := func(folder string, part int, more string) {
			for i := part * rows; i < (part+1)*rows; i++ {
				more += fmt.Sprintf(row+"\n", i, strings.Repeat("a cat ", 3+i%9), i%2)
			}
			path := filepath.Join(folder, fmt.Sprintf("train-%d.jsonl", part))
			expect.Must(0, os.WriteFile(path, []byte(more), 0o600))
		}
		whole := t.TempDir()
		for part := range parts {
			write(whole, part, "")
		}
		want := expect.Must(tokenized(t, model, whole, nil))
		onThreeTasks(func(c collective.Cluster) {
			// The parts of the other tasks have the right sizes and no content, so decoding one would fail.
			own := t.TempDir()
			for part := range parts {
				write(own, part, "")
				if path := filepath.Join(own, fmt.Sprintf("train-%d.jsonl", part)); part/2 != c.Task() {
					expect.Must(0, os.WriteFile(path, make([]byte, expect.Must(os.Stat(path)).Size()), 0o600))
				}
			}
			if got, err := tokenized(t, model, own, c); !reflect.DeepEqual(got, want) {
				t.Errorf("%s: task %d has other rows of the parts: %v", model, c.Task(), err)
			}
		})

		lone := filepath.Join(whole, "train-1.jsonl")
		want = expect.Must(tokenized(t, model, lone, nil))
		onThreeTasks(func(c collective.Cluster) {
			if got, err := tokenized(t, model, lone, c); !reflect.DeepEqual(got, want) {
				t.Errorf("%s: task %d has other rows of one file: %v", model, c.Task(), err)
			}
		})

		write(whole, 5, "{]\n")
		onThreeTasks(func(c collective.Cluster) {
			if _, err := tokenized(t, model, whole, c); !strings.Contains(fmt.Sprint(err), "train-5.jsonl") {
				t.Errorf("%s: task %d got %v", model, c.Task(), err)
			}
		})
	}
}

func TestATaskTokenizesAThirdOfWhatAllHaveRead(t *testing.T) {
	onThreeTasks(func(c collective.Cluster) {
		var done atomic.Int64
		var got, want []float32
		rows := newExampleStore(spill.NewStore(0).Share(c)).begin(2)
		work := tokenizing{ctx: t.Context(), among: rows.byTexts, use: func(e example) { got = append(got, e.target) }}
		for i := range 90 {
			want = append(want, float32(i))
			expect.Must(0, work.add(140_000, func() (example, error) { // so that 30 are done at a time
				done.Add(1)
				return example{target: float32(i)}, nil
			}))
		}
		if done.Load() != 30 || !reflect.DeepEqual(got, want) {
			t.Errorf("task %d did %d jobs, and got %v", c.Task(), done.Load(), got)
		}
	})
}
