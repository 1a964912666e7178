package translate

import (
	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/train/onnx/internal/pytorch"
)

// embedding is Gather. Where the file says that PyTorch's layer had a padding row, that row gets no gradient.
func embedding(n *call) *value {
	y, table := gather(n), n.in[0]
	if table.known || table.rank() != 2 || !y.dtype().IsFloat() || n.integer("axis", 0) != 0 {
		return y
	}
	row, padded := pytorch.PaddingRow(n.node.Node)
	if !padded {
		return y
	}
	at := n.cast(n.tensor(1), eager.Int64)
	rows, isPadding := n.plain(y), n.ExpandDims(n.Equal(at, like(at, float64(row))), -1)
	return newValue(n.Where(isPadding, n.StopGradient(rows), rows))
}
