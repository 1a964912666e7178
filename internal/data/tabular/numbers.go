package tabular

import (
	"cmp"
	"math"
	"slices"

	"github.com/pdev/pdev/internal/format/spill"
	"github.com/pdev/pdev/internal/format/table"
)

// Products here are converted before they are added, which keeps a processor from fusing
// the two: the tasks of a cluster must fit the same encoding.

// moments describe the numbers that some rows have in a column.
type moments struct {
	n, least, most     float64
	mean, deviation    float64
	skewness, kurtosis float64
}

func momentsOf(cells *spill.Array[float64], rows *spill.Set) moments {
	least, most := math.Inf(1), math.Inf(-1)
	var n, sum float64
	for _, block := range cells.Blocks(rows) {
		for _, v := range block {
			if math.IsNaN(v) {
				continue
			}
			if v < least {
				least = v
			}
			if v > most {
				most = v
			}
			n, sum = n+1, sum+v
		}
	}
	m := moments{n: n, least: least, most: most, mean: min(max(sum/n, least), most)}
	var second, third, fourth float64
	for _, block := range cells.Blocks(rows) {
		for _, v := range block {
			if d := v - m.mean; !math.IsNaN(d) {
				square := float64(d * d)
				second, third, fourth = second+square, third+float64(square*d), fourth+float64(square*square)
			}
		}
	}
	m.deviation = math.Sqrt(second / m.n)
	m.skewness, m.kurtosis = third/second/m.deviation, fourth/second/second*m.n
	return m
}

// correlation is Pearson's, over the rows that have both numbers.
func correlation(a, b *spill.Array[float64], rows *spill.Set) float64 {
	rows = rows.Filter(func(_, row int) bool { return !math.IsNaN(a.At(row) + b.At(row)) })
	ma, mb := momentsOf(a, rows), momentsOf(b, rows)
	var sum float64
	for row, v := range a.Pick(rows) {
		sum += float64((v - ma.mean) * (b.At(row) - mb.mean))
	}
	return sum / ma.n / ma.deviation / mb.deviation
}

// sortedSample returns up to about 2,000 of the rows' numbers, taken evenly.
func sortedSample(cells *spill.Array[float64], rows *spill.Set, present float64) []float64 {
	var sample []float64
	next := 0 // in the block
	for _, block := range cells.Blocks(rows) {
		for ; next < len(block); next += int(present)/2048 + 1 {
			if v := block[next]; !math.IsNaN(v) {
				sample = append(sample, v)
			}
		}
		next -= len(block)
	}
	slices.Sort(sample)
	return sample
}

// fitRange sets the scale and the limits of a number.
func (c *Column) fitRange(m moments, rows int) {
	c.Mean, c.Missing = m.mean, int(m.n) < rows
	// The scale keeps a training row's input within ±8, however rare its value. Another
	// row's may lie beyond theirs by three times their reach, which a long tail needs.
	reach := m.most - m.least
	c.Scale = max(m.deviation, reach/8)
	if c.Scale > 0 {
		c.Low, c.High = m.least-float64(3*reach), m.most+float64(3*reach)
	} else {
		c.Scale, c.Low, c.High = 1, c.Mean, c.Mean
	}
}

func (c *Column) fitNumber(cells *spill.Array[float64], train *spill.Set) {
	c.Kind = kindNumber
	m := momentsOf(cells, train)
	if differByRounding(m, cells, train) {
		m.least, m.most, m.deviation = m.mean, m.mean, 0
	} else if math.Abs(m.skewness) > 1.5 || m.kurtosis > 8 {
		c.Quantiles = normalScores(sortedSample(cells, train, m.n))
	}
	c.fitRange(m, train.Len())
}

// differByRounding reports numbers that are one, but for the errors of float arithmetic:
// 0.3 and 0.30000000000000004 or 0.30000001, or 0 and 5.6e-17.
func differByRounding(m moments, cells *spill.Array[float64], rows *spill.Set) bool {
	reach, size := m.most-m.least, math.Abs(m.mean)
	if !(reach <= 2e-7*size && reach < 1 || reach < 1e-14 && m.least <= 0 && m.most >= 0) {
		return false
	}
	return reach <= 1e-14*size || len(slices.Compact(sortedSample(cells, rows, m.n))) <= 8
}

// normalScores returns points of the function that makes a sorted sample normal, or nil
// if it has too few values for that to add anything.
func normalScores(sample []float64) (points [][2]float64) {
	n := len(sample)
	for z := -3.0; z <= 3 && n > 0; z += 0.25 {
		v := sample[min(int(float64(n)*math.Erfc(-z/math.Sqrt2)/2), n-1)]
		if len(points) > 0 && points[len(points)-1][0] == v {
			continue
		}
		first, _ := slices.BinarySearch(sample, v)
		end, _ := slices.BinarySearch(sample, math.Nextafter(v, math.Inf(1)))
		score := math.Sqrt2 * math.Erfinv(float64(first+end)/float64(n)-1)
		points = append(points, [2]float64{v, math.Round(score*1000) / 1000})
	}
	if len(points) < 4 {
		return nil
	}
	return points
}

// scale returns a number's first input.
func (c *Column) scale(v float64) float32 {
	if v < c.Low {
		v = c.Low
	} else if v > c.High {
		v = c.High
	}
	return float32((v - c.Mean) / c.Scale)
}

// writeNumber writes a number's inputs to out, which holds zeros.
func (c *Column) writeNumber(out []float32, v float64) {
	if math.IsNaN(v) {
		if c.Missing {
			out[1+count(len(c.Quantiles) > 0)] = 1
		}
		return
	}
	out[0] = c.scale(v)
	if len(c.Quantiles) > 0 {
		out[1] = float32(interpolate(c.Quantiles, v))
	}
}

// interpolate joins points by straight lines, and stays level beyond them.
func interpolate(points [][2]float64, x float64) float64 {
	if x <= points[0][0] {
		return points[0][1]
	}
	for i := 1; i < len(points); i++ {
		if from, to := &points[i-1], &points[i]; x <= to[0] {
			return from[1] + float64((x-from[0])/(to[0]-from[0])*(to[1]-from[1]))
		}
	}
	return points[len(points)-1][1]
}

// standardScale returns the mean and the deviation, or 1 if there is none. Welford's method is
// exact for a constant column, and for a large mean.
func standardScale(cells *spill.Array[float64], rows *spill.Set) (mean, scale float64) {
	var n, squares float64
	for _, v := range cells.Pick(rows) {
		if !math.IsNaN(v) {
			n++
			step := v - mean
			mean += step / n
			squares += float64(step * (v - mean))
		}
	}
	return mean, cmp.Or(math.Sqrt(squares/n), 1)
}

func hasFractions(c *table.Column, rows *spill.Set) bool {
	return rows.Any(func(row int) bool {
		v := c.Cells.At(row)
		return v > math.Floor(v)
	})
}
