package spill

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/pdev/pdev/collective"
	"github.com/pdev/pdev/device"
	"github.com/pdev/pdev/internal/message"
	"github.com/pdev/pdev/internal/system/heap"
)

const (
	largestPage = 256 << 10
	leastPage   = 512
)

// Working returns the memory for one page of each array that is in use. It has no effect on any result.
func Working() int { return int(min(16<<20, device.Memory()/24)) }

// Store holds the pages of arrays. It is safe for concurrent use. One that is not closed gives up
// its file when it is collected.
type Store struct {
	pageBytes atomic.Int64
	ctx       context.Context // or nil

	cluster     collective.Cluster // nil unless it is shared
	task, offer int

	mu   sync.Mutex
	room int64    // the memory that pages may still take
	file *os.File // nil until a page has not fitted
	size int64    // of the pages in the file
	// resident is the bytes that the file takes of the memory, or nil if it is on a disk.
	resident *atomic.Int64
}

// NewStore returns a store that keeps so many bytes in memory.
func NewStore(memory int64) *Store {
	s := &Store{room: memory}
	s.pageBytes.Store(largestPage)
	return s
}

// Until makes any use of the store fail once ctx, unless that is nil, has ended. It comes before all other calls.
func (s *Store) Until(ctx context.Context) *Store {
	s.ctx = ctx
	return s
}

// ended is the failure of a store whose context has ended, or whose cluster has failed.
type ended struct{ cause error }

func (s *Store) checkContext() {
	if s.ctx != nil && s.ctx.Err() != nil {
		panic(ended{context.Cause(s.ctx)})
	}
}

// Expect makes pages small enough for so many arrays to be in use at once.
func (s *Store) Expect(arrays int) {
	s.pageBytes.Store(min(s.pageBytes.Load(), int64(max(Working()/max(arrays, 1), leastPage))))
}

// Spilled reports whether any page is in the file.
func (s *Store) Spilled() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.file != nil
}

// Reuse lets new pages overwrite those in the file. No array that was written before may be read again.
func (s *Store) Reuse() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.size = 0
}

// Close gives up the file.
func (s *Store) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.file != nil {
		s.file.Close()
	}
	if s.resident != nil {
		release(s.resident)
	}
}

// hold reports whether a page may stay in memory.
func (s *Store) hold(bytes int) bool {
	s.checkContext()
	s.mu.Lock()
	defer s.mu.Unlock()
	if int64(bytes) > s.room {
		return false
	}
	s.room -= int64(bytes)
	return true
}

// write returns the place of a page in the file.
func (s *Store) write(page []byte) int64 {
	offset, err := s.extend(len(page))
	if err == nil {
		_, err = s.file.WriteAt(page, offset)
	}
	s.check(err)
	return offset
}

func (s *Store) extend(bytes int) (offset int64, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.file == nil {
		if s.file, err = create(Folder()); err == nil && inMemory(s.file) {
			s.resident = new(atomic.Int64)
			runtime.AddCleanup(s, release, s.resident)
		}
	}
	offset, s.size = s.size, s.size+int64(bytes)
	if s.resident != nil && s.size > s.resident.Load() &&
		allResident.Add(s.size-s.resident.Swap(s.size)) > mostResident() {
		err = errInMemory
	}
	return offset, err
}

// A folder may itself be memory. Its files then count against a cgroup's limit, and the system would kill
// the process before any write failed.
var (
	allResident atomic.Int64
	errInMemory = errors.New("that folder is itself in memory")

	mostResident = sync.OnceValue(func() int64 {
		if heap.Limit()/9*8 <= device.Memory() { // the limit is ulimit's, which varies a little and counts no files
			return unknownRoom
		}
		return device.Memory() / 2
	})
)

func release(resident *atomic.Int64) { allResident.Add(-resident.Swap(0)) }

// read fills some bytes from this task's file, or appends them to the pieces that are to be fetched.
func (s *Store) read(others []collective.Piece, bytes []byte, task int, offset int64) []collective.Piece {
	s.checkContext()
	if task != s.task {
		return append(others, collective.Piece{Bytes: bytes, Task: task, Offer: s.offer, Offset: int(offset)})
	}
	_, err := s.file.ReadAt(bytes, offset)
	s.check(err)
	return others
}

func (s *Store) fetch(pieces []collective.Piece) {
	if len(pieces) > 0 {
		stopAt(s.cluster.Fetch(pieces))
	}
}

// Folder returns where temporary files go. Without TMPDIR that is /var/tmp, since /tmp is often memory.
func Folder() string {
	if os.Getenv("TMPDIR") == "" && runtime.GOOS == "linux" && isWritable("/var/tmp") {
		return "/var/tmp"
	}
	return os.TempDir()
}

// Error is a failure of a temporary file. It is no fault of the data that was being read.
type Error struct {
	Size int64 // that the file had, or would have had
	Err  error
}

func (e *Error) Error() string {
	return fmt.Sprintf("the data's temporary file in %s failed at %s: %v; "+
		"set TMPDIR to a folder on a disk with more room", message.Printable(Folder()), message.Bytes(e.Size), e.Err)
}

func (e *Error) Unwrap() error { return e.Err }

func (s *Store) check(err error) {
	if err == nil {
		return
	}
	if inPath, ok := errors.AsType[*fs.PathError](err); ok { // the file has no name to tell
		err = inPath.Err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	panic(&Error{s.size, err})
}

// Catch sets *err to the failure of a store. It must be deferred.
func Catch(err *error) {
	switch p := recover().(type) {
	case nil:
	case *Error:
		*err = p
	case ended:
		*err = p.cause
	default:
		panic(p)
	}
}
