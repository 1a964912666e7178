package onnx

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/elements"
	"github.com/pdev/pdev/internal/format/onnxfile"
	"github.com/pdev/pdev/internal/message"
	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/train/nn"
	"github.com/pdev/pdev/train/onnx/internal/pytorch"
	"github.com/pdev/pdev/train/onnx/internal/translate"
)

// Option configures the loading of a model.
type Option func(*loader)

// WithParameters overrules the choice of what is trained, since a file stores weights and
// constants alike. choose is given each float initializer's name and the choice so far.
func WithParameters(choose func(name string, trained bool) bool) Option {
	return func(l *loader) { l.choose = choose }
}

// Verbatim keeps the weights as the exporter left them: those that the new exporter merged stay
// one, and a transposed copy stays a second. Checkpoints of pdev's earlier releases have them so.
func Verbatim() Option { return func(l *loader) { l.verbatim = true } }

// Load reads a model, with any external data from its folder. A model that needs what is
// not supported is an error that names all of it, and matches [errors.ErrUnsupported].
func Load(path string, opts ...Option) (*Model, error) {
	file, err := onnxfile.Open(path)
	return load(path, file, err, opts)
}

// LoadFS is [Load] for a file of fsys, such as an embedded one.
func LoadFS(fsys fs.FS, name string, opts ...Option) (*Model, error) {
	file, err := onnxfile.OpenFS(fsys, name)
	return load(name, file, err, opts)
}

// Read is [Load] for the bytes of a file that has no external data.
func Read(content []byte) (*Model, error) {
	file, err := onnxfile.OpenBytes(content)
	return load("the model", file, err, nil)
}

func load(name string, file *onnxfile.File, err error, opts []Option) (*Model, error) {
	if err != nil {
		return nil, fileError(name, err)
	}
	defer file.Close()
	l, err := newLoader(file, opts)
	if err != nil {
		return nil, fileError(name, err)
	}
	if list := l.program.Unsupported; len(list) > 0 {
		return nil, fileError(name, unsupportedError(list))
	}
	if l.faulty != nil {
		return nil, fileError(name, l.faulty)
	}
	stored, err := l.readAll()
	if err != nil {
		return nil, fileError(name, err)
	}
	return newModel(file.Model, l.program, stored, l.notes()), nil
}

func fileError(name string, err error) error {
	if _, named := err.(*fs.PathError); named { //nolint:errorlint // a wrapped one names some other file
		return err
	}
	return fmt.Errorf("%s: %w", name, err)
}

type unsupportedError []string

func (e unsupportedError) Error() string {
	return "the model needs what is not supported: " + strings.Join(e, ", ")
}

func (unsupportedError) Unwrap() error { return errors.ErrUnsupported }

// loader reads the tensors of a file whose graph is well formed.
type loader struct {
	file     *onnxfile.File
	program  *translate.Program
	judge    *translate.Judge
	sources  map[string]pytorch.Source
	faulty   error // why the graph does not compute what its module did
	choose   func(name string, trained bool) bool
	verbatim bool
	stores   bool // weights in the dtype, as WithWeights says
	dtype    eager.DType
	scratch  []byte // tensors pass through it, so that reading leaves little garbage
}

func newLoader(file *onnxfile.File, opts []Option) (l *loader, err error) {
	l = &loader{file: file}
	for _, opt := range opts {
		opt(l)
	}
	merged := pytorch.Untie(file.Model)
	translate.Hoist(file.Model)
	translate.PartSigmoids(file.Graph)
	if !l.verbatim {
		if err := l.checkBiases(); err != nil {
			return nil, err
		}
		pytorch.Rejoin(file.Model, merged)
		pytorch.Part(file.Model)
		if err := pytorch.Tie(file.Model, l.read); err != nil {
			return nil, err
		}
	}
	if l.program, err = translate.Compile(file.Model); err != nil {
		return nil, err
	}
	l.sources = pytorch.Sources(file.Model)
	l.judge = l.program.Judge(file.Model, l.sources)
	return l, nil
}

// checkBiases looks for a bias that the exporter gave to two layers. Zeros are those of an
// untrained model, which are right for both, and a file that pdev tuned has learnt to do with one.
func (l *loader) checkBiases() error {
	if onnxfile.Lookup(l.file.Metadata, "pdev.encoding") != "" {
		return nil
	}
	for _, t := range pytorch.SharedBiases(l.file.Model) {
		if !t.Type.DType().IsFloat() {
			continue
		}
		content, err := l.read(t)
		if err != nil {
			return err
		}
		for i := range content.Size() {
			if array.Float(content, i) != 0 {
				l.faulty = fmt.Errorf("PyTorch's exporter gave two layers the one folded bias %s, so the graph "+
					"does not compute what the model did; export it again with optimize=False", message.Quote(t.Name))
				return nil
			}
		}
	}
	return nil
}

