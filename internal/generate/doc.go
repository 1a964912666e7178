// Package generate continues texts with a decoder, token by token. It serves pretrained models and the command's
// own gpt alike.
//
// An [Engine] has no goroutine. Whoever waits for a token takes the next step, for all generations at once, unless
// another caller is taking it. So a lone generation runs on its caller with nothing to hand over, and a slow reader
// holds nobody up: its tokens wait for it.
//
// A step (step.go) is either a chunk of one prompt, or one token of each generation. Each generation draws from its
// own sampler (sample.go), and turns its tokens into text on its reader's goroutine (generation.go).
package generate
