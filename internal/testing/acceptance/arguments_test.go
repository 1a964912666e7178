package acceptance

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"

	"gonum.org/v1/gonum/mat"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/runtime/op"
	"github.com/pdev/pdev/parallel"
	"github.com/pdev/pdev/tape"
)

// entry is a public function or method. A method's receiver is its first argument.
type entry struct {
	name     string
	function reflect.Value
}

// entries has every method of the types of eager, tape and parallel, and their functions.
func entries() (all []entry) {
	for _, receiver := range list[any](
		(*eager.Context)(nil), (*tensor)(nil), (*eager.Variable)(nil), (*eager.Function)(nil), (*eager.PartialRun)(nil),
		(*eager.Profile)(nil), (*tape.Tape)(nil), (*parallel.Device)(nil), (*parallel.Future)(nil),
	) {
		for method := range reflect.TypeOf(receiver).Methods() {
			all = append(all, entry{reflect.TypeOf(receiver).Elem().Name() + "." + method.Name, method.Func})
		}
	}
	for _, f := range list[any](eager.NewVariable, eager.ToSlice[float64], eager.ToMatrix,
		eager.ToVector, eager.FromMatrix, eager.FromVector,
		eager.LoadFunction, eager.NewContext, eager.WithCancel, eager.WithProfile, eager.Constant,
		tape.Check, tape.Custom, tape.Gradient, tape.JVP, tape.Recompute,
		parallel.Sum, parallel.Count, parallel.Mean, parallel.Max, parallel.Min, parallel.AllReduce,
		parallel.AllGather, parallel.ReduceScatter,
		parallel.Broadcast, parallel.Barrier, parallel.Len, parallel.Pack, parallel.Unpack,
		parallel.Replicate, parallel.PerDevice[int32],
		parallel.DeviceIDs, parallel.CopyTo, parallel.Share, parallel.DeviceOf, parallel.Shard,
		parallel.LocalRows, parallel.ShardLocal,
		parallel.Split, parallel.SplitAxis) {
		name := runtime.FuncForPC(reflect.ValueOf(f).Pointer()).Name()
		all = append(all, entry{name[strings.LastIndex(name, "/")+1:], reflect.ValueOf(f)})
	}
	return all
}

// idle is a user's op that takes any inputs, and gives zeros.
type idle struct{}

func (idle) Name() string { return "Idle" }
func (idle) Infer([]eager.Spec) ([]eager.Spec, error) {
	return list(eager.Spec{DType: eager.Float64}), nil
}
func (idle) Eval(*eager.Env, []eager.Buffer, []eager.Buffer) error { return nil }

// caller makes up arguments by their types. With a source of randomness, numbers and shapes are wild.
type caller struct {
	c      *eager.Context
	dev    *parallel.Device
	random *rand.Rand
}

func (k caller) number() int {
	if k.random == nil {
		return 1
	}
	return list(-1<<40, -7, -1, 0, 0, 1, 1, 1, 2, 2, 3, 7, 1<<40)[k.random.IntN(13)]
}

func (k caller) tensor() *tensor {
	if k.random == nil {
		return noise(1, eager.Float64, 1, 2, 2)
	}
	shape := list(list[int](), list(2), list(0, 2), list(2, 2), list(2, 2), list(2, 3),
		list(2, 2, 6), list(2, 2, 2, 2))[k.random.IntN(8)]
	x := noise(1, list(eager.Float64, eager.Float64, eager.Float64, eager.Int64, eager.Bool)[k.random.IntN(5)],
		2, append(shape, 1)...)
	x = k.c.Reshape(x, shape...)
	if k.random.IntN(3) == 0 && len(shape) > 0 {
		return list(parallel.Split, parallel.Shard)[k.random.IntN(2)](k.c, x)
	}
	return x
}

func (k caller) argument(typ reflect.Type) reflect.Value {
	function := eager.NewFunction("f", func(c *eager.Context, in []*tensor) ([]*tensor, error) {
		return c.IdentityN(in...), nil
	})
	switch typ {
	case reflect.TypeFor[*tensor](), reflect.TypeFor[tape.Source]():
		return reflect.ValueOf(k.tensor())
	case reflect.TypeFor[*eager.Variable]():
		return reflect.ValueOf(eager.NewVariable("v", noise(1, eager.Float64, 1, 2, 2)))
	case reflect.TypeFor[*eager.PartialRun]():
		run, _ := eager.NewContext().Partial(function, scalar(1), scalar(1))
		return reflect.ValueOf(run)
	case reflect.TypeFor[*parallel.Future]():
		return reflect.ValueOf(k.dev.Start(func(*eager.Context) ([]*tensor, error) { return nil, nil }))
	}
	for _, known := range list[any](k.c, k.dev, function, new(eager.Profile), new(tape.Tape),
		idle{}, context.Background(), new(bytes.Buffer), mat.NewVecDense(1, nil), io.EOF) {
		if reflect.TypeOf(known).AssignableTo(typ) {
			return reflect.ValueOf(known)
		}
	}
	return k.plain(typ)
}

