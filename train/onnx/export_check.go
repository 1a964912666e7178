package onnx

import (
	"math"
	"slices"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/elements"
	"github.com/pdev/pdev/internal/format/onnxfile"
	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/train/nn"
	"github.com/pdev/pdev/train/onnx/internal/translate"
)

// resized returns inputs of other shapes. Integers may be indices, so they are the examples' own.
// Floats get uneven values, since an example of zeros would hide most differences.
func resized(examples []*eager.Tensor, specs []eager.Spec) []*eager.Tensor {
	c, inputs := eager.NewContext(), slices.Clone(examples)
	for i, spec := range specs {
		if spec.DType.IsFloat() {
			waves := c.Sin(c.Range(spec.DType, 1, float64(1+spec.Size()), 1))
			inputs[i] = c.Reshape(c.AddScalar(c.Scale(waves, 0.4), 0.5), spec.Shape...)
			continue
		}
		for axis, size := range spec.Shape {
			places := c.Mod(c.Range(eager.Int64, 0, float64(size), 1), eager.Scalar(int64(examples[i].Shape()[axis])))
			inputs[i] = c.Gather(inputs[i], places, axis)
		}
	}
	return inputs
}

// agrees reports whether an exported graph gives the elements that its function does.
func agrees(file *onnxfile.Model, f *eager.Function, inputs []*eager.Tensor) bool {
	c := eager.NewContext()
	want, err := c.Call(f, inputs...)
	if err != nil {
		return true // it gives no result that the graph could get wrong
	}
	program, err := translate.Compile(file)
	if err != nil || len(program.Unsupported) > 0 {
		return false
	}
	stored := map[*onnxfile.Tensor]translate.Stored{}
	file.Graph.Tensors(func(t *onnxfile.Tensor) {
		if content, err := t.Content(); err != nil {
			stored[t] = translate.Stored{Constant: eager.Fail(err)}
		} else {
			stored[t] = translate.Stored{Constant: eager.Borrow(content)}
		}
	})
	got, err := program.Apply(nn.Evaluation(c), inputs, translate.Options{Stored: stored})
	return err == nil && slices.EqualFunc(got, want, nearlyEqual)
}

// nearlyEqual leaves the shapes out of account, since Squeeze drops a free axis whose size is 1.
func nearlyEqual(got, want *eager.Tensor) bool {
	a, errA := elements.Of(got)
	b, errB := elements.Of(want)
	if errA != nil || errB != nil || a.Size() != b.Size() {
		return false
	}
	var largest, worst float64
	for i := range b.Size() {
		x, y := array.Float(a, i), array.Float(b, i)
		if x != y && !(math.IsNaN(x) && math.IsNaN(y)) {
			worst = max(worst, math.Abs(x-y))
		}
		if math.Abs(y) < math.Inf(1) {
			largest = max(largest, math.Abs(y))
		}
	}
	return worst <= 1e-4*largest+1e-6
}
