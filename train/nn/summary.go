package nn

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/train/internal/batch"
)

// Summary describes a model. Its String is a table.
type Summary struct {
	// Layers has the model itself first, and each layer before those that it holds.
	Layers []LayerSummary
	// These count numbers. A tied parameter counts once.
	Parameters, Trainable, Buffers int
}

// LayerSummary is a module, or anything else that holds variables.
type LayerSummary struct {
	Name, Type string
	// Output is the shape of its last result. It is known for the model, for the layers of this package that have
	// parameters, and for the modules of a [Sequential], if they ran. Otherwise it is nil.
	Output []int
	// Weights are its own parameters, under the names of their fields.
	Weights []NamedParameter
	// Parameters counts their numbers, and those of the layers that it holds.
	Parameters int
}

// Summarize runs a model on x in an [Evaluation] pass, and describes its layers.
func Summarize(model Module, x *eager.Tensor) (Summary, error) {
	return SummarizeWith(model, func(p *Pass) *eager.Tensor { return model.Forward(p, x) })
}

// SummarizeWith is [Summarize] for any model, which forward runs. If that is nil, no output is known.
func SummarizeWith(model any, forward func(p *Pass) *eager.Tensor) (Summary, error) {
	parts := partsOf{byName: map[string]*part{}}
	w, err := searchWith(model, parts.add)
	if err != nil {
		return Summary{}, err
	}
	outputs := map[reference][]int{}
	if forward != nil {
		p := Evaluation(eager.NewContext())
		p.Random = NewRandomState(0)
		batch.Of(p).Gave = func(layer any, y *eager.Tensor) { outputs[referenceTo(reflect.ValueOf(layer))] = y.Shape() }
		err = p.Scope(func() error {
			return p.Transaction(func() error {
				y := forward(p)
				outputs[reference{}] = y.Shape()
				return cmp.Or(y.Err(), errUndo)
			})
		})
	}
	if err != nil && !errors.Is(err, errUndo) {
		return Summary{}, err
	}
	return parts.summary(w.entries, outputs), nil
}

var errUndo = errors.New("undo what the pass has assigned")

// gave tells a summary, if the pass is for one, what a layer has returned.
func (p *Pass) gave(layer any, output **eager.Tensor) {
	if tell := batch.Of(p).Gave; tell != nil {
		tell(layer, *output)
	}
}

func referenceTo(pointer reflect.Value) reference {
	return reference{pointer.Type(), pointer.Pointer()}
}

// part is the values of a model that go by one name, such as an interface, the pointer in it, and its struct.
type part struct {
	LayerSummary
	isModule   bool
	references []reference
	counted    map[*eager.Variable]bool
}

type partsOf struct {
	all    []*part
	byName map[string]*part
}

func (s *partsOf) add(name string, v reflect.Value) {
	if !v.CanInterface() || v.Kind() == reflect.Interface && v.IsNil() {
		return
	}
	p := s.byName[name]
	if p == nil {
		p = &part{LayerSummary: LayerSummary{Name: name}, counted: map[*eager.Variable]bool{}}
		s.all, s.byName[name] = append(s.all, p), p
	}
	if v.CanAddr() {
		p.references = append(p.references, referenceTo(v.Addr()))
	}
	if v.Kind() != reflect.Pointer && v.Kind() != reflect.Interface {
		p.Type = cmp.Or(p.Type, v.Type().Name(), v.Type().String())
	}
	if v.Type() == reflect.TypeFor[Sequential]() && v.Len() > 0 { // which gives what its last module does
		p.references = append(p.references, referenceTo(v.Index(v.Len()-1).Addr()))
	}
	p.isModule = p.isModule || v.Type().Implements(reflect.TypeFor[Module]())
}

func (s *partsOf) summary(entries []entry, outputs map[reference][]int) (total Summary) {
	frozen, counted := frozenIn(entries), map[*eager.Variable]bool{}
	for _, e := range entries {
		size := eager.Spec{Shape: e.variable.Shape()}.Size()
		switch {
		case counted[e.variable]:
		case e.parameter == nil:
			total.Buffers += size
		case frozen[e.variable]:
			total.Parameters += size
		default:
			total.Parameters, total.Trainable = total.Parameters+size, total.Trainable+size
		}
		counted[e.variable] = true
		if e.parameter == nil {
			continue
		}
		owner := s.byName[e.owner]
		owner.Weights = append(owner.Weights, NamedParameter{strings.TrimPrefix(e.name, e.owner+"."), e.parameter})
		for name := e.owner; ; name = name[:max(strings.LastIndexByte(name, '.'), 0)] {
			if p := s.byName[name]; p != nil && !p.counted[e.variable] {
				p.Parameters, p.counted[e.variable] = p.Parameters+size, true
			}
			if name == "" {
				break
			}
		}
	}
	s.all[0].references = append(s.all[0].references, reference{})
	for i, p := range s.all {
		for _, ref := range p.references {
			if shape := outputs[ref]; shape != nil {
				p.Output = shape
			}
		}
		if i == 0 || p.isModule || len(p.counted) > 0 {
			total.Layers = append(total.Layers, p.LayerSummary)
		}
	}
	return total
}

// String returns a line for each layer, and the totals.
func (s Summary) String() string {
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	_, _ = fmt.Fprintln(table, "Layer\tType\tOutput\tParameters\tWeights")
	for _, l := range s.Layers {
		output, weights := "", make([]string, len(l.Weights))
		if l.Output != nil {
			output = fmt.Sprint(l.Output)
		}
		for i, w := range l.Weights {
			weights[i] = fmt.Sprint(w.Name, " ", w.Shape())
			if w.Frozen {
				weights[i] += " frozen"
			}
		}
		_, _ = fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\n", cmp.Or(l.Name, "(model)"), l.Type, output,
			withCommas(l.Parameters), strings.Join(weights, ", "))
	}
	_ = table.Flush() // a builder takes everything
	lines := slices.Collect(strings.Lines(text.String()))
	for i, line := range lines {
		lines[i] = strings.TrimRight(line, " \n") + "\n"
	}
	return strings.Join(lines, "") + fmt.Sprintf("%s parameters, of which %s are trained; %s numbers in buffers",
		withCommas(s.Parameters), withCommas(s.Trainable), withCommas(s.Buffers))
}

// withCommas writes a number with commas between the thousands.
func withCommas(n int) string {
	if n < 1000 {
		return strconv.Itoa(n)
	}
	return fmt.Sprintf("%s,%03d", withCommas(n/1000), n%1000)
}
