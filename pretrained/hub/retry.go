package hub

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strconv"
	"time"

	"go.uber.org/zap"
)

const (
	// With waits that double from firstWait, the attempts span about four seconds.
	attempts  = 5
	firstWait = 250 * time.Millisecond
	// The hub counts requests in windows of five minutes.
	longestWait = 5*time.Minute + time.Second
)

// A transientError may not happen again. Its wait is how long the service asked to be left alone, if it did.
type transientError struct {
	error
	wait time.Duration
}

func (e *transientError) Unwrap() error { return e.error }

// retry calls attempt until it succeeds or fails for good. An attempt that says it advanced starts the count anew,
// so that a large file arrives over a line that often breaks.
func (r *remote) retry(ctx context.Context, attempt func() (advanced bool, err error)) error {
	for failures := 0; ; failures++ {
		advanced, err := attempt()
		if err != nil && ctx.Err() != nil {
			return ctx.Err()
		}
		if advanced {
			failures = 0
		}
		transient, ok := errors.AsType[*transientError](err)
		if !ok || failures == attempts-1 {
			return err
		}
		if transient.wait > longestWait {
			return fmt.Errorf("%w (it asks for a wait of %v)", err, transient.wait.Round(time.Second))
		}
		wait := max(transient.wait, firstWait<<failures)
		r.log.Warn("waiting to ask the hub again", zap.Duration("wait", wait), zap.Error(err))
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(wait):
		}
	}
}

// spentLimit finds the seconds until a limit with no requests left is renewed, as in `"api";r=0;t=55`.
var spentLimit = regexp.MustCompile(`;\s*r\s*=\s*0\s*;\s*t\s*=\s*(\d+)`)

func askedWait(header http.Header) time.Duration {
	asked := header.Get("Retry-After")
	if limit := spentLimit.FindStringSubmatch(header.Get("RateLimit")); asked == "" && limit != nil {
		asked = limit[1]
	}
	if date, err := http.ParseTime(asked); err == nil {
		return time.Until(date)
	}
	// This is zero for what is no number, and the largest value for one that is too large.
	seconds, _ := strconv.ParseUint(asked, 10, 31)
	return time.Duration(seconds) * time.Second
}
