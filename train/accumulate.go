package train

import (
	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/parallel"
	"github.com/pdev/pdev/tape"
	"github.com/pdev/pdev/train/nn"
)

// accumulate adds up the losses and gradients of the pieces, each weighted by its
// share of the rows. The inputs are the batch's fields, then the weigher's totals.
//
// In one process a piece's gradients are summed over the devices at once, which takes
// the least memory. In a cluster they stay on each device until the last piece, so
// that they cross the network once.
func (t *Trainer) accumulate(c *eager.Context, in []*eager.Tensor) (loss *eager.Tensor, grads []*eager.Tensor, err error) {
	var replicas replicas
	if t.cluster != nil {
		replicas.make(c, t.vars)
	}
	sources := append(tape.Sources(t.vars), tape.Sources(replicas.views)...)
	sums := make([]*eager.Tensor, len(sources))
	fields, totals, random := in[:t.fields], in[t.fields:], c.Read(t.random)
	for k, piece := range t.pieces {
		err := t.scope(c, k, func() error {
			if err := c.Assign(t.random, after(c, random, loss)); err != nil { // every piece makes the same draws
				return err
			}
			shards := piece.of(c, fields)
			for i := range shards {
				shards[i] = after(c, shards[i], sums...)
			}
			p := nn.Training(c, t.random)
			p.Piece = piece.dividedBy(c, totals, eager.Scalar(piece.share()))
			var recording tape.Tape
			var part *eager.Tensor
			recording.Watch(sources...)
			recording.Record(c, func() {
				c.With(replicas.layer(t.vars), func() { part, _ = t.objective(p, shards) })
				part = c.Scale(part, piece.share())
			})
			parts, err := recording.Gradient(c, part, sources...)
			for i := range parts {
				sums[i] = plus(c, sums[i], parts[i])
			}
			loss = plus(c, loss, part)
			return err
		})
		if err != nil {
			return nil, nil, err
		}
	}
	grads, err = replicas.reduce(c, t.vars, sums)
	return loss, grads, err
}

// plus adds tensors of which either may be nil. The sum outlives the piece's scope.
func plus(c *eager.Context, a, b *eager.Tensor) *eager.Tensor {
	switch {
	case b == nil:
		return a
	case a == nil:
		return c.Keep(b)
	}
	return c.Keep(c.Add(a, b))
}

// replicas are per-device views of the parameters, whose gradients need no communication.
type replicas struct {
	views []*eager.Tensor // by parameter; none in one process
	tape  tape.Tape       // from the parameters to the views
}

func (r *replicas) make(c *eager.Context, vars []*eager.Variable) {
	r.tape.Watch(tape.Sources(vars)...)
	r.tape.Record(c, func() {
		for _, v := range vars {
			r.views = append(r.views, parallel.Replicate(c, c.Read(v)))
		}
	})
}

// reduce returns the parameters' gradients, given theirs and then the views'.
func (r *replicas) reduce(c *eager.Context, vars []*eager.Variable, sums []*eager.Tensor) ([]*eager.Tensor, error) {
	grads := sums[:len(vars)]
	var used, upstream []*eager.Tensor
	for i, sum := range sums[len(vars):] {
		if sum != nil {
			used, upstream = append(used, r.views[i]), append(upstream, sum)
		}
	}
	if len(used) == 0 {
		return grads, nil
	}
	reduced, err := r.tape.VJP(c, used, upstream, tape.Sources(vars)...)
	for i := range reduced {
		grads[i] = plus(c, grads[i], reduced[i])
	}
	return grads, err
}

func (r *replicas) layer(vars []*eager.Variable) eager.Layer {
	l := viewLayer{views: map[*eager.Variable]*eager.Tensor{}, reads: map[*eager.Tensor]*eager.Tensor{}}
	for i, view := range r.views {
		l.views[vars[i]] = view
	}
	return l
}

// viewLayer puts a parameter's view in its place wherever it meets a parallel tensor.
// Elsewhere it stays shared, or a penalty on the weights would count once per device.
type viewLayer struct {
	views map[*eager.Variable]*eager.Tensor
	reads map[*eager.Tensor]*eager.Tensor // the view for each read
}

func (viewLayer) Tracks(*eager.Tensor) bool { return false }

func (l viewLayer) Read(c *eager.Context, v *eager.Variable) *eager.Tensor {
	value := c.Read(v)
	if view := l.views[v]; view != nil {
		l.reads[value] = view
	}
	return value
}

func (l viewLayer) Assign(c *eager.Context, v *eager.Variable, value *eager.Tensor) error {
	delete(l.views, v)
	return c.Assign(v, value)
}

func (l viewLayer) Apply(c *eager.Context, op eager.Op, in []*eager.Tensor) []*eager.Tensor {
	if len(l.reads) == 0 || !fansOut(op, in) {
		return c.Apply(op, in...)
	}
	swapped := make([]*eager.Tensor, len(in))
	for i, x := range in {
		if swapped[i] = l.reads[x]; swapped[i] == nil {
			swapped[i] = x
		}
	}
	return c.Apply(op, swapped...)
}

// fansOut reports whether an op computes one parallel output. Those that pass on
// several inputs, such as IdentityN, keep the placement of each.
func fansOut(op eager.Op, in []*eager.Tensor) bool {
	specs, anyParallel := make([]eager.Spec, len(in)), false
	for i, x := range in {
		specs[i], anyParallel = eager.Spec{DType: x.DType(), Shape: x.Shape()}, anyParallel || x.IsParallel()
	}
	if !anyParallel {
		return false
	}
	out, err := op.Infer(specs)
	return err == nil && len(out) == 1
}
