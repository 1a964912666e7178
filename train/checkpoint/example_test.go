package checkpoint_test

import (
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/pdev/pdev/train/checkpoint"
	"github.com/pdev/pdev/train/nn"
)

func Example() {
	folder, err := os.MkdirTemp("", "model")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(folder)
	store := checkpoint.Path(filepath.Join(folder, "net.safetensors"))

	trained := nn.Sequential{nn.NewLinear(nn.NewInitializer(1), 4, 2)}
	if err := checkpoint.SaveModel(store, trained, checkpoint.About{}); err != nil {
		log.Fatal(err)
	}

	file, err := checkpoint.Open(store)
	if err != nil {
		log.Fatal(err)
	}
	for _, t := range file.Tensors {
		fmt.Println(t.Name, t.DType, t.Shape)
	}
	fmt.Println(file.LoadModel(nn.Sequential{nn.NewLinear(nn.NewInitializer(2), 4, 2)}))
	// Output:
	// 0.bias F32 [2]
	// 0.weight F32 [2 4]
	// <nil>
}
