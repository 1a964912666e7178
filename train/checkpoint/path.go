package checkpoint

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
)

// Path returns the [Store] for a path of the operating system. It writes a temporary
// file in the same folder, syncs it and renames it, and it removes those that a
// killed process left. It follows symbolic links and keeps a file's permissions.
func Path(path string) Store { return &pathStore{path: path} }

type pathStore struct {
	path   string
	swept  sync.Once
	locked atomic.Bool // by this store
}

func (s *pathStore) String() string { return s.path }

func (s *pathStore) Open() (io.ReadCloser, error) {
	// Opening a pipe would wait for its writer.
	if info, err := os.Stat(s.path); err == nil && !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s: %w", s.path, notRegular(info))
	}
	return os.Open(s.path)
}

func notRegular(info fs.FileInfo) error {
	if info.IsDir() {
		return errors.New("it is a folder, not a file")
	}
	return errors.New("it is not a regular file")
}

// Check writes a byte beside the file, which a full disk refuses too.
func (s *pathStore) Check() error {
	temporary, target, err := s.create()
	if err == nil {
		defer protect(temporary.Name())()
		_, err = temporary.Write([]byte{0})
		err = cmp.Or(err, temporary.Close())
	}
	if err == nil && s.lockedByOther(target) {
		return s.inUse()
	}
	return s.describe(err)
}

func (s *pathStore) Replace(write func(io.Writer) error) error {
	if write == nil {
		return s.describe(errors.New("the function that writes it is nil"))
	}
	return s.replace(func(f *os.File) error { return write(f) })
}

func (s *pathStore) replace(write func(*os.File) error) error {
	temporary, target, err := s.create()
	if err != nil {
		return s.describe(err)
	}
	defer protect(temporary.Name())()
	defer temporary.Close()
	err = write(temporary)
	if err == nil {
		err = cmp.Or(temporary.Sync(), temporary.Close())
	}
	if err == nil {
		err = os.Rename(temporary.Name(), target)
	}
	if err == nil {
		syncFolder(filepath.Dir(target))
	}
	return s.describe(err)
}

// describe names the user's path in place of the temporary one.
func (s *pathStore) describe(err error) error {
	switch inner := err.(type) { //nolint:errorlint // only the outermost has the wrong name
	case nil:
		return nil
	case *fs.PathError:
		err = inner.Err
	case *os.LinkError:
		err = inner.Err
	}
	return fmt.Errorf("cannot write %s: %w", s.path, err)
}

// create opens a new temporary file beside the file that the path leads to.
func (s *pathStore) create() (temporary *os.File, target string, err error) {
	target, err = followLinks(s.path)
	if err != nil {
		return nil, "", err
	}
	existing, err := writable(target)
	if err != nil {
		return nil, "", err
	}
	prefix := hiddenPrefix(target)
	s.swept.Do(func() { sweep(filepath.Dir(prefix), filepath.Base(prefix)) })
	temporary, err = os.OpenFile(prefix+rand.Text()+".tmp", os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err == nil && existing != nil {
		_ = temporary.Chmod(existing.Mode().Perm()) // not every file system has permissions
	}
	return temporary, target, err
}

// hiddenPrefix begins the paths of a file's temporary files and of its lock. A hash keeps
// them short, however long the file's name is.
func hiddenPrefix(target string) string {
	hash := sha256.Sum256([]byte(filepath.Base(target)))
	return filepath.Join(filepath.Dir(target), fmt.Sprintf(".pdev-%x-", hash[:8]))
}

// writable describes the file at path, if there is one that may be replaced.
func writable(path string) (fs.FileInfo, error) {
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, nil
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular():
		return nil, notRegular(info)
	}
	f, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return nil, err
	}
	return info, f.Close()
}

// followLinks is filepath.EvalSymlinks for a file that may not exist yet.
func followLinks(path string) (string, error) {
	for range 255 {
		folder, name := filepath.Split(path)
		if name == "" {
			return "", errors.New("the path names no file")
		}
		folder, err := filepath.EvalSymlinks(cmp.Or(folder, "."))
		if err != nil {
			return "", err
		}
		path = filepath.Join(folder, name)
		link, err := os.Readlink(path)
		if err != nil {
			return path, nil
		}
		path = link
		if !filepath.IsAbs(link) {
			path = folder + string(filepath.Separator) + link
		}
	}
	return "", errors.New("too many symbolic links")
}

// sweep removes the temporary files that nobody is writing any more.
func sweep(folder, prefix string) {
	entries, _ := os.ReadDir(folder)
	for _, entry := range entries {
		if name := entry.Name(); strings.HasPrefix(name, prefix) && strings.HasSuffix(name, ".tmp") {
			path := filepath.Join(folder, name)
			if release, free := tryLock(path, 0); free {
				release()
				_ = os.Remove(path) // where there are no locks
			}
		}
	}
}

// syncFolder makes a rename outlast a loss of power, on the systems that can.
func syncFolder(folder string) {
	if f, err := os.Open(folder); err == nil {
		_ = f.Sync()
		_ = f.Close()
	}
}
