package plan

import (
	"cmp"
	"math"
	"slices"

	"github.com/pdev/pdev/internal/runtime/array"
	"github.com/pdev/pdev/internal/runtime/mesh"
	"github.com/pdev/pdev/internal/runtime/op"
	"github.com/pdev/pdev/internal/runtime/workers"
)

// Schedule is a plan divided among a number of lanes. It is immutable.
type Schedule struct {
	// ArenaBytes is the memory that a run needs for its intermediates.
	ArenaBytes int
	// HasUserOps: some op is a user's, which may wait or call the library.
	HasUserOps bool

	lanes        int
	stages       []stage
	commit       *stage // the last phase, if the caller must decide whether it runs
	afterCommit  []int  // the instructions that gather states
	states       int
	instructions []instruction
	slots        []slot
	ports        [][]int // the slots in each leaf of the caller's values
	shares       int
	requests     int
	programs     int
	cost         int
	parallel     bool // some phase has several lanes, or runs a program
}

// stage is phases that the workers go through without the caller.
type stage struct {
	first  []int // the instructions that the caller runs before them
	phases []workers.Phase
}

// instruction is an op, and the consecutive slots of its arguments.
type instruction struct {
	mesh.Call
	name         string
	site         op.Site
	in, out, end int
	order        int32 // of its job, so that the first of several failures is reported
	zeroOutputs  bool
	commits      bool // it is in the last phase
	exchange     *exchange
}

// slot says where an instruction finds one array.
type slot struct {
	spec     array.Spec
	place    place
	offset   int // in bytes
	constant []byte
}

func newSchedule(p *Plan, lanes int) (*Schedule, error) {
	l := newLowering(p.graph, p.mesh, lanes)
	for _, n := range p.graph.Nodes {
		if err := l.lower(n); err != nil {
			return nil, err
		}
	}
	// The mark keeps the last phase, even if it is empty, through what follows.
	end := &job{Call: mesh.Call{Op: mark{}}, phase: l.commit(p.graph), shares: []share{{}}}
	l.add(end)
	slices.SortStableFunc(l.jobs, func(a, b *job) int {
		return cmp.Or(cmp.Compare(a.phase, b.phase), cmp.Compare(min(a.shares[0].lane, 0), min(b.shares[0].lane, 0)))
	})
	s := &Schedule{lanes: lanes, requests: l.requests, states: len(p.graph.States), ports: make([][]int, l.ports)}
	s.ArenaBytes = assignMemory(l.jobs, lanes)
	s.emit(l.jobs[:len(l.jobs)-1], end.phase, p.tileBytes, p.mesh != nil && p.mesh.Cluster != nil)
	s.addGathers(l)
	bytes := s.ArenaBytes
	for i := range p.Outputs {
		bytes += p.Outputs[i].LocalBytes()
	}
	return s, array.CheckMemory(bytes, "the function")
}

// emit turns the jobs, which are in order, into instructions and phases, up to the last phase.
func (s *Schedule) emit(jobs []*job, last, tileBytes int, inCluster bool) {
	steps, next := make([][]*step, s.lanes), 0
	for phase := 0; phase <= last; phase++ {
		onCaller := next < len(jobs) && jobs[next].phase == phase && jobs[next].onCaller()
		// Before the commit the tasks must agree, and a user's op may have cancelled the call.
		if phase == last && (s.HasUserOps || inCluster) {
			s.commit = new(stage)
		} else if phase == 0 || onCaller {
			s.stages = append(s.stages, stage{})
		}
		current := s.commit
		if current == nil {
			current = &s.stages[len(s.stages)-1]
		}
		for ; next < len(jobs) && jobs[next].phase == phase; next++ {
			j := jobs[next]
			for k, part := range j.shares {
				if k == 0 || len(part.in) > 0 && &part.in[0] != &j.shares[k-1].in[0] {
					s.addInstruction(j, part.in, phase == last)
				}
				if item := len(s.instructions) - 1; j.onCaller() {
					current.first = append(current.first, item)
				} else {
					steps[part.lane] = append(steps[part.lane], &step{share: part, job: j, item: item})
				}
			}
		}
		if phase == last { // where a variable's two ports may be one memory
			tileBytes = math.MaxInt
		}
		if lanes := s.phaseOf(steps, tileBytes); len(lanes) > 0 {
			current.phases = append(current.phases, lanes)
		}
	}
}

func (s *Schedule) addInstruction(j *job, in []ref, commits bool) {
	ins := instruction{Call: j.Call, name: j.name, site: j.site, order: int32(j.order), exchange: j.exchange}
	ins.in, ins.out = s.addSlots(in), s.addSlots(j.out)
	ins.end, ins.commits = len(s.slots), commits
	if j.Op != nil {
		_, builtin := op.TraitsOf(j.Op)
		ins.zeroOutputs, s.HasUserOps = !builtin, s.HasUserOps || !builtin
	}
	if j.exchange != nil && j.exchange.kind == runProgram {
		j.exchange.request, s.programs = s.programs, s.programs+1
		s.parallel, s.HasUserOps = true, s.HasUserOps || j.Op.(mesh.Program).HasUserOps()
	}
	s.instructions = append(s.instructions, ins)
}

// phaseOf returns the phase of each lane's steps, and empties their lists. If the work is not worth
// several workers, it is one lane.
func (s *Schedule) phaseOf(steps [][]*step, tileBytes int) (phase workers.Phase) {
	total, most := 0, 0
	for lane, list := range steps {
		if len(list) == 0 {
			continue
		}
		phase = append(phase, make(workers.Phase, lane+1-len(phase))...)
		load := 0
		for _, step := range interleave(list, tileBytes) {
			share := workers.Share{Item: step.item, Lo: step.lo, Hi: step.hi, Cost: step.job.costOf(step.share)}
			if step.job.Device < 0 {
				share.Grain = max(step.job.work.Grain, 1)
			}
			phase[lane], load = append(phase[lane], share), load+share.Cost
		}
		phase[lane], steps[lane] = slices.Clone(phase[lane]), list[:0]
		total, most, s.shares = total+load, max(most, load), s.shares+len(phase[lane])
	}
	s.cost += total
	if len(phase) > 1 && total-most < op.WorthACore/2 {
		return workers.Phase{slices.Concat(phase...)}
	}
	s.parallel = s.parallel || len(phase) > 1
	return phase
}

func (s *Schedule) addSlots(refs []ref) (first int) {
	first = len(s.slots)
	for _, r := range refs {
		at := slot{spec: r.spec}
		if r.store != nil {
			root, offset := r.store.root()
			at.place, at.offset, at.constant = root.place, root.offset+offset+r.offset, root.constant
			if root.place == inPort {
				s.ports[root.port] = append(s.ports[root.port], len(s.slots))
			}
		}
		s.slots = append(s.slots, at)
	}
	return first
}
