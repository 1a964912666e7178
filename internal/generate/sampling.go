package generate

import (
	"fmt"
	"math"
	"slices"
	"unicode/utf8"

	"github.com/pdev/pdev/eager"
)

// Sampling says how each token is chosen, and when a text ends. The zero value takes the likeliest token until the
// model ends the text. The settings mean what they do in transformers, and apply in this order.
type Sampling struct {
	// RepetitionPenalty, unless it is 0, divides the positive logits and multiplies the negative ones of the tokens
	// that the prompt and the text have so far.
	RepetitionPenalty float64
	// Temperature divides the logits. At 0 the likeliest token is taken.
	Temperature float64
	// TopK, unless it is 0, keeps so many of the likeliest tokens, and those that tie with the last.
	TopK int
	// TopP, unless it is 0, keeps the fewest of the likeliest tokens whose probabilities add up to it.
	TopP float64
	// MinP keeps the tokens that have at least this share of the likeliest one's probability.
	MinP float64
	// Seed decides the draws: the same seed gives the same text.
	Seed uint64

	// MinTokens is how many new tokens must come before one that ends the text.
	MinTokens int
	// MaxTokens, unless it is 0, is the most new tokens.
	MaxTokens int
	// Stop has strings that end the text. No part of the one that did so is in it.
	Stop []string
}

// Check returns an error that names a setting which is out of its range.
func (s Sampling) Check() error {
	var fault string
	switch {
	case !(s.RepetitionPenalty >= 0 && s.RepetitionPenalty <= math.MaxFloat32):
		fault = fmt.Sprint("the repetition penalty must be positive and finite, not ", s.RepetitionPenalty)
	case !(s.Temperature >= 0 && s.Temperature <= math.MaxFloat32):
		fault = fmt.Sprint("the temperature must be finite and not negative, not ", s.Temperature)
	case s.TopK < 0:
		fault = fmt.Sprint("top-k must not be negative, and is ", s.TopK)
	case !(s.TopP >= 0 && s.TopP <= 1):
		fault = fmt.Sprint("top-p must be from 0 to 1, not ", s.TopP)
	case !(s.MinP >= 0 && s.MinP <= 1):
		fault = fmt.Sprint("min-p must be from 0 to 1, not ", s.MinP)
	case s.MinTokens < 0 || s.MaxTokens < 0:
		fault = fmt.Sprint("a number of tokens must not be negative, and one is ", min(s.MinTokens, s.MaxTokens))
	case slices.ContainsFunc(s.Stop, func(stop string) bool { return stop == "" || !utf8.ValidString(stop) }):
		fault = "a stop string is empty, or is not UTF-8"
	default:
		return nil
	}
	return fmt.Errorf("%w: %s", eager.ErrValue, fault)
}
