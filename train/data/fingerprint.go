package data

import (
	"context"
	"fmt"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/data/digest"
	"github.com/pdev/pdev/internal/data/order"
	"github.com/pdev/pdev/internal/format/spill"
	"github.com/pdev/pdev/internal/runtime/array"
)

// Fingerprint returns a short text that tells data sets apart, so that a
// checkpoint or the tasks of a cluster can check that they have the same one.
// It guards against mistakes, not against forgery.
//
// It covers the length, the fields and the rows as Read returns them: all of those from [OpenStream] and
// [FromBatches]; up to 256 MB, spread evenly, of another data set of this package; and 64 rows of any other,
// whose reading may be slow. Rows that differ from one Read to the next have no stable fingerprint; see
// [Varying], of which it also covers 16 varied rows.
func Fingerprint(d Dataset) (string, error) { return FingerprintContext(context.Background(), d) }

// FingerprintContext is [Fingerprint] that gives up, between reads, once ctx has ended.
func FingerprintContext(ctx context.Context, d Dataset) (string, error) {
	if ctx == nil {
		return "", errNoContext
	}
	return fingerprint(ctx, d, sampleBytes)
}

const sampleBytes = 256 << 20

// isSampled reports a table's rows whose fingerprint may leave some out.
func isSampled(d Dataset) bool { return d.Len() > sampleBytes/2/(4*d.Fields()[0].Size()+4) }

func fingerprint(ctx context.Context, d Dataset, mostBytes int) (_ string, err error) {
	defer spill.Catch(&err)
	length, fields, err := describe(d)
	if err != nil {
		return "", err
	}
	sum, rowBytes := digest.New(), 0
	fmt.Fprint(sum, length)
	for _, field := range fields {
		fmt.Fprint(sum, " ", field.DType.String(), field.Shape)
		rowBytes += max(field.Size(), 0) * field.DType.Size()
	}
	// Runs of rows, since a file is read quickest in order.
	run, runs := 1, 64
	if builtIn(d) {
		run = max(64<<10/max(rowBytes, 1), 1)
		runs = max(mostBytes/max(run*rowBytes, 64<<10), 1)
	}
	all := (length + run - 1) / run
	if runs > all || originOf(d).stream {
		runs = all
	}
	var mine digest.Sum // of the runs that begin among this task's rows
	lo, hi, divided := 0, length, onDisk(d)
	if divided != nil {
		lo, hi = divided.first, divided.first+divided.own.length
	}
	var buffers []eager.Buffer
	rows := make([]int, min(run, length))
	for i := range runs {
		if ctx.Err() != nil {
			return "", context.Cause(ctx)
		}
		first := (all/runs*i + all%runs*i/runs) * run
		if first < lo || first >= hi {
			continue
		}
		if n := min(run, length-first); buffers == nil || n != len(rows) {
			rows = rows[:n]
			if buffers, err = newBuffers(fields, n); err != nil {
				return "", err
			}
		}
		if err := read(d, order.Sequence(rows, first), buffers); err != nil {
			return "", err
		}
		for _, b := range buffers {
			mine.Add(bytesOf(b))
		}
	}
	if divided == nil {
		sum.Append(mine)
	} else {
		sum.Append(spill.Gather(divided.rows.Store(), mine)...)
	}
	if varies(d) && length > 0 {
		err = addVaried(sum, d, min(length, 16), fields)
	}
	return sum.String(), err
}

// addVaried adds the first rows of one epoch, so that a run cannot resume with other transforms.
func addVaried(sum *digest.Sum, d Dataset, rows int, fields []eager.Spec) error {
	buffers, err := newBuffers(fields, rows)
	if err == nil {
		d, err = forEpoch(d, 0, 0)
	}
	if err == nil {
		err = read(d, order.Sequence(make([]int, rows), 0), buffers)
	}
	for _, b := range buffers {
		sum.Add(bytesOf(b))
	}
	return err
}

func builtIn(d Dataset) bool {
	_, rows := unwrap(d)
	_, ok := rows.(resident)
	return ok
}

// bytesOf returns a buffer's memory.
func bytesOf(b eager.Buffer) []byte {
	switch b.DType {
	case eager.Float32:
		return array.BytesOf(eager.Data[float32](b))
	case eager.Float64:
		return array.BytesOf(eager.Data[float64](b))
	case eager.Int32:
		return array.BytesOf(eager.Data[int32](b))
	case eager.Int64:
		return array.BytesOf(eager.Data[int64](b))
	case eager.Bool:
		return array.BytesOf(eager.Data[bool](b))
	}
	return eager.Data[uint8](b)
}
