package data

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/data/order"
	"github.com/pdev/pdev/internal/testing/expect"
)

// numbered has the same image in every row, whose elements count from 1.
func numbered(rows int, shape ...int) Dataset {
	one := ramp(eager.Spec{Shape: shape}.Size(), func(i float32) float32 { return i + 1 })
	return expect.Must(FromBuffers(expect.Must(eager.BufferOf(slices.Repeat(one, rows),
		append([]int{rows}, shape...)...))))
}

func epochOf(d Dataset, seed uint64, epoch int) Dataset { return d.(Varying).ForEpoch(seed, epoch) }

func TestCropsAndFlipsAreEquallyLikely(t *testing.T) {
	const rows, height, width, channels, outcomes = 3600, 4, 5, 2, 3 * 3 * 2
	for _, c := range []struct {
		shape []int
		at    func(y, x, c int) int
	}{
		{[]int{height, width, channels}, func(y, x, c int) int { return (y*width+x)*channels + c }},
		{[]int{channels, height, width}, func(y, x, c int) int { return (c*height+y)*width + x }},
	} {
		counts := map[string]int{}
		for outcome := range outcomes {
			top, left, flip := outcome%3-1, outcome/3%3-1, outcome/9
			want := make([]float32, height*width*channels)
			for i := range want {
				y, x, channel := i/channels/width, i/channels%width, i%channels
				if v, u := top+y, left+[]int{x, width - 1 - x}[flip]; v >= 0 && v < height && u >= 0 && u < width {
					want[c.at(y, x, channel)] = float32(1 + c.at(v, u, channel))
				}
			}
			counts[fmt.Sprint(want)] = 0
		}
		d := expect.Must(Augment(numbered(rows, c.shape...), RandomCrop(1), RandomFlip()))
		for row := range slices.Chunk(contents(epochOf(d, 1, 0))[0], height*width*channels) {
			counts[fmt.Sprint(row)]++
		}
		for image, n := range counts {
			if n < 145 || n > 255 || len(counts) != outcomes { // four standard deviations
				t.Fatalf("%v: %d of %d outcomes, and %d rows are %s", c.shape, len(counts), outcomes, n, image)
			}
		}
	}
}

func addNoise(img Image, random *rand.Rand) error {
	img.Pixels[0] += random.Float32()
	return nil
}

func TestADrawDependsOnTheSeedTheEpochAndTheRowAlone(t *testing.T) {
	d := expect.Must(Augment(numbered(50, 1, 1), addNoise))
	wantEqual(t, "the rows for scoring", contents(d), contents(numbered(50, 1, 1)))
	rapid.Check(t, func(rt *rapid.T) {
		seed, epoch := rapid.Uint64().Draw(rt, "seed"), rapid.IntRange(0, 1000).Draw(rt, "epoch")
		all := contents(epochOf(d, seed, epoch))[0]
		rows := rapid.SliceOfN(rapid.IntRange(0, 49), 1, 20).Draw(rt, "rows")
		for i, got := range contents(epochOf(expect.Must(Subset(d, rows)), seed, epoch))[0] {
			if got != all[rows[i]] {
				rt.Fatalf("row %d is %v among %v, and %v among all", rows[i], got, rows, all[rows[i]])
			}
		}
		if slices.Equal(all, contents(epochOf(d, seed+1, epoch))[0]) ||
			slices.Equal(all, contents(epochOf(d, seed, epoch+1))[0]) || slices.Min(all) == slices.Max(all) {
			rt.Fatal("the seed, the epoch or the row changes nothing")
		}
	})
	twice := expect.Must(Augment(expect.Must(Augment(numbered(50, 1, 2), RandomFlip())), RandomFlip()))
	if slices.Equal(contents(epochOf(twice, 1, 0))[0], contents(twice)[0]) {
		t.Error("two flips drew the same numbers, and undid each other")
	}
	plain := expect.Must(Fingerprint(numbered(50, 1, 1)))
	if augmented := expect.Must(Fingerprint(d)); augmented == plain || augmented != expect.Must(Fingerprint(d)) {
		t.Errorf("the fingerprint is %s, and %s without the transform", augmented, plain)
	}
}

func TestNormalizeAppliesToTrainingAndScoring(t *testing.T) {
	double := func(img Image, _ *rand.Rand) error {
		for i := range img.Pixels {
			img.Pixels[i] *= 2
		}
		return nil
	}
	d := expect.Must(Normalize(expect.Must(Augment(numbered(1, 1, 2, 2), double)), []float32{1, 4}, []float32{2, 0.5}))
	wantEqual(t, "scoring", contents(d)[0], []float32{0, -4, 1, 0})
	wantEqual(t, "training", contents(epochOf(d, 0, 0))[0], []float32{0.5, 0, 2.5, 8})
}

func TestTransformsRefused(t *testing.T) {
	images, failure := numbered(2, 3, 3), errors.New("too dark")
	second := func(_ Dataset, err error) error { return err }
	read := func(transform Transform) error {
		loader := expect.Must(NewLoader(t.Context(), expect.Must(Augment(images, transform)), LoaderConfig{Batch: 2}))
		defer loader.Close()
		_, err := loader.Next()
		return err
	}
	for want, err := range map[string]error{
		"data set is nil":    second(Augment(nil)),
		"transform is nil":   second(Augment(images, nil)),
		"function is nil":    second(MapImages(images, nil)),
		"images are float32": second(Augment(numbered(2, 7))),
		"of 1 channels":      second(Normalize(images, []float32{0, 0}, []float32{1, 1})),
		"deviation 0":        second(Normalize(images, []float32{0}, []float32{0})),
		"mean NaN":           second(Normalize(images, []float32{float32(math.NaN())}, []float32{1})),
		"from 0 to 2":        read(RandomCrop(3)),
		"row 0: too dark":    read(func(Image, *rand.Rand) error { return failure }),
		"panicked: too dark": read(func(Image, *rand.Rand) error { panic(failure) }),
	} {
		expect.Error(t, err, want)
	}
}

func BenchmarkAugmentedBatch(b *testing.B) {
	d := epochOf(expect.Must(Augment(numbered(256, 32, 32, 3), RandomCrop(4), RandomFlip())), 0, 0)
	rows, buffers := order.Sequence(make([]int, 256), 0), expect.Must(newBuffers(d.Fields(), 256))
	for b.Loop() {
		expect.Must(0, d.Read(rows, buffers))
	}
}
