package recipe

import (
	"math"
	"slices"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/parallel"
	"github.com/pdev/pdev/pretrained"
	"github.com/pdev/pdev/pretrained/tokenizer"
	"github.com/pdev/pdev/train"
	"github.com/pdev/pdev/train/nn"
)

// textTask is how a model of text learns: a batch becomes the model's input and a tensor of targets, in which
// a spare place is -1 or NaN, and those give a loss.
type textTask struct {
	pack func(m *pretrained.Model, rows examples, packs int) (pretrained.Batch, *eager.Tensor)
	loss func(p *nn.Pass, m *pretrained.Model, b pretrained.Batch, targets *eager.Tensor) *eager.Tensor
}

const spare = -1

// configure tells a trainer how to take the model's rows. Images need nothing.
func (p *published) configure(cfg *train.Config) {
	m := p.model
	if m.Images != nil {
		return
	}
	task := map[pretrained.Task]textTask{
		pretrained.Classification:    {packClasses, classLoss(cfg.ClassWeights)},
		pretrained.MultiLabel:        {p.sets.pack, multiLabelLoss},
		pretrained.Regression:        {packAmounts, amountLoss},
		pretrained.LanguageModelling: {packTokens, tokenLoss},
		pretrained.Embedding:         {packPairs, pairLoss},
	}[m.Task]
	cfg.ClassWeights = nil
	cfg.Collate = func(fields []*eager.Tensor, packs int) ([]*eager.Tensor, error) {
		numbers, err := eager.ToSlice[int32](fields[0])
		if err != nil {
			return nil, err
		}
		rows, err := p.examples.load(numbers)
		if err != nil {
			return nil, err
		}
		b, targets := task.pack(m, rows, packs)
		return append(b.Tensors(), targets), nil
	}
	cfg.Objective = func(pass *nn.Pass, fields []*eager.Tensor) *eager.Tensor {
		last := len(fields) - 1
		return task.loss(pass, m, pretrained.BatchOf(fields[:last]), fields[last])
	}
}

func (all examples) texts() []tokenizer.Encoding {
	texts := make([]tokenizer.Encoding, len(all))
	for i, e := range all {
		texts[i] = e.text
	}
	return texts
}

// perRow returns [packs, rows] with a value for each of so many sequences.
func perRow[T eager.Element](k *nn.Packing, count int, rest T, value func(i int) T) *eager.Tensor {
	values := slices.Repeat([]T{rest}, k.Packs*k.Rows)
	for i := range count {
		values[k.Row(i)] = value(i)
	}
	return eager.FromSlice(values, k.Packs, k.Rows)
}

func packClasses(m *pretrained.Model, rows examples, packs int) (pretrained.Batch, *eager.Tensor) {
	b, k := m.Pack(rows.texts(), packs)
	return b, perRow(k, len(rows), spare, func(i int) int32 { return int32(rows[i].target) })
}

func classLoss(weights []float64) func(*nn.Pass, *pretrained.Model, pretrained.Batch, *eager.Tensor) *eager.Tensor {
	loss := nn.CrossEntropyWith(nn.CrossEntropyOptions{Weights: weights, Ignore: []int{spare}})
	return func(p *nn.Pass, m *pretrained.Model, b pretrained.Batch, labels *eager.Tensor) *eager.Tensor {
		logits := m.Logits(p, b)
		p.Report(nn.Prediction{Output: logits, Target: labels})
		return loss(p, logits, labels)
	}
}

func packAmounts(m *pretrained.Model, rows examples, packs int) (pretrained.Batch, *eager.Tensor) {
	b, k := m.Pack(rows.texts(), packs)
	return b, perRow(k, len(rows), float32(math.NaN()), func(i int) float32 { return rows[i].target })
}

func amountLoss(p *nn.Pass, m *pretrained.Model, b pretrained.Batch, amounts *eager.Tensor) *eager.Tensor {
	output, amounts := m.Logits(p, b), p.ExpandDims(amounts, -1)
	p.Report(nn.Prediction{Output: output, Target: amounts})
	known := p.Equal(amounts, amounts)
	misses := p.Sub(output, p.Where(known, amounts, eager.Scalar[float32](0)))
	return p.WeightedMean(p.Square(misses), p.Cast(known, eager.Float32))
}

// packTokens leaves out the tokens after which there is nothing to learn.
func packTokens(m *pretrained.Model, rows examples, packs int) (pretrained.Batch, *eager.Tensor) {
	counts := func(row, at int) bool { return rows[row].counted == nil || rows[row].counted[at] }
	texts := rows.texts()
	for i := range texts {
		last := len(texts[i].IDs) - 1
		for !counts(i, last) {
			last--
		}
		texts[i].IDs = texts[i].IDs[:last]
	}
	b, k := m.Pack(texts, packs)
	labels := slices.Repeat([]int32{spare}, k.Packs*k.Tokens)
	for i, text := range texts {
		for at := range text.IDs {
			if counts(i, at+1) {
				labels[k.First(i)+at] = rows[i].text.IDs[at+1]
			}
		}
	}
	return b, eager.FromSlice(labels, k.Packs, k.Tokens)
}

func tokenLoss(p *nn.Pass, m *pretrained.Model, b pretrained.Batch, labels *eager.Tensor) *eager.Tensor {
	counts := p.Cast(p.NotEqual(labels, eager.Scalar[int32](spare)), eager.Float32)
	return p.WeightedMean(m.TokenLosses(p, b, p.Maximum(labels, eager.Scalar[int32](0))), counts)
}

// isPartner marks the row of a pair's second text. The target of its first is the number of that row.
const isPartner = -2

func packPairs(m *pretrained.Model, rows examples, packs int) (pretrained.Batch, *eager.Tensor) {
	var texts []tokenizer.Encoding
	for _, e := range rows {
		texts = append(texts, e.text, e.partner)
	}
	b, k := m.Pack(texts, packs)
	return b, perRow(k, len(texts), spare, func(i int) int32 {
		if i%2 == 1 {
			return isPartner
		}
		return int32(k.Row(i + 1))
	})
}

// pairLoss has each first text choose its partner among the second texts of all packs, by their cosines. It is the
// MultipleNegativesRankingLoss of sentence-transformers, with its scale.
func pairLoss(p *nn.Pass, m *pretrained.Model, b pretrained.Batch, targets *eager.Tensor) *eager.Tensor {
	const scale, never = 20, -1e9
	vectors := m.Vectors(p, b)
	lengths := p.Sqrt(p.AddScalar(p.Sum(p.Square(vectors), -1), 1e-12))
	vectors = p.Div(vectors, p.ExpandDims(lengths, -1))
	whole := func(x *eager.Tensor) *eager.Tensor { return parallel.Share(p.Context, x) }
	cosines := p.MatMulT(vectors, p.Reshape(whole(vectors), -1, m.VectorWidth), false, true)
	partners := p.Equal(p.Reshape(whole(targets), -1), eager.Scalar[int32](isPartner))
	logits := p.Where(partners, p.Scale(cosines, scale), eager.Scalar[float32](never))
	p.Report(nn.Prediction{Output: logits, Target: targets})
	return nn.CrossEntropyWith(nn.CrossEntropyOptions{Ignore: []int{spare, isPartner}})(p, logits, targets)
}
