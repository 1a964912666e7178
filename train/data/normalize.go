package data

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"

	"github.com/pdev/pdev/internal/format/picture"
)

// Normalization turns channel c of each pixel into (x - Mean[c]) / Std[c]. A single mean and
// deviation are those of all channels.
type Normalization struct {
	Mean []float32 `json:"mean"`
	Std  []float32 `json:"std"`
}

// ImageNet returns the normalization that models trained on ImageNet expect.
func ImageNet() *Normalization {
	return &Normalization{Mean: []float32{0.485, 0.456, 0.406}, Std: []float32{0.229, 0.224, 0.225}}
}

// Normalize returns d with its images normalised, in training and in scoring alike.
//
// If d comes from a [Bundle] that was opened for training, that bundle's encoding records the
// normalization, so [Open] and an [Encoder] apply it to whatever the model scores or predicts.
// Rows that have it already are returned as they are.
func Normalize(d Dataset, mean, std []float32) (Dataset, error) {
	n := &Normalization{slices.Clone(mean), slices.Clone(std)}
	t, err := n.apply(d)
	if err != nil {
		return nil, err
	}
	layers, _ := unwrap(d)
	mapped := slices.ContainsFunc(layers, func(t *transformed) bool { return !t.random && !t.encoded })
	switch from := originOf(d); {
	case from.encoding == nil:
	case mapped: // the program repeats it, as it does the MapImages before it
	case from.encoding.Normalization != nil && !reflect.DeepEqual(from.encoding.Normalization, n):
		return nil, fmt.Errorf("data: the encoding has the normalization %v already; open the data again for another",
			*from.encoding.Normalization)
	case slices.ContainsFunc(layers, func(t *transformed) bool { return t.encoded }):
		return d, nil
	case from.training:
		from.encoding.Normalization, t.encoded = n, true
	}
	return t, nil
}

func (n *Normalization) check(channels int) error {
	if len(n.Mean) != len(n.Std) || len(n.Mean) != channels && len(n.Mean) != 1 {
		return fmt.Errorf("%d means and %d deviations for images of %d channels", len(n.Mean), len(n.Std), channels)
	}
	for c, std := range n.Std {
		if !(std > 0 && std <= math.MaxFloat32 && math.Abs(float64(n.Mean[c])) <= math.MaxFloat32) {
			return fmt.Errorf("channel %d has mean %v and deviation %v; "+
				"both must be finite, and the deviation positive", c, n.Mean[c], std)
		}
	}
	return nil
}

func (e *Encoding) checkNormalization() error {
	l, ok := picture.LayoutOf(e.Shape)
	if !ok || e.Table != nil || e.Task == NextToken {
		return errors.New("only images are normalised, and the rows are none")
	}
	return e.Normalization.check(l.Channels)
}

func (n *Normalization) apply(d Dataset) (*transformed, error) {
	t, err := newTransformed(d, []Transform{func(img Image, _ *rand.Rand) error {
		for c := range img.Channels {
			mean, std := n.Mean[c%len(n.Mean)], n.Std[c%len(n.Std)]
			for i := c; i < len(img.Pixels); i += img.Channels {
				img.Pixels[i] = (img.Pixels[i] - mean) / std
			}
		}
		return nil
	}}, false)
	if err != nil {
		return nil, err
	}
	return t, n.check(t.layout.Channels)
}

// applyFirst applies an encoding's normalization, which may be nil.
func (n *Normalization) applyFirst(d Dataset) (Dataset, error) {
	if n == nil {
		return d, nil
	}
	t, err := n.apply(d)
	if err != nil {
		return nil, err
	}
	t.encoded = true
	return t, nil
}

// normalize applies the normalization of the options, or else the encoding's, to all splits.
func (b *Bundle) normalize(o *Options) (err error) {
	e := b.Encoding
	if o.Normalization != nil {
		e.Normalization = o.Normalization
		if err := e.checkNormalization(); err != nil {
			return err
		}
	}
	for _, split := range []*Dataset{&b.Train, &b.Validation, &b.Test} {
		if *split == nil || e.Table != nil {
			continue
		}
		setOrigin(*split, origin{encoding: e, training: o.Purpose == Training})
		if *split, err = e.Normalization.applyFirst(*split); err != nil {
			return err
		}
	}
	return nil
}

// origin is the encoding that made a data set's rows, in which [Normalize] and [MapImages] record
// themselves if it is that of a bundle for training. The sets that a bundle may have embed one.
type origin struct {
	encoding *Encoding
	training bool
	stream   bool // it has no files, whose checksums would tell a change
}

func (o *origin) from() *origin { return o }

func originOf(d Dataset) *origin {
	_, rows := unwrap(d)
	if set, ok := rows.(interface{ from() *origin }); ok {
		return set.from()
	}
	return &origin{}
}

func setOrigin(d Dataset, o origin) { *originOf(d) = o }
