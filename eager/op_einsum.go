package eager

import (
	"fmt"
	"slices"
	"strings"

	"github.com/pdev/pdev/internal/message"
	"github.com/pdev/pdev/internal/runtime/array"
)

// Einsum sums products of the operands as an equation such as "bqd,bkd->bqk" says. Each letter names an
// axis, and those that the result lacks are summed over. With no "->", the result has the letters that occur
// once, in alphabetical order. "..." stands for any axes, a letter that an operand repeats takes its diagonal,
// and an axis of size 1 broadcasts. The operands are multiplied from left to right.
func (c *Context) Einsum(equation string, operands ...*Tensor) *Tensor {
	e := einsum{c, map[rune]int{}}
	terms, result, err := parseEinsum(equation, operands)
	if err == nil {
		err = e.measure(terms)
	}
	if err != nil {
		return c.refuse("Einsum", err, operands...)
	}
	total := e.distinct(terms[0])
	for i := 1; i < len(terms); i++ {
		later := slices.Clone(result)
		for _, t := range terms[i+1:] {
			later = append(later, t.labels...)
		}
		total = e.contract(total, e.distinct(terms[i]), later)
	}
	return e.regroup(e.sumOthers(total, result), singly(result)...)
}

// term is an operand with a label for each axis. The axes of an ellipsis have the
// labels -1, -2 and so on from its end, so that they broadcast.
type term struct {
	x      *Tensor
	labels []rune
}

func parseEinsum(equation string, operands []*Tensor) (terms []term, result []rune, err error) {
	const mostOperands = 64
	refuse := func(format string, args ...any) ([]term, []rune, error) {
		return nil, nil, fmt.Errorf("%w: the equation %s %s", ErrValue, message.Quote(equation),
			fmt.Sprintf(format, args...))
	}
	left, right, explicit := strings.Cut(strings.ReplaceAll(equation, " ", ""), "->")
	texts, counts, spread := strings.Split(left, ","), map[rune]int{}, 0
	if err := firstError(operands); err != nil {
		return nil, nil, err
	} else if len(texts) != len(operands) || len(operands) > mostOperands {
		return refuse("is for %d operands, and has %d, of at most %d", len(texts), len(operands), mostOperands)
	}
	for i, x := range operands {
		ellipsis := x.Rank() - len(strings.Replace(texts[i], "...", "", 1))
		labels, ok := parseLabels(texts[i], ellipsis)
		if !ok || len(labels) != x.Rank() {
			return refuse("needs a letter for each of the %d axes of operand %d", x.Rank(), i)
		}
		terms, spread = append(terms, term{x, labels}), max(spread, ellipsis)
		for _, label := range labels {
			counts[label]++
		}
	}
	result, ok := parseLabels(right, spread)
	if !explicit {
		for label, count := range counts {
			if count == 1 || label < 0 {
				result = append(result, label)
			}
		}
		slices.Sort(result)
	}
	for i := 0; ok && i < len(result); i++ {
		ok = counts[result[i]] > 0 && !slices.Contains(result[:i], result[i])
	}
	if !ok {
		return refuse("needs a result of the operands' letters, each at most once")
	}
	return terms, result, nil
}

