package pretrained

import (
	"bytes"
	"errors"
	"fmt"
	"image"
	"slices"
	"strings"

	"github.com/pdev/pdev/pretrained/internal/resample"
)

const imagesFile = "preprocessor_config.json"

// ImageSettings turn an image into a model's input, as its image processor in transformers does.
type ImageSettings struct {
	// Height and Width are those of the input.
	Height, Width int
	// Mean and Std normalize each channel, whose values are from 0 to 1 before that.
	Mean, Std [3]float32

	resized     image.Point // before the crop, unless it is zero
	shorterSide int         // in place of that, if the proportions are kept
	cropped     bool
	filter      resample.Filter
}

// Prepare fits and normalizes an image, and writes it to a slice of Height·Width·3 values, with a pixel's channels
// together.
func (s *ImageSettings) Prepare(img image.Image, into []float32) error {
	if len(into) != s.Height*s.Width*3 {
		return fmt.Errorf("an image of %d×%d has %d values, not %d", s.Height, s.Width, s.Height*s.Width*3, len(into))
	}
	fitted, err := s.Fit(img)
	if err != nil {
		return err
	}
	for i := range into {
		into[i] = (float32(fitted.Pix[i/3*4+i%3])/255 - s.Mean[i%3]) / s.Std[i%3]
	}
	return nil
}

// Fit resizes and crops an image to the model's size. As in transformers, transparency is dropped.
func (s *ImageSettings) Fit(img image.Image) (*image.RGBA, error) {
	size := img.Bounds().Size()
	switch {
	case img.Bounds().Empty():
		return nil, errors.New("the image has no pixels")
	case s.shorterSide > 0 && size.X <= size.Y:
		size = image.Pt(s.shorterSide, int(int64(s.shorterSide)*int64(size.Y)/int64(size.X)))
	case s.shorterSide > 0:
		size = image.Pt(int(int64(s.shorterSide)*int64(size.X)/int64(size.Y)), s.shorterSide)
	case s.resized != image.Point{}:
		size = s.resized
	case !s.cropped && size != image.Pt(s.Width, s.Height):
		return nil, fmt.Errorf("the image is %d×%d, and the model takes %d×%d with do_resize off; resize it",
			size.Y, size.X, s.Height, s.Width)
	}
	corner := image.Pt((size.X-s.Width)>>1, (size.Y-s.Height)>>1)
	crop := image.Rectangle{Min: corner, Max: corner.Add(image.Pt(s.Width, s.Height))}
	return resample.Resize(img, size, crop, s.filter), nil
}

func (m *Model) readImages(f folder, o Options) {
	c := m.keep(f, imagesFile)
	if m.files[imagesFile] == nil && !o.Random {
		f.fail(errors.New("it has no " + imagesFile + ", which says how images are prepared; " +
			"save the model's image processor in the folder"))
	}
	c.requireOff("do_pad", "auto_map")
	key := c.alias("feature_extractor_type", "image_processor_type")
	class := c.Text(key, map[string]string{"resnet": "ConvNext", "vit": "ViT"}[m.Type])
	for _, suffix := range []string{"Fast", "Pil", "ImageProcessor", "FeatureExtractor"} {
		class = strings.TrimSuffix(class, suffix)
	}
	side, filter, cropped := 224, resample.Bicubic, false
	switch class {
	case "ViT":
		filter = resample.Bilinear
	case "DeiT":
		side, cropped = 256, true
	case "ConvNext":
		side = 384
	default:
		c.Refuse(key)
	}
	s := &ImageSettings{
		filter: resample.Filter(c.whole("resample", int(filter), 0, 5)), cropped: c.Bool("do_center_crop", cropped),
	}
	s.readSizes(c, side, class == "ConvNext")
	s.readNormalization(c)
	m.Images = s
}

// readSize returns a size that is a number, a list or an object. If it is that of the shorter side, it is a square's.
func readSize(c *Config, key string, side int) (size image.Point, shorter bool) {
	if !bytes.HasPrefix(c.values[key], []byte("{")) {
		pair := c.Pair(key, side)
		return image.Pt(pair[1], pair[0]), false
	}
	sizes := c.Object(key)
	sizes.requireOff("longest_edge", "max_height", "max_width")
	side = sizes.Count("shortest_edge", side)
	return image.Pt(sizes.Count("width", side), sizes.Count("height", side)), sizes.Has("shortest_edge")
}

func (s *ImageSettings) readSizes(c *Config, side int, convNext bool) {
	size, shorter := readSize(c, "size", side)
	switch {
	case !c.Bool("do_resize", true):
	case convNext && (size.X != size.Y || s.cropped), !convNext && shorter && !s.cropped:
		c.Refuse("size")
	case convNext && size.X < 384: // from there on it stretches the image
		s.shorterSide = int(min(max(float64(size.X)/c.Positive("crop_pct", 0.875), 1), maxCount))
	case shorter && !convNext:
		s.shorterSide = size.X
	default:
		s.resized = size
	}
	if s.cropped {
		size, _ = readSize(c, "crop_size", 224)
	}
	s.Height, s.Width = size.Y, size.X
}

func (s *ImageSettings) readNormalization(c *Config) {
	channels := func(key string, otherwise float64, valid func(float64) bool) []float64 {
		if !c.Bool("do_normalize", true) {
			return slices.Repeat([]float64{otherwise}, 3)
		}
		if !bytes.HasPrefix(c.values[key], []byte("[")) {
			return slices.Repeat([]float64{setting(c, key, 0.5, "a number for each channel", valid)}, 3)
		}
		return setting(c, key, []float64{1, 1, 1}, "a number for each of 3 channels", func(l []float64) bool {
			return len(l) == 3 && valid(slices.Min(l))
		})
	}
	mean := channels("image_mean", 0, func(float64) bool { return true })
	deviation, factor := channels("image_std", 1, func(x float64) bool { return x > 0 }), 1.0
	if c.Bool("do_rescale", true) {
		factor = c.Positive("rescale_factor", 1.0/255)
	}
	for i := range 3 {
		s.Mean[i], s.Std[i] = float32(mean[i]/(255*factor)), float32(deviation[i]/(255*factor))
	}
}
