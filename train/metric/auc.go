package metric

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
)

// AUC returns the area under the ROC curve, named "auc": the chance that a positive row
// outscores a negative one, with a tie as a half. It is exact, and so keeps every score.
//
// With more than two classes it is the mean over the classes, each against the rest by its
// softmax; with several labels, the mean over the labels. One that is always or never
// positive is left out. If all are, or a score is NaN, the value is NaN.
func AUC() Metric { return Metric{Name: "auc", New: func() Tally { return new(aucTally) }} }

// curve has the scores of the negative rows, and of the positive ones.
type curve [2][]float64

func (c *curve) add(score float64, positive bool) { c[bit(positive)] = append(c[bit(positive)], score) }

type aucTally struct{ curves []curve }

func (t *aucTally) Add(output, target []float64) error {
	label, err := labelOf(output, target)
	if err != nil {
		return err
	}
	if label >= 0 && len(output) == 2 { // the difference ranks as the softmax does, and never saturates
		output, label = []float64{output[1] - output[0]}, -1
	}
	if t.curves == nil {
		t.curves = make([]curve, len(output))
	}
	if len(t.curves) != len(output) {
		return errWidth
	}
	if label < 0 {
		for i, score := range output {
			t.curves[i].add(score, positive(target[i]))
		}
		return nil
	}
	total := floats.LogSumExp(output)
	for class, score := range output {
		t.curves[class].add(score-total, class == label)
	}
	return nil
}

func (t *aucTally) Value() float64 {
	var sum, count float64
	for _, c := range t.curves {
		if len(c[0]) > 0 && len(c[1]) > 0 {
			sum, count = sum+c.area(), count+1
		}
	}
	return sum / count
}

func (c *curve) area() float64 {
	negatives, positives := c[0], c[1]
	if floats.HasNaN(negatives) || floats.HasNaN(positives) {
		return math.NaN()
	}
	slices.Sort(negatives)
	slices.Sort(positives)
	var halves int64 // two for each pair in the right order, and one for a tie
	below, upTo := 0, 0
	for _, score := range positives {
		for below < len(negatives) && negatives[below] < score {
			below++
		}
		for upTo < len(negatives) && negatives[upTo] <= score {
			upTo++
		}
		halves += int64(below) + int64(upTo)
	}
	return float64(halves) / (2 * float64(len(negatives)) * float64(len(positives)))
}
