package nn_test

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/kernels"
	"github.com/pdev/pdev/internal/testing/contract"
	"github.com/pdev/pdev/internal/testing/expect"
	"github.com/pdev/pdev/internal/testing/rehearse"
	"github.com/pdev/pdev/internal/testing/testenv"
	"github.com/pdev/pdev/parallel"
	"github.com/pdev/pdev/tape"
	"github.com/pdev/pdev/train/nn"
)

// texts is a batch with a vector for each token, which can be packed in any way.
type texts struct {
	lengths                []int
	heads, keyHeads, depth int
	dtype                  eager.DType
}

// field returns [packs, tokens, heads, depth], whose numbers depend on the seed, the sequence and the token alone.
func (b texts) field(k *nn.Packing, seed uint64, heads int) *eager.Tensor {
	width := heads * b.depth
	values := slices.Repeat([]float64{7}, k.Packs*k.Tokens*width) // what the spare tokens hold must not matter
	for sequence, length := range b.lengths {
		random := rand.New(rand.NewPCG(seed, uint64(length)))
		for i := range length * width {
			values[k.First(sequence)*width+i] = random.NormFloat64()
		}
	}
	return eager.NewContext().Cast(eager.FromSlice(values, k.Packs, k.Tokens, heads, b.depth), b.dtype)
}

func (b texts) qkv(k *nn.Packing) []*eager.Tensor {
	return []*eager.Tensor{b.field(k, 1, b.heads), b.field(k, 2, b.keyHeads), b.field(k, 3, b.keyHeads)}
}

// unpack returns the elements of each sequence's tokens, in order.
func (b texts) unpack(k *nn.Packing, y *eager.Tensor) (all []float64) {
	values := expect.Must(eager.ToSlice[float64](eager.NewContext().Cast(y, eager.Float64)))
	width := len(values) / (k.Packs * k.Tokens)
	for sequence, length := range b.lengths {
		all = append(all, values[k.First(sequence)*width:][:length*width]...)
	}
	return all
}

// attend is attention by its definition.
func (b texts) attend(k *nn.Packing, o eager.AttentionOptions) (all []float64) {
	in := b.qkv(k)
	q, keys, values := b.unpack(k, in[0]), b.unpack(k, in[1]), b.unpack(k, in[2])
	scale, first := o.Scale, 0
	if scale == 0 {
		scale = 1 / math.Sqrt(float64(b.depth))
	}
	var bias []float64
	if o.Bias != nil {
		bias = expect.Must(eager.ToSlice[float64](eager.NewContext().Cast(o.Bias, eager.Float64)))
	}
	for _, length := range b.lengths {
		for at := range length * b.heads {
			i, head := at/b.heads, at%b.heads
			sum, total := make([]float64, b.depth), 0.0
			for j := range length {
				if o.Causal && j > i || o.Window > 0 && max(i-j, j-i) >= o.Window {
					continue
				}
				key, score := ((first+j)*b.keyHeads+head*b.keyHeads/b.heads)*b.depth, 0.0
				for d := range sum {
					score += scale * q[(first*b.heads+at)*b.depth+d] * keys[key+d]
				}
				if size := len(bias) / b.heads; size > 0 {
					score += bias[head*size+size/2+i-j]
				}
				total += math.Exp(score)
				for d := range sum {
					sum[d] += math.Exp(score) * values[key+d]
				}
			}
			for _, v := range sum {
				all = append(all, v/total)
			}
		}
		first += length
	}
	return all
}

func (b texts) options() []eager.AttentionOptions {
	init := nn.NewInitializer(1)
	init.DType = b.dtype
	bias := init.Normal(1, b.heads, 2*slices.Max(b.lengths)+1)
	return []eager.AttentionOptions{
		{}, {Causal: true}, {Causal: true, Window: 20, Scale: 0.2}, {Window: 3, Bias: bias}, {Causal: true, Bias: bias},
	}
}

func TestPackedAttentionMatchesItsDefinitionWhereverASequenceLies(t *testing.T) {
	for _, isa := range kernels.Available() {
		b := texts{[]int{5, 0, 1, 37, 16, 290, 9}, 4, 2, 24, eager.Float32}
		p := nn.Evaluation(eager.NewContext(eager.WithISA(isa)))
		for _, o := range b.options() {
			var bits []float64
			for _, packs := range []int{1, 3} {
				k := nn.NewPacking(b.lengths, packs)
				in := b.qkv(k)
				got := b.unpack(k, k.Sequences().Attend(p, 0, in[0], in[1], in[2], o))
				if bits == nil {
					expect.Near(t, fmt.Sprintf("%s %+v", isa, o), got, b.attend(k, o), 2e-5)
					bits = got
				} else if !slices.Equal(got, bits) {
					t.Errorf("%s %+v: %d packs give other bits than one", isa, o, packs)
				}
			}
		}
	}
}

