package hub_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gofrs/flock"

	"github.com/pdev/pdev/internal/testing/expect"
	"github.com/pdev/pdev/pretrained/hub"
)

func setUp(t *testing.T) (*server, *hub.Client) {
	t.Parallel()
	s := newServer()
	t.Cleanup(s.close)
	return s, &hub.Client{Endpoint: s.hub.URL, Cache: filepath.Join(t.TempDir(), "cache")}
}

func open(t *testing.T, c *hub.Client, revision string) *hub.Snapshot {
	t.Helper()
	model, err := c.Open(t.Context(), hub.Name{Repo: repo, Revision: revision})
	if err != nil {
		t.Fatal(err)
	}
	return model
}

func wantFile(t *testing.T, model *hub.Snapshot, file, want string) {
	t.Helper()
	got, err := fs.ReadFile(model.FS(t.Context()), file)
	if err != nil || string(got) != want {
		t.Errorf("%s has %.20q (%d bytes), %v; want %.20q (%d)", file, got, len(got), err, want, len(want))
	}
}

func inCache(c *hub.Client, path string) string {
	return filepath.Join(c.Cache, "models--owner--model", path)
}

func TestFetchFillsTheCacheWithWhatIsAsked(t *testing.T) {
	s, c := setUp(t)
	model := open(t, c, "")
	wantFile(t, model, large, weights)
	wantFile(t, model, "1_Pooling/a b#?%.json", "{}")
	wantFile(t, model, "empty", "")
	_, err := model.Fetch(t.Context(), "absent.json")
	expect.ErrorIs(t, err, fs.ErrNotExist, "hf:owner/model", "absent.json")

	if ref := expect.Must(os.ReadFile(inCache(c, "refs/main"))); string(ref) != first {
		t.Errorf("the ref is %q", ref)
	}
	target := expect.Must(os.Readlink(filepath.Join(model.Dir(), large)))
	if target != "../../blobs/"+lfsHash(weights) {
		t.Errorf("the link is to %s", target)
	}
	expect.Must(os.Stat(inCache(c, ".no_exist/"+first+"/absent.json")))
	if blobs := expect.Must(os.ReadDir(inCache(c, "blobs"))); len(blobs) != 3 {
		t.Errorf("the blobs are %v", blobs)
	}

	s.take()
	pinned := open(t, c, model.Name().Revision)
	wantFile(t, pinned, large, weights)
	_, err = pinned.Fetch(t.Context(), "absent.json")
	expect.ErrorIs(t, err, fs.ErrNotExist)
	files := expect.Must(pinned.Files(t.Context()))
	if want := []string{"1_Pooling/a b#?%.json", "config.json", "empty", large}; !slices.Equal(files, want) {
		t.Errorf("the files are %q", files)
	}
	if n := len(s.take()); n != 0 {
		t.Errorf("a commit in the cache took %d requests", n)
	}
}

func TestSnapshotKeepsItsCommitWhenTheBranchMoves(t *testing.T) {
	s, c := setUp(t)
	old := open(t, c, "")
	wantFile(t, old, large, weights)
	s.move("main", second)
	wantFile(t, old, "config.json", `{"v": 1}`)
	s.take()
	wantFile(t, open(t, c, ""), large, weights)
	if n := len(s.downloads()); n != 0 {
		t.Errorf("a file that both commits have took %d downloads", n)
	}
	wantFile(t, open(t, c, "refs/pr/1"), "config.json", `{"v": 2}`)
	c.Offline = true
	wantFile(t, open(t, c, ""), "config.json", `{"v": 2}`)
	wantFile(t, open(t, c, "refs/pr/1"), "config.json", `{"v": 2}`)
}

func TestRenamedModel(t *testing.T) {
	_, c := setUp(t)
	wantFile(t, expect.Must(c.Open(t.Context(), hub.Name{Repo: "old/name"})), large, weights)
}

func TestDeletedBlobIsFetchedAgain(t *testing.T) {
	_, c := setUp(t)
	wantFile(t, open(t, c, ""), large, weights)
	if err := os.Remove(inCache(c, "blobs/"+lfsHash(weights))); err != nil {
		t.Fatal(err)
	}
	wantFile(t, open(t, c, ""), large, weights)
}

