package array

import (
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
)

// A sealed array is never written, so anything may share it without a copy. Its memory may be a
// mapping of a file, which lasts as long as an Array refers to it. A slice from Bytes or Data does not
// count.

// ErrChanged matches the error of using a mapping whose file has been written to.
var ErrChanged = errors.New("was overwritten while its weights were in use")

type seal struct {
	mapping []byte // or nil, for the heap
	source  *Source
}

// Sealed reports whether a's memory is never written.
func Sealed(a Array) bool { return a.sealed != nil }

// Seal returns a, which the caller will not write again, as a sealed array.
func Seal(a Array) Array {
	a.sealed = new(seal)
	return a
}

// Source is a file from which arrays are taken. It may be closed once they have been, and then be
// removed, or replaced by renaming another over it.
type Source struct {
	r     io.ReaderAt
	file  *os.File // a handle of its own, if the file can be mapped
	stamp stamp
}

// stamp changes when a file is written.
type stamp struct{ size, modified int64 }

// NewSource returns the source of what r reads, which maps it if it is a regular file.
func NewSource(r io.ReaderAt) *Source {
	s := &Source{r: r}
	if f, ok := r.(*os.File); ok {
		s.file = duplicate(f) // The garbage collector closes it.
	}
	if s.file != nil {
		s.stamp = stampOf(s.file)
	}
	return s
}

// leastMapped is the size from which an array repays a mapping, of which a process has some 65,000.
const leastMapped = 64 << 10

// Take returns the sealed array whose bytes lie at an offset. It reads what is small, is not aligned
// for its dtype, or cannot be mapped.
func (s *Source) Take(offset int64, spec Spec) (Array, error) {
	if err := CheckKnown(spec); err != nil {
		return Array{}, err
	}
	bytes := ByteSize(spec)
	if s.file != nil && bytes >= leastMapped && offset%int64(spec.DType.Size()) == 0 &&
		offset+int64(bytes) <= s.stamp.size {
		skip := int(offset % int64(os.Getpagesize()))
		if mapping, err := mapFile(s.file, offset-int64(skip), skip+bytes); err == nil {
			a := In(mapping[skip:], spec)
			a.sealed = &seal{mapping, s}
			runtime.AddCleanup(a.sealed, unmap, mapping)
			return a, s.check()
		}
	}
	if err := Reserve(bytes, "it"); err != nil {
		return Array{}, err
	}
	a := New(spec)
	if _, err := io.ReadFull(io.NewSectionReader(s.r, offset, int64(bytes)), Bytes(a)); err != nil {
		if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			err = fmt.Errorf("the file is truncated: %w", io.ErrUnexpectedEOF)
		}
		return Array{}, err
	}
	return Seal(a), nil
}

func (s *Source) check() error {
	if stampOf(s.file) != s.stamp {
		return fmt.Errorf("%s %w; open it again, and replace such a file only by renaming another",
			s.file.Name(), ErrChanged)
	}
	return nil
}

// Intact reports that a maps a file which has been written to since, so that its elements may be others
// or be gone. It costs a system call.
func Intact(a Array) error {
	if SourceOf(a) == nil {
		return nil
	}
	return a.sealed.source.check()
}

// SourceOf returns the file that a maps, or nil.
func SourceOf(a Array) *Source {
	if a.sealed == nil {
		return nil
	}
	return a.sealed.source
}

// Release lets the system take back the pages of a mapped array, whose elements have been copied into
// another form. Reading it again brings them back.
func Release(a Array) { ReleaseBytes(a, 0, a.bytes) }

// ReleaseBytes is Release for the bytes lo to hi-1.
func ReleaseBytes(a Array, lo, hi int) {
	if SourceOf(a) == nil || lo >= hi {
		return
	}
	skip := int(Address(a) - Start(a.sealed.mapping))
	discard(a.sealed.mapping[(skip+lo)&-os.Getpagesize() : skip+hi])
	runtime.KeepAlive(a.sealed)
}
