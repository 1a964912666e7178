package mesh

import (
	"slices"

	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/layout"
	"github.com/pdev/pdev/internal/runtime/op"
)

// Program is an op that runs a graph of its own, as a loop does. It was made for the types
// of its inputs, and takes them as they are stored. It runs on the caller between two phases,
// and uses the workers and the other tasks itself.
type Program interface {
	op.Op
	// Outputs returns the types of the outputs.
	Outputs() []layout.Value
	// HasUserOps reports whether some op in the graph is a user's.
	HasUserOps() bool
	// Prepare compiles the op for so many workers. The result serves one run at a time.
	Prepare(r *Runner, workers int) (Execute, error)
}

// Execute fills the leaves of a Program's outputs, given those of its inputs. Both lists
// have all leaves of one value, and then those of the next.
type Execute func(r *Runner, team Team, in, out []array.Array) error

func (r *Runner) runProgram(p Program, in []*layout.Value) ([]layout.Value, error) {
	out, err := r.execute(p, in)
	if cluster := r.Cluster(); cluster != nil && err == nil {
		_, err = cluster.AllGather(nil) // every task learns of a failure at once
	} else if err != nil {
		err = r.Announce(err)
	}
	return out, err
}

func (r *Runner) execute(p Program, in []*layout.Value) ([]layout.Value, error) {
	execute, err := p.Prepare(r, r.Mesh.Expected())
	if err != nil {
		return nil, err
	}
	out := slices.Clone(p.Outputs())
	for k := range out {
		out[k], err = r.Allocate(&out[k])
		if err != nil {
			return nil, r.Describe(p.Name(), layout.Specs(in), -1, op.Here(), err)
		}
	}
	var inLeaves, outLeaves []array.Array
	for _, v := range in {
		stored := v.Stored()
		inLeaves = append(inLeaves, stored.Arrays()...)
	}
	for k := range out {
		stored := out[k].Stored()
		outLeaves = append(outLeaves, stored.Arrays()...)
	}
	team, err := r.Team()
	if err != nil {
		return nil, err
	}
	defer team.Release()
	return out, execute(r, team, inLeaves, outLeaves)
}
