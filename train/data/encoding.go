package data

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/text/unicode/norm"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/data/images"
	"github.com/pdev/pdev/internal/data/tabular"
	"github.com/pdev/pdev/internal/format"
	"github.com/pdev/pdev/internal/message"
)

// Task is what a model is to predict, and has nothing to do with a cluster's tasks. It decides a row's second field.
type Task string

// The kinds of target. A row's first field is float32, except for NextToken.
const (
	Classification Task = "classification" // the target is an int32 scalar, the class
	Regression     Task = "regression"     // the target is float32[Outputs]
	NextToken      Task = "next-token"     // input and target are int32[128]
)

const (
	window     = 128 // tokens in a row
	vocabulary = 256
	maxClasses = images.MaxClasses
)

// EncodingVersion is the version that encodings are written in. Older ones are migrated as they are read.
const EncodingVersion = 3

// Encoding records how a file's rows became a model's numbers. Keep it with the
// model, as JSON, to read other files in the same way. Unmarshalling checks it.
type Encoding struct {
	// Version may be left out of a literal.
	Version int  `json:"version"`
	Task    Task `json:"task"`
	// Shape is that of one row's input, such as [28 28] for an image.
	Shape []int `json:"shape"`
	// Outputs is how many numbers a model gives for a target: the number of
	// classes, or of a regression's targets, or 256 for tokens.
	Outputs int `json:"outputs"`
	// Classes names the classes. It is empty where a class is just its index.
	Classes []string `json:"classes,omitempty"`
	// Scaled is set if the inputs were images, whose bytes are divided by 255.
	Scaled bool `json:"scaled,omitempty"`
	// Normalization, if set, is applied to images after that.
	Normalization *Normalization `json:"normalization,omitempty"`
	// Mapped is set if [MapImages] changed the images, which only the program that has its function can do again.
	Mapped bool `json:"mapped,omitempty"`
	// Table is nil unless the file was a table.
	Table *TableEncoding `json:"table,omitempty"`
	// Images is nil unless the data was a folder of images.
	Images *ImageEncoding `json:"images,omitempty"`
	// Holdout tells which rows training left out for testing. It is nil if the data had its own test split.
	Holdout *Holdout `json:"holdout,omitempty"`
	// Validated is set by package recipe, and tells which of the other rows its run left out for validation.
	Validated *Validated `json:"validated,omitempty"`
	// OldReading is set for a model of version 1 or 2, whose files are read as they were then: see migrate.go.
	OldReading bool `json:"old_reading,omitempty"`
}

// TableEncoding is the part of an [Encoding] that only tables have: its input columns and its label.
type TableEncoding = tabular.Encoding

// Column is the encoding of one column of a table. docs/tables.md defines each kind.
type Column = tabular.Column

// Lookup describes some of a row's inputs that are ids, for a model to look up in an
// embedding: Slots whole numbers below Size, of which 0 stands for nothing.
type Lookup = tabular.Lookup

// Lookups describes the last inputs of a row, in order. Only [Options.Features] makes any.
func (e *Encoding) Lookups() []Lookup {
	if e.Table == nil {
		return nil
	}
	return e.Table.Lookups()
}

// fields returns the fields of a row that e encodes.
func (e *Encoding) fields(purpose Purpose) []eager.Spec {
	fields := []eager.Spec{{DType: eager.Float32, Shape: e.Shape}, {DType: eager.Int32}}
	switch e.Task {
	case Regression:
		fields[1] = eager.Spec{DType: eager.Float32, Shape: []int{e.Outputs}}
	case NextToken:
		fields[0].DType, fields[1].Shape = eager.Int32, e.Shape
	}
	if purpose == Predicting {
		return fields[:1]
	}
	return fields
}

// ClassName returns the name of a class, as the file spelled it. It is a user's
// text, so escape it for a terminal.
func (e *Encoding) ClassName(class int) string {
	if class >= 0 && class < len(e.Classes) {
		return e.Classes[class]
	}
	return strconv.Itoa(class)
}

// Value returns what a regression model's output means in the file's units.
func (e *Encoding) Value(output float32) float64 {
	if e.Table == nil || e.Task != Regression {
		return float64(output)
	}
	return e.Table.Label.Mean + e.Table.Label.Scale*float64(output)
}

