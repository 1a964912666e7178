package jinja

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"
)

// A value is nil for None, a bool, an int, a float64, a string, a []any for a list, or one of these.
type (
	// An undefined is what is missing. It is false, empty and prints as nothing, and any other use is an error.
	undefined struct{ name string }
	// markup is a string that is marked safe. A string that is added to it is escaped.
	markup string
	// A hugeInteger does not fit in an int, and can only be printed.
	hugeInteger string
	tuple       []any
	// A generator is what filters such as map give. It is true even if it is empty, and has no length.
	generator []any
	// A dict keeps the order of its keys.
	dict struct {
		keys   []any
		values map[any]any
	}
	namespace struct{ *dict }
	loop      struct {
		items []any
		index int
	}
	function func(s *state, a arguments) any
)

func unmarked(value any) any {
	if m, ok := value.(markup); ok {
		return string(m)
	}
	return value
}

func (s *state) newDict() *dict {
	s.charge(16, stepCost)
	return &dict{values: map[any]any{}}
}

func (s *state) isKey(key any) bool {
	switch key := key.(type) {
	case string:
		s.charge(len(key), 1)
		return true
	case nil, bool, int, float64:
		return true
	}
	return false
}

func (s *state) put(d *dict, key, value any) {
	if !s.isKey(key) {
		fail("%s as a key is not supported", describe(key))
	}
	if _, ok := d.values[key]; !ok {
		s.charge(4, stepCost)
		d.keys = append(d.keys, key)
	}
	d.values[key] = value
}

func (s *state) get(d *dict, key any) (value any, ok bool) {
	if s.isKey(key) {
		value, ok = d.values[key]
	}
	return value, ok
}

func (s *state) pairs(d *dict) []any {
	s.charge(4*len(d.keys), stepCost)
	pairs := make([]any, len(d.keys))
	for i, key := range d.keys {
		value, _ := s.get(d, key)
		pairs[i] = tuple{key, value}
	}
	return pairs
}

// describe names a value's kind for a message.
func describe(value any) string {
	switch value := value.(type) {
	case nil:
		return "None"
	case undefined:
		return fmt.Sprintf("%.40s (which is undefined)", value.name)
	case bool, int, float64:
		return "a number"
	case hugeInteger:
		return "an integer of over 64 bits"
	case string, markup:
		return "a string"
	case []any:
		return "a list"
	}
	_, name, _ := strings.Cut(fmt.Sprintf("%T", value), ".")
	return "a " + name
}

func truth(value any) bool {
	switch value := value.(type) {
	case nil, undefined:
		return false
	case string:
		return value != ""
	case *dict:
		return len(value.keys) > 0
	}
	if f, ok := asFloat(value); ok {
		return f != 0
	}
	items, ok := asSequence(value)
	return !ok || len(items) > 0
}

func asInt(value any) (int, bool) {
	if value == true {
		return 1, true
	}
	n, ok := value.(int)
	return n, ok || value == false
}

func asFloat(value any) (float64, bool) {
	if n, ok := asInt(value); ok {
		return float64(n), true
	}
	f, ok := value.(float64)
	return f, ok
}

func asSequence(value any) ([]any, bool) {
	if t, ok := value.(tuple); ok {
		return t, true
	}
	items, ok := value.([]any)
	return items, ok
}

// sameKind returns items as a tuple if the model is one.
func sameKind(model any, items []any) any {
	if _, ok := model.(tuple); ok {
		return tuple(items)
	}
	return items
}

func mustInt(value any) int {
	n, ok := asInt(value)
	if !ok {
		fail("%s is where an integer should be", describe(value))
	}
	return n
}

func mustString(value any) string {
	text, ok := value.(string)
	if !ok {
		fail("%s is where a string should be", describe(value))
	}
	return text
}

// items returns what a loop over the value sees. The caller does not change it.
func (s *state) items(value any) []any {
	items, ok := asSequence(value)
	switch value := value.(type) {
	case undefined:
	case generator:
		items = value
	case *dict:
		items = value.keys
	case string:
		s.charge(len(value), 4*stepCost)
		for _, c := range value {
			items = append(items, string(c))
		}
	default:
		if !ok {
			fail("%s has no items", describe(value))
		}
	}
	s.charge(len(items), stepCost)
	return items
}

func (s *state) length(value any) int {
	switch value := value.(type) {
	case undefined:
		return 0
	case string:
		s.charge(len(value), 1)
		return utf8.RuneCountInString(value)
	case *dict:
		return len(value.keys)
	}
	items, ok := asSequence(value)
	if !ok {
		fail("%s has no length", describe(value))
	}
	return len(items)
}

