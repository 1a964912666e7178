package protocol

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/pdev/pdev/collective"
	"github.com/pdev/pdev/internal/message"
)

// meet exchanges the headers that begin a collective. The data may move only if it returns nil.
func (c *Cluster) meet(mine header, failure error) error {
	if c.peerLeft != nil {
		return withCause(c.peerLeft, failure)
	}
	verdict, err := c.round(mine, failure)
	return cmp.Or(err, verdict)
}

// round gathers the headers. The verdict is a disagreement or a task's failure, with the
// same text on every task. The other error is the transport's.
func (c *Cluster) round(mine header, failure error) (verdict, err error) {
	var cause []byte
	if failure != nil {
		cause = encodeFailure(failure)
		mine.failure, mine.relayed = len(cause), errors.Is(failure, collective.ErrPeer)
	}
	for again := true; again; { // a fetch is answered first, and is no part of the order of collectives
		if err := c.swapHeaders(mine); err != nil {
			return nil, withCause(err, failure)
		}
		if again = c.any(fetch); again {
			if _, err := c.answerFetches(nil, nil); err != nil {
				return nil, withCause(err, failure)
			}
		}
	}

	var left []int
	failed, differ := false, false
	for task := range c.Tasks() {
		h := c.header(task)
		failed = failed || h.failure > 0
		differ = differ || !h.matches(mine)
		if h.kind == leave {
			left = append(left, task)
		}
	}
	var reasons, kinds []string
	if failed {
		causes, err := c.gather(cause, func(h header) int { return h.failure })
		if err != nil {
			return nil, withCause(err, failure)
		}
		texts := make([]string, len(causes))
		for task, encoded := range causes {
			var more []string
			texts[task], more = decodeFailure(encoded)
			kinds = append(kinds, more...)
		}
		reasons = append(reasons, c.describeFailures(texts))
	}
	switch {
	case left != nil && differ:
		reasons = append(reasons, message.Names("task", left)+" closed the cluster while others still used it")
		c.peerLeft = Shared(strings.Join(reasons, "; "), nil)
	case differ && !failed:
		reasons = append(reasons, c.describeRequests())
	case !failed:
		return nil, nil
	}
	return &sharedError{strings.Join(reasons, "; "), failure, kinds}, nil
}

func (c *Cluster) swapHeaders(mine header) error {
	var encoded [headerSize]byte
	mine.put(encoded[:])
	return c.transport.AllGather(c.headers, encoded[:])
}

// any reports whether some task asked for k in the last round.
func (c *Cluster) any(k kind) bool {
	for task := range c.Tasks() {
		if c.header(task).kind == k {
			return true
		}
	}
	return false
}

// all reports whether every task asked for k in the last round.
func (c *Cluster) all(k kind) bool {
	for task := range c.Tasks() {
		if c.header(task).kind != k {
			return false
		}
	}
	return true
}

// describeFailures blames the tasks whose failure is their own, not those that pass one on.
func (c *Cluster) describeFailures(causes []string) string {
	own, relayed := make([]string, len(causes)), ""
	for task, cause := range causes {
		if c.header(task).relayed {
			relayed = cmp.Or(relayed, cause)
		} else {
			own[task] = cause
		}
	}
	return cmp.Or(message.Claims("task", own), relayed)
}

func (c *Cluster) describeRequests() string {
	requests := make([]string, c.Tasks())
	for task := range requests {
		requests[task] = c.header(task).String()
	}
	return "the tasks disagree on the next collective: " + message.Claims("task", requests)
}

// Shorten cuts text to at most limit bytes, between characters.
func Shorten(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit-len("...")], "") + "..."
}

// Shared returns an error that all tasks have been told of. It matches
// [collective.ErrPeer], and wraps this task's own cause if there is one.
func Shared(text string, cause error) error { return &sharedError{text: text, cause: cause} }

type sharedError struct {
	text  string
	cause error
	kinds []string // of every task's failure
}

func (e *sharedError) Error() string { return e.text }
func (e *sharedError) Unwrap() error { return e.cause }
func (e *sharedError) Is(target error) bool {
	kind, isKind := target.(message.Kind) //nolint:errorlint // errors.Is does the unwrapping
	return target == collective.ErrPeer || isKind && slices.Contains(e.kinds, string(kind))
}

// withCause adds this task's own failure to err, which ended the cluster before the failure could be sent.
func withCause(err, failure error) error {
	switch {
	case failure == nil:
		return err
	case errors.Is(failure, collective.ErrPeer):
		return Shared(err.Error(), errors.Join(err, failure))
	default:
		return Shared(failure.Error()+"; "+err.Error(), errors.Join(err, failure))
	}
}
