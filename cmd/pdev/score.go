package main

import (
	"encoding/json"
	"fmt"
	"math"

	"github.com/pdev/pdev/cmd/pdev/internal/terminal"
	"github.com/pdev/pdev/train"
	"github.com/pdev/pdev/train/data"
)

// figure is a number that JSON shows as null if it is not finite.
type figure float64

func (f figure) MarshalJSON() ([]byte, error) {
	if math.IsNaN(float64(f)) || math.IsInf(float64(f), 0) {
		return []byte("null"), nil
	}
	return json.Marshal(float64(f))
}

func (f figure) String() string {
	if size := math.Abs(float64(f)); size >= 1000 && size < 1e12 { // such as an error in a price
		return fmt.Sprintf("%.1f", float64(f))
	}
	return terminal.Number(float64(f))
}

func (f figure) percent() string { return fmt.Sprintf("%.2f%%", 100*float64(f)) }

// score is the metrics that apply to a kind of target. Errors are in the units of the user's
// file, while the loss stays the one that was trained on.
type score struct {
	Loss     *figure `json:"loss"`
	Accuracy *figure `json:"accuracy"`
	RMSE     *figure `json:"rmse,omitempty"`
	MAE      *figure `json:"mae,omitempty"`
	R2       *figure `json:"r2,omitempty"`
}

func scoreOf(m *train.Metrics, e *data.Encoding) score {
	switch {
	case m == nil:
		return score{}
	case e.Task != data.Regression && m.Classes == 0: // a published decoder, whose logits are never all there
		return score{Loss: new(figure(m.Loss))}
	case e.Task != data.Regression:
		return score{Loss: new(figure(m.Loss)), Accuracy: new(figure(m.Accuracy))}
	}
	unit := e.Value(1) - e.Value(0)
	return score{Loss: new(figure(m.Loss)), RMSE: new(figure(unit * m.RMSE)), MAE: new(figure(unit * m.MAE)),
		R2: new(figure(m.R2))}
}
