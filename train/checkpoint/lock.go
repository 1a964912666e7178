package checkpoint

import (
	"fmt"
	"os"
	"runtime"

	"github.com/gofrs/flock"
	"github.com/pdev/pdev/internal/iface"
	"github.com/pdev/pdev/internal/message"
)

// ErrInUse matches the error for a store that another run has locked.
var ErrInUse error = message.Kind("another run is using the file")

// Lock reserves a store for one run until unlock is called, or the process ends. It calls
// the store's method Lock, of the same results, if there is one.
//
// A [Path] locks a hidden file beside its own. On a file system that has no locks, as some
// network ones are set up, nothing is reserved.
func Lock(store Store) (unlock func(), err error) {
	if iface.IsNil(store) {
		return nil, errNoStore
	}
	if locker, ok := store.(interface{ Lock() (func(), error) }); ok {
		return locker.Lock()
	}
	return func() {}, nil
}

func (s *pathStore) Lock() (unlock func(), err error) {
	target, err := followLinks(s.path)
	if err != nil {
		return nil, s.describe(err)
	}
	release, free := tryLock(lockFile(target), os.O_CREATE)
	if !free {
		return nil, s.inUse()
	}
	s.locked.Store(true)
	return func() {
		s.locked.Store(false)
		release()
	}, nil
}

func (s *pathStore) inUse() error {
	return fmt.Errorf("%s: %w; wait for it to end, or choose another name", s.path, ErrInUse)
}

// lockedByOther also removes the lock file of a process that was killed.
func (s *pathStore) lockedByOther(target string) bool {
	if s.locked.Load() {
		return false
	}
	release, free := tryLock(lockFile(target), 0)
	release()
	return !free
}

func lockFile(target string) string { return hiddenPrefix(target) + "run.lock" }

// tryLock locks a file unless someone else has, and release removes it. A file that cannot be
// opened or locked counts as free: whether it can be written is checked elsewhere.
func tryLock(path string, flag int) (release func(), free bool) {
	for range 3 {
		lock := flock.New(path, flock.SetFlag(os.O_RDWR|flag), flock.SetPermissions(0o666))
		if locked, err := lock.TryLock(); !locked {
			return func() {}, err != nil
		}
		held, _ := lock.Stat()
		if named, err := os.Stat(path); err == nil && os.SameFile(held, named) {
			return func() {
				err := os.Remove(path) // first, so that nobody locks a file that is about to go
				_ = lock.Unlock()
				if err != nil && runtime.GOOS == "windows" { // which removes no open file
					_ = os.Remove(path)
				}
			}, true
		}
		_ = lock.Unlock() // its last holder removed it after it was opened here
	}
	return func() {}, false
}

// protect keeps other writers from sweeping a temporary file away, and release removes it.
func protect(temporary string) (release func()) {
	unlock := func() {}
	if runtime.GOOS != "windows" { // where an open file is safe, and a lock would refuse the writes
		unlock, _ = tryLock(temporary, 0)
	}
	return func() {
		unlock()
		_ = os.Remove(temporary) // gone already, unless something failed
	}
}