func (k caller) plain(typ reflect.Type) reflect.Value {
	v := reflect.New(typ).Elem()
	switch kind := typ.Kind(); {
	case v.CanInt():
		v.SetInt(int64(k.number()))
	case v.CanUint():
		v.SetUint(uint64(k.number()))
	case v.CanFloat():
		v.SetFloat(float64(k.number()))
	case kind == reflect.Bool:
		v.SetBool(k.number() > 1)
	case kind == reflect.String:
		v.SetString("CPU:0")
	case kind == reflect.Slice:
		for range list(1, 1, 2, 0)[k.number()&3^1] {
			v.Set(reflect.Append(v, k.argument(typ.Elem())))
		}
	case kind == reflect.Array:
		for i := range v.Len() {
			v.Index(i).Set(k.argument(typ.Elem()))
		}
	case kind == reflect.Struct:
		for i := range v.NumField() {
			if v.Field(i).CanSet() {
				v.Field(i).Set(k.argument(typ.Field(i).Type))
			}
		}
	case kind == reflect.Func:
		v = reflect.MakeFunc(typ, func([]reflect.Value) (results []reflect.Value) {
			for out := range typ.Outs() {
				results = append(results, reflect.Zero(out))
				if out != reflect.TypeFor[error]() {
					results[len(results)-1] = k.argument(out)
				}
			}
			return results
		})
	}
	return v
}

func (k caller) arguments(e entry) (args []reflect.Value) {
	for typ := range e.function.Type().Ins() {
		args = append(args, k.argument(typ))
	}
	return args
}

// call returns the tensors and the errors among the results, and whether they can carry an error.
func (e entry) call(args []reflect.Value) (tensors []*tensor, carries bool, err error) {
	call := e.function.Call
	if e.function.Type().IsVariadic() {
		call = e.function.CallSlice
	}
	for _, result := range call(args) {
		switch r := result.Interface().(type) {
		case *tensor:
			tensors = append(tensors, r)
		case []*tensor:
			tensors, carries = append(tensors, r...), true
		case *eager.Variable:
			carries, err = true, errors.Join(err, r.Err())
		case *parallel.Future:
			_, failure := r.Join()
			carries, err = true, errors.Join(err, failure)
		case error:
			err = errors.Join(err, r)
		}
		carries = carries || result.Type() == reflect.TypeFor[error]()
	}
	if err != nil {
		return nil, true, err
	}
	tensors = slices.DeleteFunc(tensors, func(x *tensor) bool { return x == nil })
	for _, x := range tensors {
		err = errors.Join(err, x.Err())
	}
	return tensors, carries || len(tensors) > 0, err
}

// spoilings returns what may wrongly stand in for an argument, or for the first in a list.
// A nil context, tape, function or device is a programmer's mistake and may panic, so it is left out.
func spoilings(typ reflect.Type, good reflect.Value) (bad []reflect.Value) {
	if typ.Kind() == reflect.Slice && good.Len() > 0 {
		for _, element := range spoilings(typ.Elem(), good.Index(0)) {
			bad = append(bad, reflect.AppendSlice(reflect.Append(reflect.Zero(typ), element),
				good.Slice(1, good.Len())))
		}
	}
	if !slices.Contains(list(reflect.Pointer, reflect.Interface, reflect.Func), typ.Kind()) {
		return bad
	}
	switch good.Interface().(type) {
	case *tensor:
		bad = append(bad, reflect.ValueOf(eager.Fail(errInjected)), reflect.ValueOf(new(tensor)),
			reflect.ValueOf((*tensor)(nil)))
	case *eager.Variable:
		bad = append(bad, reflect.ValueOf(eager.NewVariable("v", eager.Fail(errInjected))),
			reflect.ValueOf(new(eager.Variable)))
	case *eager.Function, *eager.PartialRun, *parallel.Device, *parallel.Future:
		return append(bad, reflect.New(typ.Elem()))
	case *eager.Context, *eager.Profile, *tape.Tape, context.Context:
		return bad // their zero values work
	case *bytes.Buffer, *mat.VecDense:
		bad = append(bad, reflect.Zero(reflect.TypeOf(good.Interface())))
	}
	return append(bad, reflect.Zero(typ))
}

// hasFailed reports whether an argument carries errInjected.
func hasFailed(v reflect.Value) bool {
	if v.Kind() == reflect.Slice {
		v = v.Index(0)
	}
	source, ok := v.Interface().(tape.Source)
	return ok && errors.Is(source.Err(), errInjected)
}

// mayBeNil lists the arguments for which nil has a meaning, by their place.
var mayBeNil = map[string][]int{"Context.Attention": {4}, "Device.Start": {2}, "Variable.Divide": {1}}

