package train_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"slices"
	"testing"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/testing/expect"
	"github.com/pdev/pdev/parallel"
	"github.com/pdev/pdev/train"
	"github.com/pdev/pdev/train/checkpoint"
	"github.com/pdev/pdev/train/data"
	"github.com/pdev/pdev/train/models"
	"github.com/pdev/pdev/train/nn"
	"github.com/pdev/pdev/train/onnx"
	"github.com/pdev/pdev/train/optim"
)

var errFailed = errors.New("an earlier op failed")

// optional marks an argument for which nil has a meaning, or a result that cannot carry an error.
type optional struct{ value any }

// spoilt returns what may wrongly stand in for an argument: nil, a nil pointer in an interface,
// a pointer to a zero value, and a tensor that has failed.
func spoilt(parameter reflect.Type, good reflect.Value) (bad []reflect.Value) {
	switch parameter.Kind() {
	case reflect.Pointer, reflect.Interface, reflect.Func:
		bad = append(bad, reflect.Zero(parameter))
	}
	if parameter.Kind() == reflect.Interface && good.Kind() == reflect.Pointer && parameter.Name() != "Context" {
		bad = append(bad, reflect.Zero(good.Type()))
	}
	switch good.Interface().(type) {
	case *eager.Tensor:
		bad = append(bad, reflect.ValueOf(eager.Fail(errFailed)), reflect.ValueOf(new(eager.Tensor)))
	case *eager.Context, *nn.Initializer, *parallel.Device: // whose zero values work, or are not of these packages
	default:
		if parameter.Kind() == reflect.Pointer {
			bad = append(bad, reflect.New(parameter.Elem()))
		}
	}
	return bad
}

// errorIn returns the error among a call's results: itself, a tensor's, or that of a new layer.
func errorIn(results []reflect.Value) (err error) {
	for _, result := range results {
		switch r := result.Interface().(type) {
		case error:
			err = errors.Join(err, r)
		case interface{ Err() error }:
			err = errors.Join(err, r.Err())
		case nn.Module:
			_, failure := nn.StateDict(r)
			err = errors.Join(err, failure)
		}
	}
	return err
}

// refusesNil calls f with good arguments, and then with each one spoilt in turn.
func refusesNil(t *testing.T, f any, args ...any) {
	t.Helper()
	function := reflect.ValueOf(f)
	good := make([]reflect.Value, len(args))
	for i, arg := range args {
		if o, ok := arg.(optional); ok {
			arg = o.value
		}
		good[i] = reflect.ValueOf(arg)
	}
	name := runtime.FuncForPC(function.Pointer()).Name()
	try := func(what string, args []reflect.Value) error {
		defer func() {
			if p := recover(); p != nil {
				t.Errorf("%s panics with %s: %v", name, what, p)
			}
		}()
		return errorIn(function.Call(args))
	}
	for i := range good {
		parameter := function.Type().In(min(i, function.Type().NumIn()-1))
		if function.Type().IsVariadic() && i >= function.Type().NumIn()-1 {
			parameter = parameter.Elem()
		}
		for k, bad := range spoilt(parameter, good[i]) {
			what := fmt.Sprintf("argument %d, a %v, spoilt in way %d", i, parameter, k)
			err := try(what, slices.Replace(slices.Clone(good), i, i+1, bad))
			x, _ := bad.Interface().(*eager.Tensor)
			if _, may := args[i].(optional); err == nil && !may || errors.Is(x.Err(), errFailed) && !errors.Is(err, errFailed) {
				t.Errorf("%s gives %v with %s", name, err, what)
			}
		}
	}
	if err := try("good arguments", good); err != nil {
		t.Errorf("%s: %v", name, err)
	}
}

