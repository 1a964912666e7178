package data

import (
	"cmp"
	"slices"

	"github.com/pdev/pdev/eager"
)

// joined is the rows of several data sets with the same fields, one set after another.
type joined struct {
	origin
	parts []Dataset
	ends  []int
}

// join returns nil if there are no parts.
func join(parts []Dataset) Dataset {
	if len(parts) < 2 {
		return cmp.Or(parts...)
	}
	j, length := &joined{parts: parts}, 0
	for _, part := range parts {
		length += part.Len()
		j.ends = append(j.ends, length)
	}
	return j
}

func (j *joined) Len() int             { return j.ends[len(j.ends)-1] }
func (j *joined) Fields() []eager.Spec { return j.parts[0].Fields() }
func (j *joined) inMemory() bool {
	return !slices.ContainsFunc(j.parts, func(d Dataset) bool { return !inMemory(d) })
}

// Read reads each run of rows from one part straight into its place.
func (j *joined) Read(rows []int, dst []eager.Buffer) (err error) {
	fields := j.Fields()
	if err := checkRead(rows, dst, j.Len(), fields); err != nil {
		return err
	}
	views, run := make([]eager.Buffer, len(dst)), make([]int, 0, len(rows))
	for at := 0; at < len(rows); at += len(run) {
		p, _ := slices.BinarySearch(j.ends, rows[at]+1)
		first := j.ends[p] - j.parts[p].Len()
		run = run[:0]
		for _, row := range rows[at:] {
			if row < first || row >= j.ends[p] {
				break
			}
			run = append(run, row-first)
		}
		for i, field := range fields {
			size := field.Size()
			views[i], err = elementsOf(dst[i]).view(at*size, (at+len(run))*size, batchShape(field, len(run)))
			if err != nil {
				return err
			}
		}
		if err := j.parts[p].Read(run, views); err != nil {
			return err
		}
	}
	return nil
}
