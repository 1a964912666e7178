package main

import (
	"bytes"
	"fmt"
	"image"
	"image/color"
	"image/draw"
	"image/jpeg"
	"image/png"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/testing/expect"
	"github.com/pdev/pdev/train"
	"github.com/pdev/pdev/train/checkpoint"
	"github.com/pdev/pdev/train/data"
	"github.com/pdev/pdev/train/nn"
	"github.com/pdev/pdev/train/optim"
)

// photos writes a folder for each of the paths, with 10 images of many sizes. Those of
// a class that ends in "sky" are blue, and the others green.
func photos(t *testing.T, folders ...string) string {
	t.Helper()
	files := fstest.MapFS{".DS_Store": {Data: []byte("clutter")}}
	for _, folder := range folders {
		for i := range 10 {
			c := color.RGBA{uint8(10 * i), 200, 40, 255}
			if strings.HasSuffix(folder, "sky") {
				c.G, c.B = c.B, c.G
			}
			img := image.NewRGBA(image.Rect(0, 0, 9+i, 30-2*i))
			draw.Draw(img, img.Rect, image.NewUniform(c), image.Point{}, draw.Src)
			var content bytes.Buffer
			if i%2 == 0 {
				expect.Must(0, png.Encode(&content, img))
			} else {
				expect.Must(0, jpeg.Encode(&content, img, nil))
			}
			files[fmt.Sprintf("%s/%d.%s",
				folder, i, []string{"png", "JPG"}[i%2])] = &fstest.MapFile{Data: content.Bytes()}
		}
	}
	dir := t.TempDir()
	expect.Must(0, os.CopyFS(dir, files))
	return dir
}

func imageRun(dir string) []string {
	return []string{"--data", dir, "--image-size", "8", "--channels", "4,8", "--augment=true", "--batch", "7",
		"--lr", "0.02"}
}

func TestAFolderOfImagesIsLearnedScoredAndPredicted(t *testing.T) {
	dir := photos(t, "grass", "sky")
	model, done := trainModel(t, with(imageRun(dir), "--steps", "60")...)
	score := only(t, objects(t, succeed(t, "eval", model, "--data", dir, "--json")))
	if done["test_accuracy"] != 1.0 || score["examples"] != 4.0 || score["rows"] != "test" {
		t.Errorf("the run ended in %v, and eval gives %v", done, score)
	}
	expect.Near(t, "eval's loss", []float64{score.number(t, "loss")}, []float64{done.number(t, "test_loss")}, 1e-5)
	expectWords(t, succeed(t, "inspect", model), "resnet", "layer2.0.downsample.0.weight")

	if got := succeed(t, "predict", model, "--data", filepath.Join(dir, "sky", "3.JPG")); got != "sky\n" {
		t.Errorf("one image gives %q", got)
	}
	expectWords(t, succeed(t, "predict", model, "--data", dir), "grass\t"+filepath.ToSlash(dir)+"/grass/0.png\n")
	all := objects(t, succeed(t, "predict", model, "--data", dir, "--json"))
	for _, o := range all {
		if file, _ := o["file"].(string); len(all) != 20 || o["prediction"] != filepath.Base(filepath.Dir(file)) ||
			!(o.number(t, "probability") > 0.5) {
			t.Errorf("one of %d results is %v", len(all), o)
		}
	}

	// --init brings the size, the classes and the held-out images.
	_, again := trainModel(t, "--data", dir, "--init", model, "--seed", "9", "--steps", "1", "--lr", "0",
		"--batch", "16")
	if again["test_accuracy"] != 1.0 {
		t.Errorf("training further ends in %v", again)
	}
	expect.Must(0, os.WriteFile(filepath.Join(dir, "sky", "cut.png"), []byte("\x89PNG\r\n"), 0o600))
	expectRefusal(t, pdev(t, "train", "--data", dir), 1, "sky/cut.png", "truncated")
}

func TestAnAugmentedRunResumesExactlyAndOnAnyDevices(t *testing.T) {
	dir := t.TempDir()
	path := func(name string) string { return filepath.Join(dir, name) }
	args := with(imageRun(photos(t, "grass", "sky")), "train", "--json", "--optimizer", "sgd")
	reference := succeed(t, with(args, "--devices", "1", "--steps", "8", "--out", path("whole"))...)
	expectLosses(t, succeed(t, with(args, "--devices", "3", "--steps", "8")...), reference, 8)
	succeed(t, with(args, "--devices", "1", "--steps", "4", "--checkpoint", path("ckpt"))...)
	expectRefusal(t, pdev(t, with(args, "--augment=false", "--steps", "8", "--checkpoint", path("ckpt"))...), 1, "data")
	succeed(t, with(args, "--devices", "1", "--steps", "8", "--checkpoint", path("ckpt"), "--out", path("resumed"))...)
	if !bytes.Equal(expect.Must(os.ReadFile(path("whole"))), expect.Must(os.ReadFile(path("resumed")))) {
		t.Error("the resumed run ends with other weights")
	}
}

