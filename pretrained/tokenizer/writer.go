package tokenizer

import "unicode/utf8"

// A writer makes a new text from an old one. If offsets are followed, it notes how their characters correspond.
type writer struct {
	text   []byte
	follow bool
	edits  []edit
}

type edit int8

const (
	// A replaced character has the offsets of the next old one.
	replaced edit = iota
	// An inserted character has the offsets of the old one before it.
	inserted
	// A dropped character is an old one with no new one.
	dropped
)

func (w *writer) note(e edit, count int) {
	if w.follow {
		for range count {
			w.edits = append(w.edits, e)
		}
	}
}

func (w *writer) put(c rune, e edit) {
	w.text = utf8.AppendRune(w.text, c)
	w.note(e, 1)
}

func (w *writer) putAll(text []byte, e edit) {
	w.text = append(w.text, text...)
	if w.follow {
		w.note(e, utf8.RuneCount(text))
	}
}

// align appends to from the origin of each byte that was written in the place of old.
func (w *writer) align(from []span, old piece) []span {
	at := 0
	origin := span{Start: old.from[0].Start, End: old.from[0].Start}
	for _, e := range w.edits {
		if e != inserted && at < len(old.text) {
			origin = old.from[at]
			_, size := utf8.DecodeRune(old.text[at:])
			at += size
		}
		if e != dropped {
			_, size := utf8.DecodeRune(w.text[len(from):])
			from = appendSpan(from, origin, size)
		}
	}
	return from
}

func appendSpan(spans []span, s span, times int) []span {
	for range times {
		spans = append(spans, s)
	}
	return spans
}
