package picture

import (
	"image"
	"image/color"

	"golang.org/x/image/draw"
)

// Convert writes an image that has pixels to dst, which has l.Size() bytes. The layout has 1 or 3 channels.
func Convert(dst []byte, l Layout, img image.Image) { convert(dst, l, img, orientation{}) }

// convert turns the image only after it has been resized, when it is small.
func convert(dst []byte, l Layout, img image.Image, o orientation) {
	size := o.stored(l.Width, l.Height)
	if grey, ok := img.(*image.Gray); ok && l.Channels == 1 && o == (orientation{}) && grey.Rect.Size() == size {
		for y := range l.Height {
			copy(dst[y*l.Width:], grey.Pix[y*grey.Stride:][:l.Width])
		}
		return
	}
	small := resize(img, size)
	pixelStep, channelStep := l.Steps()
	for i := range l.Height * l.Width {
		x, y := i%l.Width, i/l.Width
		if o.mirrorX {
			x = l.Width - 1 - x
		}
		if o.mirrorY {
			y = l.Height - 1 - y
		}
		if o.transposed {
			x, y = y, x
		}
		c := small.RGBAAt(x, y)
		white := 255 - c.A // the colours are premultiplied by alpha
		c.R, c.G, c.B = c.R+white, c.G+white, c.B+white
		if out := dst[i*pixelStep:]; l.Channels == 1 {
			out[0] = luma(c)
		} else {
			out[0], out[channelStep], out[2*channelStep] = c.R, c.G, c.B
		}
	}
}

// luma has the weights of ITU-R BT.601, in 16 bits. They add up to 1, so grey stays as it is.
func luma(c color.RGBA) byte {
	return byte((19595*uint32(c.R) + 38470*uint32(c.G) + 7471*uint32(c.B) + 1<<15) >> 16)
}

// resize stretches the image to the size. When it shrinks, the filter widens, so that every pixel counts.
func resize(img image.Image, size image.Point) *image.RGBA {
	out := image.NewRGBA(image.Rectangle{Max: size})
	if from := img.Bounds(); from.Size() == size {
		draw.Draw(out, out.Rect, img, from.Min, draw.Src)
	} else {
		draw.BiLinear.Scale(out, out.Rect, img, from, draw.Src, nil)
	}
	return out
}

// resizeMemory counts the result, the filter's weights, and the image with only its
// rows resized, which the scaler keeps as four float64 a pixel.
func resizeMemory(from, to image.Point) int64 {
	return int64(to.X)*(4*int64(to.Y)+32*int64(from.Y)) + 64*int64(from.X+from.Y)
}
