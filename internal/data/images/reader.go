package images

import (
	"context"
	"fmt"
	"io"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/semaphore"

	"github.com/pdev/pdev/device"
	"github.com/pdev/pdev/internal/format/picture"
	"github.com/pdev/pdev/internal/format/source"
	"github.com/pdev/pdev/internal/message"
)

// Decoders share an amount of memory, so that large images wait for each other.
type Decoders struct {
	free   *semaphore.Weighted
	memory int64
}

// NewDecoders returns decoders that share so many bytes.
func NewDecoders(memory int64) *Decoders { return &Decoders{semaphore.NewWeighted(memory), memory} }

// Decode reads a file, waits until there is memory for it, and returns its pixels.
func (d *Decoders) Decode(file io.Reader, to picture.Format) ([]uint16, error) {
	f, err := picture.Open(file, d.memory)
	if err != nil {
		return nil, err
	}
	need := f.Memory(to.Layout)
	if need > d.memory {
		return nil, fmt.Errorf("the image of %dx%d needs %s to decode, and the limit here is %s",
			f.Width, f.Height, message.Bytes(need), message.Bytes(d.memory))
	}
	_ = d.free.Acquire(context.Background(), need) // only the context could make it fail
	defer d.free.Release(need)
	pixels := make([]uint16, to.Size())
	return pixels, f.Decode(pixels, to)
}

// Reader decodes the files that a [Search] has found. It is safe for concurrent use.
type Reader struct {
	// Format must be set before any file is decoded.
	Format picture.Format

	search   *Search
	decoders *Decoders
	room     int64 // for pixels that are kept
	deep     bool  // an image has 16 bits
}

// NewReader gives half of what is left of the search's budget to the decoders, and half to the pixels.
func NewReader(s *Search) *Reader {
	return &Reader{search: s, decoders: NewDecoders(s.budget.Left() / 2), room: s.budget.Left() / 2}
}

func (r *Reader) decode(name string) ([]uint16, error) {
	file, err := r.search.open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return r.decoders.Decode(file, r.Format)
}

// eachImage calls use for every file, on all cores. It goes on after a failure,
// so that one error names all the files that need attention.
func eachImage(files []string, use func(i int) error) error {
	var next atomic.Int64
	var mu sync.Mutex
	var workers sync.WaitGroup
	var failed []int
	var first error // that of failed[0], the earliest
	for range min(device.Cores(), len(files)) {
		workers.Go(func() {
			for i := int(next.Add(1) - 1); i < len(files); i = int(next.Add(1) - 1) {
				if err := use(i); err != nil {
					mu.Lock()
					failed = append(failed, i)
					if i <= failed[0] {
						failed[0], failed[len(failed)-1], first = i, failed[0], err
					}
					mu.Unlock()
				}
			}
		})
	}
	workers.Wait()
	if first == nil {
		return nil
	}
	const named = 10
	slices.Sort(failed)
	advice := "replace or remove it"
	for _, i := range failed[1:min(len(failed), named)] {
		advice += ", and " + message.Printable(files[i])
	}
	if len(failed) > named {
		advice += fmt.Sprintf(", and %d more", len(failed)-named)
	}
	return fmt.Errorf("%w; %s", source.InFile(files[failed[0]], first), advice)
}