// encodingFields is an Encoding without its methods.
type encodingFields Encoding

// MarshalJSON implements json.Marshaler.
func (e Encoding) MarshalJSON() ([]byte, error) {
	e.Version = EncodingVersion
	return json.Marshal(encodingFields(e))
}

// UnmarshalJSON implements json.Unmarshaler.
func (e *Encoding) UnmarshalJSON(text []byte) error {
	*e = Encoding{}
	err := json.Unmarshal(text, (*encodingFields)(e))
	if err == nil && e.Version < EncodingVersion {
		err = e.migrate(text)
	}
	// A newer version is reported first, since its fields may have other types.
	if err != nil && e.Version <= EncodingVersion {
		return fmt.Errorf("the data's encoding is damaged: %s", message.Printable(err.Error()))
	}
	return e.Validate()
}

// classFinder returns the function that finds a class by the name of a folder or a text of an array.
// Where the classes have no names, 7 and 007 are both class 7.
func (e *Encoding) classFinder() func(name string) (class int, ok bool) {
	index := make(map[string]int, e.Outputs)
	for class := range e.Outputs {
		index[e.ClassName(class)] = class
	}
	return func(name string) (int, bool) {
		spellings := []string{format.ValidText(name), norm.NFC.String(format.ValidText(name))}
		if e.OldReading {
			spellings = append(spellings, norm.NFC.String(strings.ToValidUTF8(name, "\uFFFD")))
		}
		if n, err := strconv.Atoi(name); err == nil && len(e.Classes) == 0 {
			spellings = append(spellings, strconv.Itoa(n))
		}
		for _, spelling := range spellings {
			if class, ok := index[spelling]; ok {
				return class, true
			}
		}
		return 0, false
	}
}

// Validate reports an encoding that is damaged, or of a newer version.
func (e *Encoding) Validate() error {
	if e == nil {
		return errors.New("data: the encoding is nil")
	}
	if e.Version > EncodingVersion {
		return fmt.Errorf("the data's encoding has version %d, and this pdev reads up to %d; use a newer pdev",
			e.Version, EncodingVersion)
	}
	if err := e.check(); err != nil {
		return fmt.Errorf("the data's encoding is damaged: %w", err)
	}
	return nil
}

func (e *Encoding) check() error {
	size, err := format.Elements(e.Shape)
	switch {
	case err != nil:
		return err
	case size == 0 || len(e.Shape) == 0:
		return fmt.Errorf("its input shape is %v", e.Shape)
	case e.Task != Classification && e.Task != Regression && e.Task != NextToken:
		return fmt.Errorf("its task is %s", message.Quote(string(e.Task)))
	case e.Outputs < 1 || e.Outputs > maxClasses || e.Task == Regression && e.Outputs != 1 && e.Table != nil:
		return fmt.Errorf("it has %d outputs", e.Outputs)
	case e.Task == NextToken && (e.Outputs != vocabulary || !slices.Equal(e.Shape, []int{window}) || e.Table != nil):
		return errors.New("it is not for 128 tokens of 256 kinds")
	case len(e.Classes) != e.Outputs && (len(e.Classes) > 0 || e.Table != nil && e.Task == Classification):
		return fmt.Errorf("it names %d of %d classes", len(e.Classes), e.Outputs)
	case e.Holdout != nil && !slices.Contains([]string{TestRandom, TestLast, testFirst, TestNone}, e.Holdout.Rows):
		return fmt.Errorf("its test rows are %s", message.Quote(e.Holdout.Rows))
	case e.Images != nil && !validCrop(e.Images.Crop):
		return fmt.Errorf("its crop is %v", e.Images.Crop)
	case e.Normalization != nil:
		return e.checkNormalization()
	case e.Table == nil:
		return nil
	case e.Task == Regression && !e.Table.Label.HasScale():
		return errors.New("its label has no scale")
	}
	for _, c := range e.Table.Inputs {
		if err := c.Check(); err != nil {
			return fmt.Errorf("column %s %w", message.Quote(c.Name), err)
		}
	}
	if width := e.Table.Width(); !slices.Equal(e.Shape, []int{width}) {
		return fmt.Errorf("its columns make %d inputs, but its shape is %v", width, e.Shape)
	}
	return nil
}
