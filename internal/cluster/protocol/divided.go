package protocol

import (
	"errors"
	"fmt"
	"hash/crc32"

	"github.com/pdev/pdev/collective"
	"github.com/pdev/pdev/internal/runtime/array"
)

// divided is a [collective.Divided] as bytes.
type divided struct {
	whole, part []byte
	rows, tasks int
	dtype       dtype
	sum         func(c *Cluster, dst []byte, srcs [][]byte)
}

// of returns a task's rows of the whole.
func (d divided) of(task int) []byte {
	width := len(d.whole) / d.rows
	lo, hi := collective.FirstRow(task, d.tasks, d.rows), collective.FirstRow(task+1, d.tasks, d.rows)
	return d.whole[lo*width : hi*width]
}

func asBytes[T collective.Number](a collective.Divided, d dtype) (divided, bool) {
	whole, _ := a.Whole.([]T)
	part, ok := a.Part.([]T)
	sum := func(c *Cluster, dst []byte, srcs [][]byte) {
		numbers := make([][]T, len(srcs))
		for task, src := range srcs {
			numbers[task] = array.SliceOf[T](src)
		}
		collective.Reduce(c.kernels, collective.Sum, array.SliceOf[T](dst), numbers)
	}
	return divided{whole: array.BytesOf(whole), part: array.BytesOf(part), rows: a.Rows, dtype: d, sum: sum},
		ok && a.Rows > 0 && len(whole)%a.Rows == 0
}

// describe checks a collective's arrays, and returns them with its header.
func (c *Cluster) describe(k kind, arrays []collective.Divided) ([]divided, header, error) {
	list, h := make([]divided, len(arrays)), header{kind: k}
	var shapes []byte
	for i, a := range arrays {
		var d divided
		var ok bool
		switch a.Whole.(type) {
		case []float32:
			d, ok = asBytes[float32](a, float32s)
		case []float64:
			d, ok = asBytes[float64](a, float64s)
		case []int32:
			d, ok = asBytes[int32](a, int32s)
		case []int64:
			d, ok = asBytes[int64](a, int64s)
		case []uint8:
			d, ok = asBytes[uint8](a, uint8s)
		}
		d.tasks = c.Tasks()
		if !ok || len(d.part) != len(d.of(c.Task())) {
			return nil, h, fmt.Errorf("divided array %d (%T and %T): it needs slices of one type of number, "+
				"with %d equal rows in the whole and this task's in the part", i, a.Whole, a.Part, a.Rows)
		}
		inPlace := k == gatherRows && array.Start(d.part) == array.Start(d.of(c.Task()))
		if !inPlace && array.Overlap(d.whole, d.part) {
			return nil, h, errors.New("a divided array's part overlaps its whole")
		}
		list[i], h.count = d, h.count+len(d.whole)
		shapes = append(appendWords(shapes, len(d.whole), d.rows), byte(d.dtype))
	}
	h.root = int(crc32.ChecksumIEEE(shapes))
	return list, h, nil
}

// StartGather implements [collective.Cluster].
func (c *Cluster) StartGather(arrays []collective.Divided) (wait func() error) {
	return c.startDivided(gatherRows, arrays, func(pieces []piece) error {
		var m messages
		for _, p := range pieces {
			mine := p.in(p.part)
			if place := p.in(p.of(c.Task())); array.Start(place) != array.Start(mine) {
				copy(place, mine)
			}
			for task := range c.Tasks() {
				m.add(task != c.Task(), mine, p.in(p.of(task)))
			}
		}
		return c.transport.Exchange(m.send, m.recv)
	})
}

// StartReduceScatter implements [collective.Cluster].
func (c *Cluster) StartReduceScatter(arrays []collective.Divided) (wait func() error) {
	return c.startDivided(reduceScatter, arrays, func(pieces []piece) error {
		// The first of the other tasks' rows arrive where the sum will be, so two tasks need no scratch.
		me, first, bytes := c.Task(), 0, 0
		if me == 0 {
			first = 1
		}
		for _, p := range pieces {
			bytes += max(c.Tasks()-2, 0) * array.AlignUp(len(p.in(p.part)))
		}
		free := scratch[uint8](c, bytes)
		var m messages
		for _, p := range pieces {
			for task := range c.Tasks() {
				into := p.in(p.part)
				if task != me && task != first {
					into, free = free[:len(into)], free[array.AlignUp(len(into)):]
				}
				m.add(task != me, p.in(p.of(task)), into)
			}
		}
		if err := c.transport.Exchange(m.send, m.recv); err != nil {
			return err
		}
		for i, p := range pieces {
			srcs := m.recv[i*c.Tasks():][:c.Tasks()]
			srcs[me] = p.in(p.of(me))
			p.sum(c, p.in(p.part), srcs)
		}
		return nil
	})
}

// piece is the same range of bytes in each task's part of an array.
type piece struct {
	divided
	lo, hi int
}

func (p piece) in(part []byte) []byte { return part[min(p.lo, len(part)):min(p.hi, len(part))] }

// startDivided calls move for one segment of the arrays after another. Small arrays share a segment.
func (c *Cluster) startDivided(k kind, arrays []collective.Divided, move func([]piece) error) (wait func() error) {
	list, h, err := c.describe(k, arrays)
	if err != nil {
		return c.startFail(err)
	}
	return c.transport.Start(func() error {
		if err := c.meet(h, nil); err != nil {
			return err
		}
		step := array.AlignUp(segmentBytes / c.Tasks())
		var pieces []piece
		bytes := 0
		for _, d := range list {
			for lo, longest := 0, len(d.of(0)); lo < longest; lo += step {
				hi := min(lo+step, longest)
				if bytes+hi-lo > step {
					if err := move(pieces); err != nil {
						return err
					}
					pieces, bytes = pieces[:0], 0
				}
				pieces, bytes = append(pieces, piece{d, lo, hi}), bytes+hi-lo
			}
		}
		return move(pieces)
	})
}

// messages are the arguments of an Exchange of several rounds.
type messages struct{ send, recv [][]byte }

// add appends what goes to the next task and what comes from it, which is nothing unless it is another task.
func (m *messages) add(other bool, send, recv []byte) {
	if !other {
		send, recv = nil, nil
	}
	m.send, m.recv = append(m.send, send), append(m.recv, recv)
}
