package jinja

import (
	"slices"
	"strconv"
	"strings"
)

type expression func(s *state) any

// evalMarkup is eval for the few places where it matters that a string is marked safe.
func (s *state) evalMarkup(e expression) any {
	s.enter()
	value := e(s)
	s.leave()
	return value
}

func (s *state) eval(e expression) any { return unmarked(s.evalMarkup(e)) }

func (s *state) evalAll(expressions []expression) []any {
	s.charge(len(expressions), stepCost)
	values := make([]any, len(expressions))
	for i, e := range expressions {
		values[i] = s.eval(e)
	}
	return values
}

func constant(value any) expression { return func(*state) any { return value } }

// tuple reads one item, or several with commas.
func (p *parser) tuple(item func() expression) expression {
	items := []expression{item()}
	if !p.peek(0).is(",") {
		return items[0]
	}
	for p.accept(",") && !p.peek(0).is(")", "}}", "%}") {
		items = append(items, item())
	}
	return func(s *state) any { return tuple(s.evalAll(items)) }
}

// The functions from expression to primary go from the operators that bind least to those that bind most.

func (p *parser) expression() expression {
	defer p.enter()()
	e := p.or()
	for p.accept("if") {
		then, condition, otherwise := e, p.or(), constant(undefined{"an if with no else"})
		if p.accept("else") {
			otherwise = p.expression()
		}
		e = func(s *state) any {
			if truth(s.eval(condition)) {
				return s.evalMarkup(then)
			}
			return s.evalMarkup(otherwise)
		}
	}
	return e
}

func (p *parser) or() expression  { return p.logical("or", p.and) }
func (p *parser) and() expression { return p.logical("and", p.not) }

func (p *parser) logical(operator string, operand func() expression) expression {
	e := operand()
	for p.accept(operator) {
		left, right := e, operand()
		e = func(s *state) any {
			if value := s.eval(left); truth(value) == (operator == "or") {
				return value
			}
			return s.eval(right)
		}
	}
	return e
}

func (p *parser) not() expression {
	if !p.accept("not") {
		return p.comparison()
	}
	defer p.enter()()
	e := p.not()
	return func(s *state) any { return !truth(s.eval(e)) }
}

func (p *parser) comparison() expression {
	first := p.sum()
	var operators []string
	var operands []expression
	for p.peek(0).is("==", "!=", "<", "<=", ">", ">=", "in") || p.peek(0).is("not") && p.peek(1).is("in") {
		operator := p.take().text
		if operator == "not" {
			operator += " " + p.take().text
		}
		operators, operands = append(operators, operator), append(operands, p.sum())
	}
	if operators == nil {
		return first
	}
	return func(s *state) any {
		left := s.eval(first)
		for i, operator := range operators {
			right := s.eval(operands[i])
			if !s.compare(operator, left, right) {
				return false
			}
			left = right
		}
		return true
	}
}

func (p *parser) sum() expression     { return p.binary(p.joined, "+", "-") }
func (p *parser) joined() expression  { return p.binary(p.product, "~") }
func (p *parser) product() expression { return p.binary(p.power, "*", "/", "//", "%") }
func (p *parser) power() expression   { return p.binary(p.filtered, "**") }

func (p *parser) binary(operand func() expression, operators ...string) expression {
	e := operand()
	for p.peek(0).is(operators...) {
		left, operator, right := e, p.take().text, operand()
		e = func(s *state) any { return s.operate(operator, s.evalMarkup(left), s.evalMarkup(right)) }
	}
	return e
}

func (p *parser) filtered() expression {
	e := p.signed()
	for {
		switch {
		case p.accept("|"):
			e = p.filter(e)
		case p.accept("is"):
			e = p.test(e)
		default:
			return e
		}
	}
}

func (p *parser) filter(input expression) expression {
	name, given := p.name(), p.arguments()
	return func(s *state) any { return s.filter(name, s.eval(input), given(s)) }
}

func (p *parser) test(input expression) expression {
	negated, name := p.accept("not"), p.name()
	next := p.peek(0)
	given := p.arguments()
	isValue := next.kind == stringToken || next.kind == numberToken || next.is("[", "{")
	if isValue || next.isName() && !next.is("else", "or", "and") {
		argument := p.postfix(p.primary())
		given = func(s *state) arguments { return arguments{positional: []any{s.eval(argument)}} }
	}
	return func(s *state) any { return s.test(name, s.eval(input), given(s)) != negated }
}

