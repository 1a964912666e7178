package hub

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/gofrs/flock"
	"go.uber.org/zap"
)

// A cache is one repository's part of the cache, in huggingface_hub's layout:
//
//	models--OWNER--NAME/blobs/ETAG               a file's content
//	models--OWNER--NAME/blobs/ETAG.incomplete    the part that has arrived
//	models--OWNER--NAME/snapshots/COMMIT/FILE    a link to the blob
//	models--OWNER--NAME/.no_exist/COMMIT/FILE    an empty file, if the commit has none of this name
//	models--OWNER--NAME/refs/REVISION            the commit
//	models--OWNER--NAME/trees/COMMIT.json        the list of files
//	.locks/models--OWNER--NAME/ETAG.lock         locked by whoever writes the blob
type cache struct{ root, folder string }

func newCache(root, repo string) cache {
	return cache{root, "models--" + strings.ReplaceAll(repo, "/", "--")}
}

func (c cache) path(parts ...string) string {
	return filepath.Join(c.root, c.folder, filepath.Join(parts...))
}

func isFile(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular()
}

// commit returns the commit that a revision last stood for, or "" if the cache has nothing of it.
func (c cache) commit(revision string) string {
	commit := revision
	if !commitPattern.MatchString(revision) {
		ref, _ := os.ReadFile(c.path("refs", revision))
		commit = strings.TrimSpace(string(ref))
	}
	if _, err := os.Stat(c.path("snapshots", commit)); err != nil || !commitPattern.MatchString(commit) {
		return ""
	}
	return commit
}

type storedListing struct {
	Version int     `json:"format_version"`
	Files   listing `json:"files"`
}

// listing returns nil if the cache has no list of the commit's files that can be read.
func (c cache) listing(commit string) listing {
	var stored storedListing
	data, err := os.ReadFile(c.path("trees", commit+".json"))
	if err != nil || json.Unmarshal(data, &stored) != nil || stored.Version != 1 {
		return nil
	}
	return stored.Files
}

func (c cache) storeListing(commit string, files listing) error {
	data, err := json.Marshal(storedListing{1, files})
	if err != nil {
		return err
	}
	return c.store(data, "trees", commit+".json")
}

// store replaces a small file at once, so that a reader never sees a part of it.
func (c cache) store(data []byte, parts ...string) error {
	path := c.path(parts...)
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	temporary := c.path(rand.Text() + ".tmp")
	defer os.Remove(temporary)
	if err := os.WriteFile(temporary, data, 0o666); err != nil {
		return err
	}
	return os.Rename(temporary, path)
}

// lock waits for the right to write a blob. The system takes it back from a process that dies.
func (c cache) lock(ctx context.Context, etag string, log *zap.Logger) (*flock.Flock, error) {
	path := filepath.Join(c.root, ".locks", c.folder, etag+".lock")
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return nil, err
	}
	lock := flock.New(path, flock.SetPermissions(0o664))
	if locked, err := lock.TryLock(); locked || err != nil {
		return lock, err
	}
	log.Info("waiting for another download of the same file", zap.String("lock", path))
	_, err := lock.TryLockContext(ctx, 50*time.Millisecond)
	return lock, err
}

// link makes a blob appear at a path in a snapshot.
func link(blob, path string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	// A link whose blob was deleted may be in the way.
	if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	relative, err := filepath.Rel(filepath.Dir(path), blob)
	if err != nil {
		return err
	}
	if os.Symlink(relative, path) == nil || isFile(path) {
		return nil
	}
	// Where there are no links, as for most users of Windows, huggingface_hub too keeps the file in the snapshot.
	return os.Rename(blob, path)
}