func TestCacheAnswersWithoutTheHub(t *testing.T) {
	for name, cut := range map[string]func(*server, *hub.Client){
		"offline": func(_ *server, c *hub.Client) { c.Offline = true },
		"down": func(s *server, _ *hub.Client) {
			s.inject(func(http.ResponseWriter, *http.Request) bool { panic(http.ErrAbortHandler) })
		},
		"failing": func(s *server, _ *hub.Client) { s.inject(answer(503, nil)) },
		"portal":  func(s *server, _ *hub.Client) { s.inject(answer(200, nil)) },
		"silent": func(s *server, c *hub.Client) {
			c.Timeout = 50 * time.Millisecond
			s.inject(func(_ http.ResponseWriter, r *http.Request) bool { <-r.Context().Done(); return true })
		},
	} {
		t.Run(name, func(t *testing.T) {
			s, c := setUp(t)
			wantFile(t, open(t, c, ""), large, weights)
			s.take()
			cut(s, c)
			model := open(t, c, "")
			wantFile(t, model, large, weights)
			_, err := model.Fetch(t.Context(), "absent.json")
			expect.ErrorIs(t, err, fs.ErrNotExist)
			_, err = model.Fetch(t.Context(), "config.json")
			expect.ErrorIs(t, err, hub.ErrNotCached, "config.json", c.Cache)
			if errors.Is(err, fs.ErrNotExist) {
				t.Error("a file that was never fetched passes for one that the model lacks")
			}
			if c.Offline && len(s.take()) > 0 {
				t.Error("an offline client sent a request")
			}
		})
	}
}

func TestOfflineWithNoList(t *testing.T) {
	s, c := setUp(t)
	s.inject(func(w http.ResponseWriter, r *http.Request) bool {
		return strings.HasPrefix(r.URL.Path, "/api/models") && answer(404, nil)(w, r)
	})
	wantFile(t, open(t, c, ""), large, weights)
	c.Offline = true
	model := open(t, c, "")
	if files := expect.Must(model.Files(t.Context())); !slices.Equal(files, []string{large}) {
		t.Errorf("the files are %q", files)
	}
	_, err := model.Fetch(t.Context(), "absent.json")
	expect.ErrorIs(t, err, fs.ErrNotExist)
	_, err = c.Open(t.Context(), hub.Name{Repo: "owner/other"})
	expect.ErrorIs(t, err, hub.ErrNotCached, "HF_HUB_OFFLINE")
}

func TestMirrorThatOnlySays404(t *testing.T) {
	s, c := setUp(t)
	model := open(t, c, "")
	s.inject(answer(404, nil))
	_, err := model.Fetch(t.Context(), "config.json")
	expect.ErrorIs(t, err, fs.ErrNotExist)
	for _, revision := range []string{"", second} {
		_, err = c.Open(t.Context(), hub.Name{Repo: repo, Revision: revision})
		expect.ErrorIs(t, err, hub.ErrUnknown)
	}
	s.inject(nil)
	wantFile(t, model, "config.json", `{"v": 1}`)
}

func answer(status int, headers map[string]string) fault {
	return func(w http.ResponseWriter, _ *http.Request) bool {
		for key, value := range headers {
			w.Header().Set(key, value)
		}
		w.WriteHeader(status)
		return true
	}
}

func TestRefusalsHaveCauseAndRemedy(t *testing.T) {
	gated := map[string]string{"X-Error-Code": "GatedRepo"}
	invalid := map[string]string{"X-Error-Message": "Invalid credentials in Authorization header"}
	disabled := map[string]string{"X-Error-Message": "Access is disabled."}
	for _, test := range []struct {
		name, token string
		fault       fault
		kind        error
		words       []string
	}{
		{"hf:owner/typo", "", nil, hub.ErrUnknown, []string{"no such model", "check the name", "HF_TOKEN"}},
		{"hf:owner/model@v9", "", nil, hub.ErrUnknown, []string{"no such revision"}},
		{"hf:owner/model", "", answer(401, gated), hub.ErrDenied, []string{"gated", "/owner/model", "HF_TOKEN"}},
		{"hf:owner/model", "hf_secret", answer(403, gated), hub.ErrDenied, []string{"gated", "token has no access"}},
		{"hf:owner/model", "hf_secret", answer(401, invalid), hub.ErrDenied, []string{"refuses the token"}},
		{"hf:owner/model", "", answer(403, disabled), hub.ErrDenied, []string{"disabled"}},
	} {
		t.Run(test.words[0], func(t *testing.T) {
			s, c := setUp(t)
			c.Token = test.token
			s.inject(test.fault)
			_, err := c.Open(t.Context(), expect.Must(hub.Parse(test.name)))
			expect.ErrorIs(t, err, test.kind, append(test.words, test.name)...)
			if strings.Contains(err.Error(), "\n") || strings.Contains(err.Error(), "secret") || len(s.take()) != 1 {
				t.Errorf("%q has two lines or the token, or was asked for again", err)
			}
			if _, err := os.Stat(c.Cache); err == nil {
				t.Error("something was left in the cache")
			}
		})
	}
}

