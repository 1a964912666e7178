package pretrained

import (
	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/train/nn"
)

// roberta is BERT with other positions and another head (Liu et al., 2019). XLM-RoBERTa differs only in its tokenizer.
func roberta(class string) Architecture {
	return Architecture{
		Class: class, Prefix: "roberta", Unused: []string{"embeddings.*_ids", "pooler.*"},
		Build: func(c *Config, s Source) Network {
			e := readEncoder(c, 0.1)
			n := Network{Vocabulary: c.Size("vocab_size", 50265), Padding: c.ID("pad_token_id", 1), SkipsPadding: true}
			return e.robertaHead(s, e.bertBody(c, s.Body(), n), c.Rate("classifier_dropout", e.dropout))
		},
	}
}

func (e encoder) robertaHead(s Source, n Network, dropout float64) Network {
	if !s.Task().HasLabels() {
		s.Body().Spare("pooler.dense", e.width, e.width)
		return n
	}
	dense := s.Head().Linear("classifier.dense", e.width, e.width, true)
	n.Pool = func(p *nn.Pass, b Batch, x *eager.Tensor) *eager.Tensor {
		x = b.DropoutRows(p, b.First(p, x), dropout)
		return b.DropoutRows(p, p.Tanh(dense.Forward(p, x)), dropout)
	}
	n.Head = s.Outputs("classifier.out_proj", e.width, true)
	return n
}
