package eager

import "github.com/pdev/pdev/internal/runtime/graph"

// rewrites is the table of what the compiler does to a graph. Each node is offered to the
// entries with its name, in this order. They come after differentiation, so an op that only
// a rewrite makes needs no derivative, no JSON and no Infer.
var rewrites = []graph.Rule{
	{Op: "Scan", Rewrite: dropUnusedResults},
	{Op: "Slice", Rewrite: sortOnlyFirst},

	// Sums over tasks.
	{Op: "Add", Rewrite: addBeforeReducing},
	{Op: "AllReduce", Rewrite: sendRowsInUse},

	// The gradient of an embedding stays as rows and values until something needs it dense.
	{Op: "GatherGrad", Rewrite: sparseScatter},
	{Op: "ScatterAdd", Rewrite: sparseScatter},
	{Op: "Sum", Rewrite: sumSparse},
	{Op: "AssertFinite", Rewrite: checkSparse},
	{Rewrite: mapSparse},
	{Op: "Add", Rewrite: addSparse},
	{Rewrite: updateSparse},

	// A norm takes one pass, and its gradient two.
	{Op: "Clip", Rewrite: clipInNormalize},
	{Op: "CentredSums", Rewrite: gateInSums},
	{Op: "Add", Rewrite: joinNormGradient},

	// Attention reads and writes heads where they lie.
	{Op: "Attention", Rewrite: readHeadsInPlace},
	{Op: "Transpose", Rewrite: writeHeadsInPlace},

	// Memory that only higher derivatives would read.
	{Op: "LSTMGrad", Rewrite: releaseRecurrentInput},
	{Op: "GRUGrad", Rewrite: releaseRecurrentInput},
	{Op: "RNNGrad", Rewrite: releaseRecurrentInput},
	{Op: "ReluRNNGrad", Rewrite: releaseRecurrentInput},

	// Weights that the function does not assign are prepared once.
	{Op: "MatMul", Rewrite: packMatrix},
	{Op: "Conv2D", Rewrite: packFilter},
	{Op: "Normalize", Rewrite: foldNorm},
	{Op: "Clip", Rewrite: clipInConv},

	// What a product or a convolution does as it stores its result.
	{Op: "Add", Rewrite: intoEpilogue(addStep)},
	{Op: "BiasAdd", Rewrite: intoEpilogue(addStep)},
	{Op: "Relu", Rewrite: intoEpilogue(reluStep)},
	{Op: "ReluGrad", Rewrite: intoEpilogue(maskStep)},
}
