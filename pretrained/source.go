package pretrained

import (
	"strconv"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/tape"
	"github.com/pdev/pdev/train/nn"
)

// A Source makes an architecture's layers, and gives them their parameters by name: from the model's files, or drawn
// where they are new. It stands for a place in the model, such as "bert.encoder".
//
// As with a [Config], the first error makes [Open] fail. The layers that are made after it have no parameters.
type Source struct {
	loader *loader
	path   string
	head   bool // the layers are a head's, which is trained in full even under LoRA
	fresh  bool // a new head may draw what the files lack
}

// Task returns what the model is opened for.
func (s Source) Task() Task { return s.loader.model.Task }

// In returns the source of a part.
func (s Source) In(name string) Source {
	if s.path != "" {
		name = s.path + "." + name
	}
	s.path = name
	return s
}

// Body returns the source of the model without its head.
func (s Source) Body() Source {
	if s.Task() == Embedding {
		return s
	}
	return s.In(s.loader.model.architecture.Prefix)
}

// Head returns a source for the layers of a head that has labels.
func (s Source) Head() Source {
	s.head, s.fresh = true, true
	return s
}

// Optional returns a source for layers of the body that only such a head uses, and that a file may therefore lack.
func (s Source) Optional() Source {
	s.fresh = true
	return s
}

// Blocks makes blocks that are named name.0, name.1 and so on, and returns one that runs them in order.
func (s Source) Blocks(name string, count int, build func(i int, s Source) Block) Block {
	var blocks []Block
	for i := 0; i < count && s.loader.ok(); i++ {
		block := build(i, s.In(name).In(strconv.Itoa(i)))
		if s.loader.options.Recompute {
			block = recomputed(block)
		}
		blocks = append(blocks, block)
	}
	return inOrder(blocks)
}

func inOrder(blocks []Block) Block {
	return func(p *nn.Pass, b Batch, x *eager.Tensor) *eager.Tensor {
		firstOnly := b.firstOnly
		for i, block := range blocks {
			b.firstOnly = firstOnly && i == len(blocks)-1
			x = block(p, b, x)
		}
		return x
	}
}

func recomputed(block Block) Block {
	return func(p *nn.Pass, b Batch, x *eager.Tensor) *eager.Tensor {
		if !p.Training {
			return block(p, b, x)
		}
		y, err := tape.Recompute(p.Context, func(*eager.Context) []*eager.Tensor {
			return []*eager.Tensor{block(p, b, x)}
		})
		if err != nil {
			return eager.Fail(err)
		}
		return y[0]
	}
}

// Parameter returns a float32 parameter that belongs to no layer.
func (s Source) Parameter(name string, shape ...int) *nn.Parameter {
	return register(s, name, s.loader.parameter(s.In(name), request{shape: shape, random: true}))
}

// register gives a layer its name in the model.
func register[T any](s Source, name string, layer T) T {
	s.loader.model.Layers[s.In(name).path] = layer
	return layer
}

func (s Source) vector(name string, size int, start float64) *nn.Parameter {
	return s.loader.parameter(s.In(name), request{shape: []int{size}, start: start})
}

func (s Source) linear(name string, weight request, bias bool) *nn.Linear {
	weight.random = true
	l := &nn.Linear{Weight: s.loader.parameter(s.In(name).In("weight"), weight)}
	if bias {
		l.Bias = s.loader.parameter(s.In(name).In("bias"), request{shape: weight.shape[:1], drawn: weight.drawn})
	}
	s.loader.adapt(s.In(name), l)
	return register(s, name, l)
}

// Linear returns a linear layer.
func (s Source) Linear(name string, in, out int, bias bool) *nn.Linear {
	return s.linear(name, request{shape: []int{out, in}, storage: s.loader.options.Weights, matrix: true}, bias)
}

// Transposed returns a linear layer with a bias, whose weight is [in, out] in files, as that of GPT-2's Conv1D is.
func (s Source) Transposed(name string, in, out int) *nn.Linear {
	s.loader.model.transposed[s.In(name).In("weight").path] = true
	return s.linear(name,
		request{shape: []int{out, in}, storage: s.loader.options.Weights, matrix: true, transposed: true}, true)
}

// Outputs returns the last layer of a head, with an output for each label.
func (s Source) Outputs(name string, in int, bias bool) *nn.Linear {
	m := s.loader.model
	return s.Head().linear(name, request{shape: []int{len(m.Labels), in}, drawn: m.NewHead}, bias)
}

