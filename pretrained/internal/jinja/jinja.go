// Package jinja renders chat templates as transformers does: with Jinja's sandbox, trim_blocks, lstrip_blocks, loop
// controls, the generation block, and transformers' own tojson, raise_exception and strftime_now.
//
// A template comes with a model, from anyone. So every step and every byte is charged to a budget, which bounds both
// time and memory, and a template reaches nothing but the values that it is given. What is not implemented is an
// error that names it.
package jinja

import (
	"fmt"
	"time"
)

const (
	maxSourceBytes = 1_000_000
	// maxDepth bounds the nesting of syntax, of calls and of values.
	maxDepth = 1000

	// A unit of the budget is a byte that is made or read. A step, or an item of a list, costs stepCost.
	stepCost = 16
	// Published templates spend under a hundredth of this on a conversation of ten turns.
	baseBudget = 100_000_000
	// Each byte of the variables adds this much to the budget.
	budgetPerByte = 100
)

// A Template is safe for concurrent use.
type Template struct{ body statement }

// A Span is a range of bytes in the text.
type Span struct{ Start, End int }

// A Result is a rendered template.
type Result struct {
	Text string
	// Generated has what the generation blocks wrote. It is nil if none ran, or if one ran where its place in the
	// text cannot be known, as in a macro.
	Generated []Span
}

// A failure unwinds parsing or rendering to its entry point.
type failure string

func fail(format string, args ...any) { panic(failure(fmt.Sprintf(format, args...))) }

func catch(err *error, line func() int) {
	switch problem := recover().(type) {
	case nil:
	case failure:
		*err = fmt.Errorf("line %d: %s", line(), string(problem))
	default:
		panic(problem)
	}
}

// Parse reads a template, which is valid UTF-8.
func Parse(source string) (t *Template, err error) {
	if len(source) > maxSourceBytes {
		return nil, fmt.Errorf("it has %d bytes, and the limit is %d", len(source), maxSourceBytes)
	}
	p := &parser{line: 1}
	defer catch(&err, func() int { return p.line })
	p.scan(source)
	body, _ := p.block()
	return &Template{body}, nil
}

// Render runs the template on the variables, which are a JSON object. strftime_now tells the time now.
func (t *Template) Render(variables []byte, now time.Time) (result Result, err error) {
	s := &state{budget: baseBudget + budgetPerByte*int64(len(variables)), now: now, scope: &scope{}}
	defer catch(&err, func() int { return s.line })
	given, ok := s.parseJSON(variables).(*dict)
	if !ok {
		fail("the variables are not an object")
	}
	for _, key := range given.keys {
		s.scope.set(key.(string), given.values[key])
	}
	t.body(s)
	if s.misplaced {
		s.generated = nil
	}
	return Result{string(s.out), s.generated}, nil
}

// A state is one rendering.
type state struct {
	out   []byte
	scope *scope
	now   time.Time
	line  int

	budget int64
	depth  int

	generated []Span
	// capturing is true while out is not the template's own text.
	capturing, misplaced bool
}

// charge spends the budget on count things of a size, before they are made.
func (s *state) charge(count, size int) {
	if count > 0 && size > 0 {
		if int64(count) > s.budget/int64(size) {
			fail("it takes too much time or memory")
		}
		s.budget -= int64(count) * int64(size)
	}
}

func (s *state) enter() {
	s.charge(1, stepCost)
	s.depth++
	if s.depth > maxDepth {
		fail("it nests too deeply")
	}
}

func (s *state) leave() { s.depth-- }

func (s *state) write(text string) {
	// A buffer that grows is copied.
	s.charge(len(text), 4)
	s.out = append(s.out, text...)
}

// capture returns what a function writes.
func (s *state) capture(write func()) string {
	out, capturing := s.out, s.capturing
	s.out, s.capturing = nil, true
	write()
	text := string(s.out)
	s.out, s.capturing = out, capturing
	return text
}

type scope struct {
	names map[string]any
	outer *scope
}

func (c *scope) set(name string, value any) {
	if c.names == nil {
		c.names = map[string]any{}
	}
	c.names[name] = value
}

// within calls a function in a new scope.
func (s *state) within(outer *scope, f func()) {
	s.charge(8, stepCost)
	before := s.scope
	s.scope = &scope{outer: outer}
	f()
	s.scope = before
}

func (s *state) lookUp(name string) any {
	for c := s.scope; c != nil; c = c.outer {
		s.charge(len(name), 1)
		if value, ok := c.names[name]; ok {
			return value
		}
	}
	if f := global(name); f != nil {
		return f
	}
	return undefined{name}
}
