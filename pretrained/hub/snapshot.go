package hub

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"go.uber.org/zap"
)

// A Snapshot is a model at one commit. It is safe for concurrent use.
type Snapshot struct {
	name   Name
	commit string
	cache  cache
	remote *remote
	report func(Progress)
	// offline says why the hub is not asked, and what to do about it. It is nil if the hub is asked.
	offline error

	recorded, listed sync.Once
}

var errOffline = errors.New("the client is offline; unset HF_HUB_OFFLINE to download it")

// Open resolves a name to a commit, and downloads nothing. A commit that the cache has needs no request.
func (c *Client) Open(ctx context.Context, name Name) (*Snapshot, error) {
	if !name.valid() {
		return nil, notName(name.String())
	}
	if c.Cache == "" {
		return nil, errors.New("the hub's client has no cache; set its Cache, or make it with FromEnv")
	}
	remote, err := newRemote(c, name.Repo)
	if err != nil {
		return nil, err
	}
	s := &Snapshot{name: name, cache: newCache(c.Cache, name.Repo), remote: remote, report: c.Progress}
	if s.report == nil {
		s.report = func(Progress) {}
	}
	if c.Offline {
		s.offline = errOffline
	}
	if err := s.resolve(ctx); err != nil {
		return nil, fmt.Errorf("%v: %w", name, err)
	}
	return s, nil
}

// The hub names the commit in its answer about any file. Unlike its API, this also tells at once of a gated model.
const probe = "config.json"

func (s *Snapshot) resolve(ctx context.Context) error {
	revision := s.name.revision()
	s.commit = s.cache.commit(revision)
	cached := s.commit != ""
	switch {
	case cached && (s.offline != nil || s.commit == revision):
		return nil
	case s.offline != nil:
		return s.notCached()
	}
	describe := s.remote.describeWithRetries
	if cached {
		describe = s.remote.describe
	}
	m, err := describe(ctx, revision, probe)
	switch {
	case err == nil && m.commit == "":
		return errorOf(ErrUnknown, "the hub names no commit for it, and it has no %s; check the name", probe)
	case err == nil:
		s.commit = m.commit
		return nil
	case ctx.Err() != nil:
		return ctx.Err()
	case !cached || errors.Is(err, errNoRevision):
		return err
	}
	s.remote.log.Warn("using the model in the cache", zap.Stringer("model", s.Name()), zap.Error(err))
	s.offline = err
	return nil
}

func (s *Snapshot) notCached(kinds ...error) error {
	message := fmt.Sprintf("it is not in the cache %s, and %v", s.cache.root, s.offline)
	return &kindError{message, append(kinds, ErrNotCached)}
}

// Name returns the name with the commit as its revision, which opens the same files at any later time.
func (s *Snapshot) Name() Name { return Name{s.name.Repo, s.commit} }

// Dir returns the folder in the cache that holds the files fetched so far.
func (s *Snapshot) Dir() string { return s.cache.path("snapshots", s.commit) }

// Fetch returns the path of a file in the cache, and downloads it if it is not there. The file's name has slashes.
//
// The error matches [fs.ErrNotExist] if the model has no such file. When the hub is not asked and the cache does not
// know whether the model has it, the error matches both that and [ErrNotCached].
func (s *Snapshot) Fetch(ctx context.Context, file string) (string, error) {
	if !staysInside(file) {
		return "", errorOf(fs.ErrInvalid, "%v: %q is not the name of a file inside a model", s.name, file)
	}
	path := filepath.Join(s.Dir(), file)
	if !isFile(path) {
		err := s.fetch(ctx, file, path)
		if _, local := errors.AsType[*fs.PathError](err); local {
			// It is not wrapped, lest a folder that is missing pass for a file that the model lacks.
			err = errors.New(err.Error() + "; make room, or set HF_HUB_CACHE to a folder that you may write")
		}
		if err != nil {
			return "", fmt.Errorf("%v: %s: %w", s.name, file, err)
		}
	}
	// The revision is recorded only now, since huggingface_hub takes one with no files for a damaged cache.
	s.recorded.Do(func() {
		if revision := s.name.revision(); s.offline == nil && s.cache.commit(revision) != s.commit {
			s.optional(s.cache.store([]byte(s.commit), "refs", revision))
		}
	})
	return path, nil
}

