package curve

import (
	"image/color"
	"io"
	"math"
	"strconv"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/font"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
	"gonum.org/v1/plot/vg/vgimg"
	"gonum.org/v1/plot/vg/vgsvg"

	"github.com/pdev/pdev/internal/message"
)

// Format is a kind of image, named by its files' extension.
type Format string

// The formats.
const (
	PNG Format = ".png"
	SVG Format = ".svg"
)

type line struct {
	name   string
	series *Series
	colour color.RGBA
	marked bool // with a dot at each point, if they are few
}

// Plot draws the loss and, beside it, the accuracy if there is one. The title may be a user's text.
func (h *History) Plot(w io.Writer, kind Format, title string) error {
	// Colours that people with any common colour blindness can tell apart.
	pale, blue := color.RGBA{176, 208, 232, 255}, color.RGBA{0, 114, 178, 255}
	green, orange := color.RGBA{0, 158, 115, 255}, color.RGBA{213, 94, 0, 255}

	loss, err := newPanel(message.Printable(title), "loss",
		line{"batches", &h.Batch, pale, false}, line{"training", &h.Epoch, blue, true},
		line{"validation", &h.Validation.Loss, green, true}, line{"test", &h.Test.Loss, orange, true})
	if err != nil {
		return err
	}
	loss.Legend.Top, loss.Y.Min = true, 0
	panels := []*plot.Plot{loss}
	if len(h.Test.Accuracy.Points())+len(h.Validation.Accuracy.Points()) > 0 {
		accuracy, err := newPanel(" ", "accuracy",
			line{"validation", &h.Validation.Accuracy, green, true}, line{"test", &h.Test.Accuracy, orange, true})
		if err != nil {
			return err
		}
		margin := max(0.05*(accuracy.Y.Max-accuracy.Y.Min), 0.005)
		accuracy.X.Min, accuracy.X.Max = loss.X.Min, loss.X.Max
		accuracy.Y.Min, accuracy.Y.Max = max(accuracy.Y.Min-margin, 0), min(accuracy.Y.Max+margin, 1)
		panels = append(panels, accuracy)
	}

	width, height := vg.Length(len(panels))*5.5*vg.Inch, 4*vg.Inch
	var canvas vg.CanvasWriterTo = vgsvg.New(width, height)
	if kind == PNG {
		canvas = vgimg.PngCanvas{Canvas: vgimg.NewWith(vgimg.UseWH(width, height), vgimg.UseDPI(144))}
	}
	const pad = 12
	tiles := draw.Tiles{Rows: 1, Cols: len(panels), PadX: 2 * pad, PadLeft: pad, PadRight: pad, PadTop: pad,
		PadBottom: pad}
	page := draw.New(canvas)
	page.SetColor(color.White)
	page.Fill(page.Path())
	for i, area := range plot.Align([][]*plot.Plot{panels}, tiles, page)[0] {
		panels[i].Draw(area)
	}
	_, err = canvas.WriteTo(w)
	return err
}

func newPanel(title, quantity string, lines ...line) (*plot.Plot, error) {
	p := plot.New()
	p.Title.Text, p.X.Label.Text, p.Y.Label.Text = title, "step", quantity
	p.Title.Padding, p.Legend.Padding = 6, 2
	p.X.Tick.Marker, p.Y.Tick.Marker = roundTicks(1), roundTicks(0)
	for _, f := range []*font.Font{&p.Title.TextStyle.Font, &p.Legend.TextStyle.Font,
		&p.X.Label.TextStyle.Font, &p.Y.Label.TextStyle.Font, &p.X.Tick.Label.Font, &p.Y.Tick.Label.Font} {
		f.Variant = "Sans"
	}
	grid := plotter.NewGrid()
	grid.Horizontal.Color, grid.Vertical.Color = color.Gray{230}, color.Gray{230}
	p.Add(grid)
	for _, l := range lines {
		var points plotter.XYs
		for _, point := range l.series.Points() {
			points = append(points, plotter.XY{X: point.Step, Y: point.Value})
		}
		if len(points) == 0 {
			continue
		}
		stroke, dots, err := plotter.NewLinePoints(points)
		if err != nil {
			return nil, err
		}
		stroke.Color, dots.Color, dots.Shape, dots.Radius = l.colour, l.colour, draw.CircleGlyph{}, 2
		p.Add(stroke)
		if l.marked {
			stroke.Width = 1.5
		}
		if len(points) == 1 || l.marked && len(points) <= 40 {
			p.Add(dots)
		}
		p.Legend.Add(l.name, stroke)
	}
	return p, nil
}

// roundTicks marks multiples of 1, 2 or 5 times a power of ten, at least least apart.
func roundTicks(least float64) plot.TickerFunc {
	return func(low, high float64) (ticks []plot.Tick) {
		const most = 7
		gap := math.Pow(10, math.Floor(math.Log10((high-low)/most)))
		for _, factor := range []float64{2, 2.5, 2} {
			if (high-low)/gap > most {
				gap *= factor
			}
		}
		gap = max(gap, least)
		for i := range most + 1 {
			if at := (math.Ceil(low/gap) + float64(i)) * gap; at <= high+gap/1e6 {
				ticks = append(ticks, plot.Tick{Value: at, Label: strconv.FormatFloat(at, 'g', 8, 64)})
			}
		}
		return ticks
	}
}
