// Package nn has the layers and losses that models are built from.
//
// A model is a struct whose exported fields hold layers, with a Forward method:
//
//	type Net struct{ Hidden, Out *nn.Linear }
//
//	func (n *Net) Forward(p *nn.Pass, x *eager.Tensor) *eager.Tensor {
//		return n.Out.Forward(p, p.Relu(n.Hidden.Forward(p, x)))
//	}
//
// A [Pass] is an eager context that also knows whether it is training. The fields
// give the variables their names, "hidden.weight" and so on, as in PyTorch's
// state_dict, whose layouts and default initialization the layers share.
//
// The first axis of an input is the batch, and images are NHWC. Layers and losses
// that combine rows do so over all devices, so a model gives one device's result
// on any number of them. As with ops, errors travel in the tensors.
package nn
