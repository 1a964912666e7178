// Package resample resizes images to the very pixels that Pillow gives, which are those that models were trained on.
package resample

import (
	"image"
	"image/color"
	"math"
)

// A Filter has Pillow's number for it.
type Filter int

// The filters.
const (
	Nearest Filter = iota
	Lanczos
	Bilinear
	Bicubic
	Box
	Hamming
)

// reach returns the distance from which the filter is 0.
func (f Filter) reach() float64 { return [...]float64{0.5, 3, 1, 2, 0.5, 1}[f] }

func (f Filter) at(x float64) float64 {
	switch d := math.Abs(x); {
	case f == Box && x > -0.5 && x <= 0.5:
		return 1
	case d >= f.reach():
		return 0
	case f == Bilinear:
		return 1 - d
	case f == Lanczos:
		return sinc(d) * sinc(d/3)
	case f == Hamming:
		return sinc(d) * (0.54 + 0.46*math.Cos(math.Pi*d))
	case d < 1: // Keys' cubic, with a = -1/2
		return (1.5*d-2.5)*d*d + 1
	default:
		return -0.5 * (((d-5)*d+8)*d - 4)
	}
}

func sinc(x float64) float64 {
	if x == 0 {
		return 1
	}
	return math.Sin(math.Pi*x) / (math.Pi * x)
}

// Weights are fixed-point numbers with so many bits after the point.
const precision = 22

// taps has the weights of the pixels that make one of the result. They begin at first.
type taps struct {
	first   int
	weights []int32
}

// tapsOf returns those of the pixels lo to hi-1, of an axis that is resized. One outside the axis has none.
func tapsOf(f Filter, from, to, lo, hi int) []taps {
	all, scale := make([]taps, hi-lo), float64(from)/float64(to)
	stretch := max(scale, 1) // in shrinking, every pixel counts
	for i := max(lo, 0); i < min(hi, to); i++ {
		centre := (float64(i) + 0.5) * scale
		if f == Nearest || from == to {
			all[i-lo] = taps{min(int(centre), from-1), []int32{1 << precision}}
			continue
		}
		first, end := max(int(centre-f.reach()*stretch+0.5), 0), min(int(centre+f.reach()*stretch+0.5), from)
		weight := func(j int) float64 { return f.at((float64(j) - centre + 0.5) * (1 / stretch)) }
		total, weights := 0.0, make([]int32, end-first)
		for j := first; j < end; j++ {
			total += weight(j)
		}
		for j := range weights {
			weights[j] = int32(math.Round(weight(first+j) / total * (1 << precision)))
		}
		all[i-lo] = taps{first, weights}
	}
	return all
}

// apply returns a weighted sum of the values, of which every step-th is one of the axis.
func (t taps) apply(values []uint8, step int) uint8 {
	sum := int32(1 << (precision - 1))
	for j, weight := range t.weights {
		sum += weight * int32(values[(t.first+j)*step])
	}
	return uint8(min(max(sum>>precision, 0), 255))
}

// Resize returns a part of the image as it is at another size, without its transparency. Where the part is outside
// the image it is black. The work does not grow with what is outside the part.
func Resize(img image.Image, size image.Point, part image.Rectangle, f Filter) *image.RGBA {
	from := img.Bounds().Size()
	columns := tapsOf(f, from.X, size.X, part.Min.X, part.Max.X)
	rows := tapsOf(f, from.Y, size.Y, part.Min.Y, part.Max.Y)
	top, bottom := from.Y, 0
	for _, t := range rows {
		if t.weights != nil {
			top, bottom = min(top, t.first), max(bottom, t.first+len(t.weights))
		}
	}
	// Pillow resizes the rows first, and rounds those to 8 bits.
	stride, out := 3*part.Dx(), image.NewRGBA(image.Rectangle{Max: part.Size()})
	line, narrow := make([]uint8, 3*from.X), make([]uint8, stride*max(bottom-top, 1))
	for y := top; y < bottom; y++ {
		readLine(line, img, y)
		for i := range stride {
			narrow[(y-top)*stride+i] = columns[i/3].apply(line[i%3:], 3)
		}
	}
	for y, t := range rows {
		t.first -= top
		for x := range part.Dx() {
			at := func(channel int) uint8 { return t.apply(narrow[3*x+channel:], stride) }
			out.SetRGBA(x, y, color.RGBA{at(0), at(1), at(2), 255})
		}
	}
	return out
}

func readLine(line []uint8, img image.Image, y int) {
	corner := img.Bounds().Min
	var at func(x, y int) color.NRGBA
	switch img := img.(type) { // the usual kinds are read without an allocation for each pixel
	case *image.NRGBA:
		at = img.NRGBAAt
	case *image.YCbCr:
		at = func(x, y int) color.NRGBA {
			c := img.YCbCrAt(x, y)
			r, g, b := color.YCbCrToRGB(c.Y, c.Cb, c.Cr)
			return color.NRGBA{R: r, G: g, B: b}
		}
	default:
		quick, _ := img.(image.RGBA64Image)
		at = func(x, y int) color.NRGBA {
			if quick != nil {
				if c := quick.RGBA64At(x, y); c.A == 0xffff {
					return color.NRGBA{R: uint8(c.R >> 8), G: uint8(c.G >> 8), B: uint8(c.B >> 8)}
				}
			}
			return color.NRGBAModel.Convert(img.At(x, y)).(color.NRGBA)
		}
	}
	for x := range len(line) / 3 {
		c := at(corner.X+x, corner.Y+y)
		line[3*x], line[3*x+1], line[3*x+2] = c.R, c.G, c.B
	}
}
