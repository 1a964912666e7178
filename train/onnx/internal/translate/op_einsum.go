package translate

import (
	"slices"
	"strings"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/message"
	"github.com/pdev/pdev/internal/runtime/array"
)

var _ = define("Einsum", 12, "w*", "equation:string!", einsum)

// term is an operand with a label for each axis. The axes of an ellipsis have the
// labels -1, -2 and so on from its end, so that they broadcast.
type term struct {
	*value
	labels []rune
}

func einsum(n *call) *value {
	terms, result := parseEinsum(n.text("equation", ""), n.in)
	sizes := map[rune]int{}
	for _, t := range terms {
		for axis, label := range t.labels {
			if size, seen := sizes[label]; !seen || size == 1 {
				sizes[label] = t.shape[axis]
			} else if size != t.shape[axis] && t.shape[axis] != 1 {
				failShape("an axis has the sizes %d and %d", size, t.shape[axis])
			}
		}
	}
	for i, t := range terms {
		terms[i] = n.diagonal(t, sizes)
	}
	total := terms[0]
	for i := 1; i < len(terms); i++ {
		later := slices.Clone(result)
		for _, t := range terms[i+1:] {
			later = append(later, t.labels...)
		}
		total = n.contract(total, terms[i], later, sizes)
	}
	return n.ordered(n.sumOthers(total, result), result)
}

func parseEinsum(equation string, operands []*value) (terms []term, result []rune) {
	const mostOperands = 64
	left, right, explicit := strings.Cut(strings.ReplaceAll(equation, " ", ""), "->")
	texts, counts, spread := strings.Split(left, ","), map[rune]int{}, 0
	refuse := func() { failValue("the equation %s does not fit its operands", message.Quote(equation)) }
	labels := func(text string, ellipsis int) (list []rune) {
		before, after, found := strings.Cut(text, "...")
		if strings.ContainsFunc(strings.ToLower(before+after), func(r rune) bool { return r < 'a' || r > 'z' }) {
			refuse()
		}
		for list = []rune(before); found && ellipsis > 0; ellipsis-- {
			list = append(list, rune(-ellipsis))
		}
		return append(list, []rune(after)...)
	}
	if len(texts) != len(operands) || len(operands) > mostOperands {
		refuse()
	}
	for i, v := range operands {
		ellipsis := v.rank() - len(strings.Replace(texts[i], "...", "", 1))
		terms, spread = append(terms, term{v, labels(texts[i], ellipsis)}), max(spread, ellipsis)
		if len(terms[i].labels) != v.rank() {
			refuse()
		}
		for _, label := range terms[i].labels {
			counts[label]++
		}
	}
	result = labels(right, spread)
	if !explicit {
		for label, count := range counts {
			if count == 1 || label < 0 {
				result = append(result, label)
			}
		}
		slices.Sort(result)
	}
	for i, label := range result {
		if counts[label] == 0 || slices.Contains(result[:i], label) {
			refuse()
		}
	}
	return terms, result
}

// diagonal leaves a term with each label once, and with none on an axis that broadcasts.
func (n *call) diagonal(t term, sizes map[rune]int) term {
	for axis := len(t.labels) - 1; axis >= 0; axis-- {
		size, first := sizes[t.labels[axis]], slices.Index(t.labels, t.labels[axis])
		switch {
		case t.shape[axis] != size:
			t.value = t.unmerged(axis)
		case first < axis:
			square := n.moved(t.value, axis, first+1).merged(first, first+2)
			t.value = n.picked(square, first, n.Range(eager.Int64, 0, float64(size*size), float64(size+1)))
		default:
			continue
		}
		t.labels = slices.Delete(t.labels, axis, axis+1)
	}
	return t
}

// among returns the labels that are in a list, and the rest.
func among(labels, list []rune) (in, out []rune) {
	for _, label := range labels {
		if slices.Contains(list, label) {
			in = append(in, label)
		} else {
			out = append(out, label)
		}
	}
	return in, out
}

func (t term) axes(labels []rune) []int {
	axes := make([]int, len(labels))
	for i, label := range labels {
		axes[i] = slices.Index(t.labels, label)
	}
	return axes
}

func (n *call) ordered(t term, labels []rune) *value { return n.transposed(t.value, t.axes(labels)...) }

// sumOthers sums over the axes whose labels are not needed.
func (n *call) sumOthers(t term, needed []rune) term {
	kept, others := among(t.labels, needed)
	return term{n.reduced(t.value, (*call).sum, t.axes(others), false), kept}
}

// contract multiplies two terms as stacks of matrices, and sums over what is not needed later.
func (n *call) contract(a, b term, later []rune, sizes map[rune]int) term {
	a = n.sumOthers(a, slices.Concat(later, b.labels))
	b = n.sumOthers(b, slices.Concat(later, a.labels))
	common, rows := among(a.labels, b.labels)
	_, columns := among(b.labels, a.labels)
	batch, inner := among(common, later)
	shape := func(labels []rune) []int {
		list := make([]int, len(labels))
		for i, label := range labels {
			list[i] = sizes[label]
		}
		return list
	}
	stack := func(t term, down, across []rune) *value {
		return n.ordered(t, slices.Concat(batch, down, across)).reshaped(append(shape(batch), array.Size(shape(down)),
			array.Size(shape(across)))...)
	}
	labels := slices.Concat(batch, rows, columns)
	return term{n.matMul(stack(a, rows, inner), stack(b, inner, columns)).reshaped(shape(labels)...), labels}
}
