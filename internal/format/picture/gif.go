package picture

import (
	"bytes"
	"image"
	"image/color"
	"image/gif"
	"slices"
)

func inspectGIF(f *File) { f.Grey = false } // a frame may bring a palette of its own

// decodeGIF puts the first frame on the file's canvas, which may be larger. As in Pillow, the rest
// is transparent if the frame has such a colour, and otherwise has the palette's first.
func decodeGIF(f *File) (image.Image, error) {
	img, err := gif.Decode(bytes.NewReader(f.content))
	frame, ok := img.(*image.Paletted)
	whole := image.Rect(0, 0, f.config.Width, f.config.Height)
	if !ok || frame.Rect == whole {
		return img, err
	}
	canvas := image.NewPaletted(whole, frame.Palette)
	ground := max(slices.Index(frame.Palette, color.Color(color.RGBA{})), 0)
	for i := range canvas.Pix {
		canvas.Pix[i] = byte(ground)
	}
	for y := frame.Rect.Min.Y; y < frame.Rect.Max.Y; y++ {
		copy(canvas.Pix[canvas.PixOffset(frame.Rect.Min.X, y):],
			frame.Pix[frame.PixOffset(frame.Rect.Min.X, y):][:frame.Rect.Dx()])
	}
	return canvas, nil
}
