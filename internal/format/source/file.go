package source

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"

	"github.com/pdev/pdev/internal/format/spill"
	"github.com/pdev/pdev/internal/message"
)

// ErrEmpty is the error of a file that has no content.
var ErrEmpty = errors.New("the file is empty")

// File is the content of a file, as a stream with its compression undone.
type File struct {
	stream   *bufio.Reader
	offset   int64 // of the stream's next byte
	size     int64 // of the content, or -1 if only reading it will tell
	capacity int64 // what the content's size cannot exceed
	budget   *Budget
	mayTrail bool // bytes may follow those that Expect and Rest are asked for

	packed *counter // the compressed bytes, if there are any
	region *region  // where the content lies as it is, if it does
	closer io.Closer
}

// region is a file's content within something that allows random access.
type region struct {
	r        io.ReaderAt
	start    int64
	checksum *uint32 // the CRC-32 that a zip archive records
	owner    *owner
}

// counter tells how far a decompressor has come.
type counter struct {
	r          io.Reader
	read, size int64
}

func (c *counter) Read(p []byte) (int, error) {
	n, err := c.r.Read(p)
	c.read += int64(n)
	return n, err
}

// Open opens a file of fsys.
func Open(fsys fs.FS, name string, budget *Budget) (*File, error) {
	file, err := fsys.Open(name)
	if err != nil {
		return nil, err
	}
	info, err := file.Stat()
	if err != nil {
		file.Close()
		return nil, err
	}
	held := newOwner(file)
	f := &File{size: -1, capacity: math.MaxInt64, budget: budget, closer: held}
	// A pipe has no size, and some file systems report none.
	if info.Mode().IsRegular() && info.Size() > 0 {
		f.size, f.capacity = info.Size(), info.Size()
		if r, ok := file.(io.ReaderAt); ok {
			f.region = &region{r: r, owner: held}
		}
	}
	return f.begin(file)
}

// begin starts the stream, and closes f if it cannot.
func (f *File) begin(r io.Reader) (*File, error) {
	f.stream = bufio.NewReaderSize(r, 64<<10)
	// Twice, because a download is sometimes compressed again on its way.
	for range 2 {
		codec := codecOf(f.Peek(10))
		if codec == nil {
			break
		}
		var packed io.Reader = f.stream
		if f.packed == nil && f.size > 0 {
			f.packed = &counter{r: packed, size: f.size}
			packed = f.packed
		}
		z, err := codec.open(packed)
		if err != nil {
			f.Close()
			return nil, Explain(err)
		}
		f.stream, f.size, f.region = bufio.NewReaderSize(z, 64<<10), -1, nil
		f.capacity = min(f.capacity, math.MaxInt64/codec.inflation) * codec.inflation
	}
	if _, err := f.stream.Peek(1); err != nil {
		f.Close()
		if errors.Is(err, io.EOF) {
			return nil, ErrEmpty
		}
		return nil, Explain(err)
	}
	return f, nil
}

// Peek returns up to n of the next bytes, and leaves them to be read.
func (f *File) Peek(n int) []byte {
	head, err := f.stream.Peek(n)
	if err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, bufio.ErrBufferFull) {
		// A bufio.Reader reports an error only once: keep it for the next read.
		head = bytes.Clone(head)
		f.stream = bufio.NewReaderSize(io.MultiReader(bytes.NewReader(head), failed{err}), 64<<10)
	}
	return head
}

type failed struct{ err error }

func (f failed) Read([]byte) (int, error) { return 0, f.err }

// Read implements io.Reader.
func (f *File) Read(p []byte) (int, error) {
	n, err := f.stream.Read(p)
	f.offset += int64(n)
	const checkEvery = 32 << 20
	if f.packed != nil && f.offset/checkEvery > (f.offset-int64(n))/checkEvery {
		// What is read goes to memory or to a temporary file, so a bomb is refused long before it fills the disk.
		left, room := f.projected(f.offset)-float64(f.offset), spill.Free()+float64(f.budget.Left())
		if left > 1.25*room {
			return n, explained{fmt.Errorf("the file inflates to about %s, and memory and %s have room for %s; "+
				"set TMPDIR to a folder with more", message.Bytes(left), spill.Folder(), message.Bytes(room))}
		}
	}
	return n, err
}

// Close closes the file. Its blobs stay valid.
func (f *File) Close() error { return f.closer.Close() }

// AllowTrailing makes Expect and Rest ignore what follows the bytes that they are asked for.
func (f *File) AllowTrailing() { f.mayTrail = true }

