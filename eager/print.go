package eager

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/layout"
)

// String returns the dtype, the shape and the elements, laid out as NumPy does and
// with the middle of a large tensor left out. The components of a parallel tensor
// appear as ⟨a, b⟩. The form is for reading, not for parsing.
func (t *Tensor) String() string {
	if err := t.Err(); err != nil {
		return fmt.Sprintf("<failed: %v>", err)
	}
	v := t.value()
	if t.traced() != nil {
		return fmt.Sprintf("%v <traced, %v>", v.Spec, v.Placement())
	}
	if v.Scattered() {
		return fmt.Sprintf("%v <%v, over the tasks>", v.Spec, v.Placement())
	}
	return printComponents(v, v.Layout(), 0)
}

// printComponents prints the part of v that has this layout and starts at a leaf.
func printComponents(v *layout.Value, where *layout.Layout, leaf int) string {
	if !where.Parallel() {
		return printLeaf(v, leaf)
	}
	parts := make([]string, where.Topology.Len())
	for i := range parts {
		component := where.Component(i)
		parts[i] = printComponents(v, component, leaf)
		leaf += component.Leaves()
	}
	if line := strings.Join(parts, ", "); !strings.Contains(line, "\n") {
		return "⟨" + line + "⟩"
	}
	return "⟨" + strings.ReplaceAll(strings.Join(parts, ",\n"), "\n", "\n ") + "⟩"
}

func printLeaf(v *layout.Value, leaf int) string {
	b, where := *v.Leaf(leaf), v.Layout()
	head := b.String()
	if where != nil && (where.Placed || !where.Here(leaf)) {
		head += " on " + where.Topology.Name(where.Devices[leaf]).String()
	}
	if !where.Here(leaf) {
		return head + " <remote>"
	}
	body := printElements(b)
	if strings.Contains(body, "\n") {
		return head + "\n" + body
	}
	return head + " " + body
}

func printElements(b Buffer) string {
	if b.Size() == 0 {
		return "[]"
	}
	if err := array.Intact(b); err != nil {
		return fmt.Sprintf("<%v>", err)
	}
	if b.DType.IsQuantized() && b.Size() > printWhole { // It would take too much memory to decode.
		return "[...]"
	}
	p := elementPrinter{buffer: readable(b)}
	p.print(0, 0) // once to measure the columns
	p.text, p.printed = strings.Builder{}, 0
	p.print(0, 0)
	return p.text.String()
}

const (
	printWhole = 1000 // the most elements that are printed, NumPy's threshold
	printEdge  = 3    // places at each end of an axis of a larger tensor
	printWidth = 80
)

type elementPrinter struct {
	buffer         Buffer
	text           strings.Builder
	width, printed int
}

// print writes the block of the axes from this one on that starts at an element.
func (p *elementPrinter) print(axis, start int) {
	shape := p.buffer.Shape
	if axis == len(shape) {
		cell := printElement(p.buffer, start)
		if len(shape) > 1 {
			p.width = max(p.width, len(cell))
		}
		fmt.Fprintf(&p.text, "%*s", p.width, cell)
		p.printed++
		return
	}
	_, n, stride := array.Around(shape, axis)
	inside := len(shape) - 1 - axis
	newLine := strings.Repeat("\n", min(max(inside, 1), 2)) + strings.Repeat(" ", axis+1)
	p.text.WriteByte('[')
	for i := 0; i < n; i++ {
		if i > 0 && (inside > 0 || p.column() >= printWidth-max(p.width, 10)) {
			p.text.WriteString(newLine)
		} else if i > 0 {
			p.text.WriteByte(' ')
		}
		switch {
		case p.printed >= 2*printWhole: // many short axes
			p.text.WriteString("...")
			i = n
		case i == printEdge && n > 2*printEdge && p.buffer.Size() > printWhole:
			p.text.WriteString("...")
			i = n - printEdge - 1
		default:
			p.print(axis+1, start+i*stride)
		}
	}
	p.text.WriteByte(']')
}

func (p *elementPrinter) column() int {
	text := p.text.String()
	return len(text) - 1 - strings.LastIndexByte(text, '\n')
}

func printElement(b Buffer, i int) string {
	switch b.DType {
	case Bool:
		return strconv.FormatBool(Data[bool](b)[i])
	case Int64:
		return strconv.FormatInt(Data[int64](b)[i], 10)
	case Float32, Float16, Bfloat16:
		return strconv.FormatFloat(array.Float(b, i), 'g', 6, 32)
	case Float64:
		return strconv.FormatFloat(array.Float(b, i), 'g', 8, 64)
	}
	return strconv.FormatInt(int64(array.Float(b, i)), 10)
}