func TestTokenGoesToTheEndpointAlone(t *testing.T) {
	s, c := setUp(t)
	c.Token = "hf_secret"
	wantFile(t, open(t, c, ""), large, weights)
	requests := s.take()
	for _, r := range requests {
		if got := r.Header.Get("Authorization"); (got == "Bearer hf_secret") == fromStorage(r) {
			t.Errorf("%s had the authorization %q", r.URL, got)
		}
	}
	if !slices.ContainsFunc(requests, fromStorage) {
		t.Error("the other host was not asked")
	}
}

// sendPart answers a download with at most n bytes, and then calls end.
func sendPart(n int, end func(*http.Request)) fault {
	return func(w http.ResponseWriter, r *http.Request) bool {
		if !fromStorage(r) {
			return false
		}
		start := 0
		w.Header().Set("Content-Length", strconv.Itoa(len(weights)))
		if _, err := fmt.Sscanf(r.Header.Get("Range"), "bytes=%d-", &start); err == nil {
			w.Header().Set("Content-Length", strconv.Itoa(len(weights)-start))
			w.Header().Set("Content-Range", fmt.Sprintf("bytes %d-%d/%d", start, len(weights)-1, len(weights)))
			w.WriteHeader(http.StatusPartialContent)
		}
		_, _ = io.WriteString(w, weights[start:min(start+n, len(weights))])
		w.(http.Flusher).Flush()
		end(r)
		return true
	}
}

func hang(r *http.Request) { <-r.Context().Done() }

func TestDownloadGoesOnAfterBreaks(t *testing.T) {
	for name, end := range map[string]func(*http.Request){"closed": func(*http.Request) {}, "stalled": hang} {
		t.Run(name, func(t *testing.T) {
			s, c := setUp(t)
			model := open(t, c, "")
			var reports []int64
			c.Progress = func(p hub.Progress) { reports = append(reports, p.Done) }
			c.Timeout = 300 * time.Millisecond
			// There are more breaks than a request has attempts.
			s.inject(sendPart(100_000, end))
			wantFile(t, open(t, c, model.Name().Revision), large, weights)
			if !slices.IsSorted(reports) || reports[0] != 0 || reports[len(reports)-1] != int64(len(weights)) {
				t.Errorf("the progress was %v", reports)
			}
		})
	}
}

func TestCancelledDownloadIsResumed(t *testing.T) {
	s, c := setUp(t)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	c.Progress = func(p hub.Progress) {
		if p.Done == 1000 {
			cancel()
		}
	}
	s.inject(sendPart(1000, hang))
	_, err := open(t, c, "").Fetch(ctx, large)
	expect.ErrorIs(t, err, context.Canceled)
	s.inject(nil)
	s.take()
	wantFile(t, open(t, c, ""), large, weights)
	if got := s.downloads(); len(got) != 1 || got[0].Header.Get("Range") != "bytes=1000-" {
		t.Errorf("the download was not resumed: %v", got)
	}
}

func sendInstead(content string, when func(*http.Request) bool) fault {
	return func(w http.ResponseWriter, r *http.Request) bool {
		if r.Method != http.MethodGet || !when(r) {
			return false
		}
		_, _ = io.WriteString(w, content)
		return true
	}
}

func TestAnyPartialFileGivesTheRightBlob(t *testing.T) {
	for name, test := range map[string]struct {
		partial string
		fault   fault
	}{
		"damaged":       {"not the weights", nil},
		"whole":         {weights, nil},
		"too long":      {weights + "more", nil},
		"range ignored": {weights[:99], sendInstead(weights, fromStorage)},
	} {
		t.Run(name, func(t *testing.T) {
			s, c := setUp(t)
			s.inject(test.fault)
			partial := inCache(c, "blobs/"+lfsHash(weights)+".incomplete")
			err := os.MkdirAll(filepath.Dir(partial), 0o777)
			if err := errors.Join(err, os.WriteFile(partial, []byte(test.partial), 0o666)); err != nil {
				t.Fatal(err)
			}
			wantFile(t, open(t, c, ""), large, weights)
		})
	}
}

