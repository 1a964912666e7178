package onnx

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/format/onnxfile"
	"github.com/pdev/pdev/internal/message"
)

// Value describes an input or an output of a graph.
type Value struct {
	Name string
	// DType is that of the tensors for it, or 0 if the file does not give it.
	DType eager.DType
	// Type names the file's type if that is another: "float16" or "bfloat16" for which Float32 stands,
	// a narrow integer such as "int8" for which Int32 does, or one that is not supported.
	Type string
	// Shape has -1 where any size will do. It is nil if the file does not give the rank.
	Shape []int
	// Axes has a name, such as "batch", for each free size, and else "".
	Axes []string
}

// String returns the dtype and the shape, in the form float32[batch 3 224 224].
func (v Value) String() string {
	dtype, sizes := "?", []string{"..."}
	if v.Type != "" {
		dtype = v.Type
	} else if v.DType != 0 {
		dtype = v.DType.String()
	}
	if v.Shape != nil {
		sizes = nil
	}
	for axis, size := range v.Shape {
		text := strconv.Itoa(size)
		if size < 0 {
			text = cmp.Or(message.Printable(v.axis(axis)), "?")
		}
		sizes = append(sizes, text)
	}
	return dtype + "[" + strings.Join(sizes, " ") + "]"
}

func (v Value) axis(i int) string {
	if i < len(v.Axes) {
		return v.Axes[i]
	}
	return ""
}

func describe(values []*onnxfile.Value) []Value {
	list := make([]Value, len(values))
	for i, v := range values {
		list[i] = Value{Name: v.Name, DType: v.Type.DType(), Type: narrowName(v.Type)}
		if v.HasShape {
			list[i].Shape, list[i].Axes = make([]int, len(v.Shape)), make([]string, len(v.Shape))
		}
		for axis, dim := range v.Shape {
			list[i].Shape[axis], list[i].Axes[axis] = dim.Size, dim.Name
		}
	}
	return list
}

// narrowName returns the name of a type that no dtype has, and else "".
func narrowName(t onnxfile.Type) string {
	if t == 0 || t == onnxfile.TypeOf(t.DType()) {
		return ""
	}
	return t.String()
}

func names(values []Value) []string {
	list := make([]string, len(values))
	for i, v := range values {
		list[i] = v.Name
	}
	return list
}

// accept reports a tensor that cannot be this input. A graph may rely on its fixed
// sizes, and would then mix up the rows of another batch without any error.
func (v Value) accept(x *eager.Tensor) error {
	if err := x.Err(); err != nil {
		return fmt.Errorf("the input %s: %w", message.Quote(v.Name), err)
	}
	var kind error
	var advice string
	have := x.Shape()
	switch {
	case v.DType != 0 && x.DType() != v.DType:
		kind = eager.ErrDType
		if v.Type != "" {
			advice = fmt.Sprintf("; give it as %v", v.DType)
		}
	case v.Shape != nil && len(have) != len(v.Shape):
		kind = eager.ErrShape
	default:
		for axis, size := range v.Shape {
			if size >= 0 && have[axis] != size {
				advice = ""
				if kind == nil && axis == 0 {
					advice = "; for other batch sizes, export the model with a dynamic first axis"
				}
				kind = eager.ErrShape
			}
		}
	}
	if kind == nil {
		return nil
	}
	return fmt.Errorf("%w: the input %s is %v, and was given %v%v%s", kind, message.Quote(v.Name), v, x.DType(), have,
		advice)
}
