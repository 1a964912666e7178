package data

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/pdev/pdev/internal/data/tabular"
	"github.com/pdev/pdev/internal/format/spill"
	"github.com/pdev/pdev/internal/message"
)

// firstFingerprint marks the fingerprint of a table in version 1, which summed its texts in another way.
const firstFingerprint = "1:"

// migrate brings an encoding of version 1 or 2, just read from text, to the current one.
//
// Those releases read some files otherwise, and a model needs what it was trained on. So OldReading
// keeps their ways: the strings of JSON and Parquet are parsed as a CSV file's cells, a time is UTC,
// a duration is its bare count, an image has 8 bits and a white ground, all uint8 is divided by 255,
// and a class's bytes that are not UTF-8 are replaced.
func (e *Encoding) migrate(text []byte) error {
	var old struct {
		Table *struct {
			Holdout
			Inputs []struct{ Mode int }
		}
		Images *Holdout
	}
	if e.Version < 1 {
		return errors.New("it has no version")
	} else if err := json.Unmarshal(text, &old); err != nil {
		return err
	}
	first := e.Version == 1
	e.Version, e.OldReading = EncodingVersion, true
	if old.Images != nil && old.Images.Fingerprint != "" {
		e.Holdout = &Holdout{Rows: TestRandom, Fingerprint: old.Images.Fingerprint, Seed: old.Images.Seed}
	}
	if e.Table == nil {
		return nil
	}
	e.Holdout = &Holdout{Rows: TestRandom, Fingerprint: old.Table.Fingerprint, Seed: old.Table.Seed}
	if !first {
		return nil
	}
	e.Holdout.Fingerprint = firstFingerprint + e.Holdout.Fingerprint
	for i, c := range e.Table.Inputs {
		switch mode := old.Table.Inputs[i].Mode; {
		case c.Kind != "" || mode < 0 || mode >= max(len(c.Values), 1):
			return fmt.Errorf("column %s is not of version 1", message.Quote(c.Name))
		case len(c.Values) == 0:
			e.Table.Inputs[i] = tabular.PlainNumber(c.Name, c.Mean, c.Scale)
		default:
			e.Table.Inputs[i] = tabular.PlainCategory(c.Name, c.Values, c.Values[mode])
		}
	}
	return nil
}

// tableFingerprint returns the fingerprint of a table's rows, of the kind that a model, or nil, has.
func tableFingerprint(s *tabular.Sheet, rows *spill.Set, e *Encoding) string {
	if e != nil && e.Holdout != nil && strings.HasPrefix(e.Holdout.Fingerprint, firstFingerprint) {
		return firstFingerprint + s.FirstFingerprint(rows)
	}
	return s.Fingerprint(rows)
}
