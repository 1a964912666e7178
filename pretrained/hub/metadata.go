package hub

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strconv"
	"strings"
)

// metadata is what the hub says of a file.
type metadata struct {
	commit  string
	missing bool
	// etag names the blob. The hub's is the SHA-256 of a large file, and Git's hash of a small one.
	etag string
	// size is -1 if it is not known.
	size int64
}

// An etag becomes the name of a file.
var etagPattern = regexp.MustCompile(`^\w[\w.+=-]*$`)

// describe asks once about a file. The hub names the commit even if the file is missing.
func (r *remote) describe(ctx context.Context, revision, file string) (metadata, error) {
	response, err := r.send(ctx, http.MethodHead, r.fileURL(revision, file), 0)
	if err != nil {
		return metadata{}, err
	}
	defer response.Body.Close()
	// The hub's own headers may be on any answer along the redirects.
	header := func(key string) string {
		value := ""
		for step := response; step != nil; step = step.Request.Response {
			value = cmp.Or(step.Header.Get(key), value)
		}
		return value
	}
	m := metadata{commit: header("X-Repo-Commit"), size: response.ContentLength}
	if response.StatusCode >= 400 {
		err := r.refusal(response)
		// A mirror may not say what it did not find. If the commit is known, that is the file.
		plain := response.StatusCode == http.StatusNotFound && response.Header.Get("X-Error-Code") == ""
		if !errors.Is(err, errNoFile) && (!plain || m.commit == "" && !commitPattern.MatchString(revision)) {
			return metadata{}, err
		}
		m.missing = true
		if m.commit == "" {
			return m, nil
		}
	}
	if !commitPattern.MatchString(m.commit) {
		return metadata{}, fmt.Errorf("%s names no commit; check HF_ENDPOINT and any proxy", r.endpoint.Host)
	}
	if commitPattern.MatchString(revision) && m.commit != revision {
		return metadata{}, fmt.Errorf("%s answers with commit %s instead; check HF_ENDPOINT", r.endpoint.Host, m.commit)
	}
	if m.missing {
		return m, nil
	}
	m.etag = strings.Trim(strings.TrimPrefix(cmp.Or(header("X-Linked-Etag"), response.Header.Get("ETag")), "W/"), `"`)
	if len(m.etag) > 128 || !etagPattern.MatchString(m.etag) {
		return metadata{}, fmt.Errorf("%s gives %.80q as a file's hash; check HF_ENDPOINT", r.endpoint.Host, m.etag)
	}
	if size, err := strconv.ParseUint(header("X-Linked-Size"), 10, 63); err == nil {
		m.size = int64(size)
	} else if response.StatusCode != http.StatusOK {
		m.size = -1
	}
	return m, nil
}

// describeWithRetries is describe for when the cache has no answer to fall back on.
func (r *remote) describeWithRetries(ctx context.Context, revision, file string) (m metadata, err error) {
	err = r.retry(ctx, func() (bool, error) {
		m, err = r.describe(ctx, revision, file)
		return false, err
	})
	return m, err
}
