package train

import (
	"fmt"
	"math"
	"strings"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/callsite"
	"github.com/pdev/pdev/parallel"
)

// blame is the layer that follows each NaN and infinity back to where it arose. Many do no harm,
// such as those of a mask, so only the one that reaches the loss is reported.
type blame struct {
	trainer *Trainer
	origins map[*eager.Tensor]*origin // nil for a tensor that is finite
	names   map[*eager.Tensor]string  // of the weights that were read
}

// origin is where a tensor's NaN came from, or else its infinity.
type origin struct {
	nan  bool
	text string
}

// blameLoss runs the forward pass again, op by op, and says why its loss is not finite. It returns ""
// if it cannot tell, as when memory is short. In a cluster all tasks look at whole tensors, and so agree.
func (t *Trainer) blameLoss(in []*eager.Tensor) (text string) {
	c := t.newContext()
	_, _ = runEagerly(c, func(c *eager.Context, in []*eager.Tensor) ([]*eager.Tensor, error) {
		b := blame{t, map[*eager.Tensor]*origin{}, map[*eager.Tensor]string{}}
		for i, field := range in[:t.fields] {
			b.origins[field] = b.source(c, field, fmt.Sprintf("field %d of the batch", i), "; check the data")
		}
		var err error
		c.With(b, func() {
			err = t.eachPiece(c, in, func(loss func() *eager.Tensor) error {
				if text != "" {
					return nil
				}
				var result *eager.Tensor
				c.Quietly(func() { result = loss() })
				if from := b.origins[result]; from != nil {
					text = from.text
				}
				return result.Err()
			})
		})
		if err != nil {
			return nil, err
		}
		return nil, errUndo
	}, in)
	return text
}

func (blame) Tracks(*eager.Tensor) bool { return false }

func (blame) Assign(c *eager.Context, v *eager.Variable, value *eager.Tensor) error {
	return c.Assign(v, value)
}

func (b blame) Read(c *eager.Context, v *eager.Variable) *eager.Tensor {
	x := c.Read(v)
	b.names[x] = b.trainer.nameOf(v)
	b.origins[x] = b.source(c, x, fmt.Sprintf("the variable %q", b.names[x]), "")
	return x
}

func (b blame) Apply(c *eager.Context, op eager.Op, in []*eager.Tensor) []*eager.Tensor {
	out := c.Apply(op, in...)
	for _, y := range out {
		finite, nan := inspect(c, y)
		if finite {
			b.origins[y] = nil
			continue
		}
		from := b.worst(c, in)
		if from == nil || nan && !from.nan {
			from = b.describe(c, op, in, nan, from)
		}
		b.origins[y] = from
	}
	return out
}

// worst returns the origin of the first input with a NaN, or else of the first with an infinity.
func (b blame) worst(c *eager.Context, in []*eager.Tensor) (worst *origin) {
	for _, x := range in {
		from, known := b.origins[x]
		if !known {
			from = b.source(c, x, "a constant", "")
		}
		if from != nil && (worst == nil || from.nan && !worst.nan) {
			worst = from
		}
	}
	return worst
}

// source returns the origin of a tensor that no op made.
func (blame) source(c *eager.Context, x *eager.Tensor, name, advice string) *origin {
	finite, nan := inspect(c, x)
	if finite {
		return nil
	}
	return &origin{nan, name + " holds " + nameNumber(nan) + advice}
}

// describe returns the origin of what an op has made, perhaps of an earlier infinity.
func (b blame) describe(c *eager.Context, op eager.Op, in []*eager.Tensor, nan bool, earlier *origin) *origin {
	const huge = 1e9 // a healthy model has no such numbers, and a few products of them overflow
	var operands []string
	overflowed := false
	for _, x := range in {
		operand := eager.Spec{DType: x.DType(), Shape: x.Shape()}.String()
		if name, ok := b.names[x]; ok {
			operand = fmt.Sprintf("%q", name)
		}
		operands = append(operands, operand)
		overflowed = overflowed || x.DType().IsFloat() && number(c, func() *eager.Tensor {
			return parallel.Sum(c, c.Abs(x))
		}) > huge
	}
	text := op.Name() + "(" + strings.Join(operands, ", ") + ")"
	if line := callsite.Here().String(); line != "" {
		text += " at " + line
	} else if line := b.trainer.made.String(); line != "" {
		text += ", in the model or loss given at " + line + ","
	}
	text += " gave " + nameNumber(nan)
	switch {
	case earlier != nil:
		text += ", because " + earlier.text
	case overflowed:
		text += " from huge numbers; lower the learning rate, clip the gradients or check the data"
	}
	return &origin{nan, text}
}

func nameNumber(nan bool) string {
	if nan {
		return "a NaN"
	}
	return "an infinity"
}

// inspect reports whether all of x is finite, and whether it has a NaN.
func inspect(c *eager.Context, x *eager.Tensor) (finite, nan bool) {
	if !x.DType().IsFloat() || !math.IsNaN(number(c, func() *eager.Tensor { return parallel.Sum(c, c.Scale(x, 0)) })) {
		return true, false
	}
	return false, number(c, func() *eager.Tensor { return parallel.Sum(c, c.Cast(c.NotEqual(x, x), x.DType())) }) > 0
}

// number returns the scalar that f computes, or 0 if that fails, and keeps none of its memory.
func number(c *eager.Context, f func() *eager.Tensor) (v float64) {
	_ = c.Scope(func() (err error) {
		v, err = parallel.Share(c, f()).Item()
		return err
	})
	return v
}
