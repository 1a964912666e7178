// Pytorch loads weights that PyTorch saved, takes a training step, and saves them for
// PyTorch to load. The script exchange.py is the other side:
//
//	cd examples/pytorch
//	python exchange.py export /tmp/before.safetensors
//	go run . /tmp/before.safetensors /tmp/after.safetensors
//	python exchange.py verify /tmp/after.safetensors
package main

import (
	"fmt"
	"log"
	"os"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/tape"
	"github.com/pdev/pdev/train/checkpoint"
	"github.com/pdev/pdev/train/nn"
	"github.com/pdev/pdev/train/optim"
)

// net has the fields of the Python class, so its tensors have the same names:
// hidden.weight, layer_norm.bias and so on.
type net struct {
	Hidden    *nn.Linear
	LayerNorm *nn.LayerNorm
	Out       *nn.Linear
}

func newNet() *net {
	init := nn.NewInitializer(0)
	return &net{nn.NewLinear(init, 3, 8), nn.NewLayerNorm(init, 8), nn.NewLinear(init, 8, 2)}
}

func (n *net) Forward(p *nn.Pass, x *eager.Tensor) *eager.Tensor {
	return n.Out.Forward(p, p.Tanh(n.LayerNorm.Forward(p, n.Hidden.Forward(p, x))))
}

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: pytorch FROM.safetensors TO.safetensors")
	}
	if err := exchange(os.Args[1], os.Args[2]); err != nil {
		log.Fatal(err)
	}
	fmt.Println("wrote", os.Args[2])
}

func exchange(from, to string) error {
	model := newNet()
	file, err := checkpoint.Open(checkpoint.Path(from))
	if err != nil {
		return err
	}
	if err := file.LoadModel(model); err != nil {
		return err
	}
	if err := step(model); err != nil {
		return err
	}
	return checkpoint.SaveModel(checkpoint.Path(to), model, checkpoint.About{})
}

// step is the function of that name in exchange.py.
func step(model *net) error {
	c := eager.NewContext()
	vars, err := nn.Trainable(model)
	if err != nil {
		return err
	}
	optimizer, err := optim.New(c, optim.SGD{Rate: 0.5}, vars)
	if err != nil {
		return err
	}
	x, labels := eager.FromSlice([]float32{1, 2, 3, -1, 0, 2}, 2, 3), eager.FromSlice([]int32{0, 1})
	_, grads, err := tape.Gradient(c, vars, func(c *eager.Context) *eager.Tensor {
		p := nn.Training(c, nil)
		return nn.CrossEntropy(p, model.Forward(p, x), labels)
	})
	if err != nil {
		return err
	}
	return optimizer.Step(c, grads)
}