// optional logs the failure of a step that only saves later work, so that a cache which is read-only still serves.
func (s *Snapshot) optional(err error) {
	if err != nil {
		s.remote.log.Debug("the cache was not updated", zap.Stringer("model", s.name), zap.Error(err))
	}
}

func (s *Snapshot) fetch(ctx context.Context, file, path string) error {
	if isFile(s.cache.path(".no_exist", s.commit, file)) {
		return errNoFile
	}
	if s.offline != nil {
		files := s.cache.listing(s.commit)
		if files == nil {
			return s.notCached(fs.ErrNotExist)
		}
		if _, exists := files[file]; exists {
			return s.notCached()
		}
		return errNoFile
	}
	m, err := s.remote.describeWithRetries(ctx, s.commit, file)
	if err != nil {
		return err
	}
	if m.missing {
		// Only an answer that names the commit is sure enough to be kept.
		if m.commit != "" {
			s.optional(s.cache.store(nil, ".no_exist", s.commit, file))
		}
		return errNoFile
	}
	// With the list in the cache, a file that was never fetched cannot pass for one that the model lacks.
	s.listed.Do(func() {
		_, err := s.list(ctx)
		s.optional(err)
	})

	lock, err := s.cache.lock(ctx, m.etag, s.remote.log)
	if err != nil {
		return err
	}
	defer lock.Close()
	if isFile(path) {
		return nil
	}
	blob := s.cache.path("blobs", m.etag)
	if info, err := os.Stat(blob); err != nil || m.size >= 0 && info.Size() != m.size {
		d := download{remote: s.remote, address: s.remote.fileURL(s.commit, file), digest: m.etag, report: s.report}
		d.Progress = Progress{File: file, Size: m.size}
		if !isDigest(d.digest) {
			entry := s.cache.listing(s.commit)[file]
			d.digest = cmp.Or(entry.SHA256, entry.GitHash)
		}
		if err := d.run(ctx, blob); err != nil {
			return err
		}
	}
	return link(blob, path)
}

func (s *Snapshot) list(ctx context.Context) (listing, error) {
	if files := s.cache.listing(s.commit); files != nil {
		return files, nil
	}
	if s.offline != nil {
		files := listing{}
		return files, fs.WalkDir(os.DirFS(s.Dir()), ".", func(file string, _ fs.DirEntry, err error) error {
			if isFile(filepath.Join(s.Dir(), file)) {
				files[file] = listed{}
			}
			return err
		})
	}
	files, err := s.remote.list(ctx, s.commit)
	if err != nil {
		return nil, err
	}
	// huggingface_hub also takes a repository with no folder of snapshots for a damaged one.
	s.optional(errors.Join(os.MkdirAll(s.cache.path("snapshots"), 0o777), s.cache.storeListing(s.commit, files)))
	return files, nil
}

// Files returns the names of the model's files, in order. When the hub is not asked and the cache has no list, they
// are those in the cache.
func (s *Snapshot) Files(ctx context.Context) ([]string, error) {
	var files listing
	err := s.remote.retry(ctx, func() (_ bool, err error) {
		files, err = s.list(ctx)
		return false, err
	})
	if err != nil {
		return nil, fmt.Errorf("%v: %w", s.name, err)
	}
	return slices.Sorted(maps.Keys(files)), nil
}

// FS returns the model's files, each of which is fetched when it is opened, and is then an [*os.File].
// It opens no folders; [Snapshot.Files] has the names.
func (s *Snapshot) FS(ctx context.Context) fs.FS { return fetchingFS{ctx, s} }

type fetchingFS struct {
	ctx      context.Context
	snapshot *Snapshot
}

func (f fetchingFS) Open(name string) (fs.File, error) {
	path, err := f.snapshot.Fetch(f.ctx, name)
	if err != nil {
		return nil, err
	}
	return os.Open(path)
}
