package models_test

import (
	"bytes"
	"encoding/json"
	"image"
	"image/png"
	"math"
	"os"
	"reflect"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/testing/expect"
	"github.com/pdev/pdev/parallel"
	"github.com/pdev/pdev/train"
	"github.com/pdev/pdev/train/checkpoint"
	"github.com/pdev/pdev/train/data"
	"github.com/pdev/pdev/train/models"
	"github.com/pdev/pdev/train/nn"
	"github.com/pdev/pdev/train/optim"
)

// This mirrors testdata/make_image_models.py: three steps of SGD, and then the logits in evaluation mode.
func TestImageModelsFollowPyTorchsNCHWModels(t *testing.T) {
	var want map[string]struct{ Losses, Logits []float64 }
	expect.Must(0, json.Unmarshal(expect.Must(os.ReadFile("testdata/images.json")), &want))
	pixels := make([]float32, 5*13*10*3)
	for i := range pixels {
		pixels[i] = float32(i*i%251) / 251
	}
	c := eager.NewContext()
	nhwc, y := eager.FromSlice(pixels, 5, 13, 10, 3), eager.FromSlice([]int32{0, 1, 2, 0, 1})
	expect.BothModes(t, func(t *testing.T, eagerly bool) {
		for name, d := range map[string]models.Description{
			"cnn":     {Kind: models.CNN, Hidden: []int{7}},
			"resnet3": {Kind: models.ResNet, Blocks: 2},
			"resnet7": {Kind: models.ResNet, Stem: 7},
		} {
			for i, x := range []*eager.Tensor{nhwc, c.Transpose(nhwc, 0, 3, 1, 2)} {
				d.Input, d.Channels, d.Outputs = x.Shape()[1:], []int{4, 6}, 3
				model := expect.Must(models.Build(expect.Must(models.Parse(d.JSON())), 0))
				file := expect.Must(checkpoint.Open(checkpoint.Path("testdata/" + name + ".safetensors")))
				expect.Must(0, file.LoadModel(model))
				dev := expect.Must(parallel.New(parallel.Config{Devices: 1 + 2*i}))
				defer dev.Close()
				trainer := expect.Must(train.New(dev, model,
					train.Config{Optimizer: optim.SGD{Rate: 0.1}, Eager: eagerly}))
				var losses []float64
				for range 3 {
					losses = append(losses, expect.Must(trainer.Step(x, y)))
				}
				expect.Near(t, name+"'s losses", losses, want[name].Losses, 1e-4)
				logits := c.Cast(model.Forward(nn.Evaluation(c), x), eager.Float64)
				expect.Near(t, name+"'s logits", expect.Must(eager.ToSlice[float64](logits)), want[name].Logits, 1e-4)
			}
		}
	})
}

// torchvision documents 11,689,512 parameters for its resnet18.
func TestResNet18HasTorchvisionsSize(t *testing.T) {
	d := models.Description{Kind: models.ResNet, Input: []int{224, 224, 3}, Channels: []int{64, 128, 256, 512},
		Blocks: 2, Outputs: 1000}
	if got, err := d.Weights(); got != 11_689_512 {
		t.Errorf("%v weights, %v", got, err)
	}
}

func TestBadImageModelsAreRefused(t *testing.T) {
	for text, want := range map[string]string{
		`{"kind":"resnet","input":[7],"outputs":2}`:                            "needs images",
		`{"kind":"resnet","input":[8,8],"stem":5,"outputs":2}`:                 "stem of 3 or 7",
		`{"kind":"resnet","input":[8,8],"blocks":-1,"outputs":2}`:              "at least 1 block",
		`{"kind":"resnet","input":[8,8],"channels":[1,1,1,1,1],"outputs":2}`:   "at most 4 stages",
		`{"kind":"resnet","input":[8,8],"channels":[99999999999],"outputs":2}`: "does not fit",
		`{"kind":"cnn","input":[8,8],"flatten":"whc","outputs":2}`:             "nchw",
		`{"kind":"mlp","input":[8,8],"flatten":"nchw","outputs":2}`:            "only a cnn",
	} {
		_, err := models.Build(expect.Must(models.Parse([]byte(text))), 1)
		expect.Error(t, err, want)
	}
}

func TestAnImageAndItsFileGetOnePrediction(t *testing.T) {
	e := &data.Encoding{Version: 1, Task: data.Classification, Shape: []int{6, 6, 3}, Outputs: 2, Scaled: true}
	module := expect.Must(models.Build(models.Description{Kind: models.ResNet, Input: e.Shape, Outputs: 2}, 1))
	p := expect.Must(models.NewPredictor(module, e))
	img := image.NewNRGBA(image.Rect(0, 0, 31, 17))
	for i := range img.Pix {
		img.Pix[i] = byte(i * i)
	}
	var file bytes.Buffer
	expect.Must(0, png.Encode(&file, img))
	want := expect.Must(p.PredictImages(t.Context(), img, image.NewGray(image.Rect(0, 0, 1, 1))))
	if got := expect.Must(p.PredictImageFiles(t.Context(), &file)); !reflect.DeepEqual(got, want[:1]) ||
		reflect.DeepEqual(want[0], want[1]) {
		t.Errorf("the file gives %v, and the image and a black one %v", got, want)
	}
	for _, bad := range []image.Image{nil, (*image.Gray)(nil), &image.Gray{}, image.White} {
		_, err := p.PredictImages(t.Context(), img, bad)
		expect.Error(t, err, "image 2")
	}
	_, err := p.PredictImageFiles(t.Context(), strings.NewReader("<html>"))
	expect.Error(t, err, "image 1", "not a JPEG")
}

// The second logit is the one pixel, and a grey of 0.2 is normalized to -2.
func TestAPredictorNormalizesAsTrainingDid(t *testing.T) {
	var grey bytes.Buffer
	expect.Must(0, png.Encode(&grey, &image.Gray{Pix: []uint8{51}, Stride: 1, Rect: image.Rect(0, 0, 1, 1)}))
	folder := fstest.MapFS{"dark/0.png": {Data: grey.Bytes()}, "light/0.png": {Data: grey.Bytes()}}
	b := expect.Must(data.Open(folder, ".", data.Options{}))
	expect.Must(data.Normalize(b.Train, []float32{0.6}, []float32{0.2}))
	got := expect.Must(linear(t, b.Encoding, 0, 1).PredictImageFiles(t.Context(), &grey))[0]
	expect.Near(t, "the probability", []float64{float64(got.Probabilities[1])}, []float64{1 / (1 + math.Exp(2))}, 1e-6)
}