// A Table is an embedding in which the row of the padding token gets no gradient.
type Table struct {
	*nn.Embedding
	name    string
	padding int
	tied    bool
}

// Forward looks up the ids.
func (t Table) Forward(p *nn.Pass, ids *eager.Tensor) *eager.Tensor {
	x := t.Embedding.Forward(p, ids)
	if t.padding < 0 || t.Weight.Frozen || !p.Training {
		return x
	}
	return p.Where(p.ExpandDims(p.Equal(ids, eager.Scalar(int32(t.padding))), -1), p.StopGradient(x), x)
}

// Table returns a small embedding, such as that of the positions. Padding is a row, or negative.
func (s Source) Table(name string, count, width, padding int) Table {
	return s.table(name, request{shape: []int{count, width}, random: true}, padding)
}

// Vocabulary is [Source.Table] for the embedding of the words, which is stored and quantized as a linear layer is.
// Tied says that a language model's head shares it.
func (s Source) Vocabulary(name string, count, width, padding int, tied bool) Table {
	if tied {
		s.loader.tie(s.In(name).In("weight").path, wordsName+".weight")
	}
	t := s.table(name, s.loader.words(count, width), padding)
	t.tied = tied
	return t
}

func (s Source) table(name string, r request, padding int) Table {
	weight := s.In(name).In("weight")
	embedding := register(s, name, &nn.Embedding{Weight: s.loader.parameter(weight, r)})
	return Table{Embedding: embedding, name: weight.path, padding: padding}
}

const wordsName = "lm_head"

// Words returns the head of a language model, lm_head. As in transformers, it shares the weight of a tied vocabulary
// unless the files have different weights for the two, or an adapter replaces either.
func (s Source) Words(vocabulary Table) *nn.Linear {
	l := s.loader
	if !l.ok() {
		return nil
	}
	weight, shape := s.In(wordsName).In("weight"), vocabulary.Weight.Shape()
	head := &nn.Linear{Weight: vocabulary.Weight}
	own, shared := l.find(weight.path), l.find(vocabulary.name)
	if vocabulary.tied && (l.options.Random || own.equal(shared) && !own.adapter && !shared.adapter) {
		l.model.tied = weight.path
	} else {
		head.Weight = l.parameter(weight, l.words(shape[0], shape[1]))
	}
	l.adapt(s.Head().In(wordsName), head)
	return register(s, wordsName, head)
}

// LayerNorm returns a layer normalization.
func (s Source) LayerNorm(name string, width int, eps float64) *nn.LayerNorm {
	in := s.In(name)
	return register(s, name,
		&nn.LayerNorm{Weight: in.vector("weight", width, 1), Bias: in.vector("bias", width, 0), Eps: eps})
}

// RMSNorm returns a normalization by the root mean square.
func (s Source) RMSNorm(name string, width int, eps float64) *nn.RMSNorm {
	return register(s, name, &nn.RMSNorm{Weight: s.In(name).vector("weight", width, 1), Eps: eps})
}

// BatchNorm returns a batch normalization with PyTorch's defaults.
func (s Source) BatchNorm(name string, channels int) *nn.BatchNorm {
	in := s.In(name)
	return register(s, name, &nn.BatchNorm{
		Weight: in.vector("weight", channels, 1), Bias: in.vector("bias", channels, 0),
		RunningMean:       in.vector("running_mean", channels, 0).Variable,
		RunningVar:        in.vector("running_var", channels, 1).Variable,
		NumBatchesTracked: s.loader.counter(in.In("num_batches_tracked").path),
		Eps:               1e-5, Momentum: 0.1,
	})
}

// Conv2D returns a convolution.
func (s Source) Conv2D(name string, in, out int, window [2]int, o eager.ConvOptions, bias bool) *nn.Conv2D {
	shape := []int{out, in / max(o.Groups, 1), window[0], window[1]}
	l := &nn.Conv2D{
		Weight: s.loader.parameter(s.In(name).In("weight"), request{shape: shape, random: true}), Options: o,
	}
	if bias {
		l.Bias = s.In(name).vector("bias", out, 0)
	}
	return register(s, name, l)
}

// Spare is for a linear layer that transformers' class has and pdev never runs, such as the pooler of a BertModel.
// It is no part of the model, but is saved with it, so that transformers misses nothing.
func (s Source) Spare(name string, in, out int) {
	s.loader.spare(s.In(name).In("weight").path, out, in)
	s.loader.spare(s.In(name).In("bias").path, out)
}
