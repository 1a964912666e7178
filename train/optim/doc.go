// Package optim updates variables from their gradients.
//
// [SGD], [Adam], [AdamW], [LazyAdam], [RMSprop] and [Adagrad] are defined as in PyTorch,
// and [Custom] runs a [Rule] of your own. Give one to a trainer, or to [New] for a step
// of your own:
//
//	opt, err := optim.New(c, optim.Adam{Rate: 1e-3}, vars)
//	...
//	_, grads, err := tape.Gradient(c, vars, loss)
//	grads, _ = optim.ClipNorm(c, grads, 1)
//	err = opt.Step(c, grads)
//
// The learning rate and the step counts are variables, so a traced step sees them
// change. A [Schedule] says how the rate changes over a run.
package optim
