package train

import (
	"crypto/sha256"
	"fmt"
	"strings"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/train/nn"
	"github.com/pdev/pdev/train/optim"
)

// Group gives some parameters an optimizer of their own, and so their own rate and decay.
// It takes those of its Part and those that its Names match.
type Group struct {
	// Part is a part of the model: a parameter, a layer, or a slice of any of these.
	Part any
	// Names are patterns for [nn.Match], such as "head" or "*.bias".
	Names []string
	// Optimizer takes the place of the trainer's. The schedule scales its rate too.
	Optimizer optim.Algorithm
}

// checkAlgorithm reports wrong settings before any moments are made.
func checkAlgorithm(a optim.Algorithm) error {
	_, err := optim.New(eager.NewContext(), a, nil)
	return err
}

// assignGroups returns the first group that takes each parameter. Whatever matches nothing
// is an error, since a slip of the pen would otherwise train at the wrong rate.
func assignGroups(groups []Group, model any, all []nn.NamedParameter) (map[*eager.Variable]int, error) {
	assigned := map[*eager.Variable]int{}
	for i, group := range groups {
		taken, err := group.take(model, all)
		if err == nil {
			err = checkAlgorithm(group.Optimizer)
		}
		if err != nil {
			return nil, fmt.Errorf("in Groups[%d]: %w", i, err)
		}
		before := len(assigned)
		for _, v := range taken {
			if _, ok := assigned[v]; !ok {
				assigned[v] = i
			}
		}
		if len(assigned) == before {
			return nil, invalid("Groups[%d] has no parameter; each belongs to the first group that takes it", i)
		}
	}
	return assigned, nil
}

func (g Group) take(model any, all []nn.NamedParameter) (taken []*eager.Variable, err error) {
	if g.Part != nil {
		part, err := nn.Parameters(g.Part)
		if err != nil {
			return nil, err
		}
		inModel := map[*eager.Variable]bool{}
		for _, p := range all {
			inModel[p.Variable] = true
		}
		for _, p := range part {
			if !inModel[p.Variable] {
				return nil, invalid("the Part is not of the model that is trained")
			}
			taken = append(taken, p.Variable)
		}
	}
	for _, pattern := range g.Names {
		matched, err := nn.Match(model, pattern)
		if err != nil {
			return nil, err
		}
		for _, p := range matched {
			taken = append(taken, p.Variable)
		}
	}
	return taken, nil
}

// describeGroups gives each group's optimizer, and a hash of its parameters' names.
func (t *Trainer) describeGroups() string {
	var texts []string
	for i, group := range t.cfg.Groups {
		names := sha256.New()
		for _, p := range t.all {
			if in, ok := t.groups[p.Variable]; ok && in == i {
				fmt.Fprintf(names, "%q", p.Name)
			}
		}
		texts = append(texts, fmt.Sprintf("%v for (%x)", group.Optimizer, names.Sum(nil)[:6]))
	}
	return strings.Join(texts, ", ")
}
