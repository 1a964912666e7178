package parallel_test

import (
	"testing"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/parallel"
)

func BenchmarkEagerAdd(b *testing.B) {
	dev, err := parallel.New(parallel.Config{})
	if err != nil {
		b.Fatal(err)
	}
	defer dev.Close()
	c, shared := dev.Context(), eager.FromSlice(make([]float32, 64))
	for name, x := range map[string]*eager.Tensor{"shared": shared, "parallel": parallel.Replicate(c, shared)} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				c.Add(x, x)
			}
		})
	}
}
