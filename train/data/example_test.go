package data_test

import (
	"context"
	"fmt"
	"log"
	"testing/fstest"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/train/data"
)

func ExampleOpen() {
	files := fstest.MapFS{
		"fruit.csv": {Data: []byte("Size;Colour;Kind\n1,5;red;cherry\n7,5;red;apple\n8,0;green;apple\n")},
		"new.csv":   {Data: []byte("colour,size\ngreen,7.9\n")},
	}
	fruit, err := data.Open(files, "fruit.csv", data.Options{Label: "kind"})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(fruit.Train.Len(), fruit.Train.Fields(), fruit.Encoding.Classes)

	unlabelled, err := data.Open(files, "new.csv", data.Options{Purpose: data.Predicting, Encoding: fruit.Encoding})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(unlabelled.Test.Len(), unlabelled.Test.Fields())
	// Output:
	// 3 [float32[3] int32[]] [apple cherry]
	// 1 [float32[3]]
}

// squares is a data set that computes its rows.
type squares struct{}

func (squares) Len() int             { return 5 }
func (squares) Fields() []eager.Spec { return []eager.Spec{{DType: eager.Float32}} }

func (squares) Read(rows []int, dst []eager.Buffer) error {
	out := eager.Data[float32](dst[0])
	for i, row := range rows {
		out[i] = float32(row * row)
	}
	return nil
}

func ExampleLoader() {
	loader, err := data.NewLoader(context.Background(), squares{}, data.LoaderConfig{Batch: 3})
	if err != nil {
		log.Fatal(err)
	}
	defer loader.Close()
	for range 2 * loader.Batches() {
		batch, err := loader.Next()
		if err != nil {
			fmt.Println(err)
			return
		}
		fmt.Println(batch.Epoch, eager.Data[float32](batch.Fields[0]))
	}
	// Output:
	// 0 [0 1 4]
	// 0 [9 16]
	// 1 [0 1 4]
	// 1 [9 16]
}
