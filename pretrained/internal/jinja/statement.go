package jinja

import (
	"slices"
	"strings"
)

// A statement writes to the state, and says how the loop around it goes on.
type statement func(s *state) flow

type flow byte

const (
	proceed flow = iota
	breakLoop
	continueLoop
)

// block reads statements up to a tag with one of the names, and returns that name.
func (p *parser) block(ends ...string) (statement, string) {
	defer p.enter()()
	var statements []statement
	var lines []int
	run := func(s *state) (f flow) {
		s.enter()
		for i := 0; i < len(statements) && f == proceed; i++ {
			s.charge(1, stepCost)
			s.line = lines[i]
			f = statements[i](s)
		}
		s.leave()
		return f
	}
	for {
		t := p.take()
		lines = append(lines, t.line)
		switch {
		case t.kind == endOfSource && ends == nil:
			return run, ""
		case t.kind == endOfSource:
			p.unexpected(ends[len(ends)-1])
		case t.kind == textToken:
			statements = append(statements, output(constant(t.text)))
		case t.is("{{"):
			statements = append(statements, output(p.tuple(p.expression)))
			p.expect("}}")
		case p.peek(0).is(ends...):
			return run, p.name()
		default:
			statements = append(statements, p.statement())
			p.expect("%}")
		}
	}
}

// body is block for what follows a tag that has been read up to its end.
func (p *parser) body(ends ...string) (statement, string) {
	p.accept(":")
	p.expect("%}")
	return p.block(ends...)
}

// separate reads a body that runs in a scope of its own, and that no break may leave.
func (p *parser) separate(end string) statement {
	inLoop := p.inLoop
	p.inLoop = false
	body, _ := p.body(end)
	p.inLoop = inLoop
	return func(s *state) flow {
		s.within(s.scope, func() { body(s) })
		return proceed
	}
}

func output(e expression) statement {
	return func(s *state) flow {
		s.write(s.text(s.eval(e)))
		return proceed
	}
}

func (p *parser) statement() statement {
	name := p.name()
	switch {
	case name == "if":
		return p.ifStatement()
	case name == "for":
		return p.forStatement()
	case name == "set":
		return p.setStatement()
	case name == "macro":
		return p.macroStatement()
	case name == "generation":
		return generation(p.separate("endgeneration"))
	case name == "filter":
		return output(p.captured("endfilter", true))
	case name == "break" && p.inLoop:
		return func(*state) flow { return breakLoop }
	case name == "continue" && p.inLoop:
		return func(*state) flow { return continueLoop }
	case strings.HasPrefix(name, "end") || slices.Contains([]string{"else", "elif", "break", "continue"}, name):
		fail("%.40s is out of place", name)
	}
	fail("the tag %.40s is not supported", name)
	return nil
}

func (p *parser) ifStatement() statement {
	defer p.enter()()
	condition := p.tuple(p.or)
	then, end := p.body("elif", "else", "endif")
	otherwise := func(*state) flow { return proceed }
	switch end {
	case "elif":
		otherwise = p.ifStatement()
	case "else":
		otherwise, _ = p.body("endif")
	}
	return func(s *state) flow {
		if truth(s.eval(condition)) {
			return then(s)
		}
		return otherwise(s)
	}
}

// A target assigns a value to a name, or its items to several.
type target func(s *state, value any)

func (p *parser) target() target {
	defer p.enter()()
	var targets []target
	for len(targets) == 0 || p.accept(",") {
		if p.accept("(") {
			targets = append(targets, p.target())
			p.expect(")")
			continue
		}
		name := p.name()
		targets = append(targets, func(s *state, value any) {
			s.charge(len(name)+4*stepCost, 1)
			s.scope.set(name, value)
		})
	}
	if len(targets) == 1 {
		return targets[0]
	}
	return func(s *state, value any) {
		items := s.items(value)
		if len(items) != len(targets) {
			fail("%d values are assigned to %d names", len(items), len(targets))
		}
		for i, assign := range targets {
			assign(s, items[i])
		}
	}
}

func (p *parser) forStatement() statement {
	assign := p.target()
	p.expect("in")
	source := p.tuple(p.or)
	var condition expression
	if p.accept("if") {
		condition = p.expression()
	}
	if p.accept("recursive") {
		fail("a recursive loop is not supported")
	}
	inLoop := p.inLoop
	p.inLoop = true
	body, end := p.body("else", "endfor")
	p.inLoop = inLoop
	otherwise := func(*state) flow { return proceed }
	if end == "else" {
		otherwise = p.separate("endfor")
	}
	return func(s *state) flow {
		items := s.items(s.eval(source))
		if condition != nil {
			items = slices.DeleteFunc(slices.Clone(items), func(item any) (drop bool) {
				s.within(s.scope, func() {
					assign(s, item)
					drop = !truth(s.eval(condition))
				})
				return drop
			})
		}
		// As in Jinja, the else runs unless some turn reached the end of the body.
		f, finished := proceed, false
		for i := 0; i < len(items) && f != breakLoop; i++ {
			s.within(s.scope, func() {
				assign(s, items[i])
				s.scope.set("loop", &loop{items, i})
				f = body(s)
			})
			finished = finished || f == proceed
		}
		if finished {
			return proceed
		}
		return otherwise(s)
	}
}

func (p *parser) setStatement() statement {
	var assign target
	if p.peek(1).is(".") {
		owner := p.name()
		p.take()
		name := p.name()
		assign = func(s *state, value any) {
			space, ok := s.lookUp(owner).(namespace)
			if !ok {
				fail("%.40s is not a namespace, so its attributes cannot be set", owner)
			}
			s.put(space.dict, name, value)
		}
	} else {
		assign = p.target()
	}
	var value expression
	if p.accept("=") {
		value = p.tuple(p.expression)
	} else {
		value = p.captured("endset", p.accept("|"))
	}
	return func(s *state) flow {
		assign(s, s.evalMarkup(value))
		return proceed
	}
}

// captured reads a body whose text is a value, and the filters before it if it has any.
func (p *parser) captured(end string, filtered bool) expression {
	var body statement
	text := expression(func(s *state) any { return s.capture(func() { body(s) }) })
	for ; filtered; filtered = p.accept("|") {
		text = p.filter(text)
	}
	body = p.separate(end)
	return text
}

func (p *parser) macroStatement() statement {
	name := p.name()
	var parameters []string
	var defaults []expression
	p.expect("(")
	p.list(")", func() {
		parameter := p.name()
		otherwise := constant(undefined{parameter})
		if p.accept("=") {
			otherwise = p.expression()
		}
		parameters, defaults = append(parameters, parameter), append(defaults, otherwise)
	})
	body := p.separate("endmacro")
	return func(s *state) flow {
		home := s.scope
		s.scope.set(name, function(func(s *state, a arguments) (text any) {
			s.within(home, func() {
				for i, value := range a.bind(s, name, parameters...) {
					if _, ok := value.(absent); ok {
						value = s.eval(defaults[i])
					}
					s.scope.set(parameters[i], value)
				}
				line := s.line
				text = s.capture(func() { body(s) })
				s.line = line
			})
			return text
		}))
		return proceed
	}
}

func generation(body statement) statement {
	return func(s *state) flow {
		start := len(s.out)
		body(s)
		s.generated = append(s.generated, Span{start, len(s.out)})
		s.misplaced = s.misplaced || s.capturing
		return proceed
	}
}
