package terminal

import (
	"fmt"
	"time"

	"github.com/schollz/progressbar/v3"
)

// Progress is a bar on the last line of a terminal. On any other stream it does nothing.
type Progress struct {
	stream *Stream
	bar    *progressbar.ProgressBar
	first  int // the steps that were done before this run

	began, drawn time.Time
	samples      int
	lossSum      float64 // since the bar was last drawn
	losses       int
}

// NewProgress returns the bar of a run that goes from step first to step last.
func NewProgress(s *Stream, first, last int) *Progress {
	return &Progress{stream: s, bar: newBar(s, max(last-first, 1)), first: first, began: time.Now()}
}

func newBar(s *Stream, steps int) *progressbar.ProgressBar {
	return progressbar.NewOptions(steps,
		progressbar.OptionSetWriter(s.w),
		progressbar.OptionSetWidth(20),
		progressbar.OptionSetTheme(progressbar.Theme{Saucer: "█", SaucerPadding: "░"}),
		progressbar.OptionShowDescriptionAtLineEnd(),
		progressbar.OptionUseANSICodes(true),
		progressbar.OptionClearOnFinish())
}

const (
	redrawEvery = 100 * time.Millisecond
	// barColumns is what the percentage and the times can take, as in " 50% [10h10m10s:10h10m10s] ".
	// The bar itself shrinks to fit. A line that wraps cannot be replaced.
	barColumns = 30
)

// Step records a finished step.
func (p *Progress) Step(step, samples int, loss float64) {
	s := p.stream
	if !s.Interactive() {
		return
	}
	p.samples, p.lossSum, p.losses = p.samples+samples, p.lossSum+loss, p.losses+1
	now := time.Now()
	if now.Sub(p.drawn) < redrawEvery {
		return
	}
	rate := float64(p.samples) / max(now.Sub(p.began).Seconds(), 1e-6)
	text := fmt.Sprintf("left  loss %s  %s samples/s", Number(p.lossSum/float64(p.losses)), Count(int(rate)))
	p.drawn, p.lossSum, p.losses = now, 0, 0
	s.draw(p.bar, step-p.first, text)
}

func (s *Stream) draw(bar *progressbar.ProgressBar, step int, text string) {
	if spare := s.width() - barColumns; spare >= 0 {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.bar = bar
		_ = bar.Set(step) // the results' own lines report a broken stream
		bar.Describe(text[:min(len(text), spare)])
	}
}

// Hide removes the bar until the next step.
func (p *Progress) Hide() {
	p.stream.ClearLine()
	p.drawn = time.Time{}
}
