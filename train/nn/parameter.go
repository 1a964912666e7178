package nn

import (
	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/callsite"
)

// Parameter is a variable that training changes. A model's plain *eager.Variable
// is a buffer: saved with the model, and not trained.
type Parameter struct {
	*eager.Variable
	// Frozen keeps the parameter out of [Trainable]. A trainer sees a change at its next step.
	Frozen bool
	// Aliases are other names for [Match], each in place of the field's name or the map's key.
	// They do not appear in files.
	Aliases []string

	made callsite.Site // for errors of a layer that no line of the user's calls
}

// NewParameter returns a parameter that holds a copy of value. The name is for error
// messages; the field that holds the parameter names it in files.
func NewParameter(name string, value *eager.Tensor) *Parameter {
	return &Parameter{Variable: eager.NewVariable(name, value), made: callsite.Here()}
}

// Value reads the parameter.
func (w *Parameter) Value(p *Pass) *eager.Tensor {
	if w == nil {
		return p.invalid("a parameter is nil; make layers with their New functions")
	}
	return p.Read(w.Variable)
}

// StateDict returns a model's parameters and buffers by name, as PyTorch's
// state_dict does. A tied parameter appears under each of its names.
//
// It searches pointers, interfaces, structs, slices, arrays and maps.
// A field's name is its Go name in snake_case, or else the tag `nn:"name"`;
// the tag `nn:"-"` skips it, and an embedded field adds no name. A variable in an
// unexported field is an error, since it would go untrained and unsaved.
func StateDict(model any) (map[string]*eager.Variable, error) {
	entries, err := walk(model)
	if err != nil {
		return nil, err
	}
	state := make(map[string]*eager.Variable, len(entries))
	for _, e := range entries {
		state[e.name] = e.variable
	}
	return state, nil
}

// NamedParameter is a parameter under one of its names.
type NamedParameter struct {
	Name string
	*Parameter
}

// Parameters returns a model's parameters, frozen or not, in the order of its fields and
// with the names of [StateDict]. A tied parameter appears under each of its names.
func Parameters(model any) ([]NamedParameter, error) {
	entries, err := walk(model)
	var all []NamedParameter
	for _, e := range entries {
		if e.parameter != nil {
			all = append(all, NamedParameter{e.name, e.parameter})
		}
	}
	return all, err
}

// Trainable returns a model's parameters in the order of its fields, each once,
// without those that are frozen.
func Trainable(model any) ([]*eager.Variable, error) {
	entries, err := walk(model)
	skip := frozenIn(entries)
	var vars []*eager.Variable
	for _, e := range entries {
		if e.parameter != nil && !skip[e.variable] {
			vars, skip[e.variable] = append(vars, e.variable), true
		}
	}
	return vars, err
}

// frozenIn marks each variable that is frozen under any of its names.
func frozenIn(entries []entry) map[*eager.Variable]bool {
	frozen := map[*eager.Variable]bool{}
	for _, e := range entries {
		frozen[e.variable] = frozen[e.variable] || e.parameter != nil && e.parameter.Frozen
	}
	return frozen
}

// Freeze sets Frozen on every parameter of a model, or of a part of one.
func Freeze(model any, frozen bool) error {
	entries, err := walk(model)
	for _, e := range entries {
		if e.parameter != nil {
			e.parameter.Frozen = frozen
		}
	}
	return err
}
