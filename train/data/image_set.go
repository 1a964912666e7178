package data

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
	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/format/picture"
	"github.com/pdev/pdev/internal/message"
)

// imageReader decodes the files below a folder. It is safe for concurrent use.
type imageReader struct {
	fsys     fs.FS
	top      string
	layout   picture.Layout
	decoders *decoders
}

// decoders share an amount of memory, so that large images wait for each other.
type decoders struct {
	free   *semaphore.Weighted
	memory int64
}

func newDecoders(memory int64) *decoders { return &decoders{semaphore.NewWeighted(memory), memory} }

func (d *decoders) decode(dst []byte, l picture.Layout, f *picture.File) error {
	need := f.Memory(l)
	if need > d.memory {
		return fmt.Errorf("the image of %dx%d needs %d MB to decode, and the limit here is %d MB", f.Width, f.Height, need/1e6, d.memory/1e6)
	}
	_ = d.free.Acquire(context.Background(), need) // only the context could make it fail
	defer d.free.Release(need)
	return f.Decode(dst, l)
}

// open calls use with a file whose header has been read.
func (r *imageReader) open(name string, use func(*picture.File) error) error {
	file, err := r.fsys.Open(path.Join(r.top, name))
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

func (r *imageReader) decode(dst []byte, name string) error {
	return r.open(name, func(f *picture.File) error { return r.decoders.decode(dst, r.layout, f) })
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
	return fmt.Errorf("%w; %s", inFile(files[failed[0]], first), advice)
}

// imageSet is image files as rows. It keeps the pixels of the first rows, as
// many as fit, and decodes the others each time that they are read.
type imageSet struct {
	reader  *imageReader
	files   []string
	classes slice[int32] // nil for Predicting
	fields  []eager.Spec
	kept    int
	pixels  []byte
}

// keep decodes as many rows as fit in so many bytes, and returns the bytes that they take.
func (s *imageSet) keep(bytes int64) (int64, error) {
	size := s.reader.layout.Size()
	s.kept = int(min(int64(len(s.files)), bytes/int64(size)))
	s.pixels = make([]byte, s.kept*size)
	return int64(len(s.pixels)), eachImage(s.files[:s.kept], func(i int) error {
		return s.reader.decode(s.pixels[i*size:][:size], s.files[i])
	})
}

func (s *imageSet) Len() int             { return len(s.files) }
func (s *imageSet) Fields() []eager.Spec { return s.fields }
func (s *imageSet) inMemory() bool       { return s.kept == len(s.files) }

func (s *imageSet) Read(rows []int, dst []eager.Buffer) error {
	if err := checkRead(rows, dst, s.Len(), s.fields); err != nil {
		return err
	}
	if s.classes != nil {
		s.classes.gather(dst[1], rows, 1)
	}
	inputs, size := eager.Data[float32](dst[0]), s.reader.layout.Size()
	var files []string // those to decode
	var places []int   // and where in the batch they go
	for i, row := range rows {
		if row < s.kept {
			scalePixels(inputs[i*size:], s.pixels[row*size:][:size])
		} else {
			files, places = append(files, s.files[row]), append(places, i)
		}
	}
	if files == nil {
		return nil
	}
	return inFile(s.reader.top, s.decode(inputs, files, places))
}

func (s *imageSet) decode(inputs []float32, files []string, places []int) error {
	return eachImage(files, func(i int) error {
		pixels := make([]byte, s.reader.layout.Size())
		err := s.reader.decode(pixels, files[i])
		scalePixels(inputs[places[i]*len(pixels):], pixels)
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

func scalePixels(dst []float32, pixels []byte) {
	dst = dst[:len(pixels)]
	for i, p := range pixels {
		dst[i] = unitPixels[p]
	}
}
