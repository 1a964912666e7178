// Package plan compiles a graph for the workers of a mesh, and runs the result.
//
// A plan has a schedule for each number of workers that its calls get. That is a list of phases, each
// of lanes that need nothing which another writes in that phase. Between phases the caller may talk
// to other tasks. The last phase alone writes variables and cannot fail, so a step that fails or is
// cancelled before it changes nothing.
//
// A schedule goes through lower.go (a job for each op on each leaf), divide.go (its phase, and each
// lane's share), network.go and divided.go (collectives between tasks),
// commit.go (outputs and variables),
// memory.go (a place for every intermediate) and tile.go (the order in which a lane takes its
// rows). run.go executes it.
package plan

import (
	"cmp"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/pdev/pdev/internal/runtime/graph"
	"github.com/pdev/pdev/internal/runtime/layout"
	"github.com/pdev/pdev/internal/runtime/mesh"
)

// Plan is a compiled graph. It is safe to share; what changes in a run is in an Arena.
type Plan struct {
	Outputs []layout.Value // their types
	// Prologue, if set, computes the Invariants from the same inputs and states. A run takes them
	// as further inputs.
	Prologue   *Plan
	Invariants []graph.Invariant

	graph     *graph.Graph
	mesh      *mesh.Mesh
	tileBytes int
	pace      pace
	prepared  atomic.Bool // for the pace to choose the caller alone

	mutex     sync.Mutex
	schedules []*Schedule

	graphBytes                int
	scheduleBytes, arenaBytes atomic.Int64 // read without waiting for a schedule that is being made
}

// Compile returns the plan of g for the runner's devices, after the rewrites of the table. Names
// has an entry for each input and then each state, which is empty unless the value usually
// stays the same from run to run.
func Compile(g *graph.Graph, r *mesh.Runner, rules []graph.Rule, names []string) (*Plan, error) {
	optimized, err := graph.Optimize(g, r, rules)
	if err != nil {
		return nil, err
	}
	before, invariants := graph.TakeInvariants(optimized, names)
	p := newPlan(optimized, g.Outputs, r)
	if before != nil {
		p.Prologue, p.Invariants = newPlan(before, before.Outputs, r), invariants
	}
	return p, nil
}

// newPlan returns the plan of an optimized graph, whose outputs store the given ones.
func newPlan(g *graph.Graph, outputs []*graph.Value, r *mesh.Runner) *Plan {
	p := &Plan{graph: g, mesh: r.Mesh, tileBytes: cmp.Or(r.TileBytes, defaultTileBytes)}
	for _, v := range outputs {
		p.Outputs = append(p.Outputs, v.Content.Type())
	}
	graph.FuseChains(g)
	p.graphBytes = g.Bytes()
	return p
}

// For returns the schedule for a call that has so many workers. All give the same bits. Their lanes are
// the mesh's workers, halved as often as that leaves enough, so that a plan has few of them.
func (p *Plan) For(workers int) (*Schedule, error) {
	lanes := p.mesh.Workers()
	for lanes > 1 && (lanes+1)/2 >= workers {
		lanes = (lanes + 1) / 2
	}
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if at := slices.IndexFunc(p.schedules, func(s *Schedule) bool { return s.lanes == lanes }); at >= 0 {
		return p.schedules[at], nil
	}
	s, err := newSchedule(p, lanes)
	if err != nil {
		return nil, err
	}
	p.schedules = append(p.schedules, s)
	p.scheduleBytes.Add(int64(s.bytes()))
	p.arenaBytes.Store(max(p.arenaBytes.Load(), int64(s.ArenaBytes)))
	return s, nil
}
