package models_test

import (
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/train/models"
	"github.com/pdev/pdev/train/nn"
)

// Package train's tests load PyTorch's weights into each kind, and compare the losses.

func TestSizesAndShapes(t *testing.T) {
	const convolutions = 32*9 + 32 + 64*32*9 + 64
	for _, c := range []struct {
		models.Description
		batch, output []int
		weights       int
	}{
		{models.Description{Kind: "mlp", Input: []int{28, 28}, Outputs: 10}, []int{2, 28, 28}, []int{2, 10},
			785*512 + 513*256 + 257*10},
		{models.Description{Kind: "mlp", Input: []int{}, Hidden: []int{}, Outputs: 1}, []int{2}, []int{2, 1}, 2},
		{models.Description{Kind: "cnn", Input: []int{28, 28}, Outputs: 10}, []int{2, 28, 28}, []int{2, 10},
			convolutions + (49*64+1)*128 + 1290},
		{models.Description{Kind: "cnn", Input: []int{64}, Outputs: 10}, []int{0, 64}, []int{0, 10},
			convolutions + (4*64+1)*128 + 1290},
		{models.Description{Kind: "cnn", Input: []int{1, 8, 9}, Outputs: 10}, []int{2, 1, 8, 9}, []int{2, 10},
			convolutions + (4*64+1)*128 + 1290},
		{models.Description{Kind: "gpt"}, []int{2, 5}, []int{2, 5, 256},
			(256+128)*128 + 4*(12*128*128+13*128) + 256 + 129*256},
	} {
		d, err := models.Parse(c.JSON())
		if err != nil || !reflect.DeepEqual(d, c.Complete()) {
			t.Fatalf("%s was read as %+v, %v", c.JSON(), d, err)
		}
		model, err := models.Build(d, 1)
		if err != nil {
			t.Fatal(err)
		}
		if counted, err := d.Weights(); counted != float64(c.weights) {
			t.Errorf("%s: counted %v weights, want %d: %v", c.JSON(), counted, c.weights, err)
		}
		vars, _ := nn.Trainable(model)
		weights := 0
		for _, v := range vars {
			weights += eager.Spec{Shape: v.Shape()}.Size()
		}
		p, dtype := nn.Evaluation(eager.NewContext()), eager.Float32
		if d.Kind == models.GPT {
			dtype = eager.Int32
		}
		if y := model.Forward(p, p.Fill(dtype, 1, c.batch...)); !slices.Equal(y.Shape(), c.output) ||
			weights != c.weights {
			t.Errorf("%s has %d weights, want %d, and gives %v, %v", c.JSON(), weights, c.weights, y.Shape(), y.Err())
		}
		if y := model.Forward(p, p.Fill(dtype, 1, 2, 1568)); y.Err() == nil {
			t.Errorf("%s took rows of another size", c.JSON())
		}
	}
}

func TestBadDescriptionsAreRefusedAtOnce(t *testing.T) {
	for text, want := range map[string]string{
		`{"kind":"rnn","outputs":1}`: "choose one of mlp, cnn",
		`{"layers":3}`:               "does not describe",
		`{"kind":"mlp","input":[4],"hidden":[0],"outputs":1}`:               "must be positive",
		`{"kind":"mlp","input":[4],"hidden":[9999999,9999999],"outputs":1}`: "does not fit",
		`{"kind":"mlp","input":[4294967296,4294967296],"outputs":1}`:        "the model's input",
		`{"kind":"cnn","input":[7],"outputs":1}`:                            "needs images",
		`{"kind":"cnn","input":[3,3],"outputs":1}`:                          "at least 4x4",
		`{"kind":"cnn","input":[99999999,99999999],"outputs":1}`:            "does not fit",
		`{"kind":"gpt","heads":5}`:                                          "5 heads",
		`{"kind":"gpt","blocks":1000000000}`:                                "at most",
		`{"kind":"gpt","width":4000000000}`:                                 "does not fit",
	} {
		d, err := models.Parse([]byte(text))
		if err == nil {
			_, err = models.Build(d, 1)
		}
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}
