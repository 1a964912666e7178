package data

import (
	"fmt"
	"image"
	"image/color"
)

// Images encodes images for a model that was trained on uint8 arrays of shape [height,
// width], or [height, width, channels] with 1 or 3 channels. Each must have that size.
func (e *Encoder) Images(images []image.Image) (Dataset, error) {
	shape, channels := e.encoding.Shape, 1
	if len(shape) == 3 {
		shape, channels = shape[:2], shape[2]
	}
	if !e.encoding.Scaled || len(shape) != 2 || channels != 1 && channels != 3 {
		return nil, fmt.Errorf("the model was not trained on images of bytes, but on rows of %v", e.encoding.Shape)
	}
	rows := make([][]float32, len(images))
	for i, img := range images {
		if img == nil {
			return nil, fmt.Errorf("image %d is nil", i+1)
		}
		bounds := img.Bounds()
		if bounds.Dy() != shape[0] || bounds.Dx() != shape[1] {
			return nil, fmt.Errorf("image %d is %dx%d, and the model takes %dx%d", i+1, bounds.Dx(), bounds.Dy(), shape[1], shape[0])
		}
		for y := bounds.Min.Y; y < bounds.Max.Y; y++ {
			for x := bounds.Min.X; x < bounds.Max.X; x++ {
				if channels == 1 {
					rows[i] = append(rows[i], float32(color.GrayModel.Convert(img.At(x, y)).(color.Gray).Y))
				} else {
					c := color.RGBAModel.Convert(img.At(x, y)).(color.RGBA)
					rows[i] = append(rows[i], float32(c.R), float32(c.G), float32(c.B))
				}
			}
		}
	}
	return e.Arrays(rows)
}
