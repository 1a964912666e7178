package data

import (
	"fmt"
	"io/fs"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/fstest"

	"github.com/pdev/pdev/collective"
	"github.com/pdev/pdev/internal/cluster/localcluster"
	"github.com/pdev/pdev/internal/testing/expect"
)

// onTasks runs each task of a cluster, and keeps it answering until all have ended.
func onTasks(tasks int, run func(c collective.Cluster)) {
	var all sync.WaitGroup
	for _, c := range localcluster.New(tasks) {
		all.Go(func() {
			defer c.Agree(nil) //nolint:errcheck // run has reported what matters
			run(c)
		})
	}
	all.Wait()
}

// openedFiles counts the bytes of the files that are opened.
type openedFiles struct {
	fstest.MapFS
	bytes int
}

func (o *openedFiles) Open(name string) (fs.File, error) {
	if file := o.MapFS[name]; file != nil {
		o.bytes += len(file.Data)
	}
	return o.MapFS.Open(name)
}

// fetching counts the bytes that a task gets of the others' rows.
type fetching struct {
	collective.Cluster
	mu    sync.Mutex
	bytes int
}

func (f *fetching) Fetch(pieces []collective.Piece) error {
	f.mu.Lock()
	for _, p := range pieces {
		f.bytes += len(p.Bytes)
	}
	f.mu.Unlock()
	return f.Cluster.Fetch(pieces)
}

// mixedParts has every kind of column, in parts that differ in what they show and in how they are saved.
func mixedParts() fstest.MapFS {
	const header = "when,x,skewed,zero,shop,says,row_id,y\n"
	fsys, r := texts("k=0/empty.csv", "", "k=1/header.csv", header), rand.New(rand.NewPCG(1, 1))
	for part := range 12 {
		text := header
		for i := 60 * part; i < 60*part+60; i++ {
			x, y := fmt.Sprintf("%.4f", r.NormFloat64()), fmt.Sprint(r.IntN(part+4))
			shop := pick(r, "north North south")
			if part > 7 {
				shop, x = pick(r, "east NA North"), pick(r, x+" NA")
			}
			if i%100 == 0 {
				y = ""
			}
			row := []any{day(i/2, "2006-01-02"), x, math.Exp(2 * r.NormFloat64()), shop,
				strings.Repeat(pick(r, "good bad fine poor")+" ", 5+r.IntN(30)), 7 * i, y}
			if part%5 == 4 {
				text = strings.TrimPrefix(text, header) + strings.NewReplacer(
					`:NA`, `:null`, `:}`, `:null}`).Replace(fmt.Sprintf(
					`{"when":%q,"x":%s,"skewed":%v,"zero":-0.0,"shop":%q,"says":%q,"row_id":%d,"y":%s}`+"\n", row...))
			} else {
				text += fmt.Sprintf("%s,%s,%v,-0.0,%s,%s,%d,%s\n", row...)
			}
		}
		fsys[fmt.Sprintf("k=%d/part-%d", part/4, part)] = texts("f", text)["f"]
	}
	return fsys
}

// seenBy describes a bundle, and the rows that a task gets of it.
func seenBy(t *testing.T, b *Bundle, task, tasks int) (seen []any) {
	spans := func(rows int) [][2]int {
		return [][2]int{{collective.FirstRow(task, tasks, rows), collective.FirstRow(task+1, tasks, rows)}}
	}
	rest, held, err := b.Split(0.1, 4)
	expect.Must(0, err)
	resumed := LoaderConfig{Batch: 100, Shuffle: true, Seed: 3, Start: Position{Epoch: 1, Batch: 2}, Spans: spans}
	return []any{
		b.Encoding, b.Parts, b.Notes, b.Columns, b.InOrder, b.Imputed, b.Dropped, b.Unseen,
		expect.Must(Fingerprint(rest)), expect.Must(Fingerprint(held)), contents(b.Test),
		expect.Must(BalancedWeights(t.Context(), rest, b.Encoding.Outputs)),
		batchesOf(t, rest, resumed, 12), batchesOf(t, b.Test, LoaderConfig{Batch: 50, Spans: spans}, 4),
		batchesOf(t, held, LoaderConfig{Batch: 50, Shuffle: true}, 2),
	}
}