func TestLayersAndLossesRefuseNilAndFailedArguments(t *testing.T) {
	init, p := nn.NewInitializer(1), nn.Training(eager.NewContext(), nn.NewRandomState(1))
	rows, sequences, images := init.Normal(1, 2, 4), init.Normal(1, 2, 3, 4), init.Normal(1, 2, 4, 4, 4)
	ids, window, recurrent := eager.FromSlice([]int32{0, 1}), [2]int{2, 2}, nn.RecurrentOptions{}
	forward := func(layer any, x *eager.Tensor) {
		method, _ := reflect.TypeOf(layer).MethodByName("Forward")
		refusesNil(t, method.Func.Interface(), layer, p, x)
	}
	for _, c := range []struct {
		make any
		args []any
		x    *eager.Tensor
	}{
		{nn.NewLinear, []any{4, 2}, rows},
		{nn.NewEmbedding, []any{4, 2}, ids},
		{nn.NewEmbeddingBag, []any{4, 2, eager.ReduceSum}, p.Reshape(ids, 1, 2)},
		{nn.NewConv1D, []any{4, 2, 2, nn.Conv1DOptions{}}, sequences},
		{nn.NewConv2D, []any{4, 2, window, eager.ConvOptions{}}, images},
		{nn.NewConvTranspose2D, []any{4, 2, window, eager.ConvOptions{}}, images},
		{nn.NewLayerNorm, []any{4}, rows},
		{nn.NewRMSNorm, []any{4}, rows},
		{nn.NewBatchNorm, []any{4}, rows},
		{nn.NewGroupNorm, []any{2, 4}, images},
		{nn.NewMultiheadAttention, []any{4, 2}, sequences},
		{nn.NewGroupedQueryAttention, []any{4, 2, 1}, sequences},
		{nn.NewLSTM, []any{4, 2, recurrent}, sequences},
		{nn.NewGRU, []any{4, 2, recurrent}, sequences},
	} {
		refusesNil(t, c.make, append([]any{init}, c.args...)...)
		args := []reflect.Value{reflect.ValueOf(init)}
		for _, arg := range c.args {
			args = append(args, reflect.ValueOf(arg))
		}
		forward(reflect.ValueOf(c.make).Call(args)[0].Interface(), c.x)
	}
	for _, layer := range []nn.Module{
		nn.ReLU{}, nn.GELU{}, nn.SiLU{}, nn.Tanh{}, nn.Sigmoid{}, nn.Func((*eager.Context).Neg), nn.Flatten{}, nn.Dropout{Rate: 0.5},
		nn.Sequential{nn.ReLU{}}, nn.MaxPool2D{Window: window}, nn.AvgPool2D{Window: window}, nn.AdaptiveAvgPool2D{Size: window},
		nn.AdaptiveMaxPool2D{Size: window}, nn.Upsample{Scale: 2}, nn.Rotary{},
	} {
		forward(layer, images)
	}
	mask := optional{eager.Scalar(true)}
	refusesNil(t, (*nn.MultiheadAttention).Attend, nn.NewMultiheadAttention(init, 4, 2), p, sequences, sequences, mask)
	refusesNil(t, (*nn.GroupedQueryAttention).Masked, nn.NewGroupedQueryAttention(init, 4, 2, 1), p, sequences, mask)
	refusesNil(t, (*nn.LSTM).Run, nn.NewLSTM(init, 4, 2, recurrent), p, sequences, optional{eager.FromSlice([]int32{1, 2})}, nn.State{})

	for _, loss := range []nn.Loss{nn.BinaryCrossEntropy, nn.MeanSquaredError, nn.MeanAbsoluteError, nn.Huber(1), (*nn.Pass).WeightedMean} {
		refusesNil(t, loss, p, rows, rows)
	}
	refusesNil(t, nn.CrossEntropy, p, rows, ids)
	refusesNil(t, nn.CrossEntropyWith(nn.CrossEntropyOptions{Smoothing: 0.1}), p, rows, ids)
	refusesNil(t, (*nn.Pass).Uniform, p, rows)
	refusesNil(t, nn.NewParameter, "w", rows)
	refusesNil(t, (*nn.Parameter).Value, nn.NewParameter("w", rows), p)
	layer := nn.NewLinear(init, 2, 2)
	for _, f := range []any{nn.StateDict, nn.Parameters, nn.Trainable, nn.MergeLoRA} {
		refusesNil(t, f, layer)
	}
	refusesNil(t, nn.Freeze, layer, true)
	refusesNil(t, nn.AddLoRA, init, layer, 1, 1.0)
}

