package collective

import (
	"errors"
	"fmt"

	"github.com/pdev/pdev/internal/message"
	"github.com/pdev/pdev/internal/runtime/array"
)

type kind uint8

const (
	barrier kind = iota
	allReduce
	allReduceShared
	allGather
	reduceScatter
	broadcast
)

// request is what one rank asks of a collective.
type request struct {
	terms
	dst, src []byte
	problem  error // what is wrong with this rank's own arguments
}

// terms is the part of a request that all ranks must agree on.
type terms struct {
	kind    kind
	element element
	op      Op
	root    int
	count   int // elements of the source
}

type element uint8

var elementNames = [...]string{"float32", "float64", "int32", "int64", "uint8"}

func elementOf[T Number]() element {
	switch any(T(0)).(type) {
	case float32:
		return 0
	case float64:
		return 1
	case int32:
		return 2
	case int64:
		return 3
	default:
		return 4
	}
}

func newRequest[T Number](k kind, op Op, dst, src []T) request {
	req := request{
		terms: terms{kind: k, element: elementOf[T](), op: op, count: len(src)},
		dst:   array.BytesOf(dst),
		src:   array.BytesOf(src),
	}
	if !op.known() {
		req.problem = fmt.Errorf("%v is not a reduction", op)
	}
	return req
}

// expect records a problem unless dst has the wanted length, and either does not
// overlap src or lies exactly where the collective can work in place.
func (req *request) expect(have, want int, inPlace bool) {
	switch {
	case have != want:
		req.problem = fmt.Errorf("%v needs a destination of %d elements, not %d", req.terms, want, have)
	case !inPlace && array.Overlap(req.dst, req.src):
		req.problem = fmt.Errorf("%v into a destination that overlaps the source", req.terms)
	}
}

func (req *request) identical(other *request) bool {
	return req.terms == other.terms && same(req.dst, other.dst) && same(req.src, other.src) &&
		req.problem == nil && other.problem == nil
}

// same reports whether a and b are one slice.
func same[T Number](a, b []T) bool { return len(a) == len(b) && (len(a) == 0 || &a[0] == &b[0]) }

func (t terms) String() string {
	data := fmt.Sprintf("%d %s", t.count, elementNames[t.element])
	switch t.kind {
	case allReduce:
		return fmt.Sprintf("AllReduce (%v) of %s", t.op, data)
	case allReduceShared:
		return fmt.Sprintf("AllReduceShared (%v) of %s", t.op, data)
	case allGather:
		return "AllGather of " + data
	case reduceScatter:
		return fmt.Sprintf("ReduceScatter (%v) of %s", t.op, data)
	case broadcast:
		return fmt.Sprintf("Broadcast of %s from rank %d", data, t.root)
	default:
		return "Barrier"
	}
}

// judge returns an error if a rank's arguments are bad or the requests disagree.
func (g *Group) judge() error {
	first := &g.ranks[0].request
	for i := range g.ranks {
		switch req := &g.ranks[i].request; {
		case req.problem != nil:
			return fmt.Errorf("collective: rank:%d: %w", i, req.problem)
		case req.terms != first.terms:
			asked := make([]string, len(g.ranks))
			for j := range asked {
				asked[j] = g.ranks[j].request.String()
			}
			return errors.New("collective: the ranks disagree: " + message.Claims("rank", asked))
		case req.kind == allReduceShared && !same(req.dst, first.dst):
			return fmt.Errorf("collective: rank:0 and rank:%d gave AllReduceShared different destinations", i)
		}
	}
	return nil
}
