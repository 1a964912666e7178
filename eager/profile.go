package eager

import (
	"bufio"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"slices"
	"text/tabwriter"
	"time"

	"github.com/pdev/pdev/internal/iface"
	"github.com/pdev/pdev/internal/runtime/mesh"
)

// Profile records when each op ran on each of this process's devices. The zero
// value is ready, and several contexts may share one.
type Profile struct{ spans mesh.Profile }

var errNilWriter = fmt.Errorf("%w: the writer is nil", ErrValue)

// WithProfile records a context's ops, eager and compiled, in p.
func WithProfile(p *Profile) Option {
	return func(c *Context) {
		if p != nil {
			mesh.RunnerOf(c).UseProfile(&p.spans)
		}
	}
}

// WriteTrace writes a timeline with a track for each device of each context, in the
// Trace Event JSON that Perfetto opens. It holds the first 500,000 ops.
func (p *Profile) WriteTrace(w io.Writer) error {
	if iface.IsNil(w) {
		return errNilWriter
	}
	type event struct {
		Name     string            `json:"name"`
		Phase    string            `json:"ph"`
		Process  int               `json:"pid"`
		Thread   int               `json:"tid"`
		Start    float64           `json:"ts"`
		Duration float64           `json:"dur,omitempty"`
		Args     map[string]string `json:"args,omitempty"`
	}
	out := bufio.NewWriter(w) // keeps the first error for Flush
	separator, tracks := "", map[[2]int]int{}
	emit := func(e event) {
		text, _ := json.Marshal(e) // strings and finite numbers cannot fail
		fmt.Fprintf(out, "%s\n%s", separator, text)
		separator = ","
	}
	fmt.Fprint(out, `{"traceEvents":[`)
	p.spans.Read(func(spans []mesh.Span, _ map[string]mesh.Total) {
		origin, devices := time.Duration(0), 0
		var contexts []int // those that ran an op
		for _, s := range spans {
			origin, devices = min(origin, s.Start), max(devices, s.Device+1)
			if at, found := slices.BinarySearch(contexts, s.Context); !found {
				contexts = slices.Insert(contexts, at, s.Context)
			}
		}
		for _, s := range spans {
			s.Context, _ = slices.BinarySearch(contexts, s.Context)
			key := [2]int{s.Context, s.Device}
			if tracks[key] == 0 {
				name := fmt.Sprint("device ", s.Device)
				if s.Context > 0 {
					name += fmt.Sprint(" of context ", s.Context)
				}
				tracks[key] = s.Context*devices + s.Device + 1
				args := map[string]string{"name": name}
				emit(event{Name: "thread_name", Phase: "M", Process: 1, Thread: tracks[key], Args: args})
			}
			start, duration := float64(s.Start-origin)/1e3, float64(max(s.Duration, 1))/1e3 // in µs
			emit(event{Name: s.Op, Phase: "X", Process: 1, Thread: tracks[key], Start: start, Duration: duration})
		}
	})
	fmt.Fprint(out, "\n]}\n")
	return out.Flush()
}

// WriteTable writes the time per op, summed over devices, with the costliest first.
func (p *Profile) WriteTable(w io.Writer) error {
	if iface.IsNil(w) {
		return errNilWriter
	}
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "op\tcalls\ttime\tper call\tshare")
	p.spans.Read(func(_ []mesh.Span, totals map[string]mesh.Total) {
		var all time.Duration
		for _, total := range totals {
			all += total.Time
		}
		for _, name := range slices.SortedFunc(maps.Keys(totals), func(a, b string) int {
			return cmp.Or(cmp.Compare(totals[b].Time, totals[a].Time), cmp.Compare(a, b))
		}) {
			t := totals[name]
			fmt.Fprintf(table, "%s\t%d\t%v\t%v\t%.1f%%\n", name, t.Calls, t.Time.Round(time.Microsecond),
				t.Time/time.Duration(t.Calls), 100*float64(t.Time)/float64(max(all, 1)))
		}
	})
	return table.Flush()
}
