// Package batch is what the trainer and a pass of package nn tell each other about a batch, and
// users have no need to see.
package batch

import "github.com/pdev/pdev/eager"

// Link is embedded in an nn.Pass. Its members are not exported, so only [Of] reaches them.
type Link struct{ notes Notes }

func (l *Link) linked() *Notes { return &l.notes }

// Of returns the notes of an *nn.Pass.
func Of(pass interface{ linked() *Notes }) *Notes { return pass.linked() }

// Notes are zero in a pass that the trainer did not make.
type Notes struct {
	Piece *Piece
	// Scoring is a pointer so that a copy of the pass reports to the trainer too.
	Scoring *Scoring
	// Gave, if set, is told each layer's output, for a summary. A layer is known by a pointer to it.
	Gave func(layer any, output *eager.Tensor)
}

// Piece lets a pass over some rows of a batch give what it would have given as part of a pass over
// all of them. Accumulation runs a batch in pieces, and evaluation takes a data set for one batch.
type Piece struct {
	// First is the piece's first row in the batch. Rows counts its rows, and Total those of the batch.
	First, Rows, Total int
	// Start, if set, takes the place of First, so that one trace serves all the pieces.
	Start *eager.Variable
	// Divisor is given a weighted mean's weights, and returns the scalar to use in place of their sum.
	Divisor func(weights *eager.Tensor) *eager.Tensor
	// FromRows, if set, reports whether a tensor was computed from the piece's rows. One that
	// was not, such as a weight, is the same in every piece.
	FromRows func(x *eager.Tensor) bool
	// Apart makes BatchNorm use its running statistics even in training, so that it keeps the rows apart.
	Apart bool
}

// Scoring keeps a pass's losses and the trainer's metrics in agreement.
type Scoring struct {
	// Ignore lists labels that no cross-entropy counts, beside those of its own options.
	Ignore []int
	// Compared has what each loss of package nn was given.
	Compared []Prediction
	// Reported is from Pass.Report.
	Reported *Prediction
}

// Prediction has the fields of nn.Prediction.
type Prediction struct {
	Output, Target *eager.Tensor
	Binary         bool
	Ignore         []int
}