// within runs f as a step, and fails the test if f panics.
func within(t *testing.T, c *eager.Context, run mode, what string, f func()) {
	_, _ = run(func(c *eager.Context, _ []*tensor) ([]*tensor, error) {
		defer func() {
			if cause := recover(); cause != nil {
				t.Errorf("%s panics: %v", what, cause)
			}
		}()
		f()
		return nil, nil
	})(c, nil)
}

func TestNilAndFailedArgumentsAreErrors(t *testing.T) {
	inBothModes(t, func(t *testing.T, run mode) {
		for _, e := range entries() {
			dev := newDevice(t, 2) // which the entry may close
			k := caller{c: dev.Context(), dev: dev}
			for i, good := range k.arguments(e) {
				for way, bad := range spoilings(e.function.Type().In(i), good) {
					if i == 0 && strings.HasPrefix(e.name, "Variable.") && bad.IsNil() {
						continue // a nil receiver may panic
					}
					what := fmt.Sprintf("%s with argument %d spoilt in way %d", e.name, i, way)
					within(t, k.c, run, what, func() {
						_, carries, err := e.call(slices.Replace(k.arguments(e), i, i+1, bad))
						carries = carries && e.name != "Context.Outdated" // which leaves errors to the call after it
						if carries && (err == nil && !slices.Contains(mayBeNil[e.name], i) ||
							errors.Is(err, eager.ErrPanic) || hasFailed(bad) && !errors.Is(err, errInjected)) {
							t.Errorf("%s gives %v", what, err)
						}
					})
				}
			}
		}
	})
}

// wildly calls an entry with the arguments that a seed decides. It indexes the shape of a
// result that has failed, as a model might, which panics since there is none.
func wildly(dev *parallel.Device, run mode, e entry, seed uint64) (out []*tensor, call string, err error) {
	var cause error
	out, err = safely(dev.Context(), run(func(c *eager.Context, _ []*tensor) ([]*tensor, error) {
		args := caller{c, dev, rand.New(rand.NewPCG(seed, 1))}.arguments(e)
		call = fmt.Sprintf("%s with seed %d", e.name, seed)
		out, _, err := e.call(args)
		for _, x := range out {
			cause = x.Err()
			if cause != nil {
				_ = x.Shape()[0]
			}
		}
		return out, err
	}))
	if cause != nil && !errors.Is(err, cause) {
		return nil, call, fmt.Errorf("%w: %w hides %w", eager.ErrPanic, err, cause)
	}
	return out, call, err
}

// sizedByValues lists the ops that refuse a traced tensor, since a plan has fixed sizes.
var sizedByValues = []string{
	"Context.NonZero", "Context.MaskedSelect", "Context.Compress", "Context.Unique", "Context.NMS",
}

func TestWildArgumentsGiveOneResultEagerlyAndTraced(t *testing.T) {
	dev, failures, successes := newDevice(t, 2), 0, 0
	for _, e := range entries() {
		typ := e.function.Type()
		// tape.Check needs elements, which a trace does not have. Print has no result, and would fill the log.
		if typ.NumIn() == 0 || typ.In(0) != reflect.TypeFor[*eager.Context]() ||
			e.name == "tape.Check" || e.name == "Context.Print" {
			continue
		}
		for seed := range uint64(60) {
			want, call, eagerErr := wildly(dev, eagerly, e, seed)
			got, _, tracedErr := wildly(dev, traced, e, seed)
			if slices.Contains(sizedByValues, e.name) && errors.Is(tracedErr, eager.ErrTraced) &&
				!errors.Is(eagerErr, eager.ErrPanic) {
				continue
			}
			// Of two faults, a bad element may come first eagerly, while a trace sees only the other.
			twoFaults := errors.Is(eagerErr, eager.ErrValue) &&
				(errors.Is(tracedErr, eager.ErrShape) || errors.Is(tracedErr, eager.ErrDType))
			if errors.Is(eagerErr, eager.ErrPanic) || causeOf(eagerErr) != causeOf(tracedErr) && !twoFaults {
				t.Errorf("%s:\neagerly: %v\ntraced: %v", call, eagerErr, tracedErr)
				break
			}
			if eagerErr != nil {
				failures++
				continue
			}
			successes++
			if fmt.Sprint(got) != fmt.Sprint(want) {
				t.Errorf("%s:\neagerly: %v\ntraced: %v", call, want, got)
				break
			}
		}
	}
	if min(failures, successes) < 1000 {
		t.Errorf("%d calls failed and %d succeeded, which tests too little", failures, successes)
	}
}

// causeOf returns an op's name and complaint, or else the kind of error.
func causeOf(err error) string {
	if failure, ok := errors.AsType[*op.Error](err); ok {
		return fmt.Sprint(failure.Op, failure.Cause)
	}
	return strings.TrimPrefix(kindOf(err), "step: ")
}

// safely makes a panic of a step an error.
func safely(c *eager.Context, step body) (out []*tensor, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%w: %v", eager.ErrPanic, cause)
		}
	}()
	return step(c, nil)
}
