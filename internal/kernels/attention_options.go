package kernels

import (
	"math"

	"github.com/pdev/pdev/internal/runtime/philox"
)

// Dropout is the dropout of a head's weights.
type Dropout struct {
	Rate float64
	Key  philox.Key
	Head uint64 // tells the head from all others that have the key
}

// addBias adds to each score the bias for its query's distance from its key.
func (p *strip[T]) addBias() {
	for _, b := range p.blocks {
		for key := b.lo; key < b.hi; key++ {
			row := p.weights[key*p.width:][b.skip:p.count]
			p.table.binary[Add].vectors(row, row, p.Bias[len(p.Bias)/2+p.top+b.skip-key:][:len(row)])
		}
	}
}

// addMask adds Added to the scores. A mask with a row per query is turned, some keys at a time, to match them.
func (p *strip[T]) addMask() {
	const keys = 64
	down, right, add := p.MaskSteps[0], p.MaskSteps[1], &p.table.binary[Add]
	turned := p.scratch.row.take(keys * p.width)
	for _, b := range p.blocks {
		for key := b.lo; key < b.hi; key++ {
			row, mask := p.weights[key*p.width:][b.skip:p.count], p.Added[p.top*down+key*right:]
			switch at := (key - b.lo) % keys; {
			case down == 0 && mask[0] == 0:
			case down == 0:
				add.scalarRight(row, row, mask[0])
			case right == 0:
				for i := range row {
					row[i] += mask[(b.skip+i)*down]
				}
			default:
				if at == 0 {
					p.table.transposeBlock(turned, mask, p.count, min(keys, b.hi-key), p.width, down)
				}
				add.vectors(row, row, turned[at*p.width:][b.skip:p.count])
			}
		}
	}
}

// addBiasGrad adds the gradient of the scores, which the slopes hold times the scale, to that of the bias.
func (p *strip[T]) addBiasGrad(grad, slopes []T) {
	unscaled := p.scratch.row.take(p.count)
	for _, b := range p.blocks {
		for key := b.lo; key < b.hi; key++ {
			row := slopes[key*p.width:][b.skip:p.count]
			sums := grad[len(grad)/2+p.top+b.skip-key:][:len(row)]
			p.table.binary[Div].scalarRight(unscaled[:len(row)], row, p.scale)
			p.table.binary[Add].vectors(sums, sums, unscaled[:len(row)])
		}
	}
}

// hideFar sets the scores of the keys that lie outside a query's window to -Inf.
func (p *strip[T]) hideFar() {
	for key := range p.keys {
		row := p.weights[key*p.width:][:p.count]
		fillGo(row[:min(max(key-p.Window+1-p.top, 0), p.count)], T(math.Inf(-1)))
		fillGo(row[min(max(key+p.Window-p.top, 0), p.count):], T(math.Inf(-1)))
	}
}

// drawFactors returns what dropout multiplies each of the strip's weights by.
func (p *strip[T]) drawFactors() []T {
	factors := p.scratch.attention.factors.take(len(p.weights))
	dropout := philox.NewDropout(p.Dropout.Key, p.Dropout.Rate)
	for _, b := range p.blocks {
		for key := b.lo; key < b.hi; key++ {
			row := factors[key*p.width:][b.skip:p.count]
			philox.Factors(row, &dropout, [2]uint64{p.Dropout.Head, uint64(key) + 1}, p.top+b.skip)
		}
	}
	return factors
}

// multiply multiplies scores by factors of the same layout.
func (p *strip[T]) multiply(scores, factors []T) {
	for _, b := range p.blocks {
		for key := b.lo; key < b.hi; key++ {
			row := scores[key*p.width:][b.skip:p.count]
			p.table.binary[Mul].vectors(row, row, factors[key*p.width:][b.skip:p.count])
		}
	}
}