func TestAFoldersValidationSplitJudgesTheRun(t *testing.T) {
	dir := photos(t, "train/grass", "train/sky", "val/sky", "test/grass")
	if _, done := trainModel(t, with(imageRun(dir), "--epochs", "2", "--patience",
		"1")...); done["validation_loss"] == nil || done["best_epoch"] == nil {
		t.Errorf("the run ended in %v", done)
	}
}

func TestArraysAreAugmentedInTrainingOnly(t *testing.T) {
	args := []string{"train", "--json", "--hidden", "4", "--steps", "1", "--lr", "0"}
	plain, augmented := succeed(t, args...), succeed(t, with(args, "--augment")...)
	if only(t, events(t, plain, "step"))["loss"] == only(t, events(t, augmented, "step"))["loss"] ||
		only(t, events(t, plain, "done"))["test_loss"] != only(t, events(t, augmented, "done"))["test_loss"] {
		t.Errorf("without --augment:\n%swith it:\n%s", plain, augmented)
	}
}

func TestImageFlagsThatWouldChangeNothingAreRefused(t *testing.T) {
	for flags, want := range map[string]string{
		"--image-size 8": "--data", "--model mlp --channels 4": "--channels", "--model cnn --blocks 2": "--blocks",
		"--model resnet --flatten nchw": "--flatten", "--model resnet --hidden 4": "--channels",
		"--channels 4,x": "--channels",
	} {
		expectRefusal(t, pdev(t, with(strings.Fields(flags), "train")...), 2, want)
	}
	expectRefusal(t, pdev(t, "train", "--flatten", "nchw"), 1, "--model cnn")
	square := writeFile(t, "t.csv", "a,b,c,d,y\n"+strings.Repeat("1,2,3,4,x\n4,3,2,1,z\n", 5))
	expectRefusal(t, pdev(t, "train", "--data", square, "--augment", "--log-level", "error"), 1,
		"--augment needs images")
}

func TestACNNTakesForeignWeightsInPyTorchsOrder(t *testing.T) {
	// These weights have no description. The second are those of a cnn that flattens as NHWC.
	foreign := func(module nn.Module) string {
		path := filepath.Join(t.TempDir(), "foreign.safetensors")
		expect.Must(0, checkpoint.SaveModel(checkpoint.Path(path), module, checkpoint.About{}))
		return path
	}
	layers := func(flatten nn.Module) nn.Module {
		init := nn.NewInitializer(1)
		conv := nn.NewConv2D(init, 1, 4, [2]int{3, 3}, eager.ConvOptions{Padding: [2]int{1, 1}})
		return nn.Sequential{conv, nn.ReLU{}, nn.MaxPool2D{Window: [2]int{2, 2}}, flatten, nn.NewLinear(init, 64, 10)}
	}
	for _, c := range []struct {
		module nn.Module
		flags  []string
	}{{layers(nn.FlattenNCHW{}), nil}, {layers(nn.Flatten{}), []string{"--flatten", "nhwc"}}} {
		forward := func(p *nn.Pass, x []*eager.Tensor) *eager.Tensor {
			return c.module.Forward(p, p.ExpandDims(x[0], 3))
		}
		trainer := expect.Must(train.New(nil, c.module,
			train.Config{Forward: forward, Optimizer: optim.Adam{Rate: 0.02}}))
		digits := expect.Must(data.Digits())
		want := expect.Must(trainer.Fit(t.Context(), digits.Train,
			train.FitConfig{Steps: 20, Test: digits.Test})).Test.Loss
		model, done := trainModel(t, with(c.flags, "--model", "cnn", "--channels", "4", "--hidden", "none",
			"--init", foreign(c.module), "--steps", "1", "--lr", "0")...)
		expect.Near(t, "the loss", []float64{done.number(t, "test_loss")}, []float64{want}, 1e-5)
		expectWords(t, succeed(t, "inspect", model), `"flatten":"nchw"`)
	}
}
