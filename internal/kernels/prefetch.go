package kernels

// A product spends a tenth of its time waiting for the blocks that it packs, unless they are
// fetched while it multiplies the ones before. So a micro-kernel has a list of addresses, which
// it prefetches one by one among its multiply-adds, in this call and the next ones.

// forget empties the list. A prefetch never faults, so a stale address only wastes time.
func (w *scratch[T]) forget() { w.panel.left = 0 }

// expect adds the rows of a matrix to the list. What is added last is fetched first.
func (w *scratch[T]) expect(t *table[T], m Matrix[T]) {
	if m.Transposed {
		m.Rows, m.Cols = m.Cols, m.Rows
	}
	w.expectRows(t, address(m.Data), m.Rows, m.Cols*sizeOf[T](), m.Stride*sizeOf[T]())
}

// expectRows is expect for rows of so many bytes.
func (w *scratch[T]) expectRows(t *table[T], start uintptr, rows, bytes, stride int) {
	const most = 4096 // addresses
	if bytes == stride {
		rows, bytes = min(rows, 1), rows*bytes
	}
	if t.aheadBytes == 0 || bytes == 0 {
		return
	}
	p, step := &w.panel, uintptr(t.aheadBytes)
	if p.ahead == nil {
		p.ahead = make([]uintptr, most)
	}
	each := min(ceilDiv(bytes, t.aheadBytes), most-p.left)
	rows = min(rows, (most-p.left)/max(each, 1))
	list := p.ahead[p.left:][:rows*each]
	p.left += len(list)
	for i, row := len(list)-1, start; i >= 0; row += uintptr(stride) {
		for at, end := row, i-each; i > end; i, at = i-1, at+step {
			list[i] = at
		}
	}
}
