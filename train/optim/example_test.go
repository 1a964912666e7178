package optim_test

import (
	"fmt"
	"log"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/tape"
	"github.com/pdev/pdev/train/optim"
)

func Example() {
	c := eager.NewContext()
	w := eager.NewVariable("w", eager.Scalar(0.0))
	vars := []*eager.Variable{w}
	opt, err := optim.New(c, optim.SGD{Rate: 0.25}, vars)
	if err != nil {
		log.Fatal(err)
	}
	step := eager.NewFunction("step", func(c *eager.Context, _ []*eager.Tensor) ([]*eager.Tensor, error) {
		_, grads, err := tape.Gradient(c, vars, func(c *eager.Context) *eager.Tensor {
			return c.Square(c.AddScalar(c.Read(w), -8))
		})
		if err != nil {
			return nil, err
		}
		return nil, opt.Step(c, grads)
	})
	for range 3 {
		if _, err := c.Call(step); err != nil {
			log.Fatal(err)
		}
	}
	fmt.Println(c.Read(w).Item())
	// Output: 7 <nil>
}
