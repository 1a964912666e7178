package bench

import (
	"fmt"
	"slices"
	"strings"

	"github.com/pdev/pdev/internal/message"
)

// A benchmark measures one line. The caller fills in its name and peer.
type benchmark struct {
	name     string
	measure  func(*runner) (Line, error)
	oneCore  bool // on one device, and in a cluster by task 0 alone
	oneTask  bool // in a cluster, task 0 measures it alone
	projects bool // it is a traced model
	extra    bool // left out unless a prefix asks for it
}

func catalog() []benchmark {
	return slices.Concat(trainingBenchmarks(), inferenceBenchmarks(), gemmBenchmarks(), kernelBenchmarks(),
		dispatchBenchmarks(), allReduceBenchmarks(), ceilingBenchmarks(), tuningBenchmarks(), servingBenchmarks(),
		variantBenchmarks(), sweepBenchmarks())
}

// Select returns the names of the benchmarks that begin with any of the prefixes,
// each once and in a fixed order. With no prefix it returns those that have a peer,
// but for the published models, which take minutes.
// A prefix that matches nothing is an error, which lists the names.
func Select(prefixes ...string) ([]string, error) {
	var all, chosen []string
	for _, b := range catalog() {
		if !strings.HasPrefix(b.name, sweep) { // there are hundreds
			all = append(all, b.name)
		}
		asked := slices.ContainsFunc(prefixes, func(p string) bool { return strings.HasPrefix(b.name, p) })
		if asked || len(prefixes) == 0 && !b.extra {
			chosen = append(chosen, b.name)
		}
	}
	for _, p := range prefixes {
		if !slices.ContainsFunc(chosen, func(name string) bool { return strings.HasPrefix(name, p) }) {
			return nil, fmt.Errorf("no benchmark begins with %s; the names are %s, and those that begin with %s",
				message.Quote(p), strings.Join(all, ", "), sweep)
		}
	}
	return chosen, nil
}