func TestTasksThatDivideThePartsGetTheTableOfALoneProcess(t *testing.T) {
	fsys := mixedParts()
	features := Options{Label: "y", Features: true, Task: Classification, Seed: 5}
	known := expect.Must(Open(fsys, "k=[02]", features)).Encoding
	for _, c := range []struct {
		tasks int
		Options
	}{
		{3, features}, {16, Options{Label: "k", Ignore: []string{"says", "when"}, Test: TestRandom}},
		{2, Options{Encoding: known, Test: TestRandom}},
	} {
		want := expect.Must(Open(fsys, ".", c.Options))
		onTasks(c.tasks, func(cluster collective.Cluster) {
			opts, task := c.Options, cluster.Task()
			if opts.Cluster = cluster; task == 1 { // one task that is short of memory decides
				opts.StreamAbove = 1
			}
			got := expect.Must(Open(fsys, ".", opts))
			wantEqual(t, "streamed", got.Streamed, true)
			wanted := seenBy(t, want, task, c.tasks)
			for i, seen := range seenBy(t, got, task, c.tasks) {
				wantEqual(t, fmt.Sprintf("task %d of %d, item %d", task, c.tasks, i), seen, wanted[i])
			}
		})
	}
}

func TestTasksAlsoDivideThePartsOfATableThatFitsInMemory(t *testing.T) {
	fsys, opts := mixedParts(), Options{Label: "y", Features: true}
	want := expect.Must(Open(fsys, ".", opts))
	onTasks(3, func(c collective.Cluster) {
		opts := opts
		opts.Cluster, opts.StreamAbove = c, 100_000 // less than the files, and more than the encoded rows
		files := &openedFiles{MapFS: fsys}
		got := expect.Must(Open(files, ".", opts))
		if got.Streamed || files.bytes > 50_000 {
			t.Errorf("task %d read %d bytes, and streams: %v", c.Task(), files.bytes, got.Streamed)
		}
		wantEqual(t, "encoding", []any{got.Encoding, got.Notes}, []any{want.Encoding, want.Notes})
		wantEqual(t, "rows", contents(got.Train), contents(want.Train))
	})
}

func TestATaskDecodesAndKeepsItsShareOfTheRows(t *testing.T) {
	const tasks, parts, rows, columns = 4, 8, 250, 40
	fsys, size := texts(), 0
	for part := range parts {
		text := made(strings.Join(strings.Split("abcdefghijklmnopqrstuvwxyzαβγδεζηθικλμνξ", ""), ",")+",label", rows,
			func(_ int, r *rand.Rand) (row string) {
				for range columns {
					row += fmt.Sprintf("%.3f,", 1+8*r.Float64())
				}
				return row + fmt.Sprint(part)
			})
		fsys[fmt.Sprint("part-", part)], size = texts("f", text)["f"], size+len(text)
	}
	onTasks(tasks, func(c collective.Cluster) {
		files, cluster := &openedFiles{MapFS: fsys}, &fetching{Cluster: c}
		b := expect.Must(Open(files, ".", Options{Cluster: cluster, StreamAbove: 1, Test: TestNone}))
		stored := onDisk(b.Train)
		wantEqual(t, "bytes decoded", files.bytes, size/tasks)
		wantEqual(t, "rows kept", stored.own.length, parts*rows/tasks)

		cluster.bytes = 0
		mine := func(total int) (lo, hi int) { return c.Task() * total / tasks, (c.Task() + 1) * total / tasks }
		read := batchesOf(t, b.Train, LoaderConfig{Batch: 100, Shuffle: true, Rows: mine}, parts*rows/100)
		if own := len(read) * stored.width; len(read) != parts*rows/tasks || cluster.bytes > own {
			t.Errorf("fetched %d bytes for %d rows of %d", cluster.bytes, len(read), stored.width)
		}
	})
}

