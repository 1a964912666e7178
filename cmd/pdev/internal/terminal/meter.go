package terminal

import (
	"time"

	"github.com/schollz/progressbar/v3"
)

// Meter is a bar for work of a known size, such as a download. Where the stream is no terminal it does nothing.
type Meter struct {
	stream *Stream
	bar    *progressbar.ProgressBar
	drawn  time.Time
}

// meterSteps is how finely a meter divides its work.
const meterSteps = 1000

// NewMeter returns a meter that has drawn nothing yet.
func NewMeter(s *Stream) *Meter { return &Meter{stream: s, bar: newBar(s, meterSteps)} }

// Show draws how much of the work is done, with a text after it. The bar stays short of its end until it is hidden.
func (m *Meter) Show(done, size int64, text string) {
	if !m.stream.Interactive() || time.Since(m.drawn) < redrawEvery {
		return
	}
	m.drawn = time.Now()
	step := 0
	if size > 0 {
		step = int(min(float64(done)/float64(size)*meterSteps, meterSteps-1))
	}
	m.stream.draw(m.bar, step, "left  "+text)
}

// Hide removes the bar.
func (m *Meter) Hide() { m.stream.ClearLine() }