// Expect checks that n bytes can be all that is left, without reading them.
func (f *File) Expect(n int64) error {
	switch left := f.size - f.offset; {
	case f.size >= 0 && left < n:
		return fmt.Errorf("the file is truncated: its header declares %d bytes of data, and %d follow", n, left)
	case f.size >= 0 && left > n && !f.mayTrail:
		return fmt.Errorf("the file is damaged: its header declares %d bytes of data, and %d follow", n, left)
	case n > f.capacity:
		return fmt.Errorf("the file is truncated: its header declares %d bytes of data, more than it can inflate to", n)
	}
	return nil
}

// Rest returns the rest of the file, which must be n bytes.
func (f *File) Rest(n int64) (*Blob, error) {
	if err := f.Expect(n); err != nil {
		return nil, err
	}
	if blob, err := f.inPlace(n); blob != nil || err != nil {
		return blob, err
	}
	if err := f.budget.Take(n, 1); err != nil {
		return nil, err
	}
	data := make([]byte, n)
	if _, err := io.ReadFull(f, data); err != nil {
		return nil, Explain(err)
	}
	// Reading on to the end is what verifies a checksum.
	if f.mayTrail {
		if _, err := io.Copy(io.Discard, io.LimitReader(f.stream, MaxChecked)); err != nil {
			return nil, Explain(err)
		}
	} else if _, err := f.stream.ReadByte(); err == nil {
		return nil, fmt.Errorf("the file is damaged: more follows the %d bytes of data that its header declares", n)
	} else if !errors.Is(err, io.EOF) {
		return nil, Explain(err)
	}
	return Memory(data), nil
}

// All returns the rest of the file, however long.
func (f *File) All() (*Blob, error) {
	if f.size >= 0 {
		return f.Rest(f.size - f.offset)
	}
	data, err := f.Load(2)
	return Memory(data), err
}

// Load reads the rest of the file into memory. It refuses the file unless the
// budget can hold it so many times, for what the caller makes of it.
func (f *File) Load(times int64) ([]byte, error) {
	limit := f.budget.Left() / times
	if f.size-f.offset > limit {
		return nil, f.budget.exceeded(float64(f.size-f.offset) * float64(times))
	}
	var chunks [][]byte
	var total int64
	for next := max(f.size-f.offset+1, 4<<10); ; next = min(total, 4<<20) {
		chunk, err := f.fill(make([]byte, next))
		chunks, total = append(chunks, chunk), total+int64(len(chunk))
		if need := f.projected(total); total > limit || need > 1.25*float64(limit) {
			return nil, f.budget.exceeded(need * float64(times))
		}
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, Explain(err)
		}
	}
	if len(chunks) > 1 {
		chunks[0] = bytes.Join(chunks, nil)
	}
	return chunks[0], f.budget.Take(total, 1)
}

// fill is io.ReadFull, except that it tells the stream's end from a stream
// that is cut short.
func (f *File) fill(p []byte) ([]byte, error) {
	for n := 0; n < len(p); {
		more, err := f.Read(p[n:])
		n += more
		if err != nil {
			return p[:n], err
		}
	}
	return p, nil
}

// projected estimates the whole size from the part inflated so far, so that a
// bomb is refused long before it has filled the budget.
func (f *File) projected(inflated int64) float64 {
	if f.packed == nil || inflated < 32<<20 {
		return float64(inflated)
	}
	return float64(inflated) * float64(f.packed.size) / float64(f.packed.read)
}

// ReadFull fills p from r, and explains a failure.
func ReadFull(r io.Reader, p []byte) error {
	if _, err := io.ReadFull(r, p); err != nil {
		return Explain(err)
	}
	return nil
}

// explained is an error that says what to do.
type explained struct{ error }

// Explain words a failure to read a file.
func Explain(err error) error {
	if _, ok := errors.AsType[explained](err); ok {
		return err
	}
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return errors.New("the file is truncated; copy or download it again")
	}
	if _, ok := errors.AsType[*os.PathError](err); ok {
		return err
	}
	return fmt.Errorf("the file is damaged or unreadable: %w", err)
}

// RandomAccess returns the content of a file of which nothing has been read. It is loaded if it must be.
func (f *File) RandomAccess() (*io.SectionReader, error) {
	if f.region != nil && f.region.checksum == nil {
		return io.NewSectionReader(f.region.r, f.region.start, f.size), nil
	}
	data, err := f.Load(2)
	return io.NewSectionReader(bytes.NewReader(data), 0, int64(len(data))), err
}

// Progress returns how many bytes of the file, as it is stored, have been read.
func (f *File) Progress() int64 {
	if f.packed != nil {
		return f.packed.read
	}
	return f.offset
}

// Seekable reports whether the rest of the file can be used without loading it.
func (f *File) Seekable() bool { return f.region != nil }
