package op

import (
	"strings"

	"github.com/pdev/pdev/internal/callsite"
	"github.com/pdev/pdev/internal/runtime/array"
)

// Error is an op's failure, with what a user needs to find it.
type Error struct {
	Op     string
	Inputs []array.Spec
	Device string // empty if no one device is to blame
	Site   Site
	Cause  error
}

func (e *Error) Error() string {
	const mostListed = 6
	var inputs []string
	for _, s := range e.Inputs[:min(len(e.Inputs), mostListed)] {
		inputs = append(inputs, s.String())
	}
	if len(e.Inputs) > mostListed {
		inputs = append(inputs, "…")
	}
	text := e.Op + "(" + strings.Join(inputs, ", ") + ")"
	if e.Device != "" {
		text += " on " + e.Device
	}
	if site := e.Site.String(); site != "" {
		text += " at " + site
	}
	return text + ": " + e.Cause.Error()
}

func (e *Error) Unwrap() error { return e.Cause }

// Line returns the line of the user's program that applied the op, or "".
func (e *Error) Line() string { return e.Site.String() }

// Site is the call stack on which an op was applied.
type Site = callsite.Site

// Here returns the caller's Site.
func Here() Site { return callsite.Here() }

// Structural is embedded by an op that only passes or moves whole
// tensors. The runtime does that itself, and calls neither Infer nor Eval.
type Structural struct{}

// Infer is not called.
func (Structural) Infer(in []array.Spec) ([]array.Spec, error) { return in, nil }

// Eval is not called.
func (Structural) Eval(*Env, []array.Array, []array.Array) error { return nil }

// Traits promises that the op cannot fail.
func (Structural) Traits() Traits { return Traits{} }
