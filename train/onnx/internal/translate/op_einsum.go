package translate

import "github.com/pdev/pdev/eager"

var _ = define("Einsum", 12, "w*", "equation:string!", func(n *call) *value {
	operands := make([]*eager.Tensor, len(n.in))
	for i := range operands {
		operands[i] = n.tensor(i)
	}
	return newValue(n.Einsum(n.text("equation", ""), operands...))
})
