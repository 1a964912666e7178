package main

import (
	"fmt"
	"image/color"
	"io"
	"math"
	"path/filepath"
	"slices"
	"strings"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/text"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"

	"github.com/pdev/pdev/bench"
	"github.com/pdev/pdev/internal/message"
	"github.com/pdev/pdev/train/checkpoint"
)

// ratioPlotFormat returns the format that a file's name asks for, or "".
func ratioPlotFormat(path string) string {
	return map[string]string{".png": "png", ".svg": "svg"}[strings.ToLower(filepath.Ext(path))]
}

const (
	ratioRowHeight = 17 // points
	ratioMargin    = 10
	ratioFrame     = 70 // the height of the margins, the title and the axis
	ratioPlotWidth = 600
	mostRatioRows  = 500 // a saved file may hold any number of names
)

func saveRatioPlot(path string, lines []bench.Line) error {
	if len(lines) > mostRatioRows {
		return fmt.Errorf("--plot draws at most %d ratios, and there are %d; choose some by their prefix",
			mostRatioRows, len(lines))
	}
	p, err := ratioPlot(lines)
	if err != nil {
		return err
	}
	image, err := draw.NewFormattedCanvas(ratioPlotWidth, vg.Length(ratioFrame+ratioRowHeight*len(lines)),
		ratioPlotFormat(path))
	if err != nil {
		return err
	}
	canvas := draw.New(image)
	canvas.SetColor(color.White) // an SVG is transparent, and a page may be dark
	canvas.Fill(canvas.Path())
	p.Draw(draw.Crop(canvas, ratioMargin, -ratioMargin, ratioMargin, -ratioMargin))
	return checkpoint.Path(path).Replace(func(w io.Writer) error {
		_, err := image.WriteTo(w)
		return err
	})
}

// ratioPlot draws a bar from 1x to each ratio. The axis is logarithmic, so that
// half as fast is as long as twice as fast.
func ratioPlot(lines []bench.Line) (*plot.Plot, error) {
	var (
		names          []string
		faster, slower plotter.Values
		labels         plotter.XYLabels
	)
	for _, line := range slices.Backward(lines) { // the first on top
		doublings := math.Log2(line.Ratio)
		labels.XYs = append(labels.XYs, plotter.XY{X: max(doublings, 0), Y: float64(len(names))})
		labels.Labels = append(labels.Labels, formatRatio(line.Ratio)+"  "+message.Printable(line.Rival))
		names = append(names, message.Printable(line.Name))
		faster, slower = append(faster, max(doublings, 0)), append(slower, min(doublings, 0))
	}

	p := plot.New()
	p.Title.Text, p.Title.Padding = "Speed of pdev over that of the best peer", 8
	grid := plotter.NewGrid()
	grid.Horizontal.Color, grid.Vertical.Color = nil, color.Gray{Y: 225}
	p.Add(grid)
	for i, values := range []plotter.Values{faster, slower} {
		bars, err := plotter.NewBarChart(values, 0.7*ratioRowHeight)
		if err != nil {
			return nil, err
		}
		bars.Horizontal, bars.LineStyle.Width = true, 0
		bars.Color = []color.RGBA{{R: 31, G: 119, B: 180, A: 255}, {R: 230, G: 120, B: 30, A: 255}}[i]
		p.Add(bars)
	}
	captions, err := plotter.NewLabels(labels)
	if err != nil {
		return nil, err
	}
	captions.Offset.X = 4
	styles := []*text.Style{&p.Title.TextStyle, &p.X.Tick.Label, &p.Y.Tick.Label}
	for i := range captions.TextStyle {
		captions.TextStyle[i].YAlign = text.YCenter
		styles = append(styles, &captions.TextStyle[i])
	}
	for _, style := range styles {
		style.Font.Variant = "Sans"
	}
	p.Add(captions)
	p.NominalY(names...)
	p.Y.Min, p.Y.Max = -0.6, float64(len(names))-0.4
	p.X.Min, p.X.Max = math.Floor(slices.Min(slower)), math.Ceil(slices.Max(faster)+0.5)
	p.X.Tick.Marker = plot.TickerFunc(doublingTicks)
	return p, nil
}

// doublingTicks marks powers of two, about ten at most.
func doublingTicks(lo, hi float64) (ticks []plot.Tick) {
	step := math.Ceil((hi - lo) / 10)
	for at := math.Ceil(lo/step) * step; at <= hi; at += step {
		ticks = append(ticks, plot.Tick{Value: at, Label: fmt.Sprintf("%.4gx", math.Exp2(at))})
	}
	return ticks
}
