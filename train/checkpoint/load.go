package checkpoint

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/message"
	"github.com/pdev/pdev/internal/runtime/array"
)

// LoadModel sets every variable of a model's [nn.StateDict] from the file, or on an
// error none. Floats may be F32, F64, F16 or BF16. A missing, extra or misshapen
// tensor is [ErrMismatch], with its name, and so is an adapter with another alpha.
//
// As in PyTorch, a tied parameter needs only one
// of its names, and a BatchNorm's num_batches_tracked may be missing. Of a checkpoint it
// loads just the model, which must already have the tensors that the file omits.
func (f *File) LoadModel(model any) error { return f.load(model, nil, false) }

// Restore is [File.LoadModel] for a checkpoint, with the variables that it was
// saved with as State.
func (f *File) Restore(model any, state map[string]*eager.Variable) error {
	return f.load(model, state, true)
}

func (f *File) load(model any, state map[string]*eager.Variable, withState bool) error {
	variables, sources, err := f.match(model, state, withState)
	if err != nil {
		return err
	}
	return named(f.name, f.assignAll(variables, sources))
}

// match returns the variables by their names in a file, and the tensor to set each name from.
func (f *File) match(
	model any, state map[string]*eager.Variable, withState bool,
) (variables map[string]*eager.Variable, sources map[string]string, err error) {
	if withState && f.Kind != KindCheckpoint {
		err := fmt.Errorf("%w: it holds only a model's weights, and is not a checkpoint", ErrMismatch)
		return nil, nil, named(f.name, err)
	}
	variables, err = f.variablesOf(model, state)
	if err != nil {
		return nil, nil, err
	}
	sources, err = f.matchAll(variables, withState)
	if err == nil {
		err = cmp.Or(f.verifyOmitted(variables), f.verifyAlphas(model, sources))
	}
	return variables, sources, named(f.name, err)
}

func (f *File) variablesOf(model any, state map[string]*eager.Variable) (map[string]*eager.Variable, error) {
	variables, err := combine(model, state)
	return variables, named(f.name, err)
}

// aliases returns the tensor that is stored for each name that has none. The function
// save_model of safetensors stores a tied weight once, and notes its other names so.
func (f *File) aliases() map[string]string {
	aliases := map[string]string{}
	for name, stored := range f.Metadata {
		if f.Kind == KindWeights && f.contents[name] == nil && f.contents[stored] != nil {
			aliases[name] = stored
		}
	}
	return aliases
}

// matchAll returns the tensor to set each name from, unless one is missing or left over.
func (f *File) matchAll(variables map[string]*eager.Variable, withState bool) (sources map[string]string, err error) {
	var missing, extra, problems []string
	sources, used := map[string]string{}, map[string]bool{}
	for name, stored := range f.aliases() {
		if variables[name] != nil {
			sources[name], used[stored] = stored, true
		}
	}
	for _, t := range f.Tensors {
		if variables[t.Name] != nil {
			sources[t.Name] = t.Name
		} else if !used[t.Name] && (withState || !t.State) {
			extra = append(extra, t.Name)
		}
	}
	found := sourced(variables, sources)
	for _, name := range slices.Sorted(maps.Keys(f.Omitted)) {
		found[variables[name]] = true
		if variables[name] == nil {
			extra = append(extra, name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(variables)) {
		counter := strings.HasSuffix("."+name, ".num_batches_tracked") // older PyTorch had none
		if !found[variables[name]] && (withState || !counter) {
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
		return nil, fmt.Errorf("%w: %s", ErrMismatch, strings.Join(problems, "; "))
	}
	return sources, nil
}

// sourced returns the variables that have a source under any of their names.
func sourced(variables map[string]*eager.Variable, sources map[string]string) map[*eager.Variable]bool {
	found := map[*eager.Variable]bool{}
	for name := range sources {
		found[variables[name]] = true
	}
	return found
}

func (f *File) verifyOmitted(variables map[string]*eager.Variable) error {
	now := eager.NewSnapshot(slices.Collect(maps.Values(variables))...)
	defer now.Close()
	for _, name := range slices.Sorted(maps.Keys(f.Omitted)) {
		t, err := encode(name, now, variables[name])
		if err != nil {
			return err
		}
		have, err := digest(t)
		if err != nil {
			return err
		}
		if have != f.Omitted[name] {
			return fmt.Errorf("%w: it leaves out the frozen tensor %s, and the model's differs; "+
				"first load the weights that the run began with", ErrMismatch, message.Quote(name))
		}
	}
	return nil
}

// assignAll sets variables from their sources, in one transaction.
func (f *File) assignAll(variables map[string]*eager.Variable, sources map[string]string) error {
	c := eager.NewContext()
	return c.Transaction(func() error {
		loaded := map[*eager.Variable]string{}
		for _, name := range slices.Sorted(maps.Keys(sources)) {
			first, err := f.fits(variables[name], sources[name], loaded)
			if first {
				err = f.assign(c, variables[name], sources[name])
			}
			if err != nil {
				return aboutTensor(sources[name], err)
			}
		}
		return nil
	})
}

var errNotInFile = errors.New("it is not in the file")

func aboutTensor(name string, err error) error {
	if errors.Is(err, eager.ErrTooLarge) {
		return fmt.Errorf("tensor %s: %w", message.Quote(name), err)
	}
	return fmt.Errorf("%w: tensor %s: %w", ErrMismatch, message.Quote(name), err)
}

// assign sets v from a tensor of its shape.
func (f *File) assign(c *eager.Context, v *eager.Variable, name string) error {
	t, err := f.contents[name].Read(name)
	if err == nil { // decode converts it
		err = array.Reserve(array.ByteSize(eager.Spec{DType: v.DType(), Shape: v.Shape()}), "a copy of it")
	}
	if err != nil {
		return err
	}
	defer array.Discard(2 * len(t.Data))
	return c.Assign(v, decode(t, v.DType()))
}
