package picture

import (
	"image"
	"image/color"
	"math"

	"golang.org/x/image/draw"
	"golang.org/x/image/math/f64"
)

// Format is how a model takes images. The layout has 1 or 3 channels.
type Format struct {
	Layout
	// Crop is the share of the shorter side that a centre crop keeps. With 0 the whole image is stretched.
	Crop float64
	// Fit, if set, gives a file's upright image the layout's size, in place of Crop.
	Fit func(image.Image) (*image.RGBA, error)
	// OldReading keeps 8 bits of 16, and puts all that is transparent on white.
	OldReading bool
}

// Convert writes an image that has pixels to dst, which has to.Size() values from 0 to 65535.
// Those of an 8-bit image are multiples of 257.
func Convert(dst []uint16, to Format, img image.Image) { convert(dst, to, img, orientation{}) }

// convert turns the image only after it has been resized, when it is small.
func convert(dst []uint16, to Format, img image.Image, o orientation) {
	size := o.stored(to.Width, to.Height)
	grey, isGrey := img.(*image.Gray)
	if isGrey && to.Channels == 1 && to.Crop == 0 && o == (orientation{}) && grey.Rect.Size() == size {
		for y := range to.Height {
			for x, v := range grey.Pix[y*grey.Stride:][:to.Width] {
				dst[y*to.Width+x] = 257 * uint16(v)
			}
		}
		return
	}
	// The arithmetic has the image's own depth, in which step is one level.
	var small draw.RGBA64Image
	step, shift := uint32(257), 8
	if isDeep(img.ColorModel()) && !to.OldReading {
		small, step, shift = image.NewRGBA64(image.Rectangle{Max: size}), 1, 0
	} else {
		small = image.NewRGBA(image.Rectangle{Max: size})
	}
	resize(small, img, to.Crop)
	greyGround := !to.OldReading && hasWhiteOutline(small)
	pixelStep, channelStep := to.Steps()
	for i := range to.Height * to.Width {
		c := small.RGBA64At(o.source(i%to.Width, i/to.Width, image.Pt(to.Width, to.Height), image.Point{}))
		ground := uint32(0xffff-c.A) >> shift // the colours are premultiplied by alpha
		if greyGround {
			ground /= 2
		}
		r, g, b := uint32(c.R)>>shift+ground, uint32(c.G)>>shift+ground, uint32(c.B)>>shift+ground
		if out := dst[i*pixelStep:]; to.Channels == 1 {
			out[0] = uint16(step * luma(r, g, b))
		} else {
			out[0], out[channelStep], out[2*channelStep] = uint16(step*r), uint16(step*g), uint16(step*b)
		}
	}
}

// upright returns an image as it is meant to be seen.
func upright(img image.Image, o orientation) image.Image {
	if o == (orientation{}) {
		return img
	}
	from := img.Bounds()
	out := image.NewNRGBA(image.Rectangle{Max: o.stored(from.Dx(), from.Dy())})
	for y := range out.Rect.Dy() {
		for x := range out.Rect.Dx() {
			out.Set(x, y, img.At(o.source(x, y, out.Rect.Size(), from.Min)))
		}
	}
	return out
}

// source returns where a pixel of an upright image of some size is stored.
func (o orientation) source(x, y int, size, origin image.Point) (int, int) {
	if o.mirrorX {
		x = size.X - 1 - x
	}
	if o.mirrorY {
		y = size.Y - 1 - y
	}
	if o.transposed {
		x, y = y, x
	}
	return origin.X + x, origin.Y + y
}

func isDeep(model color.Model) bool {
	return model == color.Gray16Model || model == color.RGBA64Model || model == color.NRGBA64Model
}

// luma has the weights of ITU-R BT.601, in 16 bits. They add up to 1, so grey stays as it is.
func luma(r, g, b uint32) uint32 { return (19595*r + 38470*g + 7471*b + 1<<15) >> 16 }

// hasWhiteOutline reports whether a quarter of the edge between what is visible and what is
// transparent is nearly white, so that a white ground would hide the shape.
func hasWhiteOutline(img image.RGBA64Image) bool {
	if img.(interface{ Opaque() bool }).Opaque() {
		return false
	}
	var all, white int
	add := func(inside, outside color.RGBA64) {
		if inside.A < outside.A {
			inside, outside = outside, inside
		}
		edge := int(inside.A-outside.A) >> 8
		all += edge
		if 10*int(min(inside.R, inside.G, inside.B)) >= 9*int(inside.A) {
			white += edge
		}
	}
	size := img.Bounds().Max
	for y := range size.Y {
		for x := range size.X {
			add(img.RGBA64At(x, y), img.RGBA64At(max(x-1, 0), y))
			add(img.RGBA64At(x, y), img.RGBA64At(x, max(y-1, 0)))
		}
	}
	return 4*white > all
}

// resize fills out with the image, or with its centre. When it shrinks, the filter widens, so
// that every pixel counts.
func resize(out draw.Image, img image.Image, crop float64) {
	from, to := img.Bounds(), out.Bounds()
	switch {
	case crop > 0:
		draw.BiLinear.Transform(out, centre(from, to.Size(), crop), img, from, draw.Src, nil)
	case from.Size() == to.Size():
		draw.Draw(out, to, img, from.Min, draw.Src)
	default:
		draw.BiLinear.Scale(out, to, img, from, draw.Src, nil)
	}
}

// centre returns the mapping of torchvision's Resize and then CenterCrop, with their rounding.
func centre(from image.Rectangle, to image.Point, crop float64) f64.Aff3 {
	w, h := float64(from.Dx()), float64(from.Dy())
	width, height := math.Round(float64(to.X)/crop), math.Round(float64(to.Y)/crop)
	if width*h > height*w {
		height = math.Floor(width * h / w)
	} else {
		width = math.Floor(height * w / h)
	}
	left := math.RoundToEven((width-float64(to.X))/2) + float64(from.Min.X)*width/w
	top := math.RoundToEven((height-float64(to.Y))/2) + float64(from.Min.Y)*height/h
	return f64.Aff3{width / w, 0, -left, 0, height / h, -top}
}

// resizeMemory counts the result, the filter's weights, and the image with only its
// rows resized, which the scaler keeps as four float64 a pixel.
func resizeMemory(from, to image.Point) int64 {
	return int64(to.X)*(8*int64(to.Y)+32*int64(from.Y)) + 64*int64(from.X+from.Y)
}
