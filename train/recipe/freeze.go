package recipe

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"strings"

	"github.com/pdev/pdev/internal/message"
	"github.com/pdev/pdev/train/nn"
)

// freezeWeights applies --freeze. A pattern also matches what lies below its name, and
// a weight's name in PyTorch if the exporter changed that.
func (r *Run) freezeWeights() error {
	if len(r.Freeze) == 0 {
		return nil
	}
	parameters, err := nn.Parameters(r.Network)
	if err != nil {
		return err
	}
	var origins map[string]string
	if g, ok := r.Recipe.(*graphRecipe); ok {
		origins = g.graph.Origins()
	}
	// A graph's names may have slashes, which path.Match would not let a star match.
	plain := strings.NewReplacer("/", "\x00").Replace
	for _, pattern := range r.Freeze {
		matched := false
		for _, p := range parameters {
			for _, name := range []string{p.Name, cmp.Or(origins[p.Name], p.Name)} {
				whole, err := path.Match(plain(pattern), plain(name))
				below, _ := path.Match(plain(pattern)+".*", plain(name))
				if err != nil {
					return configErrorf("--freeze %s: %v", message.Quote(pattern), err)
				}
				if whole || below || name == pattern {
					p.Frozen, matched = true, true
				}
			}
		}
		if !matched {
			return fmt.Errorf("--freeze %s matches no weight; pdev inspect lists a model's", message.Quote(pattern))
		}
	}
	trained, err := nn.Trainable(r.Network)
	if err == nil && len(trained) == 0 {
		return errors.New("--freeze leaves no weight to train")
	}
	r.Logger.Info(fmt.Sprintf("training %d of %d tensors", len(trained), len(parameters)))
	return err
}
