package plan

import "github.com/pdev/pdev/internal/runtime/graph"

// The memory of a schedule's parts, with the room that their lists have to spare, and with one frame.
const (
	instructionBytes = 176
	slotBytes        = 160
	shareBytes       = 48
	portBytes        = 64
	scheduleBytes    = 1 << 10
)

// Size is the memory that a plan holds or needs, apart from its graph's constants and its invariants.
type Size struct {
	Code  int // its graphs and schedules
	Arena int // of the largest schedule
}

// Size returns the plan's size. It grows as the plan gains schedules.
func (p *Plan) Size() Size {
	size := Size{Code: p.graphBytes}
	if p.Prologue != nil {
		size.Code += p.Prologue.Size().Code
	}
	size.Code += int(p.scheduleBytes.Load())
	size.Arena = int(p.arenaBytes.Load())
	return size
}

func (s *Schedule) bytes() int {
	return scheduleBytes + instructionBytes*len(s.instructions) + slotBytes*len(s.slots) +
		shareBytes*s.shares + portBytes*len(s.ports)
}

// Constants returns the constants of the plan's graph.
func (p *Plan) Constants() []*graph.Value { return p.graph.Constants }
