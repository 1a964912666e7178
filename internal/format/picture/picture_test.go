package picture

import (
	"archive/zip"
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"image"
	"image/color"
	"image/png"
	"io"
	"io/fs"
	"math"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/pdev/pdev/internal/format/npy"
	"github.com/pdev/pdev/internal/testing/expect"
)

// samples returns the files that testdata/make_images.py wrote.
func samples() map[string][]byte { return unzip("testdata/images.zip") }

func unzip(name string) map[string][]byte {
	archive := expect.Must(zip.OpenReader(name))
	defer archive.Close()
	files := map[string][]byte{}
	for _, member := range archive.File {
		files[member.Name] = expect.Must(fs.ReadFile(archive, member.Name))
	}
	return files
}

func decode(content []byte, l Layout) (Header, []byte, error) {
	f, err := Open(bytes.NewReader(content), 1<<20)
	if err != nil {
		return Header{}, nil, err
	}
	pixels := make([]uint16, l.Size())
	err = f.Decode(pixels, Format{Layout: l})
	return f.Header, upperBytes(pixels), err
}

func upperBytes(pixels []uint16) (upper []byte) {
	for _, p := range pixels {
		upper = append(upper, byte(p>>8))
	}
	return upper
}

func converted(to Format, img image.Image) []uint16 {
	pixels := make([]uint16, to.Size())
	Convert(pixels, to, img)
	return pixels
}

func floats(pixels []byte) (values []float64) {
	for _, p := range pixels {
		values = append(values, float64(p))
	}
	return values
}

func TestEveryModeMatchesPillow(t *testing.T) {
	files := samples()
	for name, content := range files {
		if files[name+".rgb"] == nil {
			continue
		}
		t.Run(name, func(t *testing.T) {
			h, got, err := decode(content, Layout{Height: 8, Width: 12, Channels: 3})
			if err != nil {
				t.Fatal(err)
			}
			tolerance := 2.0 // Pillow rounds after each axis
			if strings.HasSuffix(name, ".jpg") || strings.HasPrefix(name, "lossy") {
				tolerance = 5 // decoders differ in their transform, and in how they spread the colour planes
			}
			expect.Near(t, "pixels", floats(got), floats(files[name+".rgb"]), tolerance)
			if sideways := name >= "turned-5"; h.Grey != strings.HasPrefix(name, "grey") || h.Width*h.Height != 40*24 ||
				(h.Width == 24) != sideways {
				t.Errorf("the header is %+v", h)
			}
		})
	}
}

// writers.zip has files as rarer programs write them, each beside Pillow's pixels as an npy file.
func TestRareFilesMatchPillowOrAreRefusedForTheirCause(t *testing.T) {
	refused := map[string]string{"cmyk-420.jpg": "subsampling", "progressive-restart.jpg": "restart markers"}
	files := unzip("testdata/writers.zip")
	for name, content := range files {
		if strings.HasSuffix(name, ".npy") {
			continue
		}
		array := bytes.NewReader(files[name+".npy"])
		shape := expect.Must(npy.ReadHeader(array)).Shape
		want := expect.Must(io.ReadAll(array))
		h, got, err := decode(content, Layout{Height: shape[0], Width: shape[1], Channels: 3})
		if cause := refused[name]; cause != "" {
			expect.Error(t, err, "does not read", cause)
			continue
		} else if err != nil || h.Height != shape[0] || h.Width != shape[1] {
			t.Fatalf("%s is %+v: %v", name, h, err)
		}
		// Pillow interpolates subsampled colours and Go repeats them, which leaves the brightness alone.
		var colour, brightness float64
		for i := 0; i < len(want); i += 3 {
			d := func(c int) float64 { return float64(got[i+c]) - float64(want[i+c]) }
			colour += (math.Abs(d(0)) + math.Abs(d(1)) + math.Abs(d(2))) / float64(len(want))
			brightness += 3 * math.Abs(0.299*d(0)+0.587*d(1)+0.114*d(2)) / float64(len(want))
		}
		lossy := strings.HasSuffix(name, ".jpg") || name == "exif6.webp"
		if brightness > 0.5 || colour > 3 || colour > 0.5 && !lossy {
			t.Errorf("%s differs on average by %.2f, and in brightness by %.2f", name, colour, brightness)
		}
	}
}

func TestACropMatchesTorchvision(t *testing.T) {
	files := samples()
	to := Format{Layout: Layout{Height: 12, Width: 12, Channels: 3}, Crop: 0.75}
	got := converted(to, expect.Must(png.Decode(bytes.NewReader(files["colour.png"]))))
	expect.Near(t, "pixels", floats(upperBytes(got)), floats(files["cropped.rgb"]), 2)
}

