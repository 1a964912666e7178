package data

import (
	"bytes"
	"encoding/json"
	"image"
	"image/color"
	"io"
	"testing"
	"testing/fstest"

	"github.com/pdev/pdev/internal/testing/expect"
)

func TestTheEncodingHasTheNormalization(t *testing.T) {
	fsys := fstest.MapFS{}
	for _, name := range vehicles(5) {
		fsys[name] = plainPNG(1, 1, color.RGBA{255, 0, 51, 255})
	}
	mean, std, want := []float32{0.5, 1, 0.2}, []float32{0.25, 2, 1}, []float32{2, -0.5, 0}
	byOption := expect.Must(Open(fsys, ".", Options{Normalization: &Normalization{mean, std}}))
	wantEqual(t, "by the option", contents(byOption.Train, 0)[0], want)

	b := expect.Must(Open(fsys, ".", Options{}))
	rest, _, err := Split(b.Train, 0.5, 1)
	train := expect.Must(Normalize(expect.Must(Augment(expect.Must(rest, err), RandomFlip())), mean, std))
	wantEqual(t, "training", contents(train, 0)[0], want)
	wantEqual(t, "testing", contents(expect.Must(Normalize(b.Test, mean, std)), 0)[0], want)
	_, err = Normalize(b.Test, std, std)
	expect.Error(t, err, "normalization", "already")

	for _, e := range []*Encoding{b.Encoding, byOption.Encoding} {
		var stored Encoding
		expect.Must(0, json.Unmarshal(expect.Must(json.Marshal(e)), &stored))
		encoder := expect.Must(NewEncoder(&stored))
		scored := expect.Must(Open(fsys, ".", Options{Purpose: Scoring, Encoding: &stored})).Test
		for name, d := range map[string]Dataset{
			"a file":   expect.Must(encoder.ImageFiles([]io.Reader{bytes.NewReader(fsys["car/000.png"].Data)})),
			"an array": expect.Must(encoder.Arrays([][]float32{{255, 0, 51}})),
			"one image": expect.Must(Open(fsys, "car/000.png",
				Options{Purpose: Predicting, Encoding: &stored})).Test,
			"a folder":         scored,
			"normalised again": expect.Must(Normalize(scored, mean, std)),
		} {
			wantEqual(t, name, contents(d, 0)[0], want)
		}
	}
	_, err = openBytes(fruit, Options{Normalization: ImageNet()})
	expect.Error(t, err, "only images")
}

func TestImagesThatLackAProgramsOwnChangeAreRefused(t *testing.T) {
	b := expect.Must(Open(greyFiles(vehicles(5)...), ".", Options{}))
	expect.Must(MapImages(b.Train, func(Image) error { return nil }))
	_, err := expect.Must(NewEncoder(b.Encoding)).Images([]image.Image{image.NewGray(image.Rect(0, 0, 1, 1))})
	expect.Error(t, err, "MapImages")
}
