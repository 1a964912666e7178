package kernels_test

import (
	"fmt"
	"log"

	"github.com/pdev/pdev/kernels"
)

// A Linear layer with ReLU is one call. Its weights are stored as [out, in].
func ExampleGemm() {
	s, err := kernels.New(kernels.Available()[0], kernels.Caches{})
	if err != nil {
		log.Fatal(err)
	}
	x := kernels.Dense([]float32{1, 2, 3, 4, 5, 6}, 2, 3)
	weights := kernels.Dense([]float32{1, 0, 1, 0, -1, 0}, 2, 3)
	y := kernels.Dense(make([]float32, 4), 2, 2)

	var w kernels.Workspace
	kernels.Gemm(s, &w, y, x, weights.T(), kernels.Epilogue[float32]{Bias: []float32{0, 3}, Relu: true})
	fmt.Println(y.Data)
	// Output: [4 1 10 0]
}

func ExampleBinary() {
	s, err := kernels.New(kernels.Available()[0], kernels.Caches{})
	if err != nil {
		log.Fatal(err)
	}
	x := []float32{1, 2, 3}
	kernels.Binary(s, kernels.Mul, x, x, []float32{10})
	fmt.Println(x, kernels.Sum(s, x))
	// Output: [10 20 30] 60
}

func ExampleUnary() {
	s, err := kernels.New(kernels.Portable, kernels.Caches{})
	if err != nil {
		log.Fatal(err)
	}
	x := []float64{9, 16}
	kernels.Unary(s, kernels.Sqrt, x, x)
	fmt.Println(x, kernels.Dot(s, x, x))
	// Output: [3 4] 25
}