// notes returns what is known of each initializer.
func (l *loader) notes() map[string]note {
	notes := map[string]note{}
	for _, t := range l.file.Graph.Initializers {
		notes[t.Name] = note{l.sources[t.Name], l.judge.IsGuess(t)}
	}
	return notes
}

// checkMemory refuses a model that cannot fit, before any of it is read.
func (l *loader) checkMemory() error {
	largest, total := 0, 0
	l.file.Graph.Tensors(func(t *onnxfile.Tensor) {
		bytes := array.ByteSize(t.Spec())
		largest = max(largest, bytes)
		if l.stores && len(t.Shape) == 2 && (l.dtype != 0 || t.Type.IsHalf()) {
			bytes /= 8 // at the least; each is checked as it is read
		}
		total += bytes
	})
	return array.CheckMemory(total+largest, "the model")
}

// read returns a tensor's elements, which are valid until the next call.
func (l *loader) read(t *onnxfile.Tensor) (eager.Buffer, error) { return l.readAs(t, t.Spec()) }

func (l *loader) readAs(t *onnxfile.Tensor, spec eager.Spec) (eager.Buffer, error) {
	if err := array.CheckKnown(spec); err != nil {
		return eager.Buffer{}, err
	}
	if err := l.grow(array.ByteSize(spec)); err != nil {
		return eager.Buffer{}, err
	}
	content := array.In(l.scratch, spec)
	return content, t.Read(content)
}

// grow gives the scratch memory at least so many bytes.
func (l *loader) grow(bytes int) (err error) {
	if len(l.scratch) < bytes {
		l.scratch = nil
		if err = array.Reserve(bytes, "the model"); err == nil {
			l.scratch = array.Alloc(bytes)
		}
	}
	return err
}

// handOver seals what has just been read if it fills the scratch memory, so that the largest tensor is not held twice.
func (l *loader) handOver(content eager.Buffer) eager.Buffer {
	if len(l.scratch) != len(array.Bytes(content)) {
		return content
	}
	l.scratch = nil
	return array.Seal(content)
}

func (l *loader) readAll() (stored map[*onnxfile.Tensor]translate.Stored, err error) {
	if l.dtype != 0 && !l.dtype.IsStored() {
		return nil, fmt.Errorf("%w: weights cannot be stored as %v", eager.ErrDType, l.dtype)
	}
	if err := l.checkMemory(); err != nil {
		return nil, err
	}
	stored = map[*onnxfile.Tensor]translate.Stored{}
	outermost := map[*onnxfile.Tensor]bool{}
	layouts, uses, fixed := l.program.Layouts(), l.program.Uses(), l.program.RoundsActivations()
	largest := 0 // of the pieces that are packed, which would each leave a smaller scratch behind
	for _, t := range l.file.Graph.Initializers {
		outermost[t] = true
		if layout := layouts[t.Name]; layout != nil {
			largest = max(largest, piecesOf(t, layout)[0].WeightBytes())
		}
	}
	if err := l.grow(largest); err != nil {
		return nil, err
	}
	l.file.Graph.Tensors(func(t *onnxfile.Tensor) {
		var s translate.Stored
		switch {
		case err != nil:
			return
		case outermost[t] && layouts[t.Name] != nil:
			s, err = l.readPacked(t, layouts[t.Name])
		case outermost[t] && t.Type.DType().IsFloat():
			s, err = l.readFloats(t, uses[t.Name], fixed)
		default:
			s, err = l.readConstant(t)
		}
		stored[t], t.Content = s, s.Elements
	})
	return stored, err
}

// readFloats reads an initializer that may be a weight. In a fixed graph none is trained by default.
func (l *loader) readFloats(t *onnxfile.Tensor, use translate.Use, fixed bool) (translate.Stored, error) {
	if dtype := l.storedAs(t, use); dtype != 0 {
		if s, ok, err := l.readStored(t, dtype, use == translate.ByColumns); ok || err != nil {
			return s, err
		}
	}
	content, err := l.read(t)
	if err != nil {
		return translate.Stored{}, err
	}
	trained := !fixed && l.judge.IsWeight(t, content)
	if l.choose != nil {
		trained = l.choose(t.Name, trained)
	}
	if l.stores || !trained { // and not for what training would copy at once
		content = l.handOver(content)
	}
	if !trained {
		return translate.Stored{Constant: elements.Tensor(content)}, nil
	}
	p := nn.NewParameter(t.Name, eager.Borrow(content))
	p.Aliases, t.Variable = slices.Concat(l.sources[t.Name].Names, l.sources[t.Name].Tied), p.Variable
	return translate.Stored{Parameter: p}, nil
}