func (p *parser) signed() expression {
	if !p.peek(0).is("-", "+") {
		return p.postfix(p.primary())
	}
	defer p.enter()()
	sign, e := p.take().text, p.signed()
	return func(s *state) any { return s.operate(sign, 0, s.eval(e)) }
}

func (p *parser) postfix(e expression) expression {
	for {
		owner := e
		switch {
		case p.peek(0).is(".") && p.peek(1).kind == numberToken:
			p.take()
			index := p.primary()
			e = func(s *state) any { return s.item(s.eval(owner), s.eval(index)) }
		case p.accept("."):
			name := p.name()
			e = func(s *state) any { return s.attribute(s.eval(owner), name) }
		case p.accept("["):
			e = p.subscript(owner)
		case p.peek(0).is("("):
			given := p.arguments()
			e = func(s *state) any { return s.call(s.eval(owner), given(s)) }
		default:
			return e
		}
	}
}

func (p *parser) subscript(owner expression) expression {
	bounds := []expression{constant(nil), constant(nil), constant(nil)}
	colons := 0
	for {
		if !p.peek(0).is(":", "]") {
			bounds[colons] = p.expression()
		}
		if colons == 2 || !p.accept(":") {
			break
		}
		colons++
	}
	p.expect("]")
	if colons == 0 {
		return func(s *state) any { return s.item(s.eval(owner), s.eval(bounds[0])) }
	}
	return func(s *state) any { return s.slice(s.eval(owner), s.evalAll(bounds)) }
}

// arguments reads those in parentheses, if there are any.
func (p *parser) arguments() func(*state) arguments {
	var positional, named []expression
	var names []string
	var morePositional, moreNamed expression
	if p.accept("(") {
		p.list(")", func() {
			switch {
			case morePositional == nil && p.accept("*"):
				morePositional = p.expression()
			case moreNamed == nil && p.accept("**"):
				moreNamed = p.expression()
			case p.peek(1).is("="):
				names = append(names, p.name())
				p.take()
				named = append(named, p.expression())
			default:
				positional = append(positional, p.expression())
			}
		})
	}
	return func(s *state) arguments {
		a := arguments{s.evalAll(positional), slices.Clip(names), s.evalAll(named)}
		if morePositional != nil {
			a.positional = append(a.positional, s.items(s.eval(morePositional))...)
		}
		if moreNamed != nil {
			for _, pair := range s.items(s.dictFilter("items", s.eval(moreNamed), arguments{})) {
				a.names, a.named = append(a.names, mustString(s.item(pair, 0))), append(a.named, s.item(pair, 1))
			}
		}
		return a
	}
}

func (p *parser) primary() expression {
	var items []expression
	switch t := p.peek(0); {
	case t.kind == stringToken:
		var text strings.Builder
		for p.peek(0).kind == stringToken {
			text.WriteString(p.take().text)
		}
		return constant(text.String())
	case t.kind == numberToken:
		return constant(parseNumber(strings.ReplaceAll(p.take().text, "_", "")))
	case t.is("true", "True", "false", "False"):
		return constant(p.take().is("true", "True"))
	case p.accept("none") || p.accept("None"):
		return constant(nil)
	case t.isName():
		p.take()
		return func(s *state) any { return s.lookUp(t.text) }
	case p.accept("("):
		if p.accept(")") {
			return constant(tuple{})
		}
		e := p.tuple(p.expression)
		p.expect(")")
		return e
	case p.accept("["):
		p.list("]", func() { items = append(items, p.expression()) })
		return func(s *state) any { return s.evalAll(items) }
	case p.accept("{"):
		p.list("}", func() {
			key := p.expression()
			p.expect(":")
			items = append(items, key, p.expression())
		})
		return func(s *state) any {
			d := s.newDict()
			for i := 0; i < len(items); i += 2 {
				s.put(d, s.eval(items[i]), s.eval(items[i+1]))
			}
			return d
		}
	}
	p.unexpected("a value")
	return nil
}

func parseNumber(text string) any {
	if strings.ContainsAny(text, ".eE") {
		// A number that is too large is infinite, as in Python.
		f, _ := strconv.ParseFloat(text, 64)
		return f
	}
	if n, err := strconv.Atoi(text); err == nil {
		return n
	}
	return hugeInteger(text)
}
