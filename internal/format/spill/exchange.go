package spill

import (
	"bytes"
	"encoding/gob"
	"reflect"
)

// Exchange gives every task the variables that each has set. One list serves to send and to receive them. It has
// pointers to what gob takes, arrays, pointers to *Texts, further lists, and functions that return a list once
// the variables before them have their values. Of an array only the places of its pages travel.
func (s *Store) Exchange(variables func(task int) []any) {
	if s.cluster == nil {
		return
	}
	var mine bytes.Buffer
	wire{store: s, out: gob.NewEncoder(&mine)}.carry(variables(s.task)...)
	all, err := s.cluster.AllGather(mine.Bytes())
	stopAt(err)
	for task, message := range all {
		if task != s.task {
			wire{store: s, in: gob.NewDecoder(bytes.NewReader(message))}.carry(variables(task)...)
		}
	}
}

// wire either sends variables or receives them.
type wire struct {
	store *Store
	out   *gob.Encoder
	in    *gob.Decoder
}

func (w wire) carry(variables ...any) {
	for _, v := range variables {
		switch v := v.(type) {
		case []any:
			w.carry(v...)
		case func() []any:
			w.carry(v()...)
		case interface{ travel(wire) }:
			v.travel(w)
		case **Texts:
			w.carryTexts(v)
		default:
			w.carryValue(reflect.ValueOf(v).Elem())
		}
	}
}

func (w wire) carryValue(v reflect.Value) {
	switch {
	case v.Kind() == reflect.Struct: // in which gob would take -0 for 0
		for i := range v.NumField() {
			w.carryValue(v.Field(i))
		}
	case w.out != nil:
		stopAt(w.out.EncodeValue(v))
	default:
		v.SetZero() // gob leaves alone the fields of elements that were sent as zeros
		stopAt(w.in.DecodeValue(v.Addr()))
	}
}

func (w wire) carryTexts(texts **Texts) {
	exists := *texts != nil
	if w.carry(&exists); !exists {
		*texts = nil
		return
	}
	if w.in != nil {
		*texts = NewTexts(w.store)
	}
	w.carry(&(*texts).bytes, &(*texts).ends)
}

func (a *Array[T]) travel(w wire) {
	var places []place
	if w.out != nil {
		a.Flush()
		for _, p := range a.pages {
			places = append(places, p.place)
		}
	}
	if w.carry(&places); w.out != nil {
		return
	}
	*a = Array[T]{store: w.store}
	for _, p := range places {
		a.pages, a.flushed = append(a.pages, page[T]{place: p}), p.End
	}
}
