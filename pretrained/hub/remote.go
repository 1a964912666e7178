package hub

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"go.uber.org/zap"
)

// A remote sends the requests about one repository.
type remote struct {
	endpoint  *url.URL
	repo      string
	token     string
	timeout   time.Duration
	transport http.RoundTripper
	log       *zap.Logger
}

func newRemote(c *Client, repo string) (*remote, error) {
	endpoint, err := url.Parse(strings.TrimRight(cmp.Or(c.Endpoint, "https://huggingface.co"), "/"))
	if err != nil || endpoint.Host == "" || endpoint.Scheme != "https" && endpoint.Scheme != "http" {
		return nil, errors.New("the hub's address is not valid; set HF_ENDPOINT to one such as https://huggingface.co")
	}
	if strings.ContainsFunc(c.Token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return nil, errors.New("the token has a character that no token has; set HF_TOKEN to the token alone")
	}
	return &remote{
		endpoint:  endpoint,
		repo:      repo,
		token:     c.Token,
		timeout:   cmp.Or(c.Timeout, 10*time.Second),
		transport: cmp.Or(c.Transport, http.DefaultTransport),
		log:       cmp.Or(c.Log, zap.NewNop()),
	}, nil
}

func (r *remote) page() string { return r.endpoint.Redacted() + "/" + r.repo }

func (r *remote) fileURL(revision, file string) string {
	path := strings.ReplaceAll(url.PathEscape(file), "%2F", "/")
	return r.endpoint.String() + "/" + r.repo + "/resolve/" + url.PathEscape(revision) + "/" + path
}

func (r *remote) isEndpoint(u *url.URL) bool {
	return u.Scheme == r.endpoint.Scheme && strings.EqualFold(u.Host, r.endpoint.Host)
}

// RoundTrip adds the token to each request for the endpoint. Were it on the first request instead, net/http would
// copy it to a redirect's subdomain or other port.
func (r *remote) RoundTrip(request *http.Request) (*http.Response, error) {
	if r.token != "" && r.isEndpoint(request.URL) {
		request = request.Clone(request.Context())
		request.Header.Set("Authorization", "Bearer "+r.token)
	}
	return r.transport.RoundTrip(request)
}

var (
	errStalled   = errors.New("it fell silent")
	errRedirects = errors.New("it redirects without end")
)

// send makes one request, for the bytes from offset on, and returns the answer whatever its status.
func (r *remote) send(ctx context.Context, method, address string, offset int64) (*http.Response, error) {
	request, err := http.NewRequest(method, address, nil)
	if err != nil {
		return nil, err
	}
	request.Header.Set("User-Agent", "pdev")
	// Sizes and ranges must be those of the file itself.
	request.Header.Set("Accept-Encoding", "identity")
	if offset > 0 {
		request.Header.Set("Range", fmt.Sprintf("bytes=%d-", offset))
	}
	ctx, cancel := context.WithCancelCause(ctx)
	watchdog := time.AfterFunc(r.timeout, func() { cancel(errStalled) })
	defer watchdog.Stop()
	client := http.Client{Transport: r, CheckRedirect: r.checkRedirect}
	response, err := client.Do(request.WithContext(ctx))
	if err != nil {
		defer cancel(nil)
		return nil, r.unreachable(cmp.Or(context.Cause(ctx), err))
	}
	response.Body = &watchedBody{response.Body, r.timeout, ctx, cancel, watchdog}
	return response, nil
}

func (r *remote) checkRedirect(next *http.Request, earlier []*http.Request) error {
	if len(earlier) > 10 {
		return errRedirects
	}
	// net/http would tell the next host the whole address of the last.
	next.Header.Del("Referer")
	// What the hub says of a large file is in its redirect to the host that stores it.
	described := cmp.Or(next.Response.Header.Get("X-Linked-Etag"), next.Response.Header.Get("ETag")) != ""
	if next.Method == http.MethodHead && described && !r.isEndpoint(next.URL) {
		return http.ErrUseLastResponse
	}
	return nil
}

func (r *remote) unreachable(err error) error {
	host := r.endpoint.Host
	// The address is left out of the message, since that of a download is signed.
	if failed, ok := errors.AsType[*url.Error](err); ok {
		err = failed.Err
		if address, bad := url.Parse(failed.URL); bad == nil {
			host = cmp.Or(address.Host, host)
		}
	}
	err = fmt.Errorf("cannot reach %s: %w; check the network, HTTPS_PROXY and HF_ENDPOINT", host, err)
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	if untrusted || errors.Is(err, errRedirects) {
		return err
	}
	return &transientError{error: err}
}

// A watchedBody gives up a read that stalls. The time between reads is the caller's, and does not count.
type watchedBody struct {
	body     io.ReadCloser
	timeout  time.Duration
	ctx      context.Context
	cancel   context.CancelCauseFunc
	watchdog *time.Timer
}

func (b *watchedBody) Read(p []byte) (int, error) {
	b.watchdog.Reset(b.timeout)
	n, err := b.body.Read(p)
	b.watchdog.Stop()
	if err != nil && !errors.Is(err, io.EOF) {
		err = brokeOff(cmp.Or(context.Cause(b.ctx), err))
	}
	return n, err
}

func (b *watchedBody) Close() error {
	defer b.cancel(nil)
	return b.body.Close()
}

func brokeOff(err error) error {
	return &transientError{error: fmt.Errorf("the download broke off: %w; try again, and it goes on from there", err)}
}
