package curve

import (
	"bytes"
	"encoding/xml"
	"image/png"
	"math"
	"slices"
	"testing"
)

func TestALongSeriesStaysSmallAndOnItsLine(t *testing.T) {
	var s Series
	const steps = 100_003
	for step := 1; step <= steps; step++ {
		s.Add(step, 3*float64(step))
		s.Add(step, math.NaN())
	}
	points := s.Points()
	if len(points) > capacity || len(points) < capacity/2 || !(points[len(points)-1].Step >= 0.99*steps) {
		t.Fatalf("%d points, up to %v", len(points), points[len(points)-1])
	}
	for i, p := range points {
		if !(math.Abs(p.Value-3*p.Step) <= 1e-6) || i > 0 && !(p.Step > points[i-1].Step) {
			t.Fatalf("point %d is %v", i, p)
		}
	}
}

func TestPlotsOfFewOrNoPointsAreImages(t *testing.T) {
	for _, steps := range []int{0, 1, 50} {
		var h History
		for step := range steps {
			h.Batch.Add(step+1, 1/float64(step+1))
			h.Test.Accuracy.Add(step+1, 1)
		}
		var image bytes.Buffer
		if err := h.Plot(&image, PNG, "mlp"); err != nil {
			t.Fatal(err)
		}
		if _, err := png.Decode(&image); err != nil {
			t.Errorf("%d steps: %v", steps, err)
		}
	}
}

func TestATitleStaysTextInSVG(t *testing.T) {
	var h History
	h.Batch.Add(1, 2)
	var image bytes.Buffer
	if err := h.Plot(&image, SVG, "a</text><b>&\x1b"); err != nil {
		t.Fatal(err)
	}
	var svg struct {
		Texts []string `xml:"g>text"`
	}
	if err := xml.Unmarshal(image.Bytes(), &svg); err != nil || !slices.Contains(svg.Texts, `a</text><b>&\x1b`) {
		t.Errorf("texts %q, %v", svg.Texts, err)
	}
}
