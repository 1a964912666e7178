// Package pytorch reads what PyTorch's exporters leave of the module that a graph came from.
//
// Both exporters optimize a graph for inference. They merge tensors that are equal, transpose
// and fold weights ahead of time, and rename the results. To train the graph as the module
// would be trained, [Untie], [Part] and [Tie] give each weight exactly one initializer again.
// [Sources] then says what each initializer was in the module.
//
// The new exporter leaves notes: the module's signature, and the call that each node stands for
// (notes.go). The old one leaves only the module's path in each node's name (scopes.go).
package pytorch