func TestWrongContentStaysOutOfTheCache(t *testing.T) {
	for name, test := range map[string]struct{ file, content, etag string }{
		"large":       {large, "x" + weights[1:], ""},
		"longer":      {large, weights + "x", ""},
		"small":       {"config.json", `{"v": 9}`, ""},
		"opaque etag": {"config.json", `{"v": 9}`, `W/"of-a-mirror"`},
	} {
		t.Run(name, func(t *testing.T) {
			s, c := setUp(t)
			isFile := func(r *http.Request) bool { return strings.HasSuffix(r.URL.Path, test.file) }
			send := sendInstead(test.content, isFile)
			s.inject(func(w http.ResponseWriter, r *http.Request) bool {
				if r.Method == http.MethodHead && test.etag != "" {
					return answer(200, map[string]string{"X-Repo-Commit": first, "ETag": test.etag})(w, r)
				}
				return send(w, r)
			})
			_, err := open(t, c, "").Fetch(t.Context(), test.file)
			expect.Error(t, err, test.file, "hash")
			if blobs := expect.Must(os.ReadDir(inCache(c, "blobs"))); len(blobs) > 0 {
				t.Errorf("the cache has %v", blobs)
			}
		})
	}
}

func TestConcurrentClientsDownloadOnce(t *testing.T) {
	s, c := setUp(t)
	var group sync.WaitGroup
	for range 8 {
		model := open(t, c, "")
		group.Go(func() { wantFile(t, model, large, weights) })
	}
	group.Wait()
	if n := len(s.downloads()); n != 1 {
		t.Errorf("there were %d downloads", n)
	}
}

func TestDownloadWaitsForTheLock(t *testing.T) {
	s, c := setUp(t)
	model := open(t, c, "")
	wantFile(t, model, "empty", "")
	lock := flock.New(filepath.Join(c.Cache, ".locks", "models--owner--model", lfsHash(weights)+".lock"))
	if err := lock.Lock(); err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
	defer cancel()
	_, err := model.Fetch(ctx, large)
	expect.ErrorIs(t, err, context.DeadlineExceeded)
	if slices.ContainsFunc(s.take(), fromStorage) {
		t.Error("the file was downloaded while another had its lock")
	}
	lock.Close()
	wantFile(t, model, large, weights)
}

type transport func(*http.Request) *http.Response

func (f transport) RoundTrip(r *http.Request) (*http.Response, error) { return f(r), nil }

func TestRetriesWaitAsTheServiceAsks(t *testing.T) {
	// The clock of synctest starts at midnight on 1 January 2000.
	for _, test := range []struct {
		status, failures int
		key, value       string
		wait             time.Duration
		refusal          string
	}{
		{429, 1, "Retry-After", "7", 7 * time.Second, ""},
		{503, 1, "Retry-After", "Sat, 01 Jan 2000 00:01:00 GMT", time.Minute, ""},
		{429, 2, "Ratelimit", `"resolvers";r=0;t=55`, 110 * time.Second, ""},
		{500, 2, "Ratelimit", `"resolvers";r=9;t=55`, 750 * time.Millisecond, ""},
		{502, 9, "Retry-After", "soon", 3750 * time.Millisecond, "502 Bad Gateway"},
		{429, 1, "Retry-After", "86400", 0, "a wait of 24h"},
		{429, 1, "Retry-After", "99999999999999999999999", 0, "a wait of"},
	} {
		synctest.Test(t, func(t *testing.T) {
			var requests atomic.Int64
			c := hub.Client{Cache: t.TempDir(), Endpoint: "http://hub.invalid"}
			c.Transport = transport(func(r *http.Request) *http.Response {
				response := &http.Response{StatusCode: 200, Request: r, Body: http.NoBody}
				response.Header = http.Header{"X-Repo-Commit": {first}, "Etag": {first}}
				if requests.Add(1) <= int64(test.failures) {
					response.StatusCode, response.Header = test.status, http.Header{test.key: {test.value}}
				}
				return response
			})
			start := time.Now()
			_, err := c.Open(t.Context(), hub.Name{Repo: repo})
			if test.refusal != "" {
				expect.Error(t, err, test.refusal)
			} else if err != nil {
				t.Error(err)
			}
			if waited := time.Since(start); waited != test.wait {
				t.Errorf("%v: waited %v", test, waited)
			}
		})
	}
}

