package recipe

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"math"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/pdev/pdev/device"
	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/format/source"
	"github.com/pdev/pdev/internal/format/spill"
	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/pretrained/tokenizer"
	"github.com/pdev/pdev/train/data"
)

// example is one row of text, as tokens.
type example struct {
	text    tokenizer.Encoding
	partner tokenizer.Encoding // the second of a pair that tunes an embedder
	counted []bool             // which tokens a decoder learns; nil for all
	target  float32            // a class, or an amount
}

type examples []example

func (all examples) meanLength() int {
	total := 0
	for _, e := range all {
		total += len(e.text.IDs)
	}
	return max(total/len(all), 1)
}

func (e example) checksum() int32 {
	sum := crc32.NewIEEE()
	for _, ids := range [][]int32{e.text.IDs, e.text.Types, e.partner.IDs} {
		sum.Write(array.BytesOf(ids))
	}
	sum.Write(array.BytesOf(e.counted))
	return int32(sum.Sum32())
}

// exampleStore has the examples of all splits, in memory or on disk. A row of a data set is the number of one, so
// that rows have a fixed size.
type exampleStore struct {
	store  *spill.Store
	words  *spill.Array[int32] // of each example its target, and then its lists, each after its length
	starts *spill.Array[int]   // of each example among those, and of the next
	tokens int
}

// newTextStore leaves most of the memory to the model.
func (s Source) newTextStore() *spill.Store {
	return spill.NewStore(cmp.Or(s.StreamAbove, source.ProcessBudget().Left()/3) / 3)
}

func newExampleStore(store *spill.Store) *exampleStore {
	s := &exampleStore{store: store, words: spill.NewArray[int32](store), starts: spill.NewArray[int](store)}
	s.starts.Append(0)
	return s
}

func (s *exampleStore) len() int        { return s.starts.Len() - 1 }
func (s *exampleStore) meanLength() int { return max(s.tokens/s.len(), 1) }

// load returns the examples that have these numbers.
func (s *exampleStore) load(numbers []int32) (rows examples, err error) {
	defer spill.Catch(&err)
	all, starts := make([][]int32, len(numbers)), make([]int, len(numbers))
	for i, number := range numbers {
		var span [2]int
		s.starts.Read(span[:], int(number))
		all[i], starts[i] = make([]int32, span[1]-span[0]), span[0]
	}
	s.words.ReadAll(all, starts)
	rows = make(examples, len(numbers))
	for i, words := range all {
		e := &rows[i]
		e.target, words = math.Float32frombits(uint32(words[0])), words[1:]
		var counted []int32
		for _, list := range []*[]int32{&e.text.IDs, &e.text.Types, &e.partner.IDs, &e.partner.Types, &counted} {
			end := 1 + words[0]
			*list, words = words[1:end:end], words[end:]
		}
		for _, counts := range counted {
			e.counted = append(e.counted, counts != 0)
		}
	}
	return rows, nil
}

// exampleRun is the examples of some files, which follow one another in the store once it has ended.
type exampleRun struct {
	to *exampleStore
	// A cluster's tasks divide either the files, and then each keeps the words of its own; or else, if those are
	// too few, only the tokenizing. One of these is the shared store, and the other is not shared.
	byFiles, byTexts *spill.Store

	words   *spill.Array[int32]
	sizes   *spill.Array[int] // of each example's words
	targets *spill.Array[float64]
	hashes  *spill.Array[uint32] // the checksum of each
	first   int
	tokens  int
	read    int // the examples, also those that were dropped
	cut     int // how many had too many tokens
}

func (s *exampleStore) begin(files int) *exampleRun {
	r := &exampleRun{
		to: s, byFiles: s.store, byTexts: spill.NewStore(0), first: s.len(),
		words: spill.NewArray[int32](s.store), sizes: spill.NewArray[int](s.store),
		targets: spill.NewArray[float64](s.store), hashes: spill.NewArray[uint32](s.store),
	}
	if files < s.store.Tasks() {
		r.byFiles, r.byTexts = r.byTexts, r.byFiles
	}
	return r
}

// end follows the last add.
func (r *exampleRun) end() {
	if r.words.Flush(); r.byFiles.Cluster() != nil {
		r.words.Join()
		r.sizes.Join()
		r.targets.Join()
		r.hashes.Join()
	}
	r.read, r.cut = r.byFiles.Sum(r.read), r.byFiles.Sum(r.cut)
	end := r.to.words.Len()
	for _, size := range r.sizes.All() {
		end += size
		r.to.starts.Append(end)
	}
	r.to.words.Extend(r.words)
	r.to.tokens += r.byFiles.Sum(r.tokens)
}