func TestTrainingRefusesNilAndFailedArguments(t *testing.T) {
	ctx, c, d := t.Context(), eager.NewContext(), blobs(4, 1)
	x, y := blobTensors(4, 1)
	model := nn.NewLinear(nn.NewInitializer(1), 4, 3)
	expect.BothModes(t, func(t *testing.T, eagerly bool) {
		trainer := expect.Must(train.New(nil, model, train.Config{Eager: eagerly, EMA: 0.5}))
		refusesNil(t, (*train.Trainer).Step, trainer, x, y)
		refusesNil(t, (*train.Trainer).Fit, trainer, ctx, d, train.FitConfig{})
		refusesNil(t, (*train.Trainer).Evaluate, trainer, ctx, d, 0)
		refusesNil(t, (*train.Trainer).Predict, trainer, ctx, d, 0, func(int, *eager.Tensor) error { return nil })
		refusesNil(t, (*train.Trainer).WithAverage, trainer, func() error { return nil })
	})
	refusesNil(t, train.New, optional{newDevice(t, 1)}, model, train.Config{})

	vars := expect.Must(nn.Trainable(model))
	opt := expect.Must(optim.New(c, optim.Adam{}, vars[:1]))
	refusesNil(t, func(c *eager.Context, a optim.Algorithm, v *eager.Variable) error {
		_, err := optim.New(c, a, []*eager.Variable{v})
		return err
	}, c, &optim.Adam{}, vars[0])
	refusesNil(t, func(o *optim.Optimizer, c *eager.Context, g *eager.Tensor) error {
		return o.Step(c, []*eager.Tensor{g})
	}, opt, c, optional{c.Read(vars[0])})
	refusesNil(t, func(c *eager.Context, g *eager.Tensor) *eager.Tensor {
		_, norm := optim.ClipNorm(c, []*eager.Tensor{g}, 1)
		return norm
	}, c, optional{x})
	refusesNil(t, (*optim.Optimizer).SetRate, opt, c, 0.1)
	refusesNil(t, (*optim.Optimizer).Add, opt, c, optim.SGD{}, vars[1:])
	refusesNil(t, (*optim.Optimizer).State, optional{opt})
	refusesNil(t, (*optim.Optimizer).BaseRate, optional{opt})
}

