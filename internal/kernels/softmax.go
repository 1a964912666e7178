package kernels

import "fmt"

// Softmax stores the softmax of each row of x in dst, which may be x. Both hold
// whole rows of cols elements.
func Softmax[T Float](s *Set, w *Workspace, dst, x []T, cols int) {
	require(len(dst) == len(x), "Softmax: the lengths differ")
	t, rows := tableOf[T](s), rowCount(len(x), cols)
	b, height := startRows[T](w, cols)
	for top := 0; top < rows; top += height {
		lo, hi := b.cover(top, height, rows)
		b.exponentiate(s, dst[lo:hi], x[lo:hi])
		for i, sum := range b.first[:b.rows] {
			b.scale[i] = 1 / sum
		}
		b.x = b.dst
		b.run(t.rowScale)
	}
	b.release()
}

// exponentiate sets shift to each row's maximum, dst to exp(x - shift), and
// first to the sums of the rows of dst.
func (b *rowBlock[T]) exponentiate(s *Set, dst, x []T) {
	t := tableOf[T](s)
	b.dst, b.x = dst, x
	if b.cols <= span {
		t.rowMax(b)
	} else {
		b.shift[0] = Max(s, x)
	}
	b.run(t.rowExp)
}

// logSumExp sets shift and offset, whose sum is the log of each row's sum of
// exp(x). They stay apart because a large shift would swallow the offset.
func (b *rowBlock[T]) logSumExp(s *Set, w *Workspace, x []T) {
	b.exponentiate(s, scratchOf[T](w).row.take(len(x)), x)
	Unary(s, Log, b.offset[:b.rows], b.first[:b.rows])
}

// LogSoftmax is the logarithm of [Softmax], without its underflow.
func LogSoftmax[T Float](s *Set, w *Workspace, dst, x []T, cols int) {
	require(len(dst) == len(x), "LogSoftmax: the lengths differ")
	t, rows := tableOf[T](s), rowCount(len(x), cols)
	b, height := startRows[T](w, cols)
	for top := 0; top < rows; top += height {
		lo, hi := b.cover(top, height, rows)
		b.logSumExp(s, w, x[lo:hi])
		b.dst = dst[lo:hi]
		b.run(t.rowShift)
	}
	b.release()
}

// SoftmaxGrad stores y·(g - Σ g·y) for each row in dst, which may be g or y:
// the gradient of [Softmax], given its output y and the upstream gradient g.
func SoftmaxGrad[T Float](s *Set, w *Workspace, dst, g, y []T, cols int) {
	require(len(dst) == len(g) && len(dst) == len(y), "SoftmaxGrad: the lengths differ")
	t, rows := tableOf[T](s), rowCount(len(y), cols)
	b, height := startRows[T](w, cols)
	for top := 0; top < rows; top += height {
		lo, hi := b.cover(top, height, rows)
		b.dst, b.x, b.y = dst[lo:hi], g[lo:hi], y[lo:hi]
		b.run(t.rowDot)
		copy(b.shift[:b.rows], b.first[:])
		b.run(t.rowSoftmaxGrad)
	}
	b.release()
}

// Label is a type of class index.
type Label interface{ uint8 | int32 | int64 | int }

// LabelError reports a label that is not a class.
type LabelError struct {
	Label        int64
	Row, Classes int
}

func (e *LabelError) Error() string {
	return fmt.Sprintf("label %d in row %d is outside the %d classes", e.Label, e.Row, e.Classes)
}

func checkLabels[L Label](labels []L, classes int) error {
	for row, label := range labels {
		if label < 0 || int64(label) >= int64(classes) {
			return &LabelError{Label: int64(label), Row: row, Classes: classes}
		}
	}
	return nil
}

// SoftmaxCrossEntropy sets loss[i] to -log softmax(row i of logits)[labels[i]].
// For a label outside [0, cols) it writes nothing and returns a [*LabelError].
func SoftmaxCrossEntropy[T Float, L Label](s *Set, w *Workspace, loss, logits []T, labels []L, cols int) error {
	if err := checkLabels(labels, cols); err != nil {
		return err
	}
	rows := rowCount(len(logits), cols)
	require(len(loss) == rows && len(labels) == rows, "SoftmaxCrossEntropy: the row counts differ")
	b, height := startRows[T](w, cols)
	for top := 0; top < rows; top += height {
		lo, hi := b.cover(top, height, rows)
		b.logSumExp(s, w, logits[lo:hi])
		for i, label := range labels[top:][:b.rows] {
			loss[top+i] = b.offset[i] - (logits[lo+i*cols+int(label)] - b.shift[i])
		}
	}
	b.release()
	return nil
}

// SoftmaxCrossEntropyGrad stores upstream[i]·(softmax - onehot) for each row in
// dst, which may be logits. An upstream of length 1 serves all rows. It checks
// the labels as [SoftmaxCrossEntropy] does.
func SoftmaxCrossEntropyGrad[T Float, L Label](
	s *Set, w *Workspace, dst, upstream, logits []T, labels []L, cols int,
) error {
	if err := checkLabels(labels, cols); err != nil {
		return err
	}
	t, rows := tableOf[T](s), rowCount(len(logits), cols)
	require(len(dst) == len(logits) && len(labels) == rows && (len(upstream) == rows || len(upstream) == 1),
		"SoftmaxCrossEntropyGrad: the sizes do not match")
	b, height := startRows[T](w, cols)
	last := len(upstream) - 1
	for top := 0; top < rows; top += height {
		lo, hi := b.cover(top, height, rows)
		b.exponentiate(s, dst[lo:hi], logits[lo:hi])
		for i, label := range labels[top:][:b.rows] {
			b.scale[i] = upstream[min(top+i, last)] / b.first[i]
			dst[lo+i*cols+int(label)] -= b.first[i]
		}
		b.x = b.dst
		b.run(t.rowScale)
	}
	b.release()
	return nil
}