func (r *exampleRun) add(e example) {
	counted := make([]int32, len(e.counted))
	for i, counts := range e.counted {
		if counts {
			counted[i] = 1
		}
	}
	start := r.words.Len()
	r.words.Append(int32(math.Float32bits(e.target)))
	for _, list := range [][]int32{e.text.IDs, e.text.Types, e.partner.IDs, e.partner.Types, counted} {
		r.words.Append(int32(len(list)))
		copy(r.words.Grow(len(list)), list)
	}
	r.sizes.Append(r.words.Len() - start)
	r.targets.Append(float64(e.target))
	r.hashes.Append(uint32(e.checksum()))
	r.tokens += len(e.text.IDs)
}

// dataset returns some of the examples, or with nil all. Its fields are an example's number; a checksum of its
// tokens, by which checkpoints and tasks know the data; and its target.
func (r *exampleRun) dataset(rows *spill.Set, task data.Task) (data.Dataset, error) {
	if r.to.len() > math.MaxInt32 {
		return nil, errors.New("the data has more than the limit of 2,147,483,647 texts")
	}
	if rows == nil {
		rows = spill.Every(r.to.store, r.hashes.Len())
	}
	return data.FromBatches(func(yield func([]eager.Buffer, error) bool) {
		for block := range rows.Blocks() {
			n := len(block)
			numbers, sums, classes, amounts := make([]int32, n), make([]int32, n), make([]int32, n), make([]float32, n)
			for i, row := range block {
				numbers[i], sums[i] = int32(r.first+row), int32(r.hashes.At(row))
				amounts[i] = float32(r.targets.At(row))
				classes[i] = int32(amounts[i])
			}
			fields := make([]eager.Buffer, 3)
			for k, values := range [][]int32{numbers, sums, classes} {
				fields[k], _ = eager.BufferOf(values, n) // which is their length
			}
			if task == data.Regression {
				fields[2], _ = eager.BufferOf(amounts, n)
			}
			if !yield(fields, nil) {
				return
			}
		}
	})
}

// tokenizing makes examples on all cores, some megabytes of text at a time, and passes them on in order.
type tokenizing struct {
	ctx   context.Context
	among *spill.Store // whose tasks all add the same jobs, and divide them
	use   func(example)
	jobs  []func() (example, error)
	bytes int
}

// add takes a job for a text of so many bytes.
func (t *tokenizing) add(bytes int, job func() (example, error)) error {
	const mostJobs, mostBytes = 4096, 4 << 20
	t.jobs, t.bytes = append(t.jobs, job), t.bytes+bytes
	if len(t.jobs) < mostJobs && t.bytes < mostBytes {
		return nil
	}
	return t.flush()
}

func (t *tokenizing) flush() error {
	rows, jobs, shares := make(examples, len(t.jobs)), t.jobs, t.among.Even(len(t.jobs))
	t.jobs, t.bytes = nil, 0
	lo, hi := shares.Mine()
	err := onAllCores(t.ctx, hi-lo, func(i int) (err error) {
		rows[lo+i], err = jobs[lo+i]()
		return err
	})
	if err != nil {
		return err
	}
	shares.Tell(func(i int) []any { return []any{&rows[i].text, &rows[i].partner, &rows[i].counted, &rows[i].target} })
	for _, e := range rows {
		t.use(e)
	}
	return nil
}

// onAllCores calls each for every number below count, and returns the error of the lowest that fails.
func onAllCores(ctx context.Context, count int, each func(i int) error) error {
	var next atomic.Int64
	failures := make([]error, count)
	group, running := errgroup.WithContext(ctx)
	for range min(device.Cores(), count) {
		group.Go(func() error {
			for running.Err() == nil {
				i := int(next.Add(1) - 1)
				if i >= count {
					break
				}
				failures[i] = each(i)
				if failures[i] != nil {
					return failures[i]
				}
			}
			return nil
		})
	}
	_ = group.Wait() // its error is the first in time
	return cmp.Or(cmp.Or(failures...), context.Cause(ctx))
}

func cutNote(cut, rows, length int) string {
	return fmt.Sprintf("cut %d of %s to %d tokens (--length)", cut, plural(rows, "text"), length)
}
