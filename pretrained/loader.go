package pretrained

import (
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"maps"
	"math"
	"path"
	"slices"
	"strings"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/message"
	"github.com/pdev/pdev/internal/quantize"
	"github.com/pdev/pdev/train/nn"
)

// A loader is the state behind the sources of one model.
type loader struct {
	model     *Model
	options   Options
	dry       bool // it makes no parameters
	cancelled func() error
	context   *eager.Context
	init      *nn.Initializer
	deviation float64 // of new weights
	scratch   []float32
	renames   *strings.Replacer
	// base has the tensors of the model's files by their keys, and changed has those of its adapter.
	base, changed map[string]*stored
	adapter       *adapterSettings // nil unless an adapter's folder is being opened
}

// A request describes a parameter.
type request struct {
	shape      []int
	matrix     bool        // if it is frozen, it may have a stored dtype
	storage    eager.DType // the one that it then gets; 0 for that of the file
	transposed bool        // in the file
	drawn      bool        // whatever the files have
	random     bool        // when it is drawn; otherwise it starts as start
	start      float64
}

func newLoader(ctx context.Context, m *Model, o Options) *loader {
	l := &loader{
		model: m, options: o, cancelled: ctx.Err, context: o.Context, init: nn.NewInitializer(o.Seed),
		deviation: m.config.Positive("initializer_range", 0.02),
		renames:   strings.NewReplacer(m.architecture.Renames...),
		base:      map[string]*stored{}, changed: map[string]*stored{},
	}
	if l.context == nil {
		l.context = eager.NewContext()
	}
	return l
}

// ok reports whether parameters are still being made.
func (l *loader) ok() bool { return *l.model.config.err == nil && !l.dry }

func (l *loader) fail(format string, args ...any) { l.model.config.fail(fmt.Errorf(format, args...)) }

// key returns what the several names that a tensor has had are filed under.
func (l *loader) key(name string) string {
	name = l.renames.Replace(strings.TrimPrefix(name, l.model.architecture.Prefix+"."))
	for old, current := range map[string]string{
		"LayerNorm.gamma": "LayerNorm.weight", "LayerNorm.beta": "LayerNorm.bias",
	} {
		if layer, ok := strings.CutSuffix(name, old); ok {
			return layer + current
		}
	}
	return name
}

func (l *loader) add(to map[string]*stored, name string, t *stored) {
	key := l.key(name)
	if other := to[key]; other != nil {
		l.fail("%s has %s, and %s has %s, which are one parameter; download the model again",
			other.fileName, message.Quote(other.Name), t.fileName, message.Quote(t.Name))
	}
	to[key] = t
}

// find returns a tensor of the files, or nil. An adapter's takes the place of the model's.
func (l *loader) find(name string) *stored {
	own, changed := l.base[l.key(name)], l.changed[l.key(name)]
	for _, t := range []*stored{own, changed} {
		if t != nil {
			t.used = true
		}
	}
	return cmp.Or(changed, own)
}

func (l *loader) words(count, width int) request {
	r := request{shape: []int{count, width}, matrix: true, storage: l.options.Weights, random: true}
	if r.storage == eager.Qint4 { // as nn.Quantize has it
		r.storage = eager.Qint8
	}
	return r
}

// tie lets either of two tied weights stand in for the other, since a file usually has only one of them.
func (l *loader) tie(a, b string) {
	a, b = l.key(a), l.key(b)
	if t := cmp.Or(l.base[a], l.base[b]); t != nil {
		l.base[a], l.base[b] = t, cmp.Or(l.base[b], t)
	}
}

func (l *loader) parameter(s Source, r request) *nn.Parameter {
	l.model.config.fail(l.cancelled())
	t := l.find(s.path)
	drawn := l.options.Random || r.drawn || t == nil && s.fresh && l.model.NewHead
	if t == nil && !drawn && !l.dry {
		l.fail("the weights lack %s, which %s calls for; the two are not of one model, so download it again",
			message.Quote(s.path), configFile)
	}
	if !l.ok() {
		return &nn.Parameter{}
	}
	// What differs from the base model, or is a head, is trained in full beside the adapters and saved with them.
	whole := s.head || drawn && !l.options.Random || !drawn && t.adapter
	trained := l.options.Train && (whole || l.options.LoRA == 0 && l.adapter == nil)
	l.model.whole[s.path] = whole

	var x *eager.Tensor
	dtype := l.model.declaredDType()
	if drawn {
		x = l.draw(r)
	} else {
		x, dtype = l.read(t, r), t.DType.Array()
	}
	dtype = cmp.Or(quantize.DTypeFor(s.path, r.storage), dtype)
	if trained || whole || !r.matrix || !dtype.IsStored() {
		dtype = eager.Float32
	}
	if x.DType() != dtype {
		x = l.context.Cast(x, dtype)
	}
	parameter := nn.NewParameter(s.path, x)
	err := parameter.Err()
	if err == nil && trained && len(r.shape) > 1 {
		err = parameter.Divide(l.options.Divide)
	}
	if err != nil {
		l.fail("%s: %w", s.path, err)
	}
	parameter.Frozen, l.model.stored[parameter.Variable] = !trained, dtype.IsStored()
	return parameter
}

