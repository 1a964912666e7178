package terminal

import (
	"fmt"
	"strings"
	"time"
)

// Progress is a bar on the last line of a terminal. On any other stream it does nothing.
type Progress struct {
	stream      *Stream
	first, last int // the steps at which this run begins and ends

	began, drawn time.Time
	samples      int
	lossSum      float64 // since the bar was last drawn
	losses       int
}

// NewProgress returns the bar of a run that has done first steps, out of last.
func NewProgress(s *Stream, first, last int) *Progress {
	return &Progress{stream: s, first: first, last: last, began: time.Now()}
}

const redrawEvery = 100 * time.Millisecond

// Step records a finished step.
func (p *Progress) Step(step, samples int, loss float64) {
	if !p.stream.Interactive() {
		return
	}
	p.samples, p.lossSum, p.losses = p.samples+samples, p.lossSum+loss, p.losses+1
	if now := time.Now(); now.Sub(p.drawn) >= redrawEvery {
		p.stream.showLine(p.line(step, now.Sub(p.began), p.stream.width()))
		p.drawn, p.lossSum, p.losses = now, 0, 0
	}
}

// Hide removes the bar until the next step.
func (p *Progress) Hide() {
	p.stream.ClearLine()
	p.drawn = time.Time{}
}

// line leaves the last column free, since a line that wraps cannot be replaced.
func (p *Progress) line(step int, elapsed time.Duration, width int) string {
	seconds := max(elapsed.Seconds(), 1e-6)
	left := seconds / float64(max(step-p.first, 1)) * float64(p.last-step)
	done := min(float64(step)/float64(max(p.last, 1)), 1)
	text := fmt.Sprintf("%3d%%  loss %s  %7s samples/s  %5s left", int(100*done), Number(p.lossSum/float64(p.losses)),
		Count(int(float64(p.samples)/seconds)), clock(left))
	const narrowest, widest = 5, 30
	cells := min(width-len(text)-2, widest)
	if cells < narrowest {
		return text[:min(len(text), width-1)]
	}
	filled := int(done * float64(cells))
	return p.stream.Paint(Green, strings.Repeat("█", filled)) + p.stream.Paint(Faint, strings.Repeat("░", cells-filled)) + " " + text
}

func clock(seconds float64) string {
	s := int(seconds + 0.5)
	if s >= 3600 {
		return fmt.Sprintf("%d:%02d:%02d", s/3600, s/60%60, s%60)
	}
	return fmt.Sprintf("%d:%02d", s/60, s%60)
}