func TestFilesAndDataRefuseNilAndFailedArguments(t *testing.T) {
	folder, ctx, d := t.TempDir(), t.Context(), blobs(4, 1)
	model, store := nn.NewLinear(nn.NewInitializer(1), 4, 3), checkpoint.Path(filepath.Join(folder, "m"))
	refusesNil(t, store.Replace, func(io.Writer) error { return nil })
	refusesNil(t, checkpoint.SaveModel, store, model, checkpoint.About{})
	refusesNil(t, checkpoint.Save, store, checkpoint.Checkpoint{Model: model})
	for _, f := range []any{checkpoint.Open, checkpoint.Inspect, checkpoint.Check} {
		refusesNil(t, f, store)
	}
	refusesNil(t, checkpoint.OpenFS, os.DirFS(folder), "m")
	content := expect.Must(os.ReadFile(filepath.Join(folder, "m")))
	refusesNil(t, checkpoint.Read, bytes.NewReader(content), int64(len(content)))
	file := expect.Must(checkpoint.Open(store))
	refusesNil(t, (*checkpoint.File).LoadModel, file, model)
	refusesNil(t, (*checkpoint.File).Restore, file, model, map[string]*eager.Variable{})
	refusesNil(t, (*checkpoint.File).LoadPart, file, model, optional{func(name string) string { return name }})

	refusesNil(t, data.FromTensors, eager.FromSlice([]int32{1}))
	refusesNil(t, data.Subset, d, []int{0})
	refusesNil(t, data.Split, d, 0.5, uint64(1))
	refusesNil(t, data.Fingerprint, d)
	refusesNil(t, data.FingerprintContext, ctx, d)
	refusesNil(t, data.BalancedWeights, ctx, d, 3)
	refusesNil(t, data.NewLoader, ctx, d, data.LoaderConfig{Batch: 1})
	loader := expect.Must(data.NewLoader(ctx, d, data.LoaderConfig{Batch: 1}))
	refusesNil(t, (*data.Loader).Next, loader)
	for _, f := range []any{(*data.Loader).Batches, (*data.Loader).Pause, (*data.Loader).Close} {
		refusesNil(t, f, optional{loader})
	}
	check(t, os.WriteFile(filepath.Join(folder, "t.csv"), []byte("x,y\n1,a\n2,b\n3,a\n4,b\n5,a\n6,b\n"), 0o666))
	refusesNil(t, data.Open, os.DirFS(folder), "t.csv", data.Options{})

	encoding := &data.Encoding{Version: 1, Task: data.Classification, Shape: []int{4}, Outputs: 3}
	refusesNil(t, (*data.Encoding).Validate, encoding)
	refusesNil(t, (*data.Encoding).ClassName, optional{encoding}, 0)
	refusesNil(t, (*data.Encoding).Value, optional{encoding}, float32(0))
	refusesNil(t, data.NewEncoder, encoding)
	refusesNil(t, (*data.Encoder).Arrays, expect.Must(data.NewEncoder(encoding)), [][]float32{{1, 2, 3, 4}})
	refusesNil(t, models.NewPredictor, model, encoding)
	predictor := expect.Must(models.NewPredictor(model, encoding))
	refusesNil(t, (*models.Predictor).PredictArrays, predictor, ctx, []float32{1, 2, 3, 4})
	refusesNil(t, (*models.Predictor).PredictEach, predictor, ctx, optional{newDevice(t, 1)}, d, 0, func(models.Prediction) error { return nil })
	refusesNil(t, models.Description.For, models.Description{}, optional{encoding})
	refusesNil(t, data.Augment, expect.Must(data.FromTensors(nn.NewInitializer(1).Fill(0, 1, 2, 2, 1))), data.RandomFlip())
}

func TestONNXRefusesNilAndFailedArguments(t *testing.T) {
	folder, c := t.TempDir(), eager.NewContext()
	x, _ := blobTensors(4, 1)
	var file bytes.Buffer
	negate := eager.NewFunction("negate", func(c *eager.Context, in []*eager.Tensor) ([]*eager.Tensor, error) {
		return []*eager.Tensor{c.Neg(in[0])}, nil
	})
	refusesNil(t, onnx.Export, new(bytes.Buffer), negate, onnx.ExportOptions{}, x)
	refusesNil(t, onnx.ExportModel, &file, nn.NewLinear(nn.NewInitializer(1), 4, 3), onnx.ExportOptions{}, x)
	check(t, os.WriteFile(filepath.Join(folder, "m"), file.Bytes(), 0o666))
	refusesNil(t, onnx.LoadFS, os.DirFS(folder), "m", optional{onnx.WithParameters(nil)})
	model := expect.Must(onnx.LoadFS(os.DirFS(folder), "m"))
	refusesNil(t, (*onnx.Model).Forward, model, nn.Evaluation(c), x)
	refusesNil(t, (*onnx.Model).Apply, model, nn.Evaluation(c), x)
	refusesNil(t, (*onnx.Model).Run, model, c, map[string]*eager.Tensor{model.Inputs()[0].Name: x})
	refusesNil(t, (*onnx.Model).Save, model, new(bytes.Buffer))
	refusesNil(t, (*onnx.Model).Cut, model, model.Outputs()[0].Name)
}
