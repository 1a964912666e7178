package resample_test

import (
	"fmt"
	"image"
	"image/color"
	"image/png"
	"os"
	"testing"

	"github.com/pdev/pdev/internal/testing/expect"
	"github.com/pdev/pdev/pretrained/internal/resample"
)

func read(name string) image.Image {
	file := expect.Must(os.Open("../../testdata/images/" + name))
	defer file.Close()
	return expect.Must(png.Decode(file))
}

func TestEachFilterGivesPillowsPixels(t *testing.T) {
	for filter := range resample.Hamming + 1 {
		want := read(fmt.Sprintf("resized/%d.png", filter))
		for _, part := range []image.Rectangle{want.Bounds(), image.Rect(5, 20, 9, 31), image.Rect(-2, -3, 30, 50)} {
			got := resample.Resize(read("0.png"), want.Bounds().Size(), part, filter)
			for i := range part.Dx() * part.Dy() {
				x, y := i%part.Dx(), i/part.Dx()
				pixel := color.RGBAModel.Convert(want.At(part.Min.X+x, part.Min.Y+y)).(color.RGBA)
				pixel.A = 255
				if got.RGBAAt(x, y) != pixel {
					t.Fatalf("filter %d, part %v: pixel %d,%d is %v, want %v", filter, part,
						x, y, got.RGBAAt(x, y), pixel)
				}
			}
		}
	}
}
