package models

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/pdev/pdev/internal/format/onnxfile"
	"github.com/pdev/pdev/internal/message"
	"github.com/pdev/pdev/train/checkpoint"
	"github.com/pdev/pdev/train/data"
	"github.com/pdev/pdev/train/onnx"
)

// ErrNoDescription matches a file that has weights alone, such as one of PyTorch's.
// Load those into a model of your own, and give it to [NewPredictor].
var ErrNoDescription = errors.New("does not describe its model and data")

// Open reads a model or a checkpoint that pdev train wrote, or an ONNX file that it or pdev export did.
func Open(path string) (*Predictor, error) {
	if onnxfile.IsPath(path) {
		return seal(withStoredEncoding(onnx.Load(path)))
	}
	file, err := checkpoint.OpenLazily(checkpoint.Path(path))
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return seal(load(file, message.Printable(path)))
}

// OpenFS is [Open] for any file system, such as an embed.FS.
func OpenFS(fsys fs.FS, name string) (*Predictor, error) {
	if onnxfile.IsFile(fsys, name) {
		return seal(withStoredEncoding(onnx.LoadFS(fsys, name)))
	}
	file, err := checkpoint.OpenFS(fsys, name)
	if err != nil {
		return nil, err
	}
	return seal(load(file, message.Printable(name)))
}

// seal spares a predictor that was read from a file the check for changes of its model.
func seal(p *Predictor, err error) (*Predictor, error) {
	if err == nil {
		p.sealed.Store(true)
	}
	return p, err
}

func load(file *checkpoint.File, name string) (*Predictor, error) {
	if file.Description == nil || file.Encoding == nil {
		return nil, fmt.Errorf("%s %w", name, ErrNoDescription)
	}
	file, _, err := Migrate(file)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	d, err := Parse(file.Description)
	if d.Kind == ONNX {
		return nil, fmt.Errorf("%s has the weights of an ONNX model, without its graph; "+
			"run pdev train again with an --out that ends in .onnx", name)
	} else if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	d = d.Complete()
	if e := file.Encoding; d.Outputs != e.Outputs || !slices.Equal(d.Input, e.Shape) ||
		!slices.Equal(d.Lookups, e.Lookups()) || (d.Kind == GPT) != (e.Task == data.NextToken) {
		return nil, fmt.Errorf("%s: its model does not fit its data's encoding; write the file again with pdev train",
			name)
	}
	module, err := Build(d, 0)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	if err := file.LoadModel(module); err != nil {
		return nil, err
	}
	p, err := NewPredictor(module, file.Encoding)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	p.description = d
	return p, nil
}