func TestShapesOnATransparentGroundStayVisible(t *testing.T) {
	for shade, want := range map[uint8][]byte{0: {255, 0, 255}, 127: {255, 127, 255}, 255: {127, 255, 127}} {
		img := image.NewNRGBA(image.Rect(0, 0, 3, 1))
		img.SetNRGBA(1, 0, color.NRGBA{shade, shade, shade, 255})
		got := upperBytes(converted(Format{Layout: Layout{Height: 1, Width: 3, Channels: 1}}, img))
		if !slices.Equal(got, want) {
			t.Errorf("a shape of %d gives %v, want %v", shade, got, want)
		}
	}
}

func TestAnImageOfTheRightSizeKeepsItsBytes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		l := Layout{
			Height: rapid.IntRange(1, 5).Draw(t, "height"), Width: rapid.IntRange(1, 5).Draw(t, "width"), Channels: 1,
		}
		want := rapid.SliceOfN(rapid.Byte(), l.Size(), l.Size()).Draw(t, "pixels")
		whole, part := image.Rect(0, 0, 9, 9), image.Rect(2, 3, 2+l.Width, 3+l.Height)
		grey, deep, colour := image.NewGray(whole), image.NewGray16(whole), image.NewNRGBA(whole)
		for i, v := range want {
			x, y := 2+i%l.Width, 3+i/l.Width
			grey.Pix[grey.PixOffset(x, y)] = v
			deep.Set(x, y, grey.At(x, y))
			colour.Set(x, y, grey.At(x, y))
		}
		planes := Layout{Height: l.Height, Width: l.Width, Channels: 3, ChannelsFirst: true}
		for _, img := range []image.Image{grey.SubImage(part), deep.SubImage(part), colour.SubImage(part)} {
			for _, l := range []Layout{l, planes} {
				if got := upperBytes(converted(Format{Layout: l}, img)); !slices.Equal(got,
					bytes.Repeat(want, l.Channels)) {
					t.Fatalf("%T in %+v gives %v, want %v", img, l, got, want)
				}
			}
		}
	})
}

func TestColourBecomesItsLuma(t *testing.T) {
	img := &image.RGBA{
		Pix: []byte{255, 0, 0, 255, 0, 255, 0, 255, 0, 0, 255, 255, 0, 0, 0, 0}, Stride: 16,
		Rect: image.Rect(0, 0, 4, 1),
	}
	got := upperBytes(converted(Format{Layout: Layout{Height: 1, Width: 4, Channels: 1}}, img))
	expect.Near(t, "red, green, blue and nothing",
		floats(got), []float64{0.299 * 255, 0.587 * 255, 0.114 * 255, 255}, 0.5)
}

func TestBadFilesAreRefused(t *testing.T) {
	files := samples()
	enormous := bytes.Clone(files["grey.png"])
	copy(enormous[16:], "\x00\x01\x00\x00\x00\x01\x00\x00")
	binary.BigEndian.PutUint32(enormous[29:], crc32.ChecksumIEEE(enormous[12:29]))
	flipped := bytes.Clone(files["colour.png"])
	flipped[len(flipped)-30] ^= 1
	for want, content := range map[string][]byte{
		"empty": nil,
		"does not read (tiff: unsupported feature: compression": files["refused/jpeg.tif"],
		"its format is BigTIFF":                                 files["refused/big.tif"],
		"exceeds the limit here of 1.0 MB": append(bytes.Clone(files["colour.png"]),
			make([]byte, 1<<20)...),
		"not a JPEG":                []byte("<html>"),
		"65536x65536 exceeds":       enormous,
		"the PNG image is damaged":  flipped,
		"the PNG image is truncate": files["colour.png"][:20],
		"the JPEG image is":         files["colour.jpg"][:len(files["colour.jpg"])-40],
	} {
		_, _, err := decode(content, Layout{Height: 2, Width: 2, Channels: 3})
		expect.Error(t, err, want)
	}
}

func FuzzDecode(f *testing.F) {
	for name, content := range samples() {
		if !strings.HasSuffix(name, ".rgb") && len(content) < 10_000 {
			f.Add(content)
		}
	}
	f.Fuzz(func(t *testing.T, content []byte) {
		l := Layout{Height: 2, Width: 3, Channels: 3}
		file, err := Open(bytes.NewReader(content), 1<<20)
		if err != nil {
			return
		}
		if need := file.Memory(l); file.Width < 1 || file.Height < 1 || need < int64(file.Width)*int64(file.Height) {
			t.Fatalf("accepted %+v, for %d bytes", file.Header, need)
		} else if need < 1<<20 {
			if err := file.Decode(make([]uint16, l.Size()), Format{Layout: l}); err != nil &&
				strings.Contains(err.Error(), "runtime error") {
				t.Fatal(err)
			}
		}
	})
}