func (l *loader) draw(r request) *eager.Tensor {
	switch {
	case !r.random:
		return l.init.Fill(r.start, r.shape...)
	case l.options.Random: // these are many, and uniform numbers are several times as quick
		return l.init.Uniform(math.Sqrt(3)*l.deviation, r.shape...)
	}
	return l.init.Normal(l.deviation, r.shape...)
}

func isQuantized(dtype eager.DType) bool { return dtype == eager.Qint8 || dtype == eager.Qint4 }

func (l *loader) read(t *stored, r request) *eager.Tensor {
	dtype, shape := t.DType.Array(), r.shape
	transposed := r.transposed && !isQuantized(dtype) // quantized rows are always the outputs
	if transposed {
		shape = []int{shape[1], shape[0]}
	}
	switch {
	case !slices.Equal(t.Shape, shape):
		return eager.Fail(fmt.Errorf("it is %v in %s, and %v by the model's settings; "+
			"the two are not of one model, so download it again", t.Shape, t.fileName, shape))
	case !dtype.IsFloat() && !dtype.IsStored():
		return eager.Fail(fmt.Errorf("it is %s in %s; choose a model in float32, float16 or bfloat16",
			message.Printable(string(t.DType)), t.fileName))
	case transposed && dtype == eager.Float32:
		return l.transpose(t)
	case transposed:
		return l.context.Transpose(l.context.Cast(t.tensor(), eager.Float32))
	}
	return t.tensor()
}

// tensor returns the elements in the file's dtype, mapped where that is possible.
func (t *stored) tensor() *eager.Tensor {
	b, err := t.file.Array(t.Name)
	if err != nil {
		return eager.Fail(err)
	}
	return eager.Borrow(b)
}

// transpose reads a float32 matrix into memory that the next one uses again. Mapping it would hold the model twice,
// and so would garbage of its size.
func (l *loader) transpose(t *stored) *eager.Tensor {
	const strip = 16 // the rows that fill a line of the cache, in the result
	rows, columns := t.Shape[0], t.Shape[1]
	l.scratch = slices.Grow(l.scratch[:0], rows*columns)[:rows*columns]
	raw := make([]byte, 4*min(strip, rows)*columns)
	for first := 0; first < rows; first += strip {
		count := min(strip, rows-first)
		n, err := t.data.ReadAt(raw[:4*count*columns], t.Offset+4*int64(first)*int64(columns))
		if n < 4*count*columns {
			return eager.Fail(err)
		}
		for j := range columns {
			out := l.scratch[j*rows+first:][:count]
			for i := range out {
				out[i] = math.Float32frombits(binary.LittleEndian.Uint32(raw[4*(i*columns+j):]))
			}
		}
	}
	b, err := eager.BufferOf(l.scratch, columns, rows)
	if err != nil {
		return eager.Fail(err)
	}
	return eager.Borrow(b)
}

// counter returns a number that does not change the results, and that old files lack.
func (l *loader) counter(name string) *eager.Variable {
	if t := l.find(name); t != nil && len(t.Shape) == 0 && t.DType.Array() == eager.Int64 {
		return eager.NewVariable(name, t.tensor())
	}
	return eager.NewVariable(name, eager.Scalar[int64](0))
}

func (l *loader) spare(name string, shape ...int) {
	if t := l.find(name); t != nil && slices.Equal(t.Shape, shape) && l.ok() {
		x := t.tensor()
		l.model.spares[name] = func() *eager.Tensor { return x }
		return
	}
	deviation := l.deviation * float64(len(shape)-1) // a bias starts as zeros
	l.model.spares[name] = func() *eager.Tensor { return nn.NewInitializer(0).Normal(deviation, shape...) }
}

// checkUnused fails if the files have a tensor that would have changed the results in transformers.
func (l *loader) checkUnused() {
	m := l.model
	inBody := func(t *stored) bool { return strings.HasPrefix(t.Name, m.architecture.Prefix+".") }
	// A body with its prefix shows what is outside it, which may be the head of another task.
	otherHead := !m.ownHead && slices.ContainsFunc(slices.Collect(maps.Values(l.base)), inBody)
	for _, tensors := range []map[string]*stored{l.base, l.changed} {
		for _, key := range slices.Sorted(maps.Keys(tensors)) {
			t := tensors[key]
			harmless := slices.ContainsFunc(m.architecture.Unused, func(pattern string) bool {
				matches, _ := path.Match(pattern, key)
				return matches
			})
			if !t.used && !harmless && (t.adapter || inBody(t) || !otherHead) {
				l.fail("%s has %s, for which a %s with these settings has no place in pdev; "+
					"check that the files are of one model", t.fileName, message.Quote(t.Name), m.Type)
			}
		}
	}
}