func parseLabels(text string, ellipsis int) (labels []rune, ok bool) {
	before, after, found := strings.Cut(text, "...")
	for labels = []rune(before); found && ellipsis > 0; ellipsis-- {
		labels = append(labels, rune(-ellipsis))
	}
	noLetter := func(r rune) bool { return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') }
	return append(labels, []rune(after)...), !strings.ContainsFunc(before+after, noLetter)
}

// einsum is one use of Einsum, with the size of each label.
type einsum struct {
	c     *Context
	sizes map[rune]int
}

func (e einsum) measure(terms []term) error {
	for _, t := range terms {
		if err := numberTypes.checkAll([]Spec{terms[0].x.spec(), t.x.spec()}, 2); err != nil {
			return err
		}
		shape := t.x.spec().Shape
		for axis, label := range t.labels {
			own, first := shape[axis], slices.Index(t.labels, label)
			size, seen := e.sizes[label]
			merged, fits := array.MergeDim(size, own)
			switch {
			case first < axis && (own < 0 || own != shape[first]):
				return fmt.Errorf("%w: a diagonal needs axes of one known size", ErrShape)
			case !seen || size == 1:
				e.sizes[label] = own
			case own == 1:
			case !fits:
				return fmt.Errorf("%w: an axis has the sizes %d and %d", ErrShape, size, own)
			default:
				e.sizes[label] = merged
			}
		}
	}
	return nil
}

// distinct leaves a term with each label once, and with none on an axis that broadcasts.
func (e einsum) distinct(t term) term {
	for axis, size := range slices.Backward(t.x.Shape()) {
		if size == 1 && e.sizes[t.labels[axis]] != 1 {
			t = term{e.c.Squeeze(t.x, axis), slices.Delete(t.labels, axis, axis+1)}
		}
	}
	for axis, label := range t.labels {
		if first, size := slices.Index(t.labels, label), e.sizes[label]; first < axis {
			order, shape, labels := []int{}, []int{}, []rune{}
			for i, other := range t.labels {
				if i != first && i != axis {
					order, shape, labels = append(order, i), append(shape, e.sizes[other]), append(labels, other)
				}
			}
			square := e.c.Reshape(e.c.Transpose(t.x, append(order, first, axis)...), append(shape, size*size)...)
			return e.distinct(term{e.c.StridedSlice(square, -1, 0, size*size, size+1), append(labels, label)})
		}
	}
	return t
}

// among returns the labels that are in a list, and the rest.
func among(labels, list []rune) (in, out []rune) {
	for _, label := range labels {
		if !slices.Contains(list, label) {
			out = append(out, label)
		} else if !slices.Contains(in, label) {
			in = append(in, label)
		}
	}
	return in, out
}

func singly(labels []rune) [][]rune { return slices.Collect(slices.Chunk(labels, 1)) }

func (t term) axes(labels []rune) []int {
	axes := make([]int, len(labels))
	for i, label := range labels {
		axes[i] = slices.Index(t.labels, label)
	}
	return axes
}

// shape returns a size for each group of labels.
func (e einsum) shape(groups [][]rune) []int {
	shape := make([]int, len(groups))
	for i, group := range groups {
		sizes := make([]int, len(group))
		for j, label := range group {
			sizes[j] = e.sizes[label]
		}
		shape[i] = array.Size(sizes)
	}
	return shape
}

// regroup returns a tensor with an axis for each group of the term's labels. That of an empty group has size 1.
func (e einsum) regroup(t term, groups ...[]rune) *Tensor {
	x := t.x
	if order := t.axes(slices.Concat(groups...)); !slices.IsSorted(order) {
		x = e.c.Transpose(x, order...)
	}
	if slices.ContainsFunc(groups, func(group []rune) bool { return len(group) > 1 }) {
		return e.c.Reshape(x, e.shape(groups)...)
	}
	for axis, group := range groups { // which takes no sizes
		if len(group) == 0 {
			x = e.c.ExpandDims(x, axis)
		}
	}
	return x
}

// sumOthers sums over the axes whose labels are not needed.
func (e einsum) sumOthers(t term, needed []rune) term {
	kept, others := among(t.labels, needed)
	if others == nil {
		return t
	}
	return term{e.c.Sum(t.x, t.axes(others)...), kept}
}

// contract multiplies two terms, and sums over what is not needed later.
func (e einsum) contract(a, b term, later []rune) term {
	a = e.sumOthers(a, slices.Concat(later, b.labels))
	b = e.sumOthers(b, slices.Concat(later, a.labels))
	common, rows := among(a.labels, b.labels)
	_, columns := among(b.labels, a.labels)
	batch, inner := among(common, later)
	if inner == nil || rows == nil && columns == nil || !a.x.DType().IsFloat() {
		kept, _ := among(later, slices.Concat(a.labels, b.labels))
		all := append(kept, inner...)
		spread := func(t term) *Tensor {
			groups := singly(all)
			for i := range groups {
				groups[i], _ = among(groups[i], t.labels)
			}
			return e.regroup(t, groups...)
		}
		return e.sumOthers(term{e.c.Mul(spread(a), spread(b)), all}, later)
	}
	if rows != nil && columns != nil && slices.Index(later, columns[0]) < slices.Index(later, rows[0]) {
		a, b, rows, columns = b, a, columns, rows // which spares the result a transpose
	}
	// A product takes either side of a matrix first, so each factor keeps its last axis.
	factor := func(t term, down, across []rune) (x *Tensor, transposed bool) {
		transposed = slices.Contains(down, t.labels[len(t.labels)-1])
		if transposed {
			down, across = across, down
		}
		return e.regroup(t, append(singly(batch), down, across)...), transposed
	}
	left, transposeLeft := factor(a, rows, inner)
	right, transposeRight := factor(b, inner, columns)
	y := term{e.c.MatMulT(left, right, transposeLeft, transposeRight), slices.Concat(batch, rows, columns)}
	if len(rows) != 1 || len(columns) != 1 {
		y.x = e.c.Reshape(y.x, e.shape(singly(y.labels))...)
	}
	return y
}
