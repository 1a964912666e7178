package eager_test

import (
	"fmt"
	"math"

	"github.com/pdev/pdev/eager"
)

// The loudest frequency in each frame of a tone of 1000 Hz.
func ExampleContext_STFT() {
	const rate, size = 16000, 400
	c := eager.NewContext()
	tone := c.Sin(c.Scale(c.Range(eager.Float32, 0, 800, 1), 2*math.Pi*1000/rate))
	hann := c.Square(c.Sin(c.Scale(c.Range(eager.Float32, 0, size, 1), math.Pi/size))) // torch.hann_window

	power := c.Sum(c.Square(c.STFT(tone, hann, 160, false)), -1) // [frames, bins]
	fmt.Println(eager.ToSlice[int64](c.Scale(c.ArgMax(power, -1), rate/size)))
	// Output: [1000 1000 1000] <nil>
}
