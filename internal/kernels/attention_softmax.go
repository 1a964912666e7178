package kernels

import "math"

// weigh sets the strip's weights to the softmax of its scores.
func (p *strip[T]) weigh() {
	p.prefetch(&p.Q)
	p.dots(p.weights, &p.k, &p.Q, p.scale)
	if p.Bias != nil {
		p.addBias()
	}
	if p.Added != nil {
		p.addMask()
	}
	p.hide()
	p.prefetch(&p.K)
	c := &p.scratch.attention.columns
	// With a finite shift, a column of -Inf becomes zeros and not NaN.
	p.table.fill(c.shift[:p.count], lowest[T]())
	p.eachBlock(p.table.columnMax, p.weights, nil)
	clear(c.sum[:p.count])
	p.eachBlock(p.table.columnExp, p.weights, nil)
	p.eachBlock(p.table.columnNormalize, p.weights, nil)
}

func lowest[T Float]() T {
	least := -math.MaxFloat64
	if sizeOf[T]() == 4 {
		least = -math.MaxFloat32
	}
	return T(least)
}

// softmaxGrad turns the gradient of the weights into that of the scores before their scaling.
func (p *strip[T]) softmaxGrad(slopes []T) {
	c := &p.scratch.attention.columns
	clear(c.sum[:p.count])
	c.scale = p.scale
	p.eachBlock(p.table.columnDot, slopes, p.weights)
	p.eachBlock(p.table.columnSoftmaxGrad, slopes, p.weights)
}

// hide sets the scores of the keys that a query does not see to -Inf.
func (p *strip[T]) hide() {
	if p.Causal {
		for _, b := range p.blocks {
			if b.lo >= p.top {
				p.runOn(b, p.table.columnTriangle, p.weights, nil)
			}
		}
	}
	if p.Window > 0 && p.Window < max(p.keys, p.top+p.count) {
		p.hideFar()
	}
	if p.Mask == nil {
		return
	}
	hidden, down, right := T(math.Inf(-1)), p.MaskSteps[0], p.MaskSteps[1]
	if down != 0 && right == 1 && p.count >= 4 {
		p.hideByRows()
		return
	}
	for key := range p.keys {
		row, mask := p.weights[key*p.width:][:p.count], p.Mask[p.top*down+key*right:]
		if down == 0 && mask[0] {
			continue
		}
		for i := range row {
			if !mask[i*down] {
				row[i] = hidden
			}
		}
	}
}

// hideByRows applies a mask that has a row per query, to scores that are turned to match it.
func (p *strip[T]) hideByRows() {
	const keys = 64
	memory := p.scratch.row.take(p.count*keys + 1)
	turned, hidden := memory[:p.count*keys], memory[p.count*keys:]
	hidden[0] = T(math.Inf(-1))
	for lo := 0; lo < p.keys; lo += keys {
		n, scores := min(keys, p.keys-lo), p.weights[lo*p.width:]
		p.table.transposeBlock(turned, scores, n, p.count, keys, p.width)
		for i := range p.count {
			row := turned[i*keys:][:n]
			Where(p.set, row, bytesOf(p.Mask[(p.top+i)*p.MaskSteps[0]+lo:][:n]), row, hidden)
		}
		p.table.transposeBlock(scores, turned, p.count, n, p.width, keys)
	}
}

func (p *strip[T]) eachBlock(routine func(*columnBlock[T]), x, y []T) {
	for _, b := range p.blocks {
		p.runOn(b, routine, x, y)
	}
}

func (p *strip[T]) runOn(b keyBlock, routine func(*columnBlock[T]), x, y []T) {
	c := &p.scratch.attention.columns
	c.x, c.y, c.stride = x[b.lo*p.width:], from(y, b.lo*p.width), p.width
	c.rows, c.first, c.cols = b.hi-b.lo, b.skip, p.count-b.skip
	routine(c)
}
