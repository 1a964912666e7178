package tabular

// Encoding says how the columns of a table become numbers.
type Encoding struct {
	// Inputs are the columns that make up a row's input, in order.
	Inputs []Column `json:"inputs"`
	// Label is the target's column. For regression it has a mean and a scale.
	Label Column `json:"label"`
	// NumericClasses is set if the classes are numbers, so that 1.0 is class 1.
	NumericClasses bool `json:"numeric_classes,omitempty"`
}

// Scheme is an encoding with what the label is to a model.
type Scheme struct {
	Table      *Encoding
	Regression bool
	Classes    []string
	// OldReading reads strings as a CSV file's cells, times as UTC, and durations as bare counts.
	OldReading bool
}

// Width returns the number of inputs in a row.
func (e *Encoding) Width() (width int) {
	for _, c := range e.Inputs {
		width += c.Width()
	}
	return width
}
