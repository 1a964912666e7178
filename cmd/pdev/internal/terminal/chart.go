package terminal

import (
	"fmt"
	"math"
	"strings"

	"github.com/pdev/pdev/cmd/pdev/internal/curve"
)

// A Braille character is a cell of 2 by 4 dots, each with a bit of its own.
const (
	blankCell          = '\u2800'
	dotsWide, dotsHigh = 2, 4
)

func dot(x, y int) rune {
	return [dotsHigh][dotsWide]rune{{0x01, 0x08}, {0x02, 0x10}, {0x04, 0x20}, {0x40, 0x80}}[y%dotsHigh][x%dotsWide]
}

// Chart draws a small curve of finite values against steps, if the stream is a terminal large enough for one.
func (s *Stream) Chart(title string, points []curve.Point) {
	const rows, narrowest, widest, gutter = 8, 20, 60, 12 // the gutter holds the labels and the axis
	if !s.Interactive() || len(points) < 2 {
		return
	}
	columns := min(s.width()-gutter-1, widest)
	if columns < narrowest {
		return
	}
	cells, low, high := rasterize(points, columns, rows)
	s.Printf("\n%*s%s\n", gutter, "", s.Paint(Bold, title))
	for row, line := range cells {
		label, axis := "", "│"
		switch row {
		case 0:
			label, axis = Number(high), "┤"
		case rows - 1:
			label, axis = Number(low), "┤"
		}
		s.Printf("%*s %s%s\n", gutter-2, label, axis,
			s.Paint(Cyan, strings.ReplaceAll(string(line), string(blankCell), " ")))
	}
	from, to := Count(int(points[0].Step)), fmt.Sprint("step ", Count(int(points[len(points)-1].Step)))
	s.Printf("%*s└%s\n", gutter-1, "", strings.Repeat("─", columns))
	s.Printf("%*s%s%*s\n\n", gutter, "", from, columns-len(from), to)
}

// rasterize draws the line through the points, and returns the values of its bottom and top.
func rasterize(points []curve.Point, columns, rows int) (cells [][]rune, low, high float64) {
	values := resample(points, columns*dotsWide)
	low, high = math.Inf(1), math.Inf(-1)
	for _, v := range values {
		low, high = min(low, v), max(high, v)
	}
	for range rows {
		cells = append(cells, []rune(strings.Repeat(string(blankCell), columns)))
	}
	depth := func(v float64) int {
		if high == low {
			return rows*dotsHigh - 1
		}
		return int(math.Round((high - v) / (high - low) * float64(rows*dotsHigh-1)))
	}
	for x, v := range values {
		from, to := depth(values[max(x-1, 0)]), depth(v)
		for y := min(from+1, to); y <= max(from-1, to); y++ { // joined to the dot before
			cells[y/dotsHigh][x/dotsWide] |= dot(x, y)
		}
	}
	return cells, low, high
}

// resample returns n values for evenly spaced points: means where there are more, and interpolated where fewer.
func resample(points []curve.Point, n int) []float64 {
	values := make([]float64, n)
	for i := range values {
		if len(points) < n {
			at, part := math.Modf(float64(i*(len(points)-1)) / float64(n-1))
			here, next := points[int(at)].Value, points[min(int(at)+1, len(points)-1)].Value
			values[i] = here + part*(next-here)
			continue
		}
		bucket := points[i*len(points)/n : (i+1)*len(points)/n]
		for _, p := range bucket {
			values[i] += p.Value
		}
		values[i] /= float64(len(bucket))
	}
	return values
}
