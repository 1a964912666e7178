package train

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"github.com/pdev/pdev/eager"
)

// LayerNorms are Euclidean norms in one step, each over all of a layer's trained parameters.
type LayerNorms struct {
	// Layer is what holds them, as in "blocks.0.qkv". A parameter of the model itself goes by its own name.
	Layer    string
	Weight   float64 // before the update
	Gradient float64 // before any clipping
	Update   float64 // of the change in the weights
}

// Norms returns those of the last step, in the order of the model's fields, or nil if [Config.NormsEvery] did
// not have that step measure them. Call it after Step, or in [FitConfig.OnStep].
func (t *Trainer) Norms() []LayerNorms { return t.norms.last }

// norms are measured by a program of their own, so that the other steps pay nothing.
type norms struct {
	program   *program
	measuring bool // the step in hand does
	last      []LayerNorms
}

// runUpdate runs a step's program, whose first result is the loss.
func (t *Trainer) runUpdate(in []*eager.Tensor) ([]*eager.Tensor, error) {
	n := &t.norms
	n.last, n.measuring = nil, t.cfg.NormsEvery > 0 && (t.steps+1)%t.cfg.NormsEvery == 0
	if !n.measuring {
		return t.run(t.update, in)
	}
	if n.program == nil {
		n.program = t.newProgram("train", t.update.body, nil)
		n.program.userPart = t.update.userPart
	}
	out, err := t.run(n.program, in)
	if err != nil {
		return nil, err
	}
	squares, err := eager.ToSlice[float64](out[1])
	if err == nil {
		n.last = t.byLayer(squares)
	}
	return out, err
}

// measure is called before the update, and what it returns after it. That gives the sums of squares
// of each trained parameter's weights, gradient and update, as one tensor, or else nothing.
func (t *Trainer) measure(c *eager.Context, grads []*eager.Tensor) (measured func() []*eager.Tensor) {
	if !t.norms.measuring {
		return func() []*eager.Tensor { return nil }
	}
	before := make([]*eager.Tensor, len(t.vars))
	members := t.byVariable()
	for i, v := range t.vars {
		before[i] = members[v].read(c, v)
	}
	return func() []*eager.Tensor {
		var sums []*eager.Tensor
		for i, v := range t.vars {
			update := c.Sub(members[v].read(c, v), before[i])
			for _, x := range []*eager.Tensor{before[i], cmp.Or(grads[i], eager.Scalar(0.0)), update} {
				sums = append(sums, c.Cast(c.Sum(c.Square(x)), eager.Float64))
			}
		}
		return []*eager.Tensor{c.Stack(0, sums...)}
	}
}

func (t *Trainer) byLayer(squares []float64) (layers []LayerNorms) {
	for i, v := range t.vars {
		name := t.names[v]
		if dot := strings.LastIndexByte(name, '.'); dot >= 0 {
			name = name[:dot]
		}
		at := slices.IndexFunc(layers, func(l LayerNorms) bool { return l.Layer == name })
		if at < 0 {
			at, layers = len(layers), append(layers, LayerNorms{Layer: name})
		}
		for k, norm := range []*float64{&layers[at].Weight, &layers[at].Gradient, &layers[at].Update} {
			*norm = math.Hypot(*norm, math.Sqrt(squares[3*i+k]))
		}
	}
	return layers
}
