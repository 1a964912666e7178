package models_test

import (
	"context"
	"fmt"
	"log"

	"github.com/pdev/pdev/train/data"
	"github.com/pdev/pdev/train/models"
)

// The row is the first of the table that this model was trained on.
func ExampleOpen() {
	model, err := models.Open("../../examples/server/model.safetensors")
	if err != nil {
		log.Fatal(err)
	}
	row := data.Row{"farm": "South", "weight": 1133.7, "width": 6.39, "colour": "red", "picked": "10 Apr 2024"}
	results, err := model.Predict(context.Background(), row)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(results[0].Class)
	// Output: apple
}
