package models

import (
	"encoding/json"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/pdev/pdev/train/data"
)

// Prediction is a model's result for one row: a class, or the values of a regression.
type Prediction struct {
	// Class is the likeliest class as the training file spelled it, and Probability its probability.
	Class       string
	Probability float32
	// Probabilities has one for each class, in the order of [data.Encoding.ClassName].
	Probabilities []float32
	// Classes is nil unless a row may be in any number of classes. It then has those that are likelier than not.
	Classes []string

	// Values has a number for each target, in the training file's units. Value is the first.
	Value  float64
	Values []float64

	digits  int  // of a value that mean something
	numeric bool // the class is a number
}

// NewPrediction returns what a row's finite outputs mean.
func NewPrediction(e *data.Encoding, outputs []float32) Prediction {
	if e.Task == data.Regression {
		// The digits of a float32, and more where the label's mean is far larger than its spread.
		p := Prediction{digits: 7}
		for ratio := math.Abs(e.Value(0) / (e.Value(1) - e.Value(0))); ratio >= 10 && p.digits < 17; ratio /= 10 {
			p.digits++
		}
		for _, output := range outputs {
			p.Values = append(p.Values, e.Value(output))
		}
		p.Value = p.Values[0]
		return p
	}
	class := slices.Index(outputs, slices.Max(outputs))
	odds := func(logit float32) float64 { return math.Exp(float64(logit) - float64(outputs[class])) }
	var total float64
	for _, logit := range outputs {
		total += odds(logit)
	}
	p := Prediction{Class: e.ClassName(class), Probabilities: make([]float32, len(outputs))}
	for i, logit := range outputs {
		p.Probabilities[i] = float32(odds(logit) / total)
	}
	p.Probability = p.Probabilities[class]
	p.numeric = (len(e.Classes) == 0 || e.Table != nil && e.Table.NumericClasses) && json.Valid([]byte(p.Class))
	return p
}

// String returns the class, the classes with commas between them, or the values with spaces. A class is a user's
// text, so escape it for a terminal.
func (p Prediction) String() string {
	if p.Classes != nil {
		return strings.Join(p.Classes, ", ")
	}
	if p.Values == nil {
		return p.Class
	}
	return p.joinValues(" ")
}

func (p Prediction) joinValues(separator string) string {
	digits := p.digits
	if digits == 0 {
		digits = -1 // as many as identify the value
	}
	texts := make([]string, len(p.Values))
	for i, v := range p.Values {
		texts[i] = strconv.FormatFloat(v, 'g', digits, 64)
	}
	return strings.Join(texts, separator)
}

// MarshalJSON gives what pdev predict --json prints: "prediction", which is a number
// unless the classes are text or there are several targets, and a class's "probability".
// With Classes it is their list, beside all "probabilities".
func (p Prediction) MarshalJSON() ([]byte, error) {
	if p.Classes != nil {
		return json.Marshal(map[string]any{"prediction": p.Classes, "probabilities": p.Probabilities})
	}
	var prediction any = p.Class
	switch {
	case len(p.Values) > 1:
		prediction = json.RawMessage("[" + p.joinValues(",") + "]")
	case len(p.Values) == 1 || p.numeric:
		prediction = json.Number(p.String())
	}
	return json.Marshal(struct {
		Prediction  any     `json:"prediction"`
		Probability float32 `json:"probability,omitempty"`
	}{prediction, p.Probability})
}
