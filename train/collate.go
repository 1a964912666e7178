package train

import (
	"fmt"

	"github.com/pdev/pdev/eager"
)

// Collate lays the rows of a batch out anew for the model, as [nn.Packing] does with texts of any length.
// Each tensor that it returns has the given number of packs as its first dimension. The trainer asks for one
// pack for each task and for each piece of an accumulated batch, and every task is given all rows.
//
// Since packs have spare places, the loss must be a weighted mean that leaves those out. That is
// [nn.Pass.WeightedMean], or a cross-entropy that ignores their label. The metrics leave out
// a label that is negative, and a target that is NaN.
type Collate func(rows []*eager.Tensor, packs int) ([]*eager.Tensor, error)

// collate returns a batch as the packs of so many pieces, and their number.
func (t *Trainer) collate(fields []*eager.Tensor, pieces int) (_ []*eager.Tensor, packs int, err error) {
	packs = pieces
	if t.cluster != nil {
		packs *= t.cluster.Tasks()
	}
	fields, err = t.cfg.Collate(fields, packs)
	if err != nil {
		return nil, 0, err
	}
	made, err := countRows(fields)
	if err == nil && made != packs {
		err = fmt.Errorf("train: %w: Collate was asked for %d packs, and made %d", eager.ErrShape, packs, made)
	}
	return fields, packs, err
}
