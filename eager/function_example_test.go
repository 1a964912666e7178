package eager_test

import (
	"bytes"
	"fmt"
	"log"

	"github.com/pdev/pdev/eager"
)

func ExampleFunction_Save() {
	w := eager.NewVariable("w", eager.FromSlice([]float32{1, 10}, 2, 1))
	model := eager.NewFunction("model", func(c *eager.Context, in []*eager.Tensor) ([]*eager.Tensor, error) {
		return []*eager.Tensor{c.MatMul(in[0], c.Read(w))}, nil
	})
	var file bytes.Buffer
	if err := model.Save(&file, eager.FromSlice([]float32{0, 0}, 1, 2)); err != nil {
		log.Fatal(err)
	}

	// Another program needs only the file, and may pass any number of rows.
	loaded, variables, err := eager.LoadFunction(&file)
	if err != nil {
		log.Fatal(err)
	}
	out, err := eager.NewContext().Call(loaded, eager.FromSlice([]float32{1, 2, 3, 4, 5, 6}, 3, 2))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(variables[0].Name(), variables[0].Shape())
	fmt.Println(eager.ToSlice[float32](out[0]))
	// Output:
	// w [2 1]
	// [21 43 65] <nil>
}

func ExampleFunction_Infer() {
	gram := eager.NewFunction("gram", func(c *eager.Context, in []*eager.Tensor) ([]*eager.Tensor, error) {
		return []*eager.Tensor{c.MatMulT(in[0], in[0], true, false)}, nil
	})
	fmt.Println(gram.Infer(eager.Spec{DType: eager.Float32, Shape: []int{-1, 100, 8}}))
	// Output: [float32[-1 8 8]] <nil>
}

func ExampleContext_Listing() {
	c := eager.NewContext()
	total := eager.NewVariable("total", eager.Scalar[float32](0))
	add := eager.NewFunction("add", func(c *eager.Context, in []*eager.Tensor) ([]*eager.Tensor, error) {
		y := c.Softmax(c.Scale(in[0], 2), -1)
		return []*eager.Tensor{y}, c.Assign(total, c.Add(c.Read(total), eager.Scalar[float32](1)))
	})
	text, err := c.Listing(add, c.Fill(eager.Float32, 0, 4, 3))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Print(text)
	// Output:
	// function "add"
	//   %0 = input 0 : float32[4 3]
	//   %1 = constant 2 : float32[]
	//   %2 = constant 1 : float32[]
	//   %3 = read "total" : float32[]
	//   %4 = Mul(%0, %1) : float32[4 3]
	//   %5 = Softmax{"axis":-1}(%4) : float32[4 3]
	//   %6 = Add(%3, %2) : float32[]
	//   assign "total" = %6
	//   return %5
}

func ExampleContext_Graphviz() {
	negate := eager.NewFunction("negate", func(c *eager.Context, in []*eager.Tensor) ([]*eager.Tensor, error) {
		return []*eager.Tensor{c.Neg(in[0])}, nil
	})
	drawing, err := eager.NewContext().Graphviz(negate, eager.FromSlice([]float32{1, 2}))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Print(drawing)
	// Output:
	// digraph {
	//   label="negate";
	//   labelloc=t;
	//   ordering=in;
	//   n0 [shape=ellipse, label="input 0"];
	//   n1 [shape=box, label="Neg"];
	//   n0 -> n1 [label="float32[2]"];
	//   n2 [shape=ellipse, label="output 0"];
	//   n1 -> n2 [label="float32[2]"];
	// }
}

func ExampleContext_Partial() {
	f := eager.NewFunction("stages", func(c *eager.Context, in []*eager.Tensor) ([]*eager.Tensor, error) {
		square := c.Square(in[0])
		return []*eager.Tensor{square, c.Add(square, in[1])}, nil
	})
	like := eager.Scalar(0.0)
	run, err := eager.NewContext().Partial(f, like, like)
	if err != nil {
		log.Fatal(err)
	}
	if err := run.Feed(0, eager.Scalar(3.0)); err != nil {
		log.Fatal(err)
	}
	square, err := run.Fetch(0)
	if err != nil {
		log.Fatal(err)
	}
	_, err = run.Fetch(1)
	fmt.Println(err)

	if err := run.Feed(1, square); err != nil { // a later input may depend on an earlier output
		log.Fatal(err)
	}
	out, err := run.Finish()
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(out[1].Item())
	// Output:
	// partial run of "stages": wrong value: output 1 needs the inputs [1], which have not been fed
	// 18 <nil>
}
