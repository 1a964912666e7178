package bench

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/pdev/pdev/internal/message"
)

// Medians merges the lines of each name and peer into one with their medians, in
// the order of first appearance. It refuses to merge lines that differ in unit,
// devices, kernel set or batch, as those are not rounds of one measurement.
func Medians(lines []Line) ([]Line, error) {
	type key struct{ name, peer string }
	var order []key
	rounds := map[key][]Line{}
	for _, l := range lines {
		k := key{l.Name, l.Peer}
		if len(rounds[k]) == 0 {
			order = append(order, k)
		} else if first := rounds[k][0]; first.Unit != l.Unit || first.Devices != l.Devices || first.ISA != l.ISA ||
			first.Precision != l.Precision || first.Batch != l.Batch || first.Projected != l.Projected {
			return nil, fmt.Errorf("the lines of %s for %s differ in unit, devices, isa, precision, "+
				"batch or projection; keep one kind in a file",
				message.Quote(l.Peer), message.Quote(l.Name))
		}
		rounds[k] = append(rounds[k], l)
	}
	merged := make([]Line, len(order))
	for i, k := range order {
		merged[i] = mergeRounds(rounds[k])
	}
	return merged, nil
}

func mergeRounds(rounds []Line) Line {
	merged := rounds[0]
	merged.Rival, merged.RivalValue, merged.Ratio = "", 0, 0
	if len(rounds) == 1 {
		return merged
	}
	for i, figure := range merged.figures() {
		var values []float64
		for _, l := range rounds {
			// A brief round has no Ceiling, say, but no allocations is a measurement.
			if v := *l.figures()[i]; v != 0 || figure == &merged.Allocs || figure == &merged.Bytes {
				values = append(values, v)
			}
		}
		if len(values) > 0 {
			*figure = median(values)
		}
	}
	byValue := func(a, b Line) int { return cmp.Compare(a.Value, b.Value) }
	highest, lowest := slices.MaxFunc(rounds, byValue), slices.MinFunc(rounds, byValue)
	merged.Spread = round((highest.Value - lowest.Value) / merged.Value)
	return merged
}

// Compare returns pdev's line with its Rival, RivalValue and Ratio, which stay zero
// if no peer has a figure for it. The rival is the peer with the best median under
// the same name and batch. For eager/NAME it is torch-eager's train/NAME.
// Lines of pdev and gonum among the peers' are ignored.
func Compare(own Line, peers []Line) (Line, error) {
	peers, err := Medians(slices.DeleteFunc(slices.Clone(peers), func(p Line) bool { return !rivals(own, p) }))
	if err != nil {
		return Line{}, err
	}
	own.Rival, own.RivalValue, own.Ratio = "", 0, 0
	for _, p := range peers {
		if p.Unit != own.Unit {
			return Line{}, fmt.Errorf("%s gives %s in %s, but pdev in %s",
				message.Quote(p.Peer), message.Quote(p.Name), message.Quote(p.Unit), message.Quote(own.Unit))
		}
		ratio := own.Value / p.Value
		if own.Unit == microseconds {
			ratio = p.Value / own.Value
		}
		if own.Rival == "" || ratio < own.Ratio {
			own.Rival, own.RivalValue, own.Ratio = p.Peer, p.Value, ratio
		}
	}
	own.Ratio = round(own.Ratio)
	return own, nil
}

func rivals(own, peer Line) bool {
	if own.Batch != peer.Batch {
		return false
	}
	if workload, eager := strings.CutPrefix(own.Name, "eager/"); eager && peer.Peer == "torch-eager" &&
		peer.Name == "train/"+workload {
		return true
	}
	return peer.Name == own.Name && peer.Peer != self && peer.Peer != baseline
}
