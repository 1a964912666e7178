package data

import (
	"sync"

	"github.com/pdev/pdev/collective"
	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/data/order"
	"github.com/pdev/pdev/internal/format/spill"
)

// stored is a data set whose rows lie end to end in a store, and so may be on disk.
type stored struct {
	origin
	length int
	fields []eager.Spec
	width  int // the bytes of a row, with its fields end to end
	rows   *spill.Array[byte]
	spare  sync.Pool // of *[]byte, for Read
	// own has the rows in this task's file, which begin at row first. It has all, unless tasks share the store.
	own   *stored
	first int
}

func newStored(fields []eager.Spec, store *spill.Store) *stored {
	s := &stored{fields: fields, rows: spill.NewArray[byte](store)}
	for _, field := range fields {
		s.width += field.Size() * field.DType.Size()
	}
	return s
}

func (s *stored) Len() int             { return s.length }
func (s *stored) Fields() []eager.Spec { return s.fields }
func (s *stored) inMemory() bool       { return !s.rows.Store().Spilled() }

// onDisk returns d if it is a data set that is slow to read out of order, and otherwise nil.
func onDisk(d Dataset) *stored {
	if s, ok := d.(*stored); ok && !s.inMemory() {
		return s
	}
	return nil
}

// addAll appends the rows of a small data set that has the same fields.
func (s *stored) addAll(d Dataset) (err error) {
	n := d.Len()
	var buffers []eager.Buffer
	if m, ok := d.(*memory); ok {
		buffers, err = m.lend(0, n)
	} else if buffers, err = newBuffers(s.fields, n); err == nil {
		err = d.Read(order.Sequence(make([]int, n), 0), buffers)
	}
	if err != nil {
		return err
	}
	fields := bytesOfAll(nil, buffers)
	for i := range n {
		row := s.rows.Grow(s.width)
		for _, field := range fields {
			size := len(field) / n
			row = row[copy(row, field[i*size:][:size]):]
		}
	}
	s.length += n
	return nil
}

// finish follows the last row that is added.
func (s *stored) finish() *stored {
	if s.rows.Flush(); s.cluster() == nil {
		s.own = s
		return s
	}
	shares := s.rows.Store().Held(s.length)
	all := newStored(s.fields, s.rows.Store())
	all.origin, all.length, all.own = s.origin, shares.Len(), s
	all.first, _ = shares.Mine()
	all.rows.Extend(s.rows)
	all.rows.Join()
	return all
}

// cluster returns the tasks that the rows are divided among, or nil.
func (s *stored) cluster() collective.Cluster { return s.rows.Store().Cluster() }

func bytesOfAll(fields [][]byte, buffers []eager.Buffer) [][]byte {
	for _, b := range buffers {
		fields = append(fields, bytesOf(b))
	}
	return fields
}

// unpack writes a stored row to place i of a batch's fields.
func (s *stored) unpack(fields [][]byte, i int, row []byte) {
	for k, field := range fields {
		size := s.fields[k].Size() * s.fields[k].DType.Size()
		row = row[copy(field[i*size:][:size], row):]
	}
}

// Read takes each run of rows that follow one another in one piece.
func (s *stored) Read(rows []int, dst []eager.Buffer) (err error) {
	if err := checkRead(rows, dst, s.length, s.fields); err != nil {
		return err
	}
	defer spill.Catch(&err)
	const mostBytes = 256 << 10
	run, ok := s.spare.Get().(*[]byte)
	if !ok {
		run = new(make([]byte, max(min(mostBytes, s.rows.Len()), s.width)))
	}
	defer s.spare.Put(run)
	fields := bytesOfAll(make([][]byte, 0, 4), dst)
	for at := 0; at < len(rows); {
		n := 1
		for at+n < len(rows) && rows[at+n] == rows[at]+n && (n+1)*s.width <= len(*run) {
			n++
		}
		s.rows.Read((*run)[:n*s.width], rows[at]*s.width)
		for i := range n {
			s.unpack(fields, at+i, (*run)[i*s.width:])
		}
		at += n
	}
	return nil
}

// divide copies the rows into two data sets, since a list of each one's rows would grow with their number.
func (s *stored) divide(choose func(*spill.Store) *spill.Set) (rest, held Dataset, err error) {
	defer spill.Catch(&err)
	scratch := spill.NewStore(0)
	defer scratch.Close()
	chosen, rows := choose(scratch), s.own.rows.Cursor()
	var sum uint64
	for row := range chosen.All() {
		sum += order.Mix(uint64(row))
	}
	s.rows.Store().Insist("a split's fraction or seed", chosen.Len(), sum)
	var parts [2]*stored
	for i := range parts {
		parts[i] = newStored(s.fields, spill.NewStore(0).Share(s.cluster()))
		parts[i].origin = s.origin
	}
	for row := range s.own.length {
		to := parts[0]
		if chosen.Has(s.first + row) {
			to = parts[1]
		}
		copy(to.rows.Grow(s.width), rows.From(row*s.width))
		to.length++
	}
	return parts[0].finish(), parts[1].finish(), nil
}
