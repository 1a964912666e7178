package onnx

import (
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/elements"
	"github.com/pdev/pdev/internal/format/onnxfile"
	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/train/nn"
	"github.com/pdev/pdev/train/onnx/internal/translate"
)

// Option configures the loading of a model.
type Option func(*loader)

// WithParameters overrules the choice of what is trained, since a file stores weights and
// constants alike. choose is given each float initializer's name and the choice so far.
func WithParameters(choose func(name string, trained bool) bool) Option {
	return func(l *loader) { l.choose = choose }
}

// Load reads a model, with any external data from its folder. A model that needs what is
// not supported is an error that names all of it, and matches [errors.ErrUnsupported].
func Load(path string, opts ...Option) (*Model, error) {
	file, err := onnxfile.Open(path)
	return load(path, file, err, opts)
}

// LoadFS is [Load] for a file of fsys, such as an embedded one.
func LoadFS(fsys fs.FS, name string, opts ...Option) (*Model, error) {
	if fsys == nil {
		return nil, fmt.Errorf("onnx: %w: the file system is nil", eager.ErrValue)
	}
	file, err := onnxfile.OpenFS(fsys, name)
	return load(name, file, err, opts)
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
	stored, err := l.readAll()
	if err != nil {
		return nil, fileError(name, err)
	}
	return newModel(file.Model, l.program, stored), nil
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
	file    *onnxfile.File
	program *translate.Program
	judge   *translate.Judge
	choose  func(name string, trained bool) bool
	scratch []byte // every tensor passes through it, so that reading leaves no garbage
}

func newLoader(file *onnxfile.File, opts []Option) (l *loader, err error) {
	l = &loader{file: file}
	for _, opt := range opts {
		if opt != nil {
			opt(l)
		}
	}
	translate.Untie(file.Model)
	translate.Hoist(file.Model)
	if l.program, err = translate.Compile(file.Model); err != nil {
		return nil, err
	}
	l.judge = l.program.Judge(file.Model)
	return l, nil
}

// read returns a tensor's elements, which are valid until the next call.
func (l *loader) read(t *onnxfile.Tensor) (eager.Buffer, error) {
	if l.scratch == nil {
		largest, total := 0, 0
		l.file.Graph.Tensors(func(t *onnxfile.Tensor) {
			largest, total = max(largest, array.ByteSize(t.Spec())), total+array.ByteSize(t.Spec())
		})
		if err := array.CheckMemory(total+largest, "the model"); err != nil {
			return eager.Buffer{}, err
		}
		if err := array.Reserve(largest, "the model"); err != nil {
			return eager.Buffer{}, err
		}
		l.scratch = array.Alloc(largest)
	}
	if err := array.CheckKnown(t.Spec()); err != nil {
		return eager.Buffer{}, err
	}
	content := array.In(l.scratch, t.Spec())
	return content, t.Read(content)
}

func (l *loader) trains(t *onnxfile.Tensor, content eager.Buffer) bool {
	trained := l.judge.IsWeight(t.Name, content)
	if l.choose != nil && content.DType.IsFloat() {
		return l.choose(t.Name, trained)
	}
	return trained
}

func (l *loader) readAll() (stored map[*onnxfile.Tensor]translate.Stored, err error) {
	stored = map[*onnxfile.Tensor]translate.Stored{}
	outermost := map[*onnxfile.Tensor]bool{}
	for _, t := range l.file.Graph.Initializers {
		outermost[t] = true
	}
	l.file.Graph.Tensors(func(t *onnxfile.Tensor) {
		var content eager.Buffer
		if err == nil {
			content, err = l.read(t)
		}
		if err != nil {
			return
		}
		var s translate.Stored
		if outermost[t] && l.trains(t, content) {
			s.Parameter = nn.NewParameter(t.Name, eager.Borrow(content))
			t.Variable = s.Parameter.Variable
		} else {
			s.Constant = elements.Tensor(content)
		}
		stored[t], t.Content = s, s.Elements
	})
	return stored, err
}