// block uses every layer on sequences, and gives a number.
func block(p *nn.Pass, s nn.Sequences, in []*eager.Tensor, o eager.AttentionOptions) *eager.Tensor {
	angles := nn.Rotary{Base: 50}.Angles(p, s.Positions, in[0].Shape()[3], in[0].DType())
	y := s.Attend(p, 0, angles.Turn(p, in[0]), angles.Turn(p, in[1]), in[2], o)
	y = s.Dropout(p, p.Flatten(y, 2), o.Dropout)
	pooled := p.Concat(-1, s.Mean(p, y), s.Max(p, y), s.First(p, y), s.Last(p, y))
	return p.Sum(p.Sin(s.DropoutRows(p, pooled, o.Dropout)))
}

func TestGradientsOnSequencesMatchFiniteDifferences(t *testing.T) {
	b := texts{[]int{3, 0, 1, 35, 6}, 4, 2, 4, eager.Float64}
	k := nn.NewPacking(b.lengths, 2)
	for i, o := range b.options() {
		o.Dropout = 0.3 * float64(i%2)
		in := b.qkv(k)
		sources := []tape.Source{in[0], in[1], in[2]}
		if o.Bias != nil {
			sources = append(sources, o.Bias)
		}
		loss := func(c *eager.Context) *eager.Tensor {
			return block(nn.Training(c, nn.NewRandomState(1)), k.Sequences(), in, o)
		}
		c, seen := eager.NewContext(), new(contract.Witness)
		if err := tape.Check(c, sources, loss, tape.CheckOptions{Elements: 60}); err != nil {
			t.Errorf("%+v: %v", o, err)
		}
		c.With(seen, func() {
			var recorder tape.Tape
			var y *eager.Tensor
			recorder.Watch(sources...)
			recorder.Record(c, func() { y = loss(c) })
			expect.Must(recorder.Gradient(c, y, sources...))
		})
		seen.Check(t, kernels.Available()[0])
	}
}

func TestDropoutOnSequencesDependsOnNeitherPacksNorWorkers(t *testing.T) {
	b := texts{[]int{12, 70, 1, 33, 20, 41}, 6, 3, 8, eager.Float32}
	o := b.options()[4]
	o.Dropout = 0.25
	step := func(packs int) (expect.Body, []*eager.Tensor) {
		k := nn.NewPacking(b.lengths, packs)
		return func(c *eager.Context, in []*eager.Tensor) ([]*eager.Tensor, error) {
			var recorder tape.Tape
			var y *eager.Tensor
			recorder.Watch(in[0], in[1], in[2], o.Bias)
			recorder.Record(c, func() {
				split := []*eager.Tensor{parallel.Split(c, in[0]), parallel.Split(c, in[1]), parallel.Split(c, in[2])}
				y = block(nn.Training(c, nn.NewRandomState(1)), k.Sequences(), split, o)
			})
			grads, err := recorder.Gradient(c, y, in[0], in[1], in[2], o.Bias)
			return append(grads, y), err
		}, b.qkv(k)
	}
	var want []float64
	for _, packs := range []int{1, 2, 5} {
		body, in := step(packs)
		got := b.unpack(nn.NewPacking(b.lengths, packs), expect.Must(body(eager.NewContext(), in))[1])
		if want == nil {
			want = got
		}
		if !slices.Equal(got, want) {
			t.Errorf("%d packs give another gradient than one", packs)
		}
		if err := rehearse.Check(rehearse.Function(body, in...), rehearse.Options{Fine: true, Devices: 2}); err != nil {
			t.Errorf("%d packs: %v", packs, err)
		}
	}
}

func TestDropoutOnSequencesHasItsRateAndKeepsTheMean(t *testing.T) {
	b := texts{[]int{200, 100}, 2, 2, 40, eager.Float64}
	k, p := nn.NewPacking(b.lengths, 1), nn.Training(eager.NewContext(), nn.NewRandomState(3))
	ones := p.Fill(b.dtype, 1, 1, k.Tokens, b.heads, b.depth)
	kept := b.unpack(k, k.Sequences().Dropout(p, p.Flatten(ones, 2), 0.25))
	// With equal scores and values of 1, a query gets the share of its weights that is kept, over 0.75.
	attended := b.unpack(k, k.Sequences().Attend(p, 0, ones, ones, ones, eager.AttentionOptions{Dropout: 0.25}))
	moments := func(values []float64) (mean, variance float64) {
		for _, v := range values {
			mean, variance = mean+v/float64(len(values)), variance+(v-1)*(v-1)/float64(len(values))
		}
		return mean, variance
	}
	mean, variance := moments(kept)
	expect.Near(t, "the rows", []float64{mean, variance}, []float64{1, 1.0 / 3}, 0.015)
	mean, variance = moments(attended[:200*2*40])
	expect.Near(t, "the weights", []float64{mean, 200 * variance / 10}, []float64{1, 1.0 / 30}, 0.008)
}

