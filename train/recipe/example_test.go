package recipe_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/pdev/pdev/train/data"
	"github.com/pdev/pdev/train/models"
	"github.com/pdev/pdev/train/recipe"
)

// This is pdev train --data fruit.csv --label kind, followed by a prediction.
func ExampleTrain() {
	ctx := context.Background()
	run, err := recipe.Train(ctx, recipe.Config{Data: []string{"testdata/fruit.csv"}, Label: "kind"})
	if err != nil {
		log.Fatal(err)
	}
	model, err := run.Predictor()
	if err != nil {
		log.Fatal(err)
	}
	results, err := model.Predict(ctx, data.Row{"grams": 1400, "colour": "green"})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(run.Kind, results[0].Class)
	// Output: tabular melon
}

// This trains on the embedded digits, fine-tunes the ONNX file that it wrote, and predicts with that.
func ExampleOpen() {
	ctx := context.Background()
	folder, err := os.MkdirTemp("", "recipe")
	check(err)
	defer os.RemoveAll(folder)
	first, tuned := filepath.Join(folder, "first.onnx"), filepath.Join(folder, "tuned.onnx")

	_, err = recipe.Train(ctx, recipe.Config{Hidden: []int{32}, Epochs: 5, Rate: new(0.01), Out: first})
	check(err)
	_, err = recipe.Train(ctx, recipe.Config{Model: first, Epochs: 1, Out: tuned})
	check(err)

	digits, err := recipe.Open(context.Background(), tuned, recipe.Input{}, data.Predicting)
	check(err)
	var classes []string
	check(digits.Predict(ctx, nil, func(p models.Prediction) error {
		classes = append(classes, p.Class)
		return nil
	}))
	fmt.Println(len(classes), "digits, of which the first is a", classes[0])
	// Output: 359 digits, of which the first is a 4
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
