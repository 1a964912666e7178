package recipe

import (
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/message"
	"github.com/pdev/pdev/parallel"
	"github.com/pdev/pdev/train/data"
	"github.com/pdev/pdev/train/nn"
)

// checkCentred refuses amounts that a head with no bias cannot learn. Its output is in proportion to the model's last
// states, so at this many deviations from 0 a change of 3% in those is as large as all that there is to learn.
func checkCentred(label data.Column) error {
	const mostDeviations = 30
	if far := math.Abs(label.Mean) / label.Scale; far > mostDeviations {
		return fmt.Errorf("the amounts of %s lie %.0f deviations from 0, and a decoder's head has no bias to hold "+
			"their mean; subtract %.6g from them, or tune an encoder such as a bert",
			message.Quote(label.Name), far, label.Mean)
	}
	return nil
}

// centreHead starts a decoder's new head at the mean of the amounts. transformers gives that head no bias, so the
// mean has to be in its weights: they become the shortest that give it for some of the training rows.
func (t *tuning) centreHead(r *Run) error {
	m := t.model
	if t.origin.Scale == 0 || m.Head.Bias != nil || r.start.Earlier.Exists {
		return nil
	}
	rows, err := t.someRows(r)
	if err != nil {
		return err
	}
	mean := 0.0
	for _, e := range rows {
		mean += float64(e.target) / float64(len(rows))
	}
	states, err := t.lastStates(rows)
	if err != nil {
		return err
	}
	// Ridge regression, solved over the rows, since they are fewer than the weights.
	var gram mat.Dense
	gram.Mul(states, states.T())
	ridge := 1e-4 * mat.Trace(&gram) / float64(len(rows))
	for i := range rows {
		gram.Set(i, i, gram.At(i, i)+ridge)
	}
	var shares, weights mat.VecDense
	means := mat.NewVecDense(len(rows), slices.Repeat([]float64{mean}, len(rows)))
	if err := shares.SolveVec(&gram, means); err != nil {
		return fmt.Errorf("starting the head: %w", err)
	}
	weights.MulVec(states.T(), &shares)
	c, head := eager.NewContext(), eager.FromSlice(weights.RawVector().Data, 1, m.Width)
	return c.Assign(m.Head.Weight.Variable, c.Cast(head, eager.Float32))
}

// someRows returns a random few of the training rows.
func (t *tuning) someRows(r *Run) (rows examples, err error) {
	const mostTokens = 8192
	count := min(max(mostTokens/t.examples.meanLength(), 16), 256)
	loader, err := data.NewLoader(t.ctx, r.Rows.Train, data.LoaderConfig{Batch: count, Shuffle: true, Seed: r.Seed})
	if err != nil {
		return nil, err
	}
	defer loader.Close()
	batch, err := loader.Next()
	if err != nil {
		return nil, err
	}
	return t.examples.load(eager.Data[int32](batch.Fields[0]))
}

// lastStates returns what a decoder's head is given for each row.
func (t *tuning) lastStates(rows examples) (*mat.Dense, error) {
	dev, err := parallel.New(parallel.Config{})
	if err != nil {
		return nil, err
	}
	defer dev.Close()
	m, c := t.model, dev.Context(eager.WithCancel(t.ctx))
	var states []float64
	for part := range slices.Chunk(rows, max(1024/rows.meanLength(), 1)) {
		b, _ := m.Pack(part.texts(), 1)
		p := nn.Evaluation(c)
		last, err := eager.ToSlice[float64](p.Cast(b.Last(p, m.States(p, b)), eager.Float64))
		if err != nil {
			return nil, err
		}
		states = append(states, last[:len(part)*m.Width]...)
	}
	return mat.NewDense(len(rows), m.Width, states), nil
}
