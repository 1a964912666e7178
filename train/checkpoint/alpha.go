package checkpoint

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/pdev/pdev/internal/message"
	"github.com/pdev/pdev/train/nn"
)

// An adapter's weights mean nothing without its alpha, which is no tensor. So files note it.

func alphasOf(model any) (map[string]float64, error) {
	adapters, err := nn.Adapters(model)
	alphas := map[string]float64{}
	for name, adapter := range adapters {
		if adapter.A != nil && len(adapter.A.Shape()) > 0 {
			alphas[name] = adapter.Scale * float64(adapter.A.Shape()[0])
		}
	}
	return alphas, err
}

// verifyAlphas compares each adapter of the model with the file's that it is about to be set from.
func (f *File) verifyAlphas(model any, sources map[string]string) error {
	if len(f.Alphas) == 0 {
		return nil
	}
	alphas, err := alphasOf(model)
	for _, name := range slices.Sorted(maps.Keys(alphas)) {
		stored, known := f.Alphas[strings.TrimSuffix(sources[name+".b"], ".b")]
		if known && !(math.Abs(stored-alphas[name]) <= 1e-9*math.Abs(stored)) {
			return fmt.Errorf("%w: the adapter %s was trained with alpha %.9g, and the model's has %.9g; "+
				"give AddLoRA the same", ErrMismatch, message.Quote(name), stored, alphas[name])
		}
	}
	return err
}
