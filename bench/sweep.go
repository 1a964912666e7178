package bench

import (
	_ "embed" // for the list of cases
	"slices"
	"strconv"
	"strings"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/tape"
)

// The sweep times every op on one core, alone and with its gradient, to find the
// shapes on which one falls far behind its neighbours.

//go:embed peers/ops.txt
var sweepList string

const (
	sweep = "op/"
	// sweepShare is how many of a sweep's windows fit in one of another benchmark's.
	sweepShare = 100
)

// sweepCase is one combination of a line of the list.
type sweepCase struct {
	op, inputs, argument string
	gradient             bool
}

func sweepBenchmarks() (list []benchmark) {
	for _, k := range sweepCases() {
		list = append(list, benchmark{name: k.name(), measure: k.measure, oneCore: true, extra: true})
	}
	return list
}

func sweepCases() (cases []sweepCase) {
	for line := range strings.Lines(sweepList) {
		if strings.HasPrefix(line, "#") {
			continue
		}
		columns := strings.Split(line, "|")
		arguments := strings.Fields(columns[2])
		if len(arguments) == 0 {
			arguments = []string{""}
		}
		for op := range strings.FieldsSeq(columns[0]) {
			op, constant := strings.CutSuffix(op, "!")
			for inputs := range strings.FieldsSeq(columns[1]) {
				for _, argument := range arguments {
					cases = append(cases, sweepCase{op, inputs, argument, false})
					if !constant {
						cases = append(cases, sweepCase{op, inputs, argument, true})
					}
				}
			}
		}
	}
	return cases
}

func (k sweepCase) name() string {
	name := strings.TrimSuffix(sweep+k.op+"-"+k.inputs+"-"+k.argument, "-")
	if k.gradient {
		return name + "-grad"
	}
	return name
}

// integers returns the numbers in a list, and skips other words.
func integers(list, separator string) (numbers []int) {
	for word := range strings.SplitSeq(list, separator) {
		if n, err := strconv.Atoi(word); err == nil {
			numbers = append(numbers, n)
		}
	}
	return numbers
}

// call returns the function that runs the case once, and frees its results.
func (k sweepCase) call() func() error {
	c, rng := eager.NewContext(), newRandom()
	draw := func(shape []int) *eager.Tensor {
		values := generate(eager.Spec{Shape: shape}.Size(), func() float32 { return rng.Float32() + 0.5 })
		return eager.FromSlice(values, shape...)
	}
	var inputs []*eager.Tensor
	for shape := range strings.SplitSeq(k.inputs, "+") {
		inputs = append(inputs, draw(integers(shape, "x")))
	}
	f, sources := prepareOp(c, k.op, inputs, integers(k.argument, ","))
	step := func() error { return f().Err() }
	if y := f(); k.gradient && y.Err() == nil {
		upstream := c.Cast(c.ReshapeLike(draw(slices.Concat(y.Shape(), []int{1})), y), y.DType())
		step = func() error {
			var t tape.Tape
			t.Watch(sources...)
			t.Record(c, func() { y = f() })
			_, err := t.VJP(c, []*eager.Tensor{y}, []*eager.Tensor{upstream}, sources...)
			return err
		}
	}
	return func() error { return c.Scope(step) }
}

func (k sweepCase) measure(r *runner) (Line, error) {
	brief, call := *r, k.call()
	brief.Window /= sweepShare
	t, err := brief.time(func(calls int) error {
		for range calls {
			if err := call(); err != nil {
				return err
			}
		}
		return nil
	})
	return t.microseconds(), err
}
