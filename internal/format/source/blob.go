package source

import (
	"errors"
	"hash/crc32"
	"io"
	"os"
	"runtime"
	"runtime/debug"
	"sync"
)

const (
	// minMapped is the size below which a copy is cheaper than a mapping.
	minMapped = 1 << 20
	// MaxChecked is the most bytes of a file in place that are read at once,
	// only to check their values. A larger file may exceed memory.
	MaxChecked = 256 << 20
)

// ErrShrunk reports a file that lost its end after it was opened.
var ErrShrunk = errors.New("the file was truncated or became unreadable while in use")

// Blob is read-only bytes: in memory, mapped from a file, or read from one on
// demand. It is safe for concurrent use.
type Blob struct {
	size   int64
	data   []byte  // nil if the bytes are read on demand
	region *region // nil if they are in memory
	fd     uintptr // of a mapped file
	spare  sync.Pool
}

// Memory returns a blob of data.
func Memory(data []byte) *Blob { return &Blob{size: int64(len(data)), data: data} }

// Size returns the number of bytes.
func (b *Blob) Size() int64 { return b.size }

// InMemory reports whether reading never waits for a file.
func (b *Blob) InMemory() bool { return b.region == nil }

// OnDemand reports whether each piece that is asked for costs a read.
func (b *Blob) OnDemand() bool { return b.region != nil && b.data == nil }

// inPlace returns the rest of f, n bytes, without loading it, or nil if it is
// better loaded or must be.
func (f *File) inPlace(n int64) (*Blob, error) {
	if f.region == nil || n < minMapped {
		return nil, nil
	}
	b := &Blob{size: n, region: &region{r: f.region.r, start: f.region.start + f.offset, owner: f.region.owner}}
	if file, ok := f.region.r.(*os.File); ok {
		b.mapFrom(file)
	}
	if b.data == nil && n <= f.budget.Left()/2 {
		return nil, nil
	}
	if f.region.checksum != nil {
		sum := crc32.NewIEEE()
		if _, err := io.Copy(sum, io.NewSectionReader(f.region.r, f.region.start, f.size)); err != nil {
			return nil, Explain(err)
		}
		if sum.Sum32() != *f.region.checksum {
			return nil, errors.New("the file is damaged: its checksum is wrong")
		}
	}
	f.region.owner.keep()
	return b, nil
}

// View reads from a blob during a call of [Blob.View].
type View struct {
	blob    *Blob
	scratch *[]byte
}

// Bytes returns n bytes from an offset. They are valid until the next call.
func (v View) Bytes(offset, n int) ([]byte, error) {
	if v.scratch == nil {
		return v.blob.data[offset : offset+n], nil
	}
	if cap(*v.scratch) < n {
		*v.scratch = make([]byte, n)
	}
	p := (*v.scratch)[:n]
	if got, err := v.blob.region.r.ReadAt(p, v.blob.region.start+int64(offset)); got < n {
		if err == nil || errors.Is(err, io.EOF) {
			err = ErrShrunk
		}
		return nil, err
	}
	return p, nil
}

// Warm starts to fetch some rows of width bytes each into the cache. Shuffled
// rows are each a chain of cache misses, which overlap only in a loop this short.
func (v View) Warm(rows []int, width int) {
	const line, most = 64, 1024 // the processor follows a longer row by itself
	if v.scratch != nil {
		return
	}
	var sum byte
	for _, row := range rows {
		p := v.blob.data[row*width:][:min(width, most)]
		for i := 0; i < len(p); i += line {
			sum += p[i]
		}
	}
	keep(sum)
}

// keep stops the compiler from dropping the loads behind its argument.
//
//go:noinline
func keep(byte) {}

// View calls read, which may touch the bytes on this goroutine until it
// returns. If a mapped file shrinks meanwhile, that is an error, not a crash.
func (b *Blob) View(read func(View) error) (err error) {
	if b.InMemory() {
		return read(View{blob: b})
	}
	defer runtime.KeepAlive(b) // it holds the mapping and the open file
	if b.OnDemand() {
		scratch, ok := b.spare.Get().(*[]byte)
		if !ok {
			scratch = new([]byte)
		}
		defer b.spare.Put(scratch)
		return read(View{b, scratch})
	}
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		switch p := recover().(type) {
		case nil:
			// The page that holds the file's new end reads as zeros, with no fault.
			if b.shrunk() {
				err = ErrShrunk
			}
		case interface{ Addr() uintptr }:
			err = ErrShrunk
		default:
			panic(p)
		}
	}()
	return read(View{blob: b})
}
