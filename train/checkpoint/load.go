package checkpoint

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/format/safetensors"
	"github.com/pdev/pdev/internal/message"
)

// LoadModel sets every variable of a model's [nn.StateDict] from the file, or on an
// error none. Floats may be F32, F64, F16 or BF16. A missing, extra or misshapen
// tensor is [ErrMismatch], with its name; a tied parameter needs only one of its
// names. Of a checkpoint it loads just the model.
func (f *File) LoadModel(model any) error {
	return named(f.name, f.load(model, nil, false))
}

// Restore is [File.LoadModel] for a checkpoint, with the variables that it was
// saved with as State.
func (f *File) Restore(model any, state map[string]*eager.Variable) error {
	if f.Kind != KindCheckpoint {
		return named(f.name, fmt.Errorf("%w: it holds only a model's weights, and is not a checkpoint", ErrMismatch))
	}
	return named(f.name, f.load(model, state, true))
}

func (f *File) load(model any, state map[string]*eager.Variable, withState bool) error {
	if f.content == nil {
		return errors.New("checkpoint: the File was not made by Open, OpenFS or Read")
	}
	variables, err := combine(model, state)
	if err != nil {
		return err
	}
	if err := f.checkNames(variables, withState); err != nil {
		return err
	}
	c := eager.NewContext()
	return c.Transaction(func() error {
		loaded := map[*eager.Variable]string{}
		for _, t := range f.Tensors {
			if v := variables[t.Name]; v != nil {
				if err := f.assign(c, v, t.Name, loaded); err != nil {
					return fmt.Errorf("%w: tensor %s: %w", ErrMismatch, message.Quote(t.Name), err)
				}
			}
		}
		return nil
	})
}

func (f *File) checkNames(variables map[string]*eager.Variable, withState bool) error {
	var missing, extra, problems []string
	found := map[*eager.Variable]bool{}
	for _, t := range f.Tensors {
		if v := variables[t.Name]; v != nil {
			found[v] = true
		} else if withState || !t.State {
			extra = append(extra, t.Name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(variables)) {
		if !found[variables[name]] {
			missing = append(missing, name)
		}
	}
	if len(missing) > 0 {
		problems = append(problems, "missing tensors "+message.QuoteList(missing))
	}
	if len(extra) > 0 {
		problems = append(problems, "extra tensors "+message.QuoteList(extra))
	}
	if len(problems) > 0 {
		return fmt.Errorf("%w: %s", ErrMismatch, strings.Join(problems, "; "))
	}
	return nil
}

// assign sets v from a tensor. loaded has the name that each variable was set from.
func (f *File) assign(c *eager.Context, v *eager.Variable, name string, loaded map[*eager.Variable]string) error {
	if info, _ := f.content.Lookup(name); !slices.Equal(info.Shape, v.Shape()) {
		return fmt.Errorf("it is %v, and the model's is %v", info.Shape, v.Shape())
	}
	t, err := f.content.Read(name)
	if err != nil {
		return err
	}
	if first, tied := loaded[v]; tied {
		var twin safetensors.Tensor
		if twin, err = f.content.Read(first); err == nil && !bytes.Equal(twin.Data, t.Data) {
			err = fmt.Errorf("it differs from %s, to which the model ties it", message.Quote(first))
		}
		return err
	}
	loaded[v] = name
	return c.Assign(v, decode(t, v.DType()))
}
