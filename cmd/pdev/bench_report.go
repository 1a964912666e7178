package main

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
	"gonum.org/v1/gonum/stat"

	"github.com/pdev/pdev/bench"
	"github.com/pdev/pdev/cmd/pdev/internal/terminal"
	"github.com/pdev/pdev/internal/message"
	"github.com/pdev/pdev/train/checkpoint"
)

// benchReport prints each line as it is measured, and the summary at the end.
type benchReport struct {
	*app
	peers    []bench.Line
	compared []bench.Line
	begun    bool
}

// prepare finds what is wrong with the files before anything is measured.
func (r *benchReport) prepare(o benchOptions) (err error) {
	if o.against == "" {
		return nil
	}
	if r.peers, err = readBenchLines("--against", o.against); err != nil {
		return err
	}
	if !slices.ContainsFunc(r.peers, func(l bench.Line) bool { return l.Peer != "pdev" && l.Peer != "gonum" }) {
		return fmt.Errorf("--against %s: it has no line of a peer; write them with bench/peers/run", o.against)
	}
	if o.plot != "" {
		return checkpoint.Check(checkpoint.Path(o.plot))
	}
	return nil
}

func (r *benchReport) add(line bench.Line) error {
	line, err := bench.Compare(line, r.peers)
	if err != nil {
		return fmt.Errorf("--against: %w", err)
	}
	if line.Rival != "" {
		r.compared = append(r.compared, line)
	}
	if !r.json && line.Projected {
		r.printProjection(line)
		return r.out.Err()
	}
	if !r.json {
		r.printRow(line)
		return r.out.Err()
	}
	if err := r.emit(line); err != nil || line.Gonum == 0 {
		return err
	}
	return r.emit(bench.Line{Name: line.Name, Peer: "gonum", Value: line.Gonum, Unit: line.Unit})
}

const (
	benchColumns = "%-24s %7s %9s %-9s %6s %7s %7s %7s %6s %6s"
	rivalColumns = "  %-18s %9s %7s"
)

func (r *benchReport) printRow(l bench.Line) {
	if !r.begun {
		r.begun = true
		header := fmt.Sprintf(benchColumns, "benchmark", "devices", "median", "", "spread", "GFLOP/s", "ceiling",
			"scaling", "allocs", "gonum")
		if r.peers != nil {
			header += fmt.Sprintf(rivalColumns, "best peer", "median", "ratio")
		}
		r.out.Printf("%s\n", r.out.Paint(terminal.Bold, header))
	}
	row := fmt.Sprintf(benchColumns, message.Printable(l.Name), unlessZero("%.0f", float64(l.Devices)),
		benchFigure(l.Value),
		message.Printable(l.Unit), fmt.Sprintf("%.1f%%", 100*l.Spread), benchFigure(l.GFLOPS),
		unlessZero("%.0f%%", 100*l.Ceiling),
		unlessZero("%.2fx", l.Scaling), fmt.Sprintf("%.0f", l.Allocs), benchFigure(l.Gonum))
	if l.Rival != "" {
		row += fmt.Sprintf(rivalColumns, message.Printable(l.Rival), benchFigure(l.RivalValue), formatRatio(l.Ratio))
	}
	r.out.Printf("%s\n", strings.TrimRight(row, " "))
}

func (r *benchReport) printProjection(l bench.Line) {
	const columns = "%-24s %7v %9s %-9s %7s %6v %8s"
	if !r.begun {
		r.begun = true
		r.out.Printf("%s\n", r.out.Paint(terminal.Bold,
			fmt.Sprintf(columns, "benchmark", "workers", "at most", "", "speedup", "phases", "memory")))
	}
	r.out.Printf(columns+"\n", message.Printable(l.Name), l.Devices, benchFigure(l.Value), message.Printable(l.Unit),
		formatRatio(l.Speedup), l.Phases, humanize.Bytes(uint64(l.PeakBytes)))
}

func unlessZero(layout string, v float64) string {
	if v == 0 {
		return ""
	}
	return fmt.Sprintf(layout, v)
}

// benchFigure gives at least three digits and no exponent, or nothing for 0.
func benchFigure(v float64) string {
	if v == 0 {
		return ""
	}
	return strconv.FormatFloat(v, 'f', max(0, 2-int(math.Floor(math.Log10(v)))), 64)
}

func formatRatio(ratio float64) string { return benchFigure(ratio) + "x" }

func (r *benchReport) finish(o benchOptions) error {
	if r.peers == nil {
		return nil
	}
	if len(r.compared) == 0 {
		return fmt.Errorf("--against %s: no peer in it has a figure for these benchmarks; see bench/peers/README.md",
			o.against)
	}
	if !r.json {
		r.printMeans()
	}
	if o.plot == "" {
		return nil
	}
	return saveRatioPlot(o.plot, r.compared)
}

// benchFamily returns a name up to its slash, as "gemm/".
func benchFamily(name string) string { return strings.SplitAfter(name, "/")[0] }

func (r *benchReport) printMeans() {
	var families []string
	ratios := map[string][]float64{}
	for _, line := range r.compared {
		family := benchFamily(line.Name)
		if ratios[family] == nil {
			families = append(families, family)
		}
		ratios[family] = append(ratios[family], line.Ratio)
	}
	const columns = "%-21s %7v %14s %7s"
	r.out.Printf("\n%s\n", r.out.Paint(terminal.Bold,
		fmt.Sprintf(columns, "family", "ratios", "geometric mean", "lowest")))
	for _, family := range families {
		all := ratios[family]
		r.out.Printf(columns+"\n", message.Printable(family), len(all), formatRatio(stat.GeometricMean(all, nil)),
			formatRatio(slices.Min(all)))
	}
}
