package recipe

import (
	"errors"
	"fmt"
	"path"

	"github.com/pdev/pdev/internal/message"
	"github.com/pdev/pdev/train/nn"
)

// freezeWeights applies --freeze, whose patterns match as the names of a train.Group do.
func (r *Run) freezeWeights() error {
	if len(r.Freeze) == 0 {
		return nil
	}
	all, err := nn.Parameters(r.Network)
	if err != nil {
		return err
	}
	for _, pattern := range r.Freeze {
		matched, err := nn.Match(r.Network, pattern)
		if err != nil {
			return patternError("--freeze", pattern, "weight")
		}
		for _, p := range matched {
			p.Frozen = true
		}
	}
	trained, err := nn.Trainable(r.Network)
	if err == nil && len(trained) == 0 {
		return errors.New("--freeze leaves no weight to train")
	}
	r.Logger.Info(fmt.Sprintf("training %d of %d tensors", len(trained), len(all)))
	return err
}

// patternError is the error of [nn.Match] in the command's words.
func patternError(flag, pattern, noun string) error {
	if _, err := path.Match(pattern, ""); err != nil {
		return configErrorf("%s %s: %v", flag, message.Quote(pattern), err)
	}
	return fmt.Errorf("%s %s matches no %s; pdev inspect lists a model's", flag, message.Quote(pattern), noun)
}
