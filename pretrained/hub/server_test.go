package hub_test

import (
	"bytes"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

const (
	repo   = "owner/model"
	first  = "1111111111111111111111111111111111111111"
	second = "2222222222222222222222222222222222222222"
	large  = "model.safetensors"
)

var weights = strings.Repeat("0123456789abcdef", 40_000)

// A server is a hub with one repository, and a second host to which it redirects for the large file.
type server struct {
	hub, storage *httptest.Server

	mu       sync.Mutex
	refs     map[string]string
	commits  map[string]map[string]string
	requests []*http.Request
	fault    fault
}

// A fault may answer a request in the server's place, and reports whether it did.
type fault func(w http.ResponseWriter, r *http.Request) bool

func newServer() *server {
	s := &server{
		refs: map[string]string{"main": first, "refs/pr/1": second},
		commits: map[string]map[string]string{
			first:  {"config.json": `{"v": 1}`, large: weights, "1_Pooling/a b#?%.json": "{}", "empty": ""},
			second: {"config.json": `{"v": 2}`, large: weights},
		},
	}
	routes := http.NewServeMux()
	routes.HandleFunc("/"+repo+"/resolve/{revision}/{file...}", s.resolve)
	routes.HandleFunc("/api/resolve-cache/{revision}/{file...}", s.content)
	routes.HandleFunc("/storage/{revision}/{file...}", s.content)
	routes.HandleFunc("/api/models/"+repo+"/tree/{revision}", s.tree)
	routes.HandleFunc("/api/models/"+repo+"/revision/{revision}", func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, `{"id": %q, "sha": %q}`, repo, s.commit(r))
	})
	routes.HandleFunc("/old/name/", func(w http.ResponseWriter, r *http.Request) {
		http.Redirect(w, r, strings.Replace(r.URL.Path, "old/name", repo, 1), http.StatusTemporaryRedirect)
	})
	routes.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) { refuse(w, 401, "") })
	handler := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.mu.Lock()
		s.requests = append(s.requests, r.Clone(r.Context()))
		fault := s.fault
		s.mu.Unlock()
		if fault == nil || !fault(w, r) {
			routes.ServeHTTP(w, r)
		}
	})
	s.hub, s.storage = httptest.NewServer(handler), httptest.NewServer(handler)
	return s
}

func (s *server) close() {
	s.hub.Close()
	s.storage.Close()
}

func (s *server) inject(f fault) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.fault = f
}

func (s *server) move(revision, commit string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.refs[revision] = commit
}

// take returns the requests since it was last called.
func (s *server) take() []*http.Request {
	s.mu.Lock()
	defer s.mu.Unlock()
	requests := s.requests
	s.requests = nil
	return requests
}

func fromStorage(r *http.Request) bool { return strings.HasPrefix(r.URL.Path, "/storage/") }

// downloads is take for the requests that carry a file.
func (s *server) downloads() []*http.Request {
	return slices.DeleteFunc(s.take(), func(r *http.Request) bool {
		return r.Method != http.MethodGet || !fromStorage(r) && !strings.HasPrefix(r.URL.Path, "/api/resolve-cache/")
	})
}

func refuse(w http.ResponseWriter, status int, code string) {
	w.Header().Set("X-Error-Code", code)
	w.WriteHeader(status)
}

func (s *server) commit(r *http.Request) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	if revision := r.PathValue("revision"); s.commits[revision] != nil {
		return revision
	}
	return s.refs[r.PathValue("revision")]
}

func gitHash(content string) string {
	return fmt.Sprintf("%x", sha1.Sum(fmt.Appendf(nil, "blob %d\x00%s", len(content), content)))
}

func lfsHash(content string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(content))) }

func (s *server) resolve(w http.ResponseWriter, r *http.Request) {
	commit, file := s.commit(r), r.PathValue("file")
	if commit == "" {
		refuse(w, 404, "RevisionNotFound")
		return
	}
	w.Header().Set("X-Repo-Commit", commit)
	content, ok := s.commits[commit][file]
	switch {
	case !ok:
		refuse(w, 404, "EntryNotFound")
	case file == large:
		w.Header().Set("X-Linked-Etag", strconv.Quote(lfsHash(content)))
		w.Header().Set("X-Linked-Size", strconv.Itoa(len(content)))
		http.Redirect(w, r, s.storage.URL+"/storage/"+commit+"/"+file+"?signature=secret", http.StatusFound)
	default:
		w.Header().Set("X-Linked-Etag", strconv.Quote(gitHash(content)))
		_, rest, _ := strings.Cut(r.URL.EscapedPath(), "/resolve/")
		http.Redirect(w, r, "/api/resolve-cache/"+rest, http.StatusTemporaryRedirect)
	}
}

func (s *server) content(w http.ResponseWriter, r *http.Request) {
	content := s.commits[s.commit(r)][r.PathValue("file")]
	w.Header().Set("X-Repo-Commit", s.commit(r))
	w.Header().Set("ETag", strconv.Quote(gitHash(content)))
	http.ServeContent(w, r, "", time.Time{}, bytes.NewReader([]byte(content)))
}

// tree has one file on each page.
func (s *server) tree(w http.ResponseWriter, r *http.Request) {
	files := s.commits[s.commit(r)]
	page, _ := strconv.Atoi(r.FormValue("cursor"))
	if page+1 < len(files) {
		w.Header().Set("Link", fmt.Sprintf(`<%s%s?cursor=%d>; rel="next"`, s.hub.URL, r.URL.Path, page+1))
	}
	name := slices.Sorted(maps.Keys(files))[page]
	entry := map[string]any{"type": "file", "path": name, "size": len(files[name]), "oid": gitHash(files[name])}
	if name == large {
		entry["lfs"] = map[string]any{"oid": lfsHash(weights), "size": len(weights), "pointerSize": 130}
	}
	_ = json.NewEncoder(w).Encode([]any{map[string]any{"type": "directory", "path": "1_Pooling", "oid": first}, entry})
}
