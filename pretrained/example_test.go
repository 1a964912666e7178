package pretrained_test

import (
	"context"
	"fmt"
	"log"
	"testing/fstest"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/pretrained"
	"github.com/pdev/pdev/pretrained/tokenizer"
	"github.com/pdev/pdev/train/nn"
)

func ExampleOpen() {
	m, err := pretrained.Open(context.Background(), "testdata/zoo/bert-classifier", pretrained.Options{})
	if err != nil {
		log.Fatal(err)
	}
	text, err := m.Encode("Where is my order?", pretrained.TextOptions{})
	if err != nil {
		log.Fatal(err)
	}
	batch, _ := m.Pack([]tokenizer.Encoding{text}, 1)
	logits := m.Logits(nn.Evaluation(eager.NewContext()), batch)
	fmt.Println(m.Task, m.Labels, logits.Shape())
	// Output: classification [bad good] [1 1 2]
}

func ExampleArchitecture() {
	bag := pretrained.Architecture{Class: "Bag", Prefix: "bag"}
	bag.Build = func(c *pretrained.Config, s pretrained.Source) pretrained.Network {
		n := pretrained.Network{
			Width: c.Size("hidden_size", 64), Vocabulary: c.Size("vocab_size", 1000), Positions: 512, Padding: -1,
		}
		words := s.Body().Vocabulary("words", n.Vocabulary, n.Width, n.Padding, false)
		n.States = func(p *nn.Pass, b pretrained.Batch) *eager.Tensor { return words.Forward(p, b.IDs) }
		if s.Task().HasLabels() {
			n.Pool = func(p *nn.Pass, b pretrained.Batch, x *eager.Tensor) *eager.Tensor { return b.Mean(p, x) }
			n.Head = s.Outputs("classifier", n.Width, false)
		}
		return n
	}
	files := fstest.MapFS{"config.json": {Data: []byte(`{"model_type": "bag", "hidden_size": 8}`)}}
	m, err := pretrained.OpenFS(context.Background(), files, pretrained.Options{
		Architectures: map[string]pretrained.Architecture{"bag": bag}, Labels: []string{"no", "yes"}, Random: true,
	})
	if err != nil {
		log.Fatal(err)
	}
	parameters, _ := nn.Parameters(m)
	for _, p := range parameters {
		fmt.Println(p.Name, p.Shape())
	}
	// Output:
	// bag.words.weight [1000 8]
	// classifier.weight [2 8]
}
