package parquet

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"strings"
	"time"
	_ "time/tzdata" // so that a zone means the same on every machine that has no database of its own

	flatbuffers "github.com/google/flatbuffers/go"
	"github.com/parquet-go/parquet-go"

	"github.com/pdev/pdev/internal/message"
)

// This file reads what Parquet's own schema has no place for, and writers keep in the file's metadata.

// pandasIndex returns the names of the columns that are a DataFrame's index.
func pandasIndex(f *parquet.File) (names []string) {
	var pandas struct {
		Index []any `json:"index_columns"` // an index that only counts is an object, and has no column
	}
	text, _ := f.Lookup("pandas")
	_ = json.Unmarshal([]byte(text), &pandas) // other writers' files have none
	for _, column := range pandas.Index {
		if name, ok := column.(string); ok {
			names = append(names, name)
		}
	}
	return names
}

func isUnnamedIndex(name string) bool {
	return strings.HasPrefix(name, "__index_level_") || name == "__null_dask_index__"
}

// hint is what Arrow's schema adds to a column's type.
type hint struct {
	zone string        // of a timestamp
	unit time.Duration // of a duration, which Parquet has as a plain integer
}

// arrowHints reads the schema that Arrow's writers store: a message of Arrow's IPC format, in
// base64. The numbers below are the fields' places in its Message.fbs and Schema.fbs.
func arrowHints(f *parquet.File) map[string]hint {
	const (
		messageHeader, schemaFields         = 2, 1
		fieldName, fieldTypeKind, fieldType = 0, 2, 3
		timestamp, timestampZone            = 10, 1
		duration, durationUnit, millisecond = 18, 0, 1
	)
	text, _ := f.Lookup("ARROW:schema")
	ipc, err := base64.StdEncoding.DecodeString(text)
	if err != nil || len(ipc) == 0 {
		return nil
	}
	ipc = bytes.TrimPrefix(ipc, []byte("\xff\xff\xff\xff"))[4:] // a mark that old writers lack, and the length
	schema := flatTable{flatbuffers.Table{Bytes: ipc, Pos: flatbuffers.GetUOffsetT(ipc)}}.table(messageHeader)
	hints := map[string]hint{}
	for i := range schema.VectorLen(schema.place(schemaFields)) {
		at := schema.Vector(schema.place(schemaFields)) + flatbuffers.UOffsetT(i*flatbuffers.SizeUOffsetT)
		field := flatTable{flatbuffers.Table{Bytes: ipc, Pos: schema.Indirect(at)}}
		switch field.GetByteSlot(slot(fieldTypeKind), 0) {
		case timestamp:
			hints[field.text(fieldName)] = hint{zone: field.table(fieldType).text(timestampZone)}
		case duration:
			kind := field.table(fieldType)
			units := []time.Duration{time.Second, time.Millisecond, time.Microsecond, time.Nanosecond}
			hints[field.text(fieldName)] = hint{unit: units[kind.GetInt16Slot(slot(durationUnit), millisecond)]}
		}
	}
	return hints
}

// flatTable is a table of FlatBuffers, whose fields are known by their numbers. It panics if it is damaged.
type flatTable struct{ flatbuffers.Table }

func slot(field int) flatbuffers.VOffsetT { return flatbuffers.VOffsetT(4 + 2*field) }

func (t flatTable) place(field int) flatbuffers.UOffsetT {
	return flatbuffers.UOffsetT(t.Offset(slot(field)))
}

func (t flatTable) table(field int) (inner flatTable) {
	t.Union(&inner.Table, t.place(field))
	return inner
}

func (t flatTable) text(field int) string {
	if t.place(field) == 0 {
		return ""
	}
	return string(t.ByteVector(t.Pos + t.place(field)))
}

// location returns the zone of a name such as Asia/Tokyo or +09:00. No name is UTC.
func (h hint) location() (*time.Location, error) {
	for _, layout := range []string{"-07:00", "-0700", "-07"} {
		if t, err := time.Parse(layout, h.zone); err == nil {
			_, offset := t.Zone()
			return time.FixedZone(h.zone, offset), nil
		}
	}
	zone, err := time.LoadLocation(h.zone)
	if err != nil {
		return nil, fmt.Errorf("the time zone %s is unknown; %s", message.Quote(h.zone), wayOut)
	}
	return zone, nil
}
