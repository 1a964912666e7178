package oracle

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/pdev/pdev/eager"
)

type opCase struct {
	ID, Op           string
	Attrs            attrs
	Inputs, Grads    []*values
	Output, Upstream *values
	Error            bool
}

type attrs struct {
	Axes, Shape, Perm                       []int
	Axis, Start, End, Before, After, Groups int
	Window, Stride, Padding, Dilation       [2]int
	KeepDims, Causal                        bool
	Eps                                     float64
	Step, K, Diagonal, Times, Side          int
	Alpha                                   float64
	Greatest, Antialias                     bool
	AlignCorners                            bool `json:"align_corners"`
	Mode, How, Equation                     string
	Options                                 struct {
		eager.PoolNDOptions
		Groups int
		Extra  []int
	}
	Roi        eager.RoiOptions
	Beta, Bias float64
	Center     bool
	Outside    eager.GridPadding
	TransposeA bool `json:"transpose_a"`
	TransposeB bool `json:"transpose_b"`
}

// values is a tensor in a case.
type values struct {
	DType string
	Shape []int
	Data  []element
}

type element float64

func (e *element) UnmarshalJSON(text []byte) error {
	word := strings.Trim(string(text), `"`)
	switch word {
	case "true":
		word = "1"
	case "false":
		word = "0"
	}
	v, err := strconv.ParseFloat(word, 64)
	*e = element(v)
	return err
}

// load reads a file of cases, which may be gzipped.
func load(path string) ([]*opCase, error) {
	content, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var text io.Reader = bytes.NewReader(content)
	if strings.HasSuffix(path, ".gz") {
		text, err = gzip.NewReader(text)
		if err != nil {
			return nil, err
		}
	}
	decoder := json.NewDecoder(text)
	decoder.DisallowUnknownFields()
	var cases []*opCase
	for {
		k := new(opCase)
		err := decoder.Decode(k)
		if errors.Is(err, io.EOF) {
			break
		}
		if err == nil {
			err = k.validate()
		}
		if err != nil {
			return nil, fmt.Errorf("%s: case %d: %w", path, len(cases)+1, err)
		}
		cases = append(cases, k)
	}
	if len(cases) == 0 {
		return nil, fmt.Errorf("%s has no cases", path)
	}
	return cases, nil
}

func (k *opCase) validate() error {
	switch _, known := ops[k.Op]; {
	case !known:
		return fmt.Errorf("unknown op %q", k.Op)
	case len(k.Inputs) == 0 || slices.Contains(k.Inputs, nil):
		return errors.New("an input is missing")
	case k.Error == (k.Output != nil):
		return errors.New("it needs either an output or an error")
	case (k.Upstream != nil) != (len(k.Grads) == len(k.Inputs)):
		return errors.New("upstream and grads go together, with an entry per input")
	}
	// A malformed input must not pass for the error that a case expects.
	for _, v := range slices.Concat(k.Inputs, k.Grads, []*values{k.Output, k.Upstream}) {
		if v != nil {
			if err := v.tensor(eager.Float64, 1).Err(); err != nil {
				return err
			}
		}
	}
	return nil
}

func (v *values) dtype(float eager.DType) eager.DType {
	return map[string]eager.DType{"float": float, "int64": eager.Int64, "bool": eager.Bool}[v.DType]
}

// tensor returns the values times a factor. It uses none of the ops under test.
func (v *values) tensor(float eager.DType, factor element) *eager.Tensor {
	switch v.dtype(float) {
	case eager.Float32:
		return build(v, func(e element) float32 { return float32(e * factor) })
	case eager.Float64:
		return build(v, func(e element) float64 { return float64(e * factor) })
	case eager.Int64:
		return build(v, func(e element) int64 { return int64(e) })
	case eager.Bool:
		return build(v, func(e element) bool { return e != 0 })
	}
	return eager.Fail(fmt.Errorf("unknown dtype %q", v.DType))
}

func build[T eager.Element](v *values, convert func(element) T) *eager.Tensor {
	data := make([]T, len(v.Data))
	for i, e := range v.Data {
		data[i] = convert(e)
	}
	if len(v.Shape) == 0 && len(data) == 1 {
		return eager.Scalar(data[0])
	}
	if len(v.Shape) == 0 {
		return eager.Fail(fmt.Errorf("a scalar has %d elements", len(data)))
	}
	return eager.FromSlice(data, v.Shape...)
}

// elementsOf reads a shared tensor of a dtype that cases have.
func elementsOf(t *eager.Tensor) ([]float64, error) {
	switch t.DType() {
	case eager.Float32:
		return read(t, func(v float32) float64 { return float64(v) })
	case eager.Int64:
		return read(t, func(v int64) float64 { return float64(v) })
	case eager.Bool:
		return read(t, func(v bool) float64 {
			if v {
				return 1
			}
			return 0
		})
	}
	return eager.ToSlice[float64](t)
}

func read[T eager.Element](t *eager.Tensor, convert func(T) float64) ([]float64, error) {
	data, err := eager.ToSlice[T](t)
	wide := make([]float64, len(data))
	for i, v := range data {
		wide[i] = convert(v)
	}
	return wide, err
}

func tolerance(dtype eager.DType) float64 {
	return map[eager.DType]float64{eager.Float32: 1e-4, eager.Float64: 1e-9}[dtype]
}

// compare requires got, divided by the factor, to be the values.
func (v *values) compare(got *eager.Tensor, float eager.DType, factor float64, elementwise bool) error {
	data, err := elementsOf(got)
	if err != nil {
		return err
	}
	if got.DType() != v.dtype(float) || !slices.Equal(got.Shape(), v.Shape) {
		return fmt.Errorf("got %v%v, want %v%v", got.DType(), got.Shape(), v.dtype(float), v.Shape)
	}
	tol, scale := tolerance(got.DType()), 1.0
	for _, e := range v.Data {
		if finite(float64(e)) {
			scale = max(scale, math.Abs(float64(e)))
		}
	}
	for i, e := range v.Data {
		got, want := data[i]/factor, float64(e)
		if elementwise {
			scale = max(1, math.Abs(want))
		}
		if same := got == want || math.IsNaN(got) && math.IsNaN(want); !same &&
			(!finite(got) || !finite(want) || !(math.Abs(got-want) <= tol*scale)) {
			return fmt.Errorf("element %d is %v, want %v", i, got, want)
		}
	}
	return nil
}

func finite(v float64) bool { return !math.IsNaN(v) && !math.IsInf(v, 0) }