// attribute is owner.name, which looks for a method before a key.
func (s *state) attribute(owner any, name string) any {
	if value := s.member(owner, name); value != nil {
		return value
	}
	return s.item(owner, name)
}

// item is owner[key], which looks for a key before a method.
func (s *state) item(owner, key any) any {
	index, isIndex := asInt(key)
	items, _ := asSequence(owner)
	name, isName := key.(string)
	switch owner := owner.(type) {
	case undefined:
		fail("%s has no attributes or items", describe(owner))
	case namespace:
		if value, ok := s.get(owner.dict, key); ok {
			return value
		}
	case *dict:
		if value, ok := s.get(owner, key); ok {
			return value
		}
	case *loop:
		return owner.attribute(name)
	case string:
		if isIndex && -s.length(owner) <= index && index < s.length(owner) {
			runes := s.runes(owner)
			return string(runes[(index+len(runes))%len(runes)])
		}
	}
	if isIndex && -len(items) <= index && index < len(items) {
		return items[(index+len(items))%len(items)]
	}
	if !isName {
		return undefined{"an item"}
	}
	if value := s.member(owner, name); value != nil {
		return value
	}
	return undefined{name}
}

func (s *state) runes(text string) []rune {
	s.charge(len(text), 4)
	return []rune(text)
}

func (s *state) slice(owner any, bounds []any) any {
	if text, ok := owner.(string); ok {
		return string(sliceOf(s.runes(text), bounds))
	}
	items, ok := asSequence(owner)
	if !ok {
		fail("%s cannot be sliced", describe(owner))
	}
	items = sliceOf(items, bounds)
	s.charge(len(items), stepCost)
	return sameKind(owner, items)
}

func sliceOf[T any](items []T, bounds []any) []T {
	n, step := len(items), 1
	if bounds[2] != nil {
		step = min(max(mustInt(bounds[2]), -n-1), n+1)
	}
	if step == 0 {
		fail("a slice has a step of 0")
	}
	low, high := 0, n
	ends := [2]int{low, high}
	if step < 0 {
		low, high = -1, n-1
		ends = [2]int{high, low}
	}
	for i, bound := range bounds[:2] {
		if bound != nil {
			at := mustInt(bound)
			if at < 0 {
				at += n
			}
			ends[i] = min(max(at, low), high)
		}
	}
	part := []T{}
	for i := ends[0]; step > 0 && i < ends[1] || step < 0 && i > ends[1]; i += step {
		part = append(part, items[i])
	}
	return part
}

func (l *loop) attribute(name string) any {
	i, n := l.index, len(l.items)
	switch {
	case name == "index":
		return i + 1
	case name == "index0":
		return i
	case name == "revindex":
		return n - i
	case name == "revindex0":
		return n - i - 1
	case name == "first":
		return i == 0
	case name == "last":
		return i == n-1
	case name == "length":
		return n
	case name == "depth":
		return 1
	case name == "depth0":
		return 0
	case name == "previtem" && i > 0:
		return l.items[i-1]
	case name == "nextitem" && i < n-1:
		return l.items[i+1]
	case name == "cycle":
		return function(func(_ *state, a arguments) any {
			if len(a.positional) == 0 {
				fail("cycle has no items")
			}
			return a.positional[i%len(a.positional)]
		})
	}
	return undefined{name}
}

type arguments struct {
	positional []any
	names      []string
	named      []any
}

// absent stands for an argument that was not given.
type absent struct{}

// bind returns the arguments in the order of the parameters.
func (a arguments) bind(s *state, callee string, parameters ...string) []any {
	if len(a.positional) > len(parameters) {
		fail("%.40s takes at most %d arguments", callee, len(parameters))
	}
	s.charge(len(parameters)*(1+len(a.names)), stepCost)
	values := slices.Repeat([]any{absent{}}, len(parameters))
	copy(values, a.positional)
	for i, name := range a.names {
		at := slices.Index(parameters, name)
		if at < len(a.positional) {
			fail("the argument %.40s of %.40s is not supported", name, callee)
		}
		values[at] = a.named[i]
	}
	return values
}

// given returns an argument, or the default if it is absent.
func given(value, otherwise any) any {
	if _, ok := value.(absent); ok {
		return otherwise
	}
	return value
}

func (s *state) call(callee any, a arguments) any {
	f, ok := callee.(function)
	if !ok {
		fail("calling %s is not supported", describe(callee))
	}
	return f(s, a)
}
