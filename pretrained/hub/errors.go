package hub

import (
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"strconv"
)

// An error of this package may match one of these. That of a file which the model lacks matches [fs.ErrNotExist].
var (
	// ErrUnknown is a model or revision that the hub does not have, or does not show to this token.
	ErrUnknown = errors.New("unknown model or revision")
	// ErrDenied is a gated or disabled model, or a token that the hub refuses.
	ErrDenied = errors.New("access denied")
	// ErrNotCached is something that is not in the cache, when the hub is not asked.
	ErrNotCached = errors.New("not in the cache")
)

// A kindError matches its kinds without adding their words to its message.
type kindError struct {
	message string
	kinds   []error
}

func (e *kindError) Error() string   { return e.message }
func (e *kindError) Unwrap() []error { return e.kinds }

func errorOf(kind error, format string, args ...any) error {
	return &kindError{fmt.Sprintf(format, args...), []error{kind}}
}

var (
	errNoFile     = errorOf(fs.ErrNotExist, "the model has no such file")
	errNoRevision = errorOf(ErrUnknown, "the model has no such revision; name a branch, a tag or a whole commit")
)

// refusal turns an answer other than the one asked for into its cause and remedy.
func (r *remote) refusal(response *http.Response) error {
	status, code := response.StatusCode, response.Header.Get("X-Error-Code")
	said := response.Header.Get("X-Error-Message")
	answer := strconv.Itoa(status) + " " + http.StatusText(status)
	if said != "" {
		answer += fmt.Sprintf(" (%.200q)", said)
	}
	host := response.Request.URL.Host
	switch {
	case status == http.StatusTooManyRequests && r.token == "":
		err := fmt.Errorf("%s answered %s; try again later, or set HF_TOKEN for a higher limit", host, answer)
		return &transientError{err, askedWait(response.Header)}
	case status == http.StatusTooManyRequests, status == http.StatusRequestTimeout,
		status >= 500 && status != http.StatusNotImplemented:
		return &transientError{fmt.Errorf("%s answered %s; try again later", host, answer), askedWait(response.Header)}
	case code == "EntryNotFound":
		return errNoFile
	case code == "RevisionNotFound":
		return errNoRevision
	case code == "GatedRepo" && r.token == "":
		return errorOf(ErrDenied, "the model is gated; ask for access at %s, and set HF_TOKEN to your token", r.page())
	case code == "GatedRepo":
		return errorOf(ErrDenied, "the model is gated, and the token has no access to it; ask at %s", r.page())
	case !r.isEndpoint(response.Request.URL):
		return fmt.Errorf("%s, to which the hub sent the request on, answered %s; try again later", host, answer)
	case status == http.StatusUnauthorized && said == "Invalid credentials in Authorization header":
		return errorOf(ErrDenied, "the hub refuses the token; set HF_TOKEN to one that is valid")
	case code == "RepoNotFound", status == http.StatusUnauthorized, status == http.StatusNotFound:
		return errorOf(ErrUnknown,
			"%s has no such model, or it is private; check the name, or set HF_TOKEN to a token that may read it", host)
	case status == http.StatusForbidden:
		return errorOf(ErrDenied, "%s answered %s; check the name, and that HF_TOKEN may read the model", host, answer)
	}
	return fmt.Errorf("%s answered %s; check HF_ENDPOINT", host, answer)
}
