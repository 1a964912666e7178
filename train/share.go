package train

import (
	"bufio"
	"cmp"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"io"
	"maps"
	"slices"

	"github.com/pdev/pdev/collective"
	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/runtime/array"
)

// This file gives all tasks the variables of task 0, or of its checkpoint, through a buffer of bounded size.

const broadcastBytes = 4 << 20

// inOrder lists the model's variables and then the given ones, each once, in the same order on every task.
func (t *Trainer) inOrder(state map[string]*eager.Variable) (list []*eager.Variable) {
	listed := map[*eager.Variable]bool{}
	for _, variables := range []map[string]*eager.Variable{t.state, state} {
		for _, name := range slices.Sorted(maps.Keys(variables)) {
			if v := variables[name]; !listed[v] {
				list, listed[v] = append(list, v), true
			}
		}
	}
	return list
}

// shareState sets the model's variables, and the given ones, from task 0's. It sends only those that differ,
// so tasks that have drawn or loaded the same weights send none.
func (t *Trainer) shareState(state map[string]*eager.Variable) error {
	variables := t.inOrder(state)
	now := eager.NewSnapshot(variables...)
	defer now.Close()
	mine, err := checksums(now, variables)
	if err != nil {
		return t.together(err)
	}
	all, err := t.cluster.AllGather(mine)
	if err != nil {
		return t.together(err)
	}
	if slices.ContainsFunc(all, func(sums []byte) bool { return len(sums) != len(mine) }) {
		return t.together(disagreement{fmt.Errorf("the tasks disagree on how many variables a run has")})
	}
	var differing []*eager.Variable
	for i, v := range variables {
		at := i * checksumBytes
		if slices.ContainsFunc(all, func(sums []byte) bool {
			return !slices.Equal(sums[at:][:checksumBytes], mine[at:][:checksumBytes])
		}) {
			differing = append(differing, v)
		}
	}
	if !t.leads() {
		now.Close() // or each variable would be kept beside its new value
	}
	return t.broadcast(differing, func(w io.Writer, v *eager.Variable) error { return now.WriteElements(w, v) })
}

const checksumBytes = 8

// checksums returns two of each variable, which processors compute as fast as they read memory. A divided
// variable has one value for all tasks, and gets zeros.
func checksums(now *eager.Snapshot, variables []*eager.Variable) (sums []byte, err error) {
	for _, v := range variables {
		first, second := crc32.NewIEEE(), crc32.New(crc32.MakeTable(crc32.Castagnoli))
		if !v.Divided() {
			if err := now.WriteElements(io.MultiWriter(first, second), v); err != nil {
				return nil, fmt.Errorf("variable %q: %w", v.Name(), err)
			}
		}
		sums = binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint32(sums, first.Sum32()), second.Sum32())
	}
	return sums, nil
}

// broadcast gives the other tasks' variables the elements that task 0 writes. All tasks get any error.
func (t *Trainer) broadcast(variables []*eager.Variable, write func(io.Writer, *eager.Variable) error) (err error) {
	link := &broadcaster{cluster: t.cluster}
	for _, v := range variables {
		link.left += array.ByteSize(eager.Spec{DType: v.DType(), Shape: v.Shape()})
	}
	size := min(link.left, broadcastBytes)
	if t.leads() {
		link.pending = make([]byte, 0, size)
		for i := 0; err == nil && i < len(variables); i++ {
			err = write(link, variables[i])
		}
		return t.together(err)
	}
	r := bufio.NewReaderSize(link, size)
	for i := 0; err == nil && i < len(variables); i++ {
		err = variables[i].ReadElements(r)
	}
	return t.together(err)
}

// broadcaster is a stream of a known length that task 0 writes and the others read.
type broadcaster struct {
	cluster collective.Cluster // nil if there are no others
	left    int                // bytes that have not been sent
	pending []byte
	err     error
}

func (b *broadcaster) Write(p []byte) (int, error) {
	for rest := p; len(rest) > 0 && b.err == nil && b.cluster != nil; {
		size := min(b.left, broadcastBytes)
		if size == 0 {
			return 0, io.ErrShortWrite
		}
		n := min(size-len(b.pending), len(rest))
		b.pending, rest = append(b.pending, rest[:n]...), rest[n:]
		if len(b.pending) == size {
			b.err, b.pending, b.left = b.cluster.Broadcast(b.pending, 0), b.pending[:0], b.left-size
		}
	}
	return len(p), b.err
}

// Read needs room for one message, which a bufio.Reader of that size always gives.
func (b *broadcaster) Read(p []byte) (int, error) {
	size := min(b.left, broadcastBytes)
	if size == 0 || b.err != nil {
		return 0, cmp.Or(b.err, io.EOF)
	}
	if b.err = b.cluster.Broadcast(p[:size], 0); b.err != nil {
		return 0, b.err
	}
	b.left -= size
	return size, nil
}
