package images

import (
	"context"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/semaphore"

	"github.com/pdev/pdev/device"
	"github.com/pdev/pdev/internal/format/picture"
	"github.com/pdev/pdev/internal/format/source"
	"github.com/pdev/pdev/internal/message"
)

// Reader decodes the files below a folder. It is safe for concurrent use.
type Reader struct {
	FS       fs.FS
	Top      string
	Layout   picture.Layout
	Decoders *Decoders
}

// Decoders share an amount of memory, so that large images wait for each other.
type Decoders struct {
	free   *semaphore.Weighted
	Memory int64
}

// NewDecoders returns decoders that share so many bytes.
func NewDecoders(memory int64) *Decoders { return &Decoders{semaphore.NewWeighted(memory), memory} }

// Decode waits until there is memory for a file, and decodes it.
func (d *Decoders) Decode(dst []byte, l picture.Layout, f *picture.File) error {
	need := f.Memory(l)
	if need > d.Memory {
		return fmt.Errorf("the image of %dx%d needs %d MB to decode, and the limit here is %d MB", f.Width, f.Height, need/1e6, d.Memory/1e6)
	}
	_ = d.free.Acquire(context.Background(), need) // only the context could make it fail
	defer d.free.Release(need)
	return f.Decode(dst, l)
}

// open calls use with a file whose header has been read.
func (r *Reader) open(name string, use func(*picture.File) error) error {
	file, err := r.FS.Open(path.Join(r.Top, name))
	if err != nil {
		return err
	}
	defer file.Close()
	f, err := picture.Open(file)
	if err != nil {
		return err
	}
	return use(f)
}

func (r *Reader) decode(dst []byte, name string) error {
	return r.open(name, func(f *picture.File) error { return r.Decoders.Decode(dst, r.Layout, f) })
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
					if failed = append(failed, i); i <= failed[0] {
						failed[0], failed[len(failed)-1], first = i, failed[0], err
					}
					mu.Unlock()
				}
			}
		})
	}
	if workers.Wait(); first == nil {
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

// Set is image files as rows. It keeps the pixels of the first rows, as
// many as fit, and decodes the others each time that they are read.
type Set struct {
	reader  *Reader
	Files   []string
	Classes []int32 // nil for Predicting
	kept    int
	pixels  []byte
}

// Keep decodes as many rows as fit in so many bytes, and returns the bytes that they take.
func (s *Set) Keep(r *Reader, bytes int64) (int64, error) {
	s.reader = r
	size := s.reader.Layout.Size()
	s.kept = int(min(int64(len(s.Files)), bytes/int64(size)))
	s.pixels = make([]byte, s.kept*size)
	return int64(len(s.pixels)), eachImage(s.Files[:s.kept], func(i int) error {
		return s.reader.decode(s.pixels[i*size:][:size], s.Files[i])
	})
}

// Len returns the number of rows.
func (s *Set) Len() int { return len(s.Files) }

// Left returns the number of rows that are not kept.
func (s *Set) Left() int { return len(s.Files) - s.kept }

// Gather writes the pixels of some rows, from 0 to 1.
func (s *Set) Gather(inputs []float32, rows []int) error {
	size := s.reader.Layout.Size()
	var files []string // those to decode
	var places []int   // and where in the batch they go
	for i, row := range rows {
		if row < s.kept {
			ScalePixels(inputs[i*size:], s.pixels[row*size:][:size])
		} else {
			files, places = append(files, s.Files[row]), append(places, i)
		}
	}
	if files == nil {
		return nil
	}
	return source.InFile(s.reader.Top, s.decode(inputs, files, places))
}

func (s *Set) decode(inputs []float32, files []string, places []int) error {
	return eachImage(files, func(i int) error {
		pixels := make([]byte, s.reader.Layout.Size())
		err := s.reader.decode(pixels, files[i])
		ScalePixels(inputs[places[i]*len(pixels):], pixels)
		return err
	})
}

// unitPixels is x/255 for every byte, as an array of uint8 gives.
var unitPixels = func() (table [256]float32) {
	for x := range table {
		table[x] = float32(x) / 255
	}
	return table
}()

// ScalePixels writes bytes as numbers from 0 to 1.
func ScalePixels(dst []float32, pixels []byte) {
	dst = dst[:len(pixels)]
	for i, p := range pixels {
		dst[i] = unitPixels[p]
	}
}
