package hub

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"regexp"
)

// A listing has the files of a commit by their paths. Its JSON is that of the folder trees in the cache.
type listing map[string]listed

type listed struct {
	Size    int64  `json:"size"`
	GitHash string `json:"blob_id"`
	SHA256  string `json:"lfs_sha256,omitempty"`
	LFSSize int64  `json:"lfs_size,omitempty"`
	XetHash string `json:"xet_hash,omitempty"`
}

// The hub has a thousand files on a page, and allows a repository a hundred times as many.
const (
	maxPages     = 200
	maxPageBytes = 16e6
)

var nextLink = regexp.MustCompile(`<([^>]*)>\s*;\s*rel="?next"?`)

// list asks once for all the files of a commit.
func (r *remote) list(ctx context.Context, commit string) (listing, error) {
	files := listing{}
	address := r.endpoint.String() + "/api/models/" + r.repo + "/tree/" + commit + "?recursive=true"
	for range maxPages {
		next, err := r.listPage(ctx, address, files)
		if err != nil || next == "" {
			return files, err
		}
		address = next
	}
	return nil, fmt.Errorf("the list of files has over %d pages; check HF_ENDPOINT", maxPages)
}

func (r *remote) listPage(ctx context.Context, address string, files listing) (next string, err error) {
	response, err := r.send(ctx, http.MethodGet, address, 0)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return "", r.refusal(response)
	}
	data, err := io.ReadAll(io.LimitReader(response.Body, maxPageBytes))
	if err != nil {
		return "", err
	}
	var entries []struct {
		Type, Path, Oid, XetHash string
		Size                     int64
		LFS                      struct {
			Oid  string
			Size int64
		}
	}
	if err := json.Unmarshal(data, &entries); err != nil {
		return "", fmt.Errorf("cannot read the list of files: %w; check HF_ENDPOINT", err)
	}
	for _, e := range entries {
		if e.Type == "file" && staysInside(e.Path) {
			files[e.Path] = listed{e.Size, e.Oid, e.LFS.Oid, e.LFS.Size, e.XetHash}
		}
	}
	link := nextLink.FindStringSubmatch(response.Header.Get("Link"))
	if link == nil {
		return "", nil
	}
	page, err := response.Request.URL.Parse(link[1])
	if err != nil {
		return "", fmt.Errorf("cannot read the list of files: %w; check HF_ENDPOINT", err)
	}
	// A mirror may pass on the links of the hub behind it.
	page.Scheme, page.Host, page.User = r.endpoint.Scheme, r.endpoint.Host, r.endpoint.User
	return page.String(), nil
}