func TestNamesCannotLeaveTheCache(t *testing.T) {
	s, c := setUp(t)
	model := open(t, c, "")
	for _, file := range []string{"", ".", "../x", "a/../../x", "/x", `..\x`, "a//b", "a\x00", "a\nb"} {
		_, err := model.Fetch(t.Context(), file)
		expect.ErrorIs(t, err, fs.ErrInvalid)
	}
	for _, name := range []hub.Name{{Repo: "../x"}, {Repo: repo, Revision: "../../x"}} {
		_, err := c.Open(t.Context(), name)
		expect.Error(t, err, "not the name of a model")
	}
	s.inject(answer(200, map[string]string{"X-Repo-Commit": first, "ETag": "../../../x"}))
	_, err := model.Fetch(t.Context(), "config.json")
	expect.Error(t, err, "hash")
	s.inject(answer(200, map[string]string{"X-Repo-Commit": second, "ETag": first}))
	_, err = model.Fetch(t.Context(), "config.json")
	expect.Error(t, err, second)
	s.inject(answer(200, map[string]string{"X-Repo-Commit": "../../../x", "ETag": first}))
	_, err = c.Open(t.Context(), hub.Name{Repo: repo})
	expect.Error(t, err, "no commit")
	if left := expect.Must(os.ReadDir(filepath.Dir(c.Cache))); len(left) > 0 {
		t.Errorf("%v was written", left)
	}
	list := `[{"type": "file", "path": "../x"}, {"type": "file", "path": "x"}]`
	s.inject(sendInstead(list, func(*http.Request) bool { return true }))
	if files := expect.Must(model.Files(t.Context())); !slices.Equal(files, []string{"x"}) {
		t.Errorf("the files are %q", files)
	}
}

func TestCacheThatCannotBeWritten(t *testing.T) {
	_, c := setUp(t)
	if err := os.WriteFile(c.Cache, nil, 0o666); err != nil {
		t.Fatal(err)
	}
	_, err := open(t, c, "").Fetch(t.Context(), large)
	expect.Error(t, err, c.Cache, "HF_HUB_CACHE")
}

func TestParse(t *testing.T) {
	for s, want := range map[string]hub.Name{
		"hf:gpt2":          {Repo: "gpt2"},
		"hf:a-b/c_d.1":     {Repo: "a-b/c_d.1"},
		"hf:a/b@refs/pr/1": {Repo: "a/b", Revision: "refs/pr/1"},
		"hf:a/b@" + first:  {Repo: "a/b", Revision: first},
	} {
		if got, err := hub.Parse(s); got != want || err != nil {
			t.Errorf("%s gives %#v, %v", s, got, err)
		}
	}
	for _, s := range strings.Split("a/b,hf:,hf:a/,hf://a/b,hf:a/b/c,hf:a--b,hf:a/b@,hf:a/b@..,hf:a b", ",") {
		_, err := hub.Parse(s)
		expect.Error(t, err, "hf:OWNER/NAME")
	}
}

func FuzzParse(f *testing.F) {
	f.Add("hf:a/b@refs/pr/1")
	f.Fuzz(func(t *testing.T, s string) {
		name, err := hub.Parse(s)
		if err == nil && (name.String() != s || !filepath.IsLocal(name.Repo) || !filepath.IsLocal("./"+name.Revision)) {
			t.Errorf("%q gives %#v", s, name)
		}
	})
}

func TestFromEnv(t *testing.T) {
	home := t.TempDir()
	if err := os.WriteFile(filepath.Join(home, "token"), []byte("in-file\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, test := range []struct {
		env, cache, token string
		offline           bool
	}{
		{"", "/.cache/huggingface/hub", "", false},
		{"XDG_CACHE_HOME=~/x HF_HUB_OFFLINE=0", "/x/huggingface/hub", "", false},
		{"HF_HOME=~ HF_HUB_OFFLINE=yes", "/hub", "in-file", true},
		{"HF_HOME=~ HF_HUB_CACHE=$HOME/c HF_TOKEN=set", "/c", "set", false},
		{"HUGGINGFACE_HUB_CACHE=~/old HF_TOKEN_PATH=~/token TRANSFORMERS_OFFLINE=1", "/old", "in-file", true},
		{"HF_HOME=~ HF_HUB_DISABLE_IMPLICIT_TOKEN=1", "/hub", "", false},
	} {
		for _, variable := range os.Environ() {
			key, _, _ := strings.Cut(variable, "=")
			if prefix, _, _ := strings.Cut(key, "_"); strings.Contains("HF HUGGINGFACE TRANSFORMERS XDG", prefix) {
				t.Setenv(key, "")
			}
		}
		always := []string{"HOME=" + home, "HF_ENDPOINT=http://hub.invalid", "HF_HUB_DOWNLOAD_TIMEOUT=60"}
		for _, setting := range append(strings.Fields(test.env), always...) {
			key, value, _ := strings.Cut(setting, "=")
			t.Setenv(key, value)
		}
		c := expect.Must(hub.FromEnv())
		if c.Cache != home+test.cache || c.Token != test.token || c.Offline != test.offline ||
			c.Endpoint != "http://hub.invalid" || c.Timeout != time.Minute {
			t.Errorf("%s gives %+v", test.env, c)
		}
	}
}
