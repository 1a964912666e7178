package checkpoint

import (
	"fmt"
	"maps"
	"slices"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/message"
)

// Report says what [File.LoadPart] loaded and what it left out. Each list is sorted.
type Report struct {
	Loaded    []string // the model's tensors that were set
	Missing   []string // the model's that the file lacks
	Misshapen []string // the model's that the file has in another shape, as a new head's are
	Unused    []string // the file's, by their names there, that the model has no place for
}

// String gives the report in one line.
func (r Report) String() string {
	text := fmt.Sprintf("loaded %d tensors", len(r.Loaded))
	for i, names := range [][]string{r.Missing, r.Misshapen, r.Unused} {
		if len(names) > 0 {
			text += fmt.Sprintf("; %s: %s", []string{"not in the file", "of another shape", "not in the model"}[i],
				message.QuoteList(names))
		}
	}
	return text
}

// LoadPart sets those of a model's variables that the file has under the same name and in the
// same shape, and leaves the others as they are. If rename is not nil, it turns each of the
// file's names into the model's, or into "" to leave that tensor out. A file that has nothing
// for the model is [ErrMismatch]. On an error nothing changes.
func (f *File) LoadPart(model any, rename func(name string) string) (Report, error) {
	variables, err := f.variablesOf(model, nil)
	if err != nil {
		return Report{}, err
	}
	var report Report
	sources, misshapen := map[string]string{}, map[*eager.Variable]bool{}
	aliases, byName := f.aliases(), map[string]TensorInfo{}
	for _, t := range f.Tensors {
		if !t.State {
			byName[t.Name], aliases[t.Name] = t, t.Name
		}
	}
	for _, name := range slices.Sorted(maps.Keys(aliases)) {
		target, stored := name, aliases[name]
		if rename != nil {
			target = rename(name)
		}
		switch v := variables[target]; {
		case v == nil || target == "" && name != "":
			if stored == name {
				report.Unused = append(report.Unused, name)
			}
		case sources[target] != "":
			return Report{}, named(f.name, fmt.Errorf("%w: %s and %s are both renamed to %s",
				ErrMismatch, message.Quote(sources[target]), message.Quote(name), message.Quote(target)))
		case !slices.Equal(byName[stored].Shape, v.Shape()):
			misshapen[v] = true
		default:
			sources[target] = stored
		}
	}
	found := sourced(variables, sources)
	for _, name := range slices.Sorted(maps.Keys(variables)) {
		switch v := variables[name]; {
		case found[v]:
			report.Loaded = append(report.Loaded, name)
		case misshapen[v]:
			report.Misshapen = append(report.Misshapen, name)
		default:
			report.Missing = append(report.Missing, name)
		}
	}
	if len(sources) == 0 {
		return report, named(f.name, fmt.Errorf("%w: %v", ErrMismatch, report))
	}
	if err := f.verifyAlphas(model, sources); err != nil {
		return Report{}, named(f.name, err)
	}
	if err := f.assignAll(variables, sources); err != nil {
		return Report{}, named(f.name, err)
	}
	return report, nil
}
