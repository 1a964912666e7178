package tabular

// FeaturesVersion is that of an encoding under [Options.Features].
const FeaturesVersion = 2

// Encoding says how the columns of a table become numbers.
type Encoding struct {
	// Inputs are the columns that make up a row's input, in order.
	Inputs []Column `json:"inputs"`
	// Label is the target's column. For regression it is standardised too.
	Label Column `json:"label"`
	// NumericClasses is set if the classes are numbers, so that 1.0 is class 1.
	NumericClasses bool `json:"numeric_classes,omitempty"`
	// Fingerprint and Seed identify the table that was trained on, and its test rows.
	Fingerprint string `json:"fingerprint"`
	Seed        uint64 `json:"seed,string"`
}

// Scheme is an encoding with what the label is to a model.
type Scheme struct {
	Version    int
	Table      *Encoding
	Regression bool
	Classes    []string
}

// Width returns the number of inputs in a row.
func (e *Encoding) Width() (width int) {
	for _, c := range e.Inputs {
		width += c.Width()
	}
	return width
}