func TestPoolingsTakeEachSequenceAlone(t *testing.T) {
	k, p := nn.NewPacking([]int{2, 0, 3}, 1), nn.Evaluation(eager.NewContext())
	s, x := k.Sequences(), eager.FromSlice([]float64{1, 3, -4, -1, -7}, 1, 5, 1)
	got := p.Concat(0, s.Sum(p, x), s.Mean(p, x), s.Max(p, x), s.First(p, x), s.Last(p, x))
	want := []float64{4, 0, -12, 0, 2, 0, -4, 0, 3, 0, -1, 0, 1, 0, -4, 0, 3, 0, -7, 0}
	expect.Near(t, "the poolings", expect.Must(eager.ToSlice[float64](got)), want, 0)
	for _, offsets := range [][]int32{{1, 2}, {0, 6}, {0, 3, 2}} {
		s.Offsets = eager.FromSlice(offsets, 1, len(offsets))
		if err := s.Sum(p, x).Err(); !errors.Is(err, eager.ErrValue) {
			t.Errorf("the offsets %v give %v", offsets, err)
		}
	}
}

func TestPackingsHaveFewShapesAndLittleToSpare(t *testing.T) {
	random, shapes, real, spent := rand.New(rand.NewPCG(1, 1)), map[[2]int]bool{}, 0, 0
	for range 1000 {
		lengths := make([]int, 1+random.IntN(16))
		for i := range lengths {
			lengths[i] = 4 + random.IntN(40)
			real += lengths[i]
		}
		k := nn.NewPacking(lengths, 1)
		shapes[[2]int{k.Rows, k.Tokens}], spent = true, spent+k.Tokens
	}
	const plansKept = 96 // by a function
	if len(shapes) > plansKept || float64(spent) > 1.05*float64(real) {
		t.Errorf("%d shapes, and %d tokens for %d", len(shapes), spent, real)
	}
	if k := nn.NewPacking([]int{90, 10, 20, 30, 30}, 2); k.Tokens != 96 || k.Row(1) != k.Rows {
		t.Errorf("two packs of 90 tokens are %+v", k)
	}
}

func TestTurnAgreesWithRotaryOnHeadsFirst(t *testing.T) {
	b := texts{[]int{7}, 3, 3, 6, eager.Float64}
	k, p, rotary := nn.NewPacking(b.lengths, 1), nn.Evaluation(eager.NewContext()), nn.Rotary{Base: 30}
	x := b.field(k, 1, b.heads)
	want := p.Transpose(rotary.Forward(p, p.Transpose(x, 0, 2, 1, 3)), 0, 2, 1, 3)
	expect.Tensor(t, "Turn", rotary.Angles(p, k.Sequences().Positions, b.depth, b.dtype).Turn(p, x), want, 1e-14)
}

// decode runs the sequences through their caches, at most so many tokens of each in a step.
func (b texts) decode(c *eager.Context, o eager.AttentionOptions, most func(step int) int) ([]*eager.Tensor, error) {
	whole, table := nn.NewPacking(b.lengths, 1), new(eager.KVTable)
	for range b.lengths {
		table.Caches = append(table.Caches, expect.Must(eager.NewKVCache(2, b.keyHeads, b.depth)))
	}
	step := eager.NewFunction("step", func(c *eager.Context, in []*eager.Tensor) ([]*eager.Tensor, error) {
		s := nn.Sequences{Offsets: in[3], Caches: table}
		return []*eager.Tensor{s.Attend(nn.Evaluation(c), 1, in[0], in[1], in[2], o)}, nil
	})
	host, fields, results := eager.NewContext(), b.qkv(whole), make([][]*eager.Tensor, len(b.lengths))
	for round := 0; ; round++ {
		lengths := make([]int, len(b.lengths))
		for i, cache := range table.Caches {
			lengths[i] = min(most(round), b.lengths[i]-cache.Len())
			expect.Must(0, cache.Grow(lengths[i]))
		}
		if slices.Max(lengths) == 0 {
			return []*eager.Tensor{host.Concat(1, slices.Concat(results...)...)}, nil
		}
		k := nn.NewPacking(lengths, 1)
		tokens := host.Reshape(nn.PerToken(k, func(i, token int) int32 {
			return int32(whole.First(i) + table.Caches[i].Len() + token)
		}), -1)
		pick := func(x *eager.Tensor) *eager.Tensor { return host.Gather(x, tokens, 1) }
		out, err := c.Call(step, pick(fields[0]), pick(fields[1]), pick(fields[2]), k.Sequences().Offsets)
		if err != nil {
			return nil, err
		}
		for i, cache := range table.Caches {
			results[i] = append(results[i], host.Slice(out[0], 1, k.First(i), k.First(i)+lengths[i]))
			expect.Must(0, cache.SetLen(cache.Len()+lengths[i]))
		}
	}
}

