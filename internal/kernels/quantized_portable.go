package kernels

import (
	"encoding/binary"
	"math"
)

func floatAt(x []byte) float32       { return math.Float32frombits(binary.LittleEndian.Uint32(x)) }
func putFloat(dst []byte, v float32) { binary.LittleEndian.PutUint32(dst, math.Float32bits(v)) }

// nearestIn returns the integer from lo to hi that is nearest to x times a factor.
func nearestIn[T Float](x, factor T, lo, hi float32) float32 {
	return float32(min(max(float32(x*factor), lo), hi)+rounder) - rounder
}

// searchScalesGo stores the scales of 4 bits for some groups of a panel, whose columns x has. For each
// of a few places of a row's largest weight it rounds the others and fits a scale to them by least
// squares, and it keeps the best. An error counts by its weight's magnitude: plain least squares shrinks
// the large weights, and gives a language model a worse perplexity than no search does.
func searchScalesGo[T Float](dst, x []T, groups int) {
	for at := range groups * PanelRows {
		row := x[at/PanelRows*groupElements+at%PanelRows:]
		var low, high T = 0, leastRange
		for j := range groupSize {
			low, high = min(low, row[j*PanelRows]), max(high, row[j*PanelRows])
		}
		if high < -low {
			high = low
		}
		var best, scale T
		for place := range searchPlaces {
			var products, squares T
			for j := range groupSize {
				v := row[j*PanelRows] * (-1 / high)
				n := T(nearestIn(v, T(firstPlace+placeStep*float64(place)), -8, 7))
				weighted := n * max(v, -v)
				products, squares = products+weighted*v, squares+weighted*n
			}
			if fit := products / max(squares, 1); fit*products > best {
				best, scale = fit*products, fit
			}
		}
		dst[at] = -scale * high
	}
}

// encodeGroupsGo stores the integers of such groups. It multiplies each row by a factor, and a group's
// factors lie factorStep after the last one's.
func encodeGroupsGo[T Float](f Format, dst []byte, x, factors []T, groups, factorStep int) {
	zero := float32(f.zero())
	for col := range groups * groupSize {
		for row := range PanelRows {
			q := byte(nearestIn(x[col*PanelRows+row], factors[col/groupSize*factorStep+row], -zero, zero-1) + zero)
			switch {
			case f == Qint8:
				dst[col/4*cacheLine+4*row+col%4] = q
			case col&4 == 0:
				dst[col/8*cacheLine+4*row+col%4] = q
			default:
				dst[col/8*cacheLine+4*row+col%4] |= q << 4
			}
		}
	}
}

// decodeGroupsGo stores the columns of some groups of a panel. Only Qint4 reads the groups' factors.
func decodeGroupsGo[T Float](f Format, dst []T, x, factors []byte, rowScales []T, groups int) {
	for g := range groups {
		for row, scale := range rowScales[:PanelRows] {
			if f == Qint4 {
				scale *= T(Half(factors[g*factorBytes+2*row:], Float16))
			}
			for col := g * groupSize; col < (g+1)*groupSize; col++ {
				dst[col*PanelRows+row] = T(f.integerAt(x, row, col)-f.zero()) * scale
			}
		}
	}
}

// quantizeLeftGo rounds some groups of a row of a left factor to integers from -127 to 127, as leftBytes
// describes. The scale of a group that is not finite is NaN.
func quantizeLeftGo[T Float](dst []byte, x []T, groups, dstStride int, zero T) {
	for g := range groups {
		out, group := dst[g*dstStride:][:leftBytes], x[g*groupSize:][:groupSize]
		var most T = leastRange
		for _, v := range group {
			most = max(most, v, -v)
		}
		factor, sum := 127/most, float32(0)
		for j, v := range group {
			q := nearestIn(v, factor, -127, 127)
			out[j], sum = byte(int32(q)), sum+q
		}
		putFloat(out[groupSize:], float32(most*(1.0/127))+0*sum)
		binary.LittleEndian.PutUint32(out[groupSize+4:], uint32(int32(-sum*float32(zero))))
	}
}

// integerTileGo is the micro-kernel for one panel. A group's sum is exact, and they are added in order.
func integerTileGo[T Float](f Format, rows int, x *storedTile[T]) {
	clear(x.sums[:rows*PanelRows])
	groupBytes := f.layout(groupSize).groupBytes
	for g := range x.steps {
		for j := range PanelRows {
			var weights [groupSize]int32
			for col := range weights {
				weights[col] = int32(f.integerAt(x.b[x.weights+g*groupBytes:], j, col))
			}
			factor := float32(1)
			if f == Qint4 {
				factor = Half(x.b[cacheLine+g*factorBytes+2*j:], Float16)
			}
			for i := range rows {
				left := x.left[g*x.leftStride+i*leftBytes:][:leftBytes]
				sum := int32(binary.LittleEndian.Uint32(left[groupSize+4:]))
				for col, weight := range &weights {
					sum += weight * int32(int8(left[col]))
				}
				x.sums[i*PanelRows+j] += T(float32(sum) * factor * floatAt(left[groupSize:]))
			}
		}
	}
	for at := range rows * PanelRows {
		x.sums[at] *= T(floatAt(x.b[4*(at%PanelRows):]))
	}
	x.finish(rows, PanelRows)
}

// roundingTileGo is integerTileGo for a BlockMatrix.
func roundingTileGo[T Float](f Format, rows int, x *storedTile[T]) {
	clear(x.sums[:rows*PanelRows])
	groupBytes := f.layout(groupSize).groupBytes
	for g := range x.blocks * x.steps {
		scales, zeros := x.scales.from(0, g/x.steps).data, x.zeros.from(0, g/x.steps).data
		for j := range PanelRows {
			var weights [groupSize]int32
			for col := range weights {
				weights[col] = int32(f.integerAt(x.b[g*groupBytes:], j, col))
			}
			for i := range rows {
				left := x.left[g*x.leftStride+i*leftBytes:][:leftBytes]
				start := int32(binary.LittleEndian.Uint32(left[groupSize+4:]))
				sum := start
				for col, weight := range &weights {
					sum += weight * int32(int8(left[col]))
				}
				centred := T(sum) + (zeros[j]/T(f.zero())-1)*T(start)
				x.sums[i*PanelRows+j] += centred * scales[j] * T(floatAt(left[groupSize:]))
			}
		}
	}
	x.finish(rows, PanelRows)
}
