package metric

import (
	"math"

	"gonum.org/v1/gonum/floats"

	"github.com/pdev/pdev/internal/format/spill"
)

// AUC returns the area under the ROC curve, named "auc": the chance that a positive row
// outscores a negative one, with a tie as a half. It is exact, and so keeps every score: those of
// millions of rows in a temporary file.
//
// With more than two classes it is the mean over the classes, each against the rest by its
// softmax; with several labels, the mean over the labels. One that is always or never
// positive is left out. If all are, or a score is NaN, the value is NaN.
func AUC() Metric { return Metric{Name: "auc", New: func() Tally { return new(aucTally) }} }

// curve has the scores of the negative rows, and of the positive ones.
type curve [2]*spill.Sorter

type aucTally struct {
	curves []curve
	hasNaN []bool // for each curve
}

func (t *aucTally) add(i int, score float64, positive bool) {
	if math.IsNaN(score) {
		score, t.hasNaN[i] = 0, true
	}
	t.curves[i][bit(positive)].Add(score)
}

func (t *aucTally) Add(output, target []float64) (err error) {
	defer spill.Catch(&err)
	label, err := labelOf(output, target)
	if err != nil {
		return err
	}
	if label >= 0 && len(output) == 2 { // the difference ranks as the softmax does, and never saturates
		output, label = []float64{output[1] - output[0]}, -1
	}
	if t.curves == nil {
		const memory = 32 << 20
		store := spill.NewStore(memory)
		t.hasNaN = make([]bool, len(output))
		for range output {
			t.curves = append(t.curves, curve{spill.NewSorter(store), spill.NewSorter(store)})
		}
	}
	if len(t.curves) != len(output) {
		return errWidth
	}
	if label < 0 {
		for i, score := range output {
			t.add(i, score, positive(target[i]))
		}
		return nil
	}
	total := floats.LogSumExp(output)
	for class, score := range output {
		t.add(class, score-total, class == label)
	}
	return nil
}

func (t *aucTally) Value() float64 {
	var sum, count float64
	for i, c := range t.curves {
		if c[0].Len() == 0 || c[1].Len() == 0 {
			continue
		}
		area, err := c.area()
		if t.hasNaN[i] || err != nil { // which is a disk that cannot read what it has written
			return math.NaN()
		}
		sum, count = sum+area, count+1
	}
	return sum / count
}

func (c *curve) area() (_ float64, err error) {
	defer spill.Catch(&err)
	negatives, positives := c[0].Sorted(), c[1].Sorted()
	negative, more := negatives()
	var halves float64 // two for each pair in the right order, and one for a tie
	below, equal, last := 0, 0, math.NaN()
	for score, ok := positives(); ok; score, ok = positives() {
		if score != last {
			below, equal, last = below+equal, 0, score
		}
		for ; more && negative <= score; negative, more = negatives() {
			below, equal = below+bit(negative < score), equal+bit(negative == score)
		}
		halves += float64(2*below + equal)
	}
	return halves / (2 * float64(c[0].Len()) * float64(c[1].Len())), nil
}