func TestCachedAttentionMatchesItsDefinitionHoweverItIsCutIntoSteps(t *testing.T) {
	b := texts{[]int{3, 650, 70}, 4, 2, 20, eager.Float32}
	for _, o := range []eager.AttentionOptions{{Causal: true}, {Causal: true, Window: 150, Scale: 0.3}} {
		want := b.attend(nn.NewPacking(b.lengths, 1), o)
		for _, isa := range kernels.Available() {
			var bits []float32
			for _, most := range []func(int) int{
				func(int) int { return 1000 }, func(step int) int { return 1 + step%3*step%50 },
			} {
				y := expect.Must(b.decode(eager.NewContext(eager.WithISA(isa)), o, most))[0]
				got := expect.Must(eager.ToSlice[float32](y))
				expect.Tensor(t, fmt.Sprintf("%s %+v", isa, o), eager.NewContext().Cast(y, eager.Float64),
					eager.FromSlice(want, y.Shape()...), 2e-5)
				if bits != nil && !slices.Equal(got, bits) {
					t.Errorf("%s %+v: small steps give other bits than one", isa, o)
				}
				bits = got
			}
		}
	}
	b.lengths = []int{3, 150}
	err := rehearse.Check(func(dev *parallel.Device, options ...eager.Option) (rehearse.Step, error) {
		return func() ([]*eager.Tensor, error) {
			return b.decode(dev.Context(options...), eager.AttentionOptions{}, func(step int) int {
				return max(147-200*step, 1)
			})
		}, nil
	}, rehearse.Options{Fine: true})
	if err != nil {
		t.Error(err)
	}
}

func TestACacheWithoutRoomOrInUseTwiceIsRefused(t *testing.T) {
	b := texts{[]int{2, 2}, 1, 1, 4, eager.Float32}
	k, p := nn.NewPacking(b.lengths, 1), nn.Evaluation(eager.NewContext())
	cache := expect.Must(eager.NewKVCache(1, 1, 4))
	s, in := k.Sequences(), b.qkv(k)
	s.Caches = &eager.KVTable{Caches: []*eager.KVCache{cache, cache}}
	for _, words := range []string{"Grow", "earlier one"} {
		expect.ErrorIs(t, s.Attend(p, 0, in[0], in[1], in[2], eager.AttentionOptions{}).Err(), eager.ErrValue, words)
		expect.Must(0, cache.Grow(2))
	}
}

func TestAHeadInBlocksGivesThePlainLossAndGradients(t *testing.T) {
	testenv.Long(t)
	const tokens, classes = 130, 140_000
	init := nn.NewInitializer(1)
	head, x := nn.NewLinear(init, 3, classes), nn.NewParameter("x", init.Normal(1, 1, tokens, 3))
	labels := nn.PerToken(&nn.Packing{Packs: 1, Tokens: tokens}, func(_, _ int) int32 { return 0 })
	weights := init.Uniform(1, 1, tokens)
	gradients := func(eagerly bool, sources []*eager.Variable, losses func(p *nn.Pass) *eager.Tensor) []*eager.Tensor {
		return expect.Must(expect.Prepare(eagerly, func(c *eager.Context, _ []*eager.Tensor) ([]*eager.Tensor, error) {
			loss, grads, err := tape.Gradient(c, sources, func(c *eager.Context) *eager.Tensor {
				return c.Sum(c.Mul(losses(nn.Training(c, nil)), weights))
			})
			return append([]*eager.Tensor{loss}, grads...), err
		})(eager.NewContext()))
	}
	sources := []*eager.Variable{x.Variable, head.Weight.Variable}
	want := gradients(false, sources, func(p *nn.Pass) *eager.Tensor {
		return p.SparseSoftmaxCrossEntropy(head.Forward(p, x.Value(p)), labels)
	})
	for _, frozen := range []bool{false, true} { // a tape may watch a frozen weight all the same
		expect.Must(0, nn.Freeze(head, frozen))
		got := gradients(frozen, sources, func(p *nn.Pass) *eager.Tensor {
			return head.CrossEntropies(p, x.Value(p), labels)
		})
		for i := range want {
			expect.Tensor(t, fmt.Sprint("frozen ", frozen, ", result ", i), got[i], want[i], 1e-4)
		}
	}
}