func TestWhatIsWrongWithOnePartIsToldToEveryTask(t *testing.T) {
	const good = "x,c,y\n1.5,u,p\n2.5,v,q\n3.5,u,p\n4.5,v,q\n"
	for want, last := range map[string][2]string{
		"part-3: the file is truncated":      {string(gzipped([]byte(good))[:30])},
		"part-3: line 3, column 3":           {"x,c,y\n1,u,p\n2,v\n3,u,p\n4,v,q\n"},
		`part-3: line 2, column 1 ("x"): "n`: {"x,c,y\nnine,u,p\n2,v,q\n"},
		"too large for float32":              {"x,c,y\n1e40,u,p\n2,v,q\n"},
		`part-3 has not`:                     {"x,y\n1,p\n2,q\n"},
		`different copies of "part-3"`:       {good, good + "5.5,u,p\n"},
	} {
		onTasks(3, func(c collective.Cluster) {
			fsys := texts("part-0", good, "part-1", good, "part-2", good, "part-3", last[0])
			if c.Task() == 0 && last[1] != "" {
				fsys["part-3"].Data = []byte(last[1])
			}
			_, err := Open(fsys, ".", Options{Cluster: c, StreamAbove: 1})
			if err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("task %d: got %v, want %s", c.Task(), err, want)
			}
			if !slices.EqualFunc(expect.Must(c.AllGather([]byte("in step"))), []int{7, 7, 7},
				func(b []byte, size int) bool { return len(b) == size }) {
				t.Error("the tasks are out of step")
			}
		})
	}
}

func TestTasksThatWouldReadThePartsDifferentlyAreRefused(t *testing.T) {
	const part = "x,c,y\n1.5,u,p\n2.5,v,q\n"
	onTasks(2, func(c collective.Cluster) {
		opts := Options{Cluster: c, StreamAbove: 1, Label: []string{"c", "y"}[c.Task()]}
		_, err := Open(texts("a.csv", part, "b.csv", part), ".", opts)
		if !strings.Contains(fmt.Sprint(err), "task:1") {
			t.Errorf("task %d got %v", c.Task(), err)
		}
	})
}

// Each task would send or hold out its own rows by another plan, and leave the others' batches with holes.
func TestTasksThatWouldArrangeDividedRowsDifferentlyAreRefused(t *testing.T) {
	part := "x,y\n" + strings.Repeat("1.5,p\n2.5,q\n", 10)
	onTasks(2, func(c collective.Cluster) {
		opts, task := Options{Cluster: c, StreamAbove: 1}, c.Task()
		d := expect.Must(Open(texts("a.csv", part, "b.csv", part), ".", opts)).Train
		load := func(cfg LoaderConfig) error {
			cfg.Rows = func(total int) (lo, hi int) { return task * total / 2, (task + 1) * total / 2 }
			loader, err := NewLoader(t.Context(), d, cfg)
			if err == nil {
				loader.Close()
			}
			return err
		}
		_, _, splitting := Split(d, 0.25, uint64(task))
		_, weighing := BalancedWeights(t.Context(), d, 2+task)
		for i, err := range []error{
			splitting, weighing, load(LoaderConfig{Batch: 8, Shuffle: true, Seed: uint64(task)}),
			load(LoaderConfig{Batch: 8, Shuffle: task == 0}), load(LoaderConfig{Batch: 8 + task}),
			load(LoaderConfig{Batch: 8, Start: Position{Batch: task}}),
		} {
			if !strings.Contains(fmt.Sprint(err), "task:0 and task:1 differ") {
				t.Errorf("task %d, call %d: got %v", task, i, err)
			}
		}
		expect.Must(0, load(LoaderConfig{Batch: 8, Seed: uint64(task)})) // with no shuffling the seed has no effect
	})
}
