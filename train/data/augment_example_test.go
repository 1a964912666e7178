package data_test

import (
	"context"
	"fmt"
	"log"
	"math/rand/v2"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/train/data"
)

func ExampleAugment() {
	images, err := data.FromTensors(eager.FromSlice([]float32{1, 1, 1, 1}, 1, 2, 2))
	if err != nil {
		log.Fatal(err)
	}
	erasePixel := func(img data.Image, random *rand.Rand) error {
		pixel := random.IntN(img.Height * img.Width)
		clear(img.Pixels[pixel*img.Channels:][:img.Channels])
		return nil
	}
	augmented, err := data.Augment(images, data.RandomFlip(), erasePixel)
	if err != nil {
		log.Fatal(err)
	}

	// Trainer.Fit reads the first way, and Trainer.Evaluate the second.
	for _, scoring := range []bool{false, true} {
		loader, err := data.NewLoader(context.Background(), augmented, data.LoaderConfig{Batch: 1, Plain: scoring})
		if err != nil {
			log.Fatal(err)
		}
		batch, err := loader.Next()
		if err != nil {
			log.Fatal(err)
		}
		p := eager.Data[float32](batch.Fields[0])
		fmt.Println(p[0]+p[1]+p[2]+p[3], "pixels are lit")
		loader.Close()
	}
	// Output:
	// 3 pixels are lit
	// 4 pixels are lit
}
