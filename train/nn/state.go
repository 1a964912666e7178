package nn

import (
	"fmt"
	"maps"
	"reflect"
	"slices"

	"github.com/pdev/pdev/eager"
)

// Stateful is a model, or a part of one, with variables that only training needs, such as a discriminator's
// *optim.Optimizer. A run's checkpoint keeps them, and a model's file does not. They lie in unexported fields.
type Stateful interface {
	State() map[string]*eager.Variable
}

// TrainingState returns the variables of all that is [Stateful] in a model, each under the name of its
// field and then its own, as in "optimizer.0.exp_avg". It leaves out those that [StateDict] has.
func TrainingState(model any) (map[string]*eager.Variable, error) {
	var kept []named[map[string]*eager.Variable]
	w, err := searchWith(model, func(name string, v reflect.Value) {
		if keeper := asStateful(v); keeper != nil { // before its fields are searched, since State may make some
			kept = append(kept, named[map[string]*eager.Variable]{name, keeper.State()})
		}
	})
	if err != nil {
		return nil, err
	}
	state, seen := map[string]*eager.Variable{}, map[*eager.Variable]bool{}
	for _, e := range w.entries {
		seen[e.variable] = true
	}
	for _, keeper := range kept {
		own := keeper.value
		for _, key := range slices.Sorted(maps.Keys(own)) {
			switch name, v := join(keeper.name, key), own[key]; {
			case v.Err() != nil:
				return nil, fmt.Errorf("nn: the state %q: %w", name, v.Err())
			case seen[v]:
			case state[name] != nil:
				return nil, fmt.Errorf("nn: two variables of the state are named %q", name)
			default:
				state[name], seen[v] = v, true
			}
		}
	}
	saved := map[uintptr]bool{}
	for v := range seen {
		saved[reflect.ValueOf(v).Pointer()] = true
	}
	for _, v := range w.private {
		if !saved[v.value] {
			return nil, fmt.Errorf("nn: the variable at %q would not be saved: it is in no exported field of the "+
				"model, and no State returns it", v.name)
		}
	}
	return state, nil
}

// asStateful returns nil unless v is. A pointer or an interface counts as what it leads to.
func asStateful(v reflect.Value) Stateful {
	if v.Kind() == reflect.Pointer || v.Kind() == reflect.Interface || !v.CanInterface() {
		return nil
	}
	if v.CanAddr() {
		v = v.Addr()
	}
	if !v.Type().Implements(reflect.TypeFor[Stateful]()) {
		return nil
	}
	return v.Interface().(Stateful)
}
