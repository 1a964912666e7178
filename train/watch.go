package train

import (
	"bytes"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"unsafe"

	"github.com/pdev/pdev/internal/callsite"
)

// watch notices a change to a model, such as a new layer, a frozen parameter or another dropout
// rate, in a few nanoseconds for each field. Searching the model again would take longer than a small step.
//
// It covers every exported field of the library's types, and those fields of the user's types that
// can lead to one. What the user's own code does can depend on anything, so that has to be run to be known.
type watch struct {
	fields   []watchedField
	maps     []watchedMap
	userCode bool // there is a type or a func that is not the library's
}

type watchedField struct{ now, before []byte }

type watchedMap struct {
	now          reflect.Value
	keys, values []reflect.Value
}

func newWatch(parts ...any) watch {
	w := watcher{seen: map[place]bool{}, leads: map[reflect.Type]bool{}}
	for _, part := range parts {
		w.visit(reflect.ValueOf(part))
	}
	return w.watch
}

func (w *watch) changed() bool {
	for _, f := range w.fields {
		if !bytes.Equal(f.now, f.before) {
			return true
		}
	}
	return slices.ContainsFunc(w.maps, watchedMap.changed)
}

func (m watchedMap) changed() bool {
	for i, key := range m.keys {
		now := m.now.MapIndex(key)
		if !now.IsValid() {
			return true
		}
		if now.Kind() == reflect.Pointer { // the usual case, which needs no copy
			if now.Pointer() != m.values[i].Pointer() {
				return true
			}
		} else if !bytes.Equal(bytesOf(copyOf(now)), bytesOf(m.values[i])) {
			return true
		}
	}
	return m.now.Len() != len(m.keys)
}

// copyOf returns an addressable copy. It has v's type, so what it points to stays alive, and no
// other object can come to have one of those addresses.
func copyOf(v reflect.Value) reflect.Value {
	duplicate := reflect.New(v.Type()).Elem()
	duplicate.Set(v)
	return duplicate
}

// bytesOf returns the memory of an addressable value. That is safe because the slice has the
// value's size, keeps it alive, and is only read.
func bytesOf(v reflect.Value) []byte {
	return unsafe.Slice((*byte)(v.Addr().UnsafePointer()), v.Type().Size())
}

// watcher sets up a watch.
type watcher struct {
	watch
	seen  map[place]bool
	leads map[reflect.Type]bool // the answers of leadsToLayers
}

type place struct {
	typ             reflect.Type
	address, length uintptr
}

func (w *watcher) visit(v reflect.Value) {
	if !v.IsValid() {
		return
	}
	if name := v.Type().PkgPath(); name != "" && !isLibrary(name+".") && v.Kind() != reflect.Interface {
		w.userCode = true
	}
	if v.Kind() != reflect.Struct && v.CanAddr() && v.CanInterface() {
		w.fields = append(w.fields, watchedField{bytesOf(v), bytesOf(copyOf(v))})
	}
	switch v.Kind() {
	case reflect.Func:
		w.userCode = w.userCode || !v.IsNil() && !isLibrary(runtime.FuncForPC(v.Pointer()).Name())
	case reflect.Interface:
		w.visit(v.Elem())
	case reflect.Pointer:
		if w.isNew(v, 0) {
			w.visit(v.Elem())
		}
	case reflect.Slice, reflect.Array:
		if v.Kind() == reflect.Slice && v.Type().Elem().Kind() <= reflect.Complex128 { // numbers, as one field
			now := unsafe.Slice((*byte)(v.UnsafePointer()), v.Len()*int(v.Type().Elem().Size()))
			w.fields = append(w.fields, watchedField{now, bytes.Clone(now)})
		} else if v.Kind() == reflect.Array || w.isNew(v, v.Len()) {
			for i := range v.Len() {
				w.visit(v.Index(i))
			}
		}
	case reflect.Map:
		if w.isNew(v, 0) && v.CanInterface() {
			m := watchedMap{now: v, keys: v.MapKeys()}
			for _, key := range m.keys {
				m.values = append(m.values, copyOf(v.MapIndex(key)))
				w.visit(v.MapIndex(key))
			}
			w.maps = append(w.maps, m)
		}
	case reflect.Struct:
		ours := isLibrary(v.Type().PkgPath() + ".")
		for field, value := range v.Fields() {
			if isOpen(field) && (ours || w.leadsToLayers(field.Type)) {
				w.visit(value)
			}
		}
		w.userCode = w.userCode || !ours
	}
}

func (w *watcher) isNew(v reflect.Value, length int) bool {
	at := place{v.Type(), v.Pointer(), uintptr(length)}
	seen := w.seen[at]
	w.seen[at] = true
	return !seen
}

// isOpen reports whether a field is one that may hold parameters.
func isOpen(field reflect.StructField) bool {
	return (field.IsExported() || field.Anonymous) && field.Tag.Get("nn") != "-"
}

// leadsToLayers spares the watch the user's own data, such as a vocabulary.
func (w *watcher) leadsToLayers(t reflect.Type) bool {
	if leads, known := w.leads[t]; known {
		return leads
	}
	w.leads[t] = true // the safe answer for a type that holds itself
	leads := t.Kind() == reflect.Interface || isLibrary(t.PkgPath()+".")
	switch t.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Array, reflect.Map:
		leads = leads || w.leadsToLayers(t.Elem())
	case reflect.Struct:
		for field := range t.Fields() {
			leads = leads || isOpen(field) && w.leadsToLayers(field.Type)
		}
	}
	w.leads[t] = leads
	return leads
}

// isLibrary reports whether a qualified name is of the library's own layers, losses and models. What
// they do depends on their exported fields alone, and apart from BatchNorm they mix no rows.
func isLibrary(name string) bool {
	name, ours := strings.CutPrefix(name, callsite.Module)
	pkg, _, _ := strings.Cut(name, ".")
	ours = ours && (pkg == "eager" || strings.HasPrefix(pkg, "train/") || strings.HasPrefix(pkg, "pretrained"))
	return ours && !strings.HasSuffix(pkg, "_test")
}
