package nn

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/parallel"
)

// entry is one name of a model's variable.
type entry struct {
	name      string
	owner     string // the name of what holds it
	variable  *eager.Variable
	parameter *Parameter // nil for a buffer
	field     uintptr    // the address that holds it, which a layer under two names has once
}

// walker finds the variables of a model.
type walker struct {
	entries []entry
	linears []*Linear            // each once
	layers  map[*Linear][]string // their names
	tables  []*Parameter         // the weights of embeddings
	names   map[string]bool
	open    map[reference]bool // being searched, so meeting one again is a cycle
	err     error

	visited func(name string, v reflect.Value) // if set, is told of each value on the way
	keeping int                                // how many values that are Stateful the search is within
	private []named[uintptr]                   // the variables in their unexported fields
}

type named[T any] struct {
	name  string
	value T
}

type reference struct {
	typ     reflect.Type
	address uintptr
}

func walk(model any) ([]entry, error) {
	w, err := search(model)
	return w.entries, err
}

// search returns a walker that has visited all of a model.
func search(model any) (walker, error) { return searchWith(model, nil) }

func searchWith(model any, visited func(name string, v reflect.Value)) (walker, error) {
	v := reflect.ValueOf(model)
	if !v.IsValid() || v.Kind() == reflect.Pointer && v.IsNil() {
		return walker{}, errors.New("nn: the model is nil")
	}
	w := walker{names: map[string]bool{}, layers: map[*Linear][]string{}, open: map[reference]bool{}}
	w.visited = visited
	w.visit("", "", v)
	if w.err != nil {
		return walker{}, fmt.Errorf("nn: %w", w.err)
	}
	return w, nil
}

// visit searches a value that its owner holds under a key, which may be empty.
func (w *walker) visit(owner, key string, v reflect.Value) {
	if w.err != nil || !mayHoldVariables(v.Type()) {
		return
	}
	switch v.Kind() {
	case reflect.Pointer, reflect.Map, reflect.Slice:
		ref := reference{v.Type(), v.Pointer()}
		if v.IsNil() || w.open[ref] {
			return
		}
		w.open[ref] = true
		if v.CanInterface() { // what is private has no names to find, so once is enough
			defer delete(w.open, ref)
		}
	}
	name := join(owner, key)
	if w.visited != nil {
		w.visited(name, v)
	}
	if asStateful(v) != nil {
		w.keeping++
		defer func() { w.keeping-- }()
	}
	switch v.Type() {
	case reflect.TypeFor[*Parameter](), reflect.TypeFor[*eager.Variable]():
		w.add(owner, name, v)
		return
	case reflect.TypeFor[Linear]():
		if v.CanAddr() && v.CanInterface() {
			layer := v.Addr().Interface().(*Linear)
			if w.layers[layer] == nil {
				w.linears = append(w.linears, layer)
			}
			w.layers[layer] = append(w.layers[layer], name)
		}
	case reflect.TypeFor[Embedding](), reflect.TypeFor[EmbeddingBag]():
		if weight := v.FieldByName("Weight"); weight.CanInterface() && !weight.IsNil() {
			w.tables = append(w.tables, weight.Interface().(*Parameter))
		}
	case reflect.TypeFor[Parameter](), reflect.TypeFor[eager.Variable]():
		w.err = fmt.Errorf("%q is a %v; hold a pointer to it", name, v.Type())
		return
	}
	switch v.Kind() {
	case reflect.Pointer, reflect.Interface:
		if !v.IsNil() {
			w.visit(owner, key, v.Elem())
		}
	case reflect.Slice, reflect.Array:
		for i := range v.Len() {
			w.visit(name, strconv.Itoa(i), v.Index(i))
		}
	case reflect.Map:
		w.visitMap(name, v)
	case reflect.Struct:
		w.visitFields(name, v)
	}
}

func (w *walker) visitMap(name string, v reflect.Value) {
	keys := v.MapKeys()
	slices.SortFunc(keys, func(a, b reflect.Value) int { return strings.Compare(fmt.Sprint(a), fmt.Sprint(b)) })
	for _, key := range keys {
		w.visit(name, fmt.Sprint(key), v.MapIndex(key))
	}
}

func (w *walker) visitFields(name string, v reflect.Value) {
	for i := range v.NumField() {
		field := v.Type().Field(i)
		switch tag := field.Tag.Get("nn"); {
		case tag == "-":
		case tag != "":
			w.visit(name, tag, v.Field(i))
		case field.Anonymous:
			w.visit(name, "", v.Field(i))
		default:
			w.visit(name, snakeCase(field.Name), v.Field(i))
		}
	}
}

func (w *walker) add(owner, name string, v reflect.Value) {
	if !v.CanInterface() && w.keeping > 0 && v.Type() == reflect.TypeFor[*eager.Variable]() {
		w.private = append(w.private, named[uintptr]{name, v.Pointer()})
		return
	}
	if !v.CanInterface() {
		w.err = fmt.Errorf("%q lies in an unexported field; export the field, or tag it `nn:\"-\"`", name)
		return
	}
	e := entry{name: name, owner: owner}
	if v.CanAddr() {
		e.field = v.Addr().Pointer()
	}
	e.parameter, _ = v.Interface().(*Parameter)
	if e.parameter != nil {
		e.variable = e.parameter.Variable
	} else {
		e.variable = v.Interface().(*eager.Variable)
	}
	switch {
	case e.variable.Err() != nil:
		w.err = fmt.Errorf("%s: %w", name, e.variable.Err())
	case w.names[name]:
		w.err = fmt.Errorf("two variables are named %q; tag one of the fields", name)
	}
	w.entries, w.names[name] = append(w.entries, e), true
}

// mayHoldVariables spares the search a model's numbers and the runtime's insides.
func mayHoldVariables(t reflect.Type) bool {
	switch t {
	case reflect.TypeFor[*eager.Tensor](), reflect.TypeFor[*eager.Context](),
		reflect.TypeFor[*eager.Function](), reflect.TypeFor[*parallel.Device]():
		return false
	}
	kind := t.Kind()
	if kind == reflect.Slice || kind == reflect.Array || kind == reflect.Map {
		kind = t.Elem().Kind()
	}
	switch kind {
	case reflect.Pointer, reflect.Interface, reflect.Struct, reflect.Slice, reflect.Array, reflect.Map:
		return true
	}
	return false
}

func join(prefix, name string) string {
	if prefix == "" || name == "" {
		return prefix + name
	}
	return prefix + "." + name
}

// snakeCase turns RunningMean into running_mean, and LMHead into lm_head.
func snakeCase(name string) string {
	letters := []rune(name)
	var out []rune
	for i, r := range letters {
		if i > 0 && unicode.IsUpper(r) && letters[i-1] != '_' &&
			(!unicode.IsUpper(letters[i-1]) || i+1 < len(letters) && unicode.IsLower(letters[i+1])) {
			out = append(out, '_')
		}
		out = append(out, unicode.ToLower(r))
	}
	return string(out)
}
