package protocol

import (
	"encoding/binary"
	"fmt"

	"github.com/pdev/pdev/collective"
)

type kind uint8

const (
	allReduce kind = iota + 1
	broadcast
	allGather
	fail
	agree
	leave
	reduceScatter
	gatherRows
	offering
	fetch
)

type dtype uint8

const (
	float32s dtype = iota
	float64s
	int32s
	int64s
	uint8s
)

func (d dtype) String() string {
	return [...]string{"float32", "float64", "int32", "int64", "uint8"}[d]
}

// header is what a task asks for in one round.
type header struct {
	kind    kind
	op      collective.Op
	dtype   dtype
	root    int  // for divided arrays, a checksum of their types and shapes
	count   int  // elements of an all-reduce, and otherwise bytes
	failure int  // the length of the text of the failure that the task carries, or 0
	relayed bool // the failure is one that all tasks have seen, and its text names its origin
}

const headerSize = 20

func (h header) put(b []byte) {
	b[0], b[1], b[2], b[3] = byte(h.kind), byte(h.op), byte(h.dtype), 0
	if h.relayed {
		b[3] = 1
	}
	binary.LittleEndian.PutUint32(b[4:], uint32(h.root))
	binary.LittleEndian.PutUint32(b[8:], uint32(h.failure))
	binary.LittleEndian.PutUint64(b[12:], uint64(h.count))
}

// header returns what a task asked for in the last round.
func (c *Cluster) header(task int) header {
	b := c.headers[task*headerSize:]
	return header{
		kind: kind(b[0]), op: collective.Op(b[1]), dtype: dtype(b[2]), relayed: b[3] != 0,
		root:    int(binary.LittleEndian.Uint32(b[4:])),
		failure: int(binary.LittleEndian.Uint32(b[8:])),
		count:   int(binary.LittleEndian.Uint64(b[12:])),
	}
}

func (h header) matches(other header) bool {
	if h.kind == allGather || h.kind == agree {
		other.count = h.count
	}
	return h == other
}

func (h header) String() string {
	switch h.kind {
	case allReduce:
		return fmt.Sprintf("all-reduce (%v) of %d %v", h.op, h.count, h.dtype)
	case broadcast:
		return fmt.Sprintf("broadcast of %d bytes from task %d", h.count, h.root)
	case allGather:
		return "all-gather"
	case reduceScatter:
		return fmt.Sprintf("reduce-scatter of %d bytes (%08x)", h.count, uint32(h.root))
	case gatherRows:
		return fmt.Sprintf("gather of %d bytes (%08x)", h.count, uint32(h.root))
	case offering:
		return "the division of a variable"
	case agree:
		return "the end of the step"
	default:
		return fmt.Sprintf("collective %d", h.kind)
	}
}
